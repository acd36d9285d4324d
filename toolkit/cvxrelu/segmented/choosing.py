"""Choose the number of kinks by the Bayesian information criterion (BIC)."""

import math

import numpy as np

from cvxrelu.core import Network, relative_gap
from cvxrelu.errors import InputError
from cvxrelu.losses import Squared
from cvxrelu.numerics.least_squares import weighted_least_squares
from cvxrelu.problem import Sample
from cvxrelu.problem.likelihood import mean_deviance, noise_floor
from cvxrelu.segmented.inference.correlation import least_deviance, unmet_ar1_requirement
from cvxrelu.segmented.kink_fitter import KinkFitter
from cvxrelu.segmented.proof.model import Fit, Flat, regressors
from cvxrelu.segmented.proof.scoring import BestLine
from cvxrelu.segmented.result import KinkChoice

_DEFAULT_MAX_KINKS = 30
# A residual of this many robust standard deviations is an outlier, and so many reweighted fits then follow.
_OUTLIER_DEVIATIONS, _ROBUST_REFITS = 7.0, 5
# As in `fit`, the smallest size whose BIC is this close to the least BIC is chosen.
_BIC_SLACK = 1.0
# The choice ends after this many larger sizes in a row have not helped. A spike takes three kinks.
_PATIENCE = 3
# Each size gets the first of these shares of the budget. A size that might still win then gets the second.
_FIRST_SHARE, _SECOND_SHARE = 3e-3, 2e-2


def _bic(fitter: KinkFitter, network: Network, kinks: int, observations: float, correlated: bool) -> float:
    """Return the BIC up to a constant.

    A kink counts for its two numbers, and once more as it was searched for.

    If the scale of the noise is estimated from few rows, it comes out too small. A correction therefore makes
    each parameter cost more.
    """
    spec, sample, flat = fitter.spec, fitter.spec.sample, fitter.rules.flat
    count = 3 * kinks + sample.points.shape[1] - sum(flat)
    spare = observations - (count - kinks)
    if kinks and spare < 1:
        return math.inf
    if correlated:
        columns = regressors(sample.points[:, :-1], network.along([0]).kinks, flat)
        deviance = least_deviance(columns, sample.targets, sample.weights, noise_floor(spec))
    else:
        network = _robustly_refitted(sample, flat, network) if isinstance(spec.loss, Squared) else network
        deviance = observations * mean_deviance(spec, network)
    correction = 0.0 if spec.loss.classifies else count * (count - 2) / max(spare - 2, 1)
    return float(deviance + count * math.log(observations + 1) + correction)


def _robustly_refitted(sample: Sample, flat: Flat, network: Network) -> Network:
    """Keep the kinks, but if there is a gross outlier, refit the lines with less weight on it.

    Otherwise a spike that absorbs the outlier would seem to improve the fit of the other rows.
    """
    inputs, kinks = sample.points[:, :-1], network.along([0]).kinks
    for step in range(_ROBUST_REFITS):
        residual = sample.targets - network(inputs)
        squares = (residual / (np.median(np.abs(residual)) / 0.6745 or np.inf)) ** 2
        if not step and squares.max() < _OUTLIER_DEVIATIONS**2:
            break
        weights = sample.weights / (4 + squares)
        coefficients = weighted_least_squares(regressors(inputs, kinks, flat), sample.targets, weights)
        network = Fit.of(np.inf, 0.0, kinks, flat, coefficients).network()
    return network


def _best_size(scores: dict[int, float]) -> int:
    return min(kinks for kinks in scores if scores[kinks] <= min(scores.values()) + _BIC_SLACK)


def choose(
    fitter: KinkFitter, max_kinks: int | None, observations: float, correlated: bool
) -> tuple[int, BestLine, KinkChoice]:
    """Return the chosen number of kinks, the best line of that size, and the record of the choice.

    Each size is first solved quickly. The best size then gets the whole budget, and any other size whose gap
    could hide a better score is solved once more.
    """
    budget, clock, exact = fitter.options.proof_budget, fitter.options.clock, fitter.spec.is_least_squares
    lines: dict[int, BestLine] = {}
    scores: dict[int, float] = {}

    def solve(kinks: int, work: float, gap: float | None) -> None:
        if (line := fitter.solve(kinks, work, gap)) is not None:
            lines[kinks], scores[kinks] = line, _bic(fitter, line.network, kinks, observations, correlated)

    distinct, cut_short = len(np.unique(fitter.spec.sample.points[:, 0])), False
    largest = min(_DEFAULT_MAX_KINKS if max_kinks is None else max_kinks, max(distinct - 2, 0))
    for kinks in range(largest + 1):
        if cut_short := bool(lines) and clock.share(2 / 3).expired:
            break
        solve(kinks, _FIRST_SHARE * budget if exact else budget / 10, 1e-9)
        line = lines.get(kinks)
        fits_exactly = line and relative_gap(line.summary.objective, 0.0, line.certificate.gap_floor) == 0
        out_of_patience = max_kinks is None and lines and kinks >= _best_size(scores) + _PATIENCE
        if scores.get(kinks) == math.inf or fits_exactly or out_of_patience:
            break
    if not lines:
        raise InputError(f"no broken line with at most {kinks} kinks and this shape was found")

    proved, rechecked = set[int](), set[int]()
    while True:
        if (chosen := _best_size(scores)) not in proved:
            proved.add(chosen)
            solve(chosen, budget, None)
            continue
        # A smaller size wins if it reaches the first of these scores, and a larger size needs the second.
        winning = min(scores.values()) + _BIC_SLACK, scores[chosen] - _BIC_SLACK
        # Lowering the error by the fraction g lowers the score by about -n log(1 - g).
        rivals = lines.keys() - proved - rechecked
        needed = {k: -math.expm1((winning[k > chosen] - scores[k]) / observations) for k in rivals}
        doubtful = [k for k in sorted(needed) if exact and lines[k].summary.gap > needed[k]]
        if not doubtful or clock.expired:
            break
        rechecked.add(doubtful[0])
        solve(doubtful[0], _SECOND_SHARE * budget, needed[doubtful[0]])
    shown, if_correlated = tuple(k for k in lines if scores[k] < math.inf), None
    if not correlated and unmet_ar1_requirement(fitter.spec) is None:
        if_correlated = _best_size(
            {k: _bic(fitter, lines[k].network, k, observations, True) for k in shown if k <= chosen}
        )
    choice = KinkChoice(
        kinks=shown,
        objectives=tuple(lines[k].summary.objective for k in shown),
        scores=tuple(scores[k] - scores[chosen] for k in shown),
        gaps=tuple(lines[k].summary.gap for k in shown),
        cut_short=cut_short,
        if_correlated=if_correlated,
    )
    return chosen, lines[chosen], choice
