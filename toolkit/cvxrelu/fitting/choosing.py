"""Choose alpha: by BIC, by cross-validation, or as the best fit of a given size.

Each walks down a ladder of alphas with quick, warm-started solves, and stops once more neurons have
ceased to help. Only the chosen alpha is solved with a proof.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cvxrelu.core import Data, Network, pooled
from cvxrelu.errors import InputError
from cvxrelu.fitting.criterion import bic
from cvxrelu.fitting.largest_alpha import largest_alpha
from cvxrelu.fitting.result import Selection
from cvxrelu.numerics import Clock, checks, sorting_order
from cvxrelu.numerics.parallel import run_all
from cvxrelu.problem import Effort, Options, Spec
from cvxrelu.refinement.solution import Solution
from cvxrelu.solvers import routes

METHODS = ("bic", "cv")
_RUNGS = 24  # each half the one before
_WIDEST = 200  # no automatic choice looks further, unless max_width does
_MAX_GROUPS = 5  # of inputs that each add as much to that
_PATIENCE = 3  # wider fits in a row that do not help
_BIC_TIE = 1.0  # among fits this close, the largest alpha is taken
_FOLD_TOL = 1e-3  # far below the standard error of a held-out loss
_BLOCK = 3  # rungs that each fold takes before the folds are compared


class _Rung(NamedTuple):
    alpha: float
    network: Network
    score: float
    error: float = 0.0


@dataclass(frozen=True)
class Chooser:
    """The choice of alpha."""

    spec: Spec
    options: Options
    max_width: int | None
    n_jobs: int | None

    def choose(self, method: str, folds: object) -> tuple[Spec, Solution, Selection]:
        """Return the problem at the chosen alpha, its solution with a proof, and what was tried."""
        if method == "cv":
            return self._conclude(method, self._by_cross_validation(5 if folds is None else folds))
        return self._conclude(method, self._by_bic() if method == "bic" else self._by_size())

    def _by_size(self) -> list[_Rung]:
        """Score by the loss, and bisect between the last fit that is narrow enough and the first that is not."""
        rungs: list[_Rung] = []
        for alpha, network in self._walk(self._ladder()):
            rungs.append(_Rung(alpha, network, self.spec.misfit(network)))
            if self._outgrown(rungs) or rungs[-1].score <= 1e-8 * rungs[0].score:
                break
        if len(rungs) > 1 and rungs[-1].network.width > self._limit:
            narrow, wide = rungs[-2:]
            for _ in range(4):
                for alpha, network in self._walk([math.sqrt(narrow.alpha * wide.alpha)], narrow.network):
                    rungs.append(_Rung(alpha, network, self.spec.misfit(network)))
                    narrow, wide = (narrow, rungs[-1]) if network.width > self._limit else (rungs[-1], wide)
        return sorted(rungs, key=lambda rung: -rung.alpha)

    def _by_bic(self) -> list[_Rung]:
        """Score by the BIC."""
        rungs: list[_Rung] = []
        for alpha, network in self._walk(self._ladder()):
            plainest = rungs[0].network if rungs else network
            rungs.append(_Rung(alpha, network, bic(self.spec, network, plainest.width), _BIC_TIE))
            if self._done(rungs) or rungs[-1].score == math.inf:
                break
        return rungs

    def _by_cross_validation(self, folds: object) -> list[_Rung]:
        """Score by the held-out loss, whose standard error sets what counts as a tie."""
        splits, ladder = _splits(self.spec, folds, self.options.seed, self._clock), self._ladder()
        specs = [self.spec.binned(), *(train for train, _ in splits)]
        starts: list[Network | None] = [None] * (len(splits) + 1)
        rungs: list[_Rung] = []
        while ladder and not (rungs and (self._done(rungs, hasty=True) or self._clock.expired)):
            alphas, ladder = ladder[:_BLOCK], ladder[_BLOCK:]
            apart = replace(
                self.options,
                tol=max(self.options.tol, _FOLD_TOL),
                callback=None,
                clock=self._clock,
                n_jobs=None,
            )
            jobs = [(spec, alphas, start, apart) for spec, start in zip(specs, starts, strict=True)]
            whole, *parts = run_all(_networks, jobs, self.n_jobs)
            starts = [networks[-1] for networks in (whole, *parts)]
            for alpha, network, *fitted in zip(alphas, whole, *parts, strict=True):
                held_out = [test.misfit(each) for (_, test), each in zip(splits, fitted, strict=True)]
                error = np.std(held_out, ddof=1) / math.sqrt(len(splits)) if len(splits) > 1 else 0.0
                rungs.append(_Rung(alpha, network, float(np.mean(held_out)), float(error)))
        return rungs

    @property
    def _limit(self) -> int:
        groups = min(len(self.spec.networks.interactions or [()]), _MAX_GROUPS)
        return _WIDEST * groups if self.max_width is None else self.max_width

    @property
    def _clock(self) -> Clock:
        """The walk leaves a third of the time to the final solve."""
        return self.options.clock.share(2 / 3)

    def _ladder(self) -> list[float]:
        """Only for l1 least squares is it known where the fit becomes empty. The others start higher."""
        top = largest_alpha(self.spec, self.options)
        higher = [] if self.spec.is_least_squares and self.spec.penalty.linear else [1000, 30, 4]
        return [top * factor for factor in (*higher, *(0.5**rung for rung in range(_RUNGS)))]

    def _walk(self, alphas: Sequence[float], start: Network | None = None) -> Iterator[tuple[float, Network]]:
        for pair in _walk(self.spec, alphas, start, replace(self.options, clock=self._clock)):
            yield pair
            if self._clock.expired:
                break

    def _done(self, rungs: Sequence[_Rung], hasty: bool = False) -> bool:
        """Whether several wider fits have failed to beat the best. If `hasty`, two clear failures do."""
        best = min(range(len(rungs)), key=lambda index: rungs[index].score)
        wider = {
            rung.network.width for rung in rungs[best:] if rung.network.width > rungs[best].network.width
        }
        exact = self.spec.misfit(rungs[best].network) <= 1e-8 * self.spec.misfit(rungs[0].network)
        plainly_worse = len(wider) > 1 and rungs[-1].score > rungs[best].score + 3 * rungs[best].error
        return len(wider) >= _PATIENCE or (hasty and plainly_worse) or self._outgrown(rungs) or exact

    def _outgrown(self, rungs: Sequence[_Rung]) -> bool:
        """Whether the last fit is too wide. Under a shape the first few can be too, before any neuron pays."""
        paying = self.spec.misfit(rungs[-1].network) < 0.99 * self.spec.misfit(rungs[0].network)
        return rungs[-1].network.width > self._limit and (paying or len(rungs) > 8)

    def _conclude(self, method: str, rungs: Sequence[_Rung]) -> tuple[Spec, Solution, Selection]:
        """Solve the chosen rung with a proof. If its fuller search widens it, take the next best where that helps."""
        left, cut = [rung for rung in rungs if rung.network.width <= self._limit], self._clock.expired
        while left:
            best = min(left, key=lambda rung: rung.score)
            chosen = next(rung for rung in left if rung.score <= best.score + best.error)
            spec = replace(self.spec, alpha=chosen.alpha)
            solution = routes.solve(spec, self.options, chosen.network)
            alike = any(
                rung.alpha > chosen.alpha and rung.network.width == chosen.network.width for rung in left
            )
            most = chosen.network.width if alike and not self.spec.penalty.linear else self.max_width
            if most is None or solution.network.width <= most:
                shown = [rung for rung in rungs if rung.score < math.inf]
                alphas, networks, scores, errors = zip(*shown, strict=True)
                widths = tuple(network.width for network in networks)
                selection = Selection(
                    method, alphas, widths, scores, errors if method == "cv" else None, self.max_width, cut
                )
                return spec, solution, selection
            left = [rung for rung in left if rung is not chosen]
        raise InputError(f"no fit of width {self._limit} or less was found; the shape may need more neurons")


def _walk(
    spec: Spec, alphas: Sequence[float], start: Network | None, options: Options
) -> Iterator[tuple[float, Network]]:
    spec, options = spec.binned(), replace(options, effort=Effort.SEARCH, on_path=True)
    for alpha in alphas:
        if start is None or not options.clock.expired:
            start = routes.solve(replace(spec, alpha=alpha), options, start).network
        yield alpha, start


def _networks(spec: Spec, alphas: Sequence[float], start: Network | None, options: Options) -> list[Network]:
    return [network for _, network in _walk(spec, alphas, start, options)]


def _splits(spec: Spec, folds: Any, seed: int, clock: Clock) -> list[tuple[Spec, Spec]]:
    """Return the problem on each fold's training rows and on its test rows, while there is time."""
    data, rows = spec.data, np.flatnonzero(spec.data.weights)
    if not isinstance(folds, Iterable):
        count = checks.whole(folds, "folds", least=2)
        if len(rows) < count:
            raise InputError(f"{count} folds need at least as many rows, and there are {len(rows)}")
        # Shuffled from sorted order, so that the folds do not depend on the order of the rows.
        order = rows[sorting_order(np.column_stack([data.inputs, data.targets])[rows])]
        shuffled = np.random.default_rng(seed).permutation(order)
        folds = ((rows[~np.isin(rows, test)], test) for test in np.array_split(shuffled, count))
    pairs = []
    try:
        for pair in folds:
            train, test = (
                Data.checked(*pooled(data.inputs[part], data.targets[part], data.weights[part]))
                for part in pair
            )
            pairs.append((spec.on(train).binned(), spec.on(test)))
            if clock.expired:
                break
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"folds must be a number, or pairs (train, test) of row numbers: {error}") from error
    if not pairs:
        raise InputError("folds is empty; give a number, or pairs (train, test) of row numbers")
    return pairs
