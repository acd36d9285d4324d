"""A local search for good kinks under any loss and shape, without covariates. It proves nothing."""

import numpy as np

from cvxrelu.core import Network
from cvxrelu.losses import Squared
from cvxrelu.numerics import Floats, group_sums
from cvxrelu.numerics.parallel import run_all
from cvxrelu.problem import Options
from cvxrelu.segmented.fixed_kinks import FixedKinks
from cvxrelu.segmented.least_squares import least_squares_kinks
from cvxrelu.segmented.proof.model import Budget, Fit, best_of

_MAX_ROWS_FOR_STARTS = 5000
_RANDOM_STARTS = 2
_MAX_QUADRATIC_MODELS = 4
_WORK_PER_MODEL = 3e6


def from_many_starts(
    fitter: FixedKinks, starts: list[Floats], guide: Network | None, budget: Budget, options: Options
) -> Fit:
    """Descend from several sets of kinks on a subset of the rows, and then from the best result on all rows.

    Besides the given `starts`, it tries no kinks, evenly spaced kinks, random kinks, and the kinks that best
    approximate the `guide`, if there is one.
    """
    rules, subset = fitter.rules, fitter
    if len(fitter.x) > _MAX_ROWS_FOR_STARTS:
        min_points = max(2, rules.min_points * _MAX_ROWS_FOR_STARTS // len(fitter.x) + 1)
        subset = FixedKinks(fitter.spec.subset(_MAX_ROWS_FOR_STARTS), rules._replace(min_points=min_points))
    even = np.arange(1, rules.kinks + 1) / (rules.kinks + 1)
    random = np.random.default_rng(options.seed).uniform(size=(_RANDOM_STARTS, rules.kinks))
    spaced = [np.quantile(subset.sites, each, method="nearest") for each in (even, *random) if rules.kinks]
    starts = [np.zeros(0), *starts, *spaced]
    if guide is not None:
        starts.append(_model_kinks(subset, guide(subset.x), subset.weights, budget))
    jobs = [(subset, each, Budget(budget.work / (2 * len(starts)), budget.clock)) for each in starts]
    fit = best_of(run_all(_from_start, jobs, options.n_jobs))
    return fit if subset is fitter else _descend(fitter, fitter.fit(fit.kinks, budget), budget)


def _from_start(fitter: FixedKinks, kinks: Floats, budget: Budget) -> Fit:
    """Refit repeatedly at the best kinks of the loss's quadratic model about the last fit, then descend."""
    fits, loss = [fitter.fit(kinks, budget)], fitter.spec.loss
    for _ in range(_MAX_QUADRATIC_MODELS if fitter.rules.kinks and not isinstance(loss, Squared) else 0):
        targets, curvatures = loss.working_response(
            fits[-1].network()(fitter.x), fitter.y, fitter.units.value
        )
        kinks = _model_kinks(fitter, targets, fitter.weights * curvatures, budget)
        if not budget.remains or any(np.array_equal(kinks, each.kinks) for each in fits):
            break
        fits.append(fitter.fit(kinks, budget))
    return _descend(fitter, best_of(fits), budget)


def _model_kinks(fitter: FixedKinks, targets: Floats, weights: Floats, budget: Budget) -> Floats:
    """Return the least-squares kinks for other targets and weights, and charge the budget for them."""
    budget.work -= _WORK_PER_MODEL
    return least_squares_kinks(fitter.x, targets, weights, fitter.rules, _WORK_PER_MODEL, budget.clock)


def _descend(fitter: FixedKinks, fit: Fit, budget: Budget) -> Fit:
    """Move the kinks for as long as that lowers the loss.

    A step lets each kink share its change of slope with a knot on either side, and then moves the kink to the
    weighted mean of the three. Whenever that fails, the two knots come closer, down to the nearest sites,
    between which the step is exact.
    """
    sites = fitter.sites
    radius = len(sites) // (8 * (len(fit.kinks) + 1))
    while len(kinks := fit.kinks) and fit.loss < np.inf and budget.remains:
        left = sites[(np.searchsorted(sites, kinks, "left") - 1 - radius).clip(min=0)]
        right = sites[(np.searchsorted(sites, kinks, "right") + radius).clip(max=len(sites) - 1)]
        middles = (kinks[1:] + kinks[:-1]) / 2
        left[1:], right[:-1] = np.maximum(left[1:], middles), np.minimum(right[:-1], middles)
        knots, owners = np.column_stack([left, kinks, right]).ravel(), np.arange(len(kinks)).repeat(3)
        sizes = np.abs(fitter.relaxed(knots, budget, np.sign(fit.changes)[owners]).changes) + 1e-300
        moved = group_sums(owners, sizes * knots, len(kinks)) / group_sums(owners, sizes, len(kinks))
        # The interior-point method never quite reaches a knot, so a kink that is very near one is put on it.
        nearest = knots.reshape(-1, 3)[np.arange(len(kinks)), sizes.reshape(-1, 3).argmax(axis=1)]
        trial = fitter.fit(np.where(np.abs(moved - nearest) < 1e-6 * (right - left), nearest, moved), budget)
        gained, fit = trial.loss < fit.loss * (1 - (1e-5 if radius else 1e-9)), best_of([fit, trial])
        if not (gained or radius):
            break
        radius = radius if gained else radius // 4
    return fit
