"""The two audits that need no alpha: that of a broken line, and that of a least-norm network."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cvxrelu.auditing.evidence import Evidence, as_member
from cvxrelu.auditing.report import Audit
from cvxrelu.auditing.trained import Trained
from cvxrelu.bounds.objective import loss_upper_bound, reconciled
from cvxrelu.core import Data, DualResult, Network, Result, Shape, views
from cvxrelu.core.network import as_relu
from cvxrelu.core.notices import quietly
from cvxrelu.core.shapes import largest_violation
from cvxrelu.errors import InputError
from cvxrelu.interpolation import interpolate, max_margin
from cvxrelu.interpolation.result import LeastNormResult
from cvxrelu.numerics import checks
from cvxrelu.segmented.result import BreakpointResult

# The bound does not cover a network that violates its constraints by more than this many deviations of y.
_MAX_VIOLATION = 1e-6


def require_shapes(shapes: Mapping[int, Shape], network: Network, data: Data) -> None:
    """Refuse a network that does not have the required shapes on the data."""
    if (
        violation := largest_violation(shapes, network, data.inputs[data.weights > 0])
    ) > _MAX_VIOLATION * data.unit:
        raise InputError(f"the model misses the shape by {violation:.2g}, so the bound would not cover it")


def audit_kinks(
    trained: Trained, X: Any, y: Any, n_kinks: int | None, total_weight: float, **options: Any
) -> Audit:
    """Compare a broken line with the best one that has `n_kinks`, by default as many as it has itself.

    `total_weight` is the sum of the caller's sample weights, and the `options` are passed to `breakpoints`.
    """
    # This import is deferred because Numba loads slowly.
    from cvxrelu.segmented.breakpoints import breakpoints

    network, data = trained.network, Data.checked(X, y, options["sample_weight"])
    if network.affine.shape != (2,) or network.activation.degree > 1 or data.inputs.shape[1] > 1:
        raise InputError(
            f"n_kinks is for a broken line of one input and one output, and the model is {network!r}"
        )
    own = len(views.inner_kinks(network, *data.span))
    if isinstance(trained.result, BreakpointResult):
        settings, fitted = trained.result.settings, trained.result.data
        given_x, fitted_x = (np.unique(each.inputs[each.weights > 0]) for each in (data, fitted))
        same_rows = np.array_equal(given_x, fitted_x)
        rules = {"flat": settings.flat, "min_points": settings.min_points if same_rows else 2}
        if not settings.has_jumps:
            n_kinks, options = settings.n_kinks if n_kinks is None else n_kinks, options | rules
        elif same_rows and n_kinks is None:
            # Other rows could lie on the ramp of a jump, which would then count as two kinks.
            own, options = 0, options | rules | {"n_jumps": settings.n_jumps}
    n_kinks = own if n_kinks is None else checks.whole(n_kinks, "n_kinks", minimum=0)
    if own > n_kinks:
        raise InputError(
            f"the model has {own} kinks within the data, so a bound for {n_kinks} would not cover it"
        )
    with quietly():
        result = breakpoints(X, y, n_kinks, noise="independent", **options)
    spec = result.spec()
    require_shapes(spec.shapes, network, data)
    measure = spec.as_measure(result.scaling.to_problem(as_relu(network)))
    objective = spec.misfit(measure.network())
    margin = loss_upper_bound(spec, measure) - objective + 1e-13 * objective
    # The breakpoint tools report the sum of squared errors, where our objective is half their mean.
    reports_squares = trained.regulariser == "none" and spec.loss.name == "squared"
    return replace(
        _compared_with(trained, result, as_member(spec, as_relu(network)), objective, margin),
        own_objective=2 * total_weight * objective if reports_squares else None,
    )


def audit_least_norm(trained: Trained, X: Any, y: Any, tol: float) -> Audit:
    """Compare one of our interpolants or max-margin classifiers with the least norm on this data."""
    assert isinstance(trained.result, LeastNormResult)
    own, reference_tol = trained.result.settings, max(tol / 10, min(tol, 1e-9))
    with quietly():
        result: LeastNormResult = (
            max_margin(X, y, standardize=own.standardize, tol=reference_tol)
            if trained.result.classifies
            else interpolate(
                X,
                y,
                skip=own.skip,
                penalize_bias=own.penalize_bias,
                standardize=own.standardize,
                tol=reference_tol,
            )
        )
    spec = result.spec()
    measure = spec.as_measure(result.scaling.to_problem(trained.network))
    residual = spec.residual(measure)
    violation = max((residual * spec.sample.targets if result.classifies else np.abs(residual)).max(), 0.0)
    if violation > _MAX_VIOLATION * spec.scaling.apply(spec.data).unit:
        raise InputError(f"the model misses this data by {violation:.2g}, so the bound would not cover it")
    objective, certificate = float(measure.sizes.sum()), result.certificate
    # By violating its constraints, the network can have a norm that is this much below the bound.
    saving = 2 * violation * np.abs(certificate.dual).sum() / certificate.peak
    report = _compared_with(
        trained, result, as_member(spec, trained.network), objective, saving + 1e-12 * objective
    )
    return replace(report, settings=replace(result.settings, tol=tol))


def _compared_with(
    trained: Trained, result: Result, member: Network, objective: float, margin: float
) -> Audit:
    """Return the audit of a network with this `objective`, given our own `result` for the same problem.

    `member` is the network as `as_member` returns it. `margin` is how far the objective may fall below the
    bound through rounding or a slight violation.
    """
    certificates = (result.certificate,) if isinstance(result, DualResult) else ()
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
        evidence=Evidence(result.data, result.scaling, member, result.solution, certificates),
    )
