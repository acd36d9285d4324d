"""The text of the warnings that a solve may give. A result chooses among them in `Result.warnings`."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

import numpy as np

from cvxrelu.core.data import Data, Scaling
from cvxrelu.core.network import Network
from cvxrelu.core.status import Status
from cvxrelu.errors import ConvergenceWarning, Option, ScaleWarning
from cvxrelu.numerics.process import silenced

Parts = tuple[str | Option, ...]
"""A message in parts. Each option is a part of its own, so that the command line can print it as a flag."""

Advice = Mapping[Status, Parts]
"""What the caller can do about each status that is a limit."""

DEFAULT_ADVICE: Advice = {
    Status.TIME_LIMIT: ("raise ", Option("time_limit")),
    Status.ITERATION_LIMIT: ("raise ", Option("max_rounds", "tol")),
    Status.PROOF_LIMIT: ("a closer proof is out of reach; raise ", Option("proof_budget", "tol")),
    Status.STALLED: ("rounding stops further progress; raise ", Option("tol")),
}


def quietly() -> AbstractContextManager[None]:
    """Return a context that silences solves' warnings, for a caller that reports their statuses itself."""
    return silenced(ConvergenceWarning, ScaleWarning)


def far_from_unit_scale(data: Data) -> list[Parts]:
    """Return a message if some input is very large or has a very small range."""
    inputs = data.inputs[data.weights > 0]
    if not len(inputs):
        return []
    spans = np.ptp(inputs, axis=0)
    far = inputs[:, (spans > 0) & ((np.abs(inputs).max(axis=0) > 1e3) | (spans < 1e-3))]
    if not far.size:
        return []
    found = f"X runs from {far.min():.15g} to {far.max():.15g}, far from unit scale"
    return [(found, ", and the penalty depends on its units: consider ", Option("standardize", value=True))]


def lost_in_callers_units(data: Data, scaling: Scaling, solution: Network) -> list[Parts]:
    """Return a message if rewriting the `solution` in the caller's units changes its values noticeably."""
    scaled = scaling.apply(data)
    restored = (scaling.to_caller(solution)(data.inputs) - scaling.target_shift) / scaling.target_scale
    error = np.sqrt(np.max(data.weights @ (restored - solution(scaled.inputs)) ** 2)) / scaled.unit
    if error <= 1e-5:
        return []
    found = f"in the caller's units the network is off by {error:.1g} deviations of y"
    cause = ", because the data's offset is so large beside its spread: subtract the offset before fitting"
    return [(found, cause)]
