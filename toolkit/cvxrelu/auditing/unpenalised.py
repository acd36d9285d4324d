"""The audits that need no alpha: of a broken line with so many kinks, and of a least norm."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cvxrelu.auditing.report import Audit
from cvxrelu.auditing.trained import Trained
from cvxrelu.bounds.objective import loss_upper_bound, reconciled
from cvxrelu.core import Data, Network, Result, Shape, views
from cvxrelu.core.network import as_relu
from cvxrelu.core.notices import quietly
from cvxrelu.core.shapes import largest_violation
from cvxrelu.errors import InputError
from cvxrelu.interpolation import interpolate, max_margin
from cvxrelu.interpolation.result import LeastNormResult
from cvxrelu.numerics import checks
from cvxrelu.segmented.result import BreakpointResult

_MISS = (
    1e-6  # of the deviation of y. A network that misses its constraints by more is not covered by the bound
)


def require_shapes(shapes: Mapping[int, Shape], network: Network, data: Data) -> None:
    """Refuse a network that lacks a shape."""
    if (miss := largest_violation(shapes, network, data.inputs[data.weights > 0])) > _MISS * data.unit:
        raise InputError(f"the model misses the shape by {miss:.2g}, so the bound would not cover it")


def audit_kinks(trained: Trained, X: Any, y: Any, n_kinks: int | None, **options: Any) -> Audit:
    """Set a broken line against the best with `n_kinks`, by default its own number. The options are `breakpoints`'."""
    from cvxrelu.segmented.breakpoints import breakpoints  # Numba loads slowly

    network, data = trained.network, Data.checked(X, y, options["sample_weight"])
    if network.affine.shape != (2,) or network.activation.degree > 1 or data.inputs.shape[1] > 1:
        raise InputError(
            f"n_kinks is for a broken line of one input and one output, and the model is {network!r}"
        )
    own = len(views.inner_kinks(network, *data.span))
    if isinstance(trained.result, BreakpointResult):
        settings = trained.result.settings
        n_kinks = settings.n_kinks if n_kinks is None else n_kinks
        same_rows = np.array_equal(np.unique(data.inputs), np.unique(trained.result.data.inputs))
        options |= {"flat": settings.flat, "min_points": settings.min_points if same_rows else 2}
    n_kinks = own if n_kinks is None else checks.whole(n_kinks, "n_kinks", least=0)
    if own > n_kinks:
        raise InputError(
            f"the model has {own} kinks within the data, so a bound for {n_kinks} would not cover it"
        )
    with quietly():
        result = breakpoints(X, y, n_kinks, **options)
    spec = result.spec()
    require_shapes(spec.shapes, network, data)
    measure = spec.admit(result.scaling.to_problem(as_relu(network)))
    objective = spec.misfit(measure.network())
    margin = loss_upper_bound(spec, measure) - objective + 1e-13 * objective
    report = _beside(trained, result, objective, margin)
    if trained.charge == "nothing" and spec.loss.name == "squared":  # these tools report the sum of squares
        total = len(data.weights) if options["sample_weight"] is None else np.sum(options["sample_weight"])
        report = replace(report, own_objective=2 * float(total) * objective)
    return report


def audit_least_norm(trained: Trained, X: Any, y: Any, tol: float) -> Audit:
    """Set one of our interpolants or max-margin classifiers against the least norm on this data."""
    assert isinstance(trained.result, LeastNormResult)
    own, tighter = trained.result.settings, max(tol / 10, min(tol, 1e-9))
    result: LeastNormResult
    with quietly():
        if trained.result.classifies:
            result = max_margin(X, y, standardize=own.standardize, tol=tighter)
        else:
            kind = {name: getattr(own, name) for name in ("skip", "penalize_bias", "standardize")}
            result = interpolate(X, y, **kind, tol=tighter)
    spec = result.spec()
    measure = spec.admit(result.scaling.to_problem(trained.network))
    residual = spec.residual(measure)
    miss = max((residual * spec.sample.targets if result.classifies else np.abs(residual)).max(), 0.0)
    if miss > _MISS * spec.scaling.apply(spec.data).unit:
        raise InputError(f"the model misses this data by {miss:.2g}, so the bound would not cover it")
    objective, certificate = float(measure.sizes.sum()), result.certificate
    saving = 2 * miss * np.abs(certificate.dual).sum() / certificate.peak  # what missing the data can save
    report = _beside(trained, result, objective, saving + 1e-12 * objective)
    return replace(report, settings=replace(result.settings, tol=tol))


def _beside(trained: Trained, result: Result, objective: float, margin: float) -> Audit:
    return Audit(
        network=trained.network,
        objective=objective,
        lower_bound=reconciled(result.lower_bound, objective, margin),
        gap_floor=result.certificate.gap_floor,
        best_objective=min(result.objective, objective),
        better=result.network if result.objective < objective * (1 - 1e-12) else None,
        tool=trained.tool,
        problem=result.describe(),
        notes=trained.notes,
        settings=result.settings,
        status=result.status,
    )
