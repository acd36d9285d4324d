"""Sparse one-hidden-layer ReLU networks by convex optimisation, with proven duality gaps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cvxrelu import activations, dates, exports, losses, penalties
from cvxrelu.core import Network, Result, Shape, Status
from cvxrelu.errors import (
    CannotCheckError,
    ConvergenceWarning,
    CvxreluError,
    InputError,
    InternalError,
    ProofError,
    ScaleWarning,
)

if TYPE_CHECKING:
    from cvxrelu import experiments, functions, interpolation, plot
    from cvxrelu.auditing.audit import audit
    from cvxrelu.auditing.crosscheck import crosscheck
    from cvxrelu.auditing.verification import verify
    from cvxrelu.finite_problem import grid_problem
    from cvxrelu.fitting.fit import fit
    from cvxrelu.fitting.paths import path
    from cvxrelu.interpolation import interpolate
    from cvxrelu.loading import load
    from cvxrelu.modelling import NetworkVariable, Problem
    from cvxrelu.segmented.breakpoints import breakpoints

__all__ = [
    "CannotCheckError",
    "ConvergenceWarning",
    "CvxreluError",
    "InputError",
    "InternalError",
    "Network",
    "NetworkVariable",
    "Problem",
    "ProofError",
    "Result",
    "ScaleWarning",
    "Shape",
    "Status",
    "activations",
    "audit",
    "breakpoints",
    "crosscheck",
    "dates",
    "experiments",
    "exports",
    "fit",
    "functions",
    "grid_problem",
    "interpolate",
    "interpolation",
    "load",
    "losses",
    "path",
    "penalties",
    "plot",
    "verify",
]

# These need CVXPY, Matplotlib or Numba, which take a second to import, so they load on first use.
_LAZY_MODULES = ("estimators", "experiments", "functions", "interpolation", "plot", "types")
_LAZY_NAMES = {
    "audit": "cvxrelu.auditing.audit",
    "crosscheck": "cvxrelu.auditing.crosscheck",
    "verify": "cvxrelu.auditing.verification",
    "breakpoints": "cvxrelu.segmented.breakpoints",
    "path": "cvxrelu.fitting.paths",
    "fit": "cvxrelu.fitting.fit",
    "interpolate": "cvxrelu.interpolation",
    "load": "cvxrelu.loading",
    "grid_problem": "cvxrelu.finite_problem",
    "NetworkVariable": "cvxrelu.modelling",
    "Problem": "cvxrelu.modelling",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f"cvxrelu.{name}")
    if name in _LAZY_NAMES:
        return getattr(import_module(_LAZY_NAMES[name]), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("cvxrelu")
    raise AttributeError(f"module 'cvxrelu' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
