"""Choose the number of kinks by BIC."""

import math
from dataclasses import replace

import numpy as np

from cvxrelu.core import Network, relative_gap
from cvxrelu.errors import InputError
from cvxrelu.losses import Squared
from cvxrelu.numerics.least_squares import weighted_least_squares
from cvxrelu.problem.likelihood import mean_deviance, noise_floor
from cvxrelu.refinement.solution import Solution
from cvxrelu.segmented.inference.correlation import least_deviance, serial_fault
from cvxrelu.segmented.kink_fitter import KinkFitter
from cvxrelu.segmented.result import KinkChoice

MAX_KINKS = 30  # that are tried, unless the caller says
_FAR, _REFITS = 7.0, 5  # deviations that make an outlier, and the reweighted fits that then follow
_SLACK = 1.0  # the fewest kinks whose BIC is this close to the least are chosen, as in `fit`
_PATIENCE = 3  # larger sizes in a row that do not help. A spike takes three kinks
# The shares of the budget for each size, and for one that might yet win.
_FIRST_LOOK, _SECOND_LOOK = 3e-3, 2e-2


def bic(sizes: KinkFitter, solution: Solution, kinks: int, observations: float, correlated: bool) -> float:
    """Return it up to a constant. A kink counts for its two numbers, and once more because it was searched for.

    Where the scale of the noise is estimated, few rows make that too small, and so each number costs more.
    """
    spec, sample = sizes.spec, sizes.spec.sample
    count = 3 * kinks + sample.points.shape[1] - sizes.rules.flat_first - sizes.rules.flat_last
    spare = observations - (count - kinks)
    if kinks and spare < 1:
        return math.inf
    if correlated:
        columns = sizes.regression.columns(solution.network.along([0]).kinks)
        deviance = least_deviance(columns, sample.targets, sample.weights, noise_floor(spec))
    else:
        network = _resistant(sizes, solution.network) if isinstance(spec.loss, Squared) else solution.network
        deviance = observations * mean_deviance(spec, network)
    correction = 0.0 if spec.loss.classifies else count * (count - 2) / max(spare - 2, 1)
    return float(deviance + count * math.log(observations + 1) + correction)


def _resistant(sizes: KinkFitter, network: Network) -> Network:
    """Keep the kinks, but free the lines from any far outlier. Otherwise a spike that absorbs it would seem to help."""
    sample, regression, kinks = sizes.spec.sample, sizes.regression, network.along([0]).kinks
    for step in range(_REFITS):
        residual = sample.targets - network(regression.inputs)
        squares = (residual / (np.median(np.abs(residual)) / 0.6745 or np.inf)) ** 2
        if not step and squares.max() < _FAR**2:
            break
        weights = sample.weights / (4 + squares)
        network = regression.network(
            kinks, weighted_least_squares(regression.columns(kinks), sample.targets, weights)
        )
    return network


def _least(scores: dict[int, float]) -> int:
    return min(kinks for kinks in scores if scores[kinks] <= min(scores.values()) + _SLACK)


def choose(
    sizes: KinkFitter, max_kinks: int | None, observations: float, correlated: bool
) -> tuple[int, Solution, KinkChoice]:
    """Take a first look at each size, prove the best, and look again at any other whose gap could hide a winner."""
    budget, clock, exact = sizes.options.proof_budget, sizes.options.clock, sizes.spec.is_least_squares
    fits: dict[int, Solution] = {}
    scores: dict[int, float] = {}

    def solve(kinks: int, work: float, gap: float | None) -> None:
        if (solution := sizes.solve(kinks, work, gap)) is not None:
            fits[kinks], scores[kinks] = solution, bic(sizes, solution, kinks, observations, correlated)

    distinct, cut_short = len(np.unique(sizes.spec.sample.points[:, 0])), False
    most = min(MAX_KINKS if max_kinks is None else max_kinks, max(distinct - 2, 0))
    for kinks in range(most + 1):
        if cut_short := bool(fits) and clock.share(2 / 3).expired:
            break
        solve(kinks, _FIRST_LOOK * budget if exact else budget / 10, 1e-9)
        hopeless = scores.get(kinks) == math.inf or (kinks in fits and _gap(fits[kinks], 0.0) == 0)
        if hopeless or (max_kinks is None and fits and kinks >= _least(scores) + _PATIENCE):
            break
    if not fits:
        raise InputError(f"no broken line with at most {kinks} kinks and this shape was found")

    proved, checked = set[int](), set[int]()
    while True:
        if (chosen := _least(scores)) not in proved:
            proved.add(chosen)
            solve(chosen, budget, None)
            continue
        # A share g less error is worth about -n log(1 - g) of the score.
        winning = min(scores.values()) + _SLACK, scores[chosen] - _SLACK  # for fewer kinks, and for more
        rivals = fits.keys() - proved - checked
        needed = {k: -math.expm1((winning[k > chosen] - scores[k]) / observations) for k in rivals}
        doubtful = [k for k in sorted(needed) if exact and _gap(fits[k]) > needed[k]]
        if not doubtful or clock.expired:
            break
        checked.add(doubtful[0])
        solve(doubtful[0], _SECOND_LOOK * budget, needed[doubtful[0]])
    shown = tuple(k for k in fits if scores[k] < math.inf)
    objectives, gaps = tuple(fits[k].objective for k in shown), tuple(_gap(fits[k]) for k in shown)
    excess = tuple(scores[k] - scores[chosen] for k in shown)
    choice = KinkChoice(shown, objectives, excess, gaps, cut_short)
    if not correlated and serial_fault(sizes.spec) is None:
        others = {k: bic(sizes, fits[k], k, observations, True) for k in shown if k <= chosen}
        choice = replace(choice, if_correlated=_least(others))
    return chosen, fits[chosen], choice


def _gap(solution: Solution, bound: float | None = None) -> float:
    certificate = solution.certificate
    return relative_gap(
        solution.objective, certificate.lower_bound if bound is None else bound, certificate.gap_floor
    )
