"""Choose alpha: by generalised or plain cross-validation, by BIC, or as the best fit of a given width.

Each method tries a decreasing sequence of alphas with quick, warm-started solves, and stops once more
neurons have ceased to help. Only the chosen alpha is solved with a proof.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cvxrelu.core import Network
from cvxrelu.core.shapes import largest_violation
from cvxrelu.errors import InputError
from cvxrelu.fitting.criterion import bic, gcv
from cvxrelu.fitting.folds import split
from cvxrelu.fitting.observations import observations_of
from cvxrelu.fitting.residuals import Neighbours
from cvxrelu.fitting.result import Selection
from cvxrelu.numerics import Clock, Ints
from cvxrelu.numerics.parallel import run_all
from cvxrelu.problem import Effort, Options, Spec
from cvxrelu.refinement.solution import Solution
from cvxrelu.solvers import routes

METHODS = ("gcv", "bic", "cv")
# The sequence from `largest_alpha` down has this many alphas, each half the one before.
_MAX_ALPHAS = 24
# Without `max_width`, the search ends at this width. Neurons that see many inputs each are slower to fit, and
# have a lower cap.
_MAX_WIDTH, _MAX_WIDTH_ON_MANY_INPUTS = 1000, 200
# A fit counts as exact if its loss is at most this fraction of the loss at the first alpha.
_EXACT_FIT = 1e-8
# Among the fits whose criterion is this close to the best, the one with the largest alpha is chosen.
_TIE = 1.0
# The folds are solved roughly, and at most to this gap. Near the best alpha, that usually changes a held-out
# loss by a small part of its standard error.
_FOLD_TOL = 3e-2
# In parallel jobs, each fold is solved for this many alphas before the folds are compared.
_ALPHAS_PER_BATCH = 3

# A criterion takes the problem, a fit, and the width of the simplest fit, which it must not rule out.
_Criterion = Callable[[Spec, Network, int], float]


class _Patience(NamedTuple):
    """When a search gives up on smaller alphas. Differences in score are in units of the margin of a tie.

    It gives up once fits of `widths` greater widths have failed to gain `least_gain` on the best, or the last
    is worse by `clear_loss`.
    """

    widths: int
    least_gain: float
    clear_loss: float


_FOR_CRITERIA, _FOR_CROSS_VALIDATION = _Patience(3, 0.0, 20.0), _Patience(2, 0.5, 3.0)


class _Trial(NamedTuple):
    """A quick fit at one alpha. A score within `error` of the best trial's score counts as a tie."""

    alpha: float
    network: Network
    score: float
    error: float = 0.0


@dataclass(frozen=True)
class Chooser:
    """The search for the alpha of one problem. The alpha that `spec` holds is ignored."""

    spec: Spec
    options: Options
    max_width: int | None

    def choose(self, method: str, folds: object) -> tuple[Spec, Solution, Selection]:
        """Return the problem at the chosen alpha, its solution with a proof, and what was tried."""
        if method == "cv":
            return self._solve_best(method, self._by_cross_validation(5 if folds is None else folds))
        criteria: dict[str, _Criterion] = {"bic": bic, "gcv": partial(gcv, observations=self._observations)}
        trials = self._by_width() if method == "max_width" else self._by_criterion(criteria[method])
        return self._solve_best(method, trials)

    def _by_width(self) -> list[_Trial]:
        """Score fits by their loss, and then bisect to find the alpha at which they become too wide."""
        trials: list[_Trial] = []
        for alpha, network in self._fits(self._alphas()):
            trials.append(_Trial(alpha, network, self.spec.misfit(network)))
            if self._is_too_wide(trials) or trials[-1].score <= _EXACT_FIT * trials[0].score:
                break
        if len(trials) > 1 and trials[-1].network.width > self._width_cap:
            narrow, wide = trials[-2:]
            for _ in range(4):
                alpha, network = next(self._fits([math.sqrt(narrow.alpha * wide.alpha)], narrow.network))
                trials.append(_Trial(alpha, network, self.spec.misfit(network)))
                narrow, wide = (narrow, trials[-1]) if network.width > self._width_cap else (trials[-1], wide)
        return sorted(trials, key=lambda trial: -trial.alpha)

    def _by_criterion(self, criterion: _Criterion) -> list[_Trial]:
        """Score fits by a criterion that needs no held-out rows."""
        trials: list[_Trial] = []
        for alpha, network in self._fits(self._alphas()):
            simplest = trials[0].network if trials else network
            score = criterion(replace(self.spec, alpha=alpha), network, simplest.width)
            trials.append(_Trial(alpha, network, score, _TIE))
            if score == math.inf or self._can_stop(trials, _FOR_CRITERIA):
                break
        return trials

    def _by_cross_validation(self, folds: object) -> list[_Trial]:
        """Score fits by their held-out loss, whose standard error sets what counts as a tie."""
        splits = split(self.spec, folds, self._observations, self.options.seed, self._clock)
        alphas = self._alphas()
        specs = [self.spec.binned(), *(train for train, _ in splits)]
        starts: list[Network | None] = [None] * len(specs)
        trials: list[_Trial] = []
        size = 1 if self.options.n_jobs in (None, 1) else _ALPHAS_PER_BATCH
        for batch in (alphas[first : first + size] for first in range(0, len(alphas), size)):
            job_options = replace(
                self.options,
                tol=max(self.options.tol, _FOLD_TOL),
                rough=True,
                callback=None,
                clock=self._clock,
                n_jobs=None,
            )
            jobs = [(spec, batch, start, job_options) for spec, start in zip(specs, starts, strict=True)]
            # The first job fits all rows, and each of the others fits the training rows of one fold.
            networks = run_all(_quick_networks, jobs, self.options.n_jobs)
            starts = [of_job[-1] for of_job in networks]
            for alpha, network, *fitted in zip(batch, *networks, strict=True):
                held_out = [fold.held_out_loss(each) for fold, each in zip(splits, fitted, strict=True)]
                error = np.std(held_out, ddof=1) / math.sqrt(len(splits)) if len(splits) > 1 else 0.0
                trials.append(_Trial(alpha, network, float(np.mean(held_out)), float(error)))
                if self._can_stop(trials, _FOR_CROSS_VALIDATION) or self._clock.expired:
                    return trials
        return trials

    @cached_property
    def _observations(self) -> Ints:
        return observations_of(self.spec)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.spec, self._observations)

    @property
    def _width_cap(self) -> int:
        if self.max_width is not None:
            return self.max_width
        seen = max(map(len, self.spec.networks.groups(self.spec.data.inputs.shape[1])))
        return _MAX_WIDTH if seen <= 2 else _MAX_WIDTH_ON_MANY_INPUTS

    @property
    def _clock(self) -> Clock:
        """The clock of the search, which leaves a third of the time to the final solve."""
        return self.options.clock.share(2 / 3)

    def _alphas(self) -> list[float]:
        """Return the alphas to try, largest first.

        Only for l1 least squares is it known at which alpha the fit becomes empty. Other problems start
        higher if their fit is not empty at that estimate, but no higher than the first empty fit.
        """
        top = largest_alpha(self.spec, self.options)
        is_known = self.spec.is_least_squares and self.spec.penalty.linear
        alphas = [top * 0.5**power for power in range(_MAX_ALPHAS)]
        for factor in () if is_known else (4, 30, 1000):
            if not next(self._fits(alphas[:1]))[1].width:
                break
            alphas.insert(0, factor * top)
        return alphas

    def _fits(self, alphas: Sequence[float], start: Network | None = None) -> Iterator[tuple[float, Network]]:
        """Yield each alpha with its quick fit until the time is up. The first alpha is always yielded."""
        for pair in _quick_fits(self.spec, alphas, start, replace(self.options, clock=self._clock)):
            yield pair
            if self._clock.expired:
                break

    def _can_stop(self, trials: Sequence[_Trial], patience: _Patience) -> bool:
        """Return whether smaller alphas are unlikely to help.

        That is so if the last fit is too wide, or the best is exact. It is also so if wider fits have failed
        to beat the best and have left no signal in the residuals.
        """
        least = min(trials, key=lambda trial: trial.score)
        goal = least.score + patience.least_gain * least.error
        place, best = next((place, trial) for place, trial in enumerate(trials) if trial.score <= goal)
        wider = {trial.network.width for trial in trials[place:] if trial.network.width > best.network.width}
        exact = self.spec.misfit(best.network) <= _EXACT_FIT * self.spec.misfit(trials[0].network)
        failed = len(wider) >= patience.widths or trials[-1].score > goal + patience.clear_loss * best.error
        return (
            exact
            or self._is_too_wide(trials)
            or (failed and not self._neighbours.show_signal(trials[-1].network))
        )

    def _is_too_wide(self, trials: Sequence[_Trial]) -> bool:
        """Return whether the search has gone past the cap on the width.

        Under a shape the first fits can exceed the cap before any neuron lowers the loss. So a wide fit
        counts only once the loss has fallen by 1%, or after eight trials.
        """
        loss_fell = self.spec.misfit(trials[-1].network) < 0.99 * self.spec.misfit(trials[0].network)
        return trials[-1].network.width > self._width_cap and (loss_fell or len(trials) > 8)

    def _solve_best(self, method: str, trials: Sequence[_Trial]) -> tuple[Spec, Solution, Selection]:
        """Solve with a proof at the largest alpha whose score ties with the best.

        With a concave penalty, that solve stays in the local minimum that was scored. It is more accurate
        than the trial, and so may still return a wider network. The next best trial is then taken if the
        network exceeds `max_width`, or if the penalty is concave and a larger alpha gave the same width as
        the chosen trial.
        """
        left = [trial for trial in trials if trial.network.width <= self._width_cap]
        cut_short = self._clock.expired
        too_wide_won = min(trials, key=lambda trial: trial.score).network.width > self._width_cap
        while left:
            best = min(left, key=lambda trial: trial.score)
            chosen = next(trial for trial in left if trial.score <= best.score + best.error)
            spec, width = replace(self.spec, alpha=chosen.alpha), chosen.network.width
            solution = routes.solve(spec, replace(self.options, keeps_minimum=True), chosen.network)
            has_substitute = any(
                trial.alpha > chosen.alpha and trial.network.width == width for trial in left
            )
            max_width = width if has_substitute and not spec.penalty.linear else self.max_width
            if max_width is None or solution.network.width <= max_width:
                alphas, networks, scores, errors = zip(
                    *(each for each in trials if each.score < math.inf), strict=True
                )
                widths = tuple(network.width for network in networks)
                selection = Selection(
                    method,
                    alphas,
                    widths,
                    scores,
                    errors if method == "cv" else None,
                    self.max_width,
                    cut_short,
                    at_limit=too_wide_won and self.max_width is None,
                )
                return spec, solution, selection
            left = [trial for trial in left if trial is not chosen]
        raise InputError(
            f"no fit of width {self._width_cap} or less was found; the shape may need more neurons"
        )


def largest_alpha(spec: Spec, options: Options) -> float:
    """Estimate the smallest alpha at which the l1 fit has no needless neuron.

    A search along alpha begins there.

    For least squares the value returned is just above that alpha.
    """
    loss, sample = spec.loss, spec.sample
    negative_gradient = loss.negative_gradient(spec.baseline.network()(sample.points[:, :-1]), sample.targets)
    found = spec.atoms.oracle(options)(spec.dual_of(negative_gradient), np.inf).largest_seen
    floor = 1e-9 * (sample.target_size or 1.0) ** (loss.degree - 1)
    if spec.shapes and sample.outputs == 1:
        # However well the baseline fits, a shape that it violates pushes the fit away, and neurons can then
        # help.
        violation = largest_violation(spec.scaled_shapes, spec.baseline.network(), sample.points)
        floor = max(floor, 0.1 * violation ** (loss.degree - 1) * (violation > 1e-9 * sample.target_size))
    return float(np.clip(max(found * (1 + 1e-6), floor * spec.atoms.reach), 1e-90, 1e90))


def _quick_fits(
    spec: Spec, alphas: Sequence[float], start: Network | None, options: Options
) -> Iterator[tuple[float, Network]]:
    """Yield each alpha with a fit that starts from the one before.

    Once time is up, the last fit is repeated.
    """
    spec, options = spec.binned(), replace(options, effort=Effort.SEARCH, on_path=True)
    for alpha in alphas:
        if start is None or not options.clock.expired:
            start = routes.solve(replace(spec, alpha=alpha), options, start).network
        yield alpha, start


def _quick_networks(
    spec: Spec, alphas: Sequence[float], start: Network | None, options: Options
) -> list[Network]:
    """Return the networks of `_quick_fits` as a list, which a parallel job can send back."""
    return [network for _, network in _quick_fits(spec, alphas, start, options)]
