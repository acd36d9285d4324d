"""The intervals of a broken line, in the caller's units."""

import numbers
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Result
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, checks
from cvxrelu.numerics.parallel import run_all
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.inference.profile import Profile
from cvxrelu.segmented.proof.model import sloping

_DAYS_IN_A_YEAR = 365.25
_BAND_ROWS_PER_BLOCK = 10_000


class Interval(NamedTuple):
    """The interval of a kink, a slope, a change in percent or a covariate.

    `numbers` is (estimate, low, high).
    """

    name: str
    numbers: Floats
    dated: bool = False


def checked_level(level: object) -> float:
    """Return a confidence level as a float, or refuse it."""
    if isinstance(level, bool) or not isinstance(level, numbers.Real) or not 0.5 <= float(level) < 1:
        raise InputError(f"level must be from 0.5 to below 1, such as 0.95; got {level!r}")
    return float(level)


class Intervals:
    """The intervals of a result of `breakpoints` at one level. Each is widened to hold its estimate."""

    result: Result
    model: NoiseModel
    _profiles: list[Profile]

    @one_blas_thread()
    def __init__(self, result: Result, level: float = 0.95, seed: int = 0, n_jobs: int | None = None) -> None:
        self.result, self.level, self.model = result, checked_level(level), NoiseModel.of(result)
        seeds = np.random.SeedSequence(checks.whole(seed, "seed", minimum=0)).spawn(
            max(len(self.model.kinks), 1)
        )
        jobs = [(self.model, index, self.level, own) for index, own in enumerate(seeds)]
        self._profiles = run_all(Profile, jobs, checks.jobs(n_jobs))

    @one_blas_thread()
    def kinks(self) -> Floats:
        """Return a row (estimate, low, high) for each kink."""
        pairs, scaling = zip(self.model.kinks, self._profiles, strict=False), self.result.scaling
        rows = np.reshape([(kink, *profile.kink()) for kink, profile in pairs], (-1, 3))
        return np.asarray(rows * scaling.input_scale[0] + scaling.input_shift[0])

    def table(self) -> list[Interval]:
        """Return the intervals of the kinks, the slopes, any changes in percent, and the covariates."""
        result, model, dated = self.result, self.model, 0 in self.result.data.dates
        edges = np.concatenate([model.inputs[:1, 0], model.kinks, model.inputs[-1:, 0]])
        slopes = result.solution.along([0]).gradient((edges[:-1] + edges[1:]) / 2) * sloping(
            len(edges) - 1, model.flat
        )
        scales = np.insert(
            result.scaling.input_scale, 0, np.full(len(model.kinks), result.scaling.input_scale[0])
        )
        limits = [profile.parameters() for profile in self._profiles]
        rows = _widest_limits(np.append(slopes, result.solution.slope[1:]), limits).T / scales[:, None] + 0.0
        slopes, covariates = np.split(rows, [len(slopes)])
        table = [Interval(f"kink {n}", row, dated) for n, row in enumerate(self.kinks(), 1)]
        table += [Interval(f"slope {n}", row) for n, row in enumerate(slopes, 1)]
        if model.loss.log_link:
            percents = 100 * np.expm1((slopes * (_DAYS_IN_A_YEAR if dated else 1)).clip(max=700))
            table += [Interval(f"percent {n}", row) for n, row in enumerate(percents, 1)]
        return table + list(map(Interval, result.data.header.names[1:], covariates))

    @one_blas_thread()
    def band(self, X: ArrayLike) -> tuple[Floats, Floats]:
        """Return the lows and highs of the network at rows of all inputs, or of its trend at some x."""
        result, scaling = self.result, self.result.scaling
        if np.ndim(X) < 2:
            x, shape = result.trend.points(X)
            points = np.hstack([x, np.tile(result.data.weights @ result.data.inputs[:, 1:], (len(x), 1))])
        else:
            points, shape = result.network.points(result.data.header.numbers(X))
        inputs = (points - scaling.input_shift) / scaling.input_scale
        blocks = np.array_split(inputs, 1 + len(inputs) // _BAND_ROWS_PER_BLOCK)
        limits = [np.hstack([profile.values(block) for block in blocks]) for profile in self._profiles]
        _, low, high = _widest_limits(result.solution(inputs), limits)
        return low.reshape(shape)[()], high.reshape(shape)[()]


def available(
    result: Result, level: float | None, seed: int = 0, n_jobs: int | None = None
) -> Intervals | str:
    """Return the intervals, or a message that says why there are none."""
    try:
        NoiseModel.of(result)
    except InputError as error:
        return str(error)
    return "none were asked for" if level is None else Intervals(result, level, seed, n_jobs)


def _widest_limits(estimates: Floats, limits: list[Floats]) -> Floats:
    """Return the estimates, and the least and the greatest of those and all the limits."""
    everything = np.vstack([estimates, *limits])
    return np.array([estimates, everything.min(axis=0), everything.max(axis=0)])
