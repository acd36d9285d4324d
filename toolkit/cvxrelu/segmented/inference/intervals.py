"""The intervals of a line with kinks or jumps, in the caller's units."""

import numbers
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Result, views
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, checks
from cvxrelu.numerics.parallel import run_all
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.segmented.inference.fitted import model_of
from cvxrelu.segmented.inference.grid import Grid
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.inference.profile import ConfidenceSet, Profile
from cvxrelu.segmented.proof.model import sloping
from cvxrelu.segmented.settings import BreakpointSettings, callers_x, has_log_scale, percents, scaled_x

_BAND_ENTRIES_PER_BLOCK = 500_000


class Interval(NamedTuple):
    """The interval of one quantity, such as a kink or a slope. `numbers` is (estimate, low, high)."""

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
    _set: ConfidenceSet
    _places: Floats

    @one_blas_thread()
    def __init__(self, result: Result, level: float = 0.95, seed: int = 0, n_jobs: int | None = None) -> None:
        self.result, self.level, self.model = result, checked_level(level), model_of(result)
        settings = cast(BreakpointSettings, result.settings)
        span, jumps = scaled_x(result.scaling, result.data.span), scaled_x(result.scaling, settings.jumps)
        self._places = jumps if settings.has_jumps else views.inner_kinks(result.solution.along([0]), *span)
        self._edges = np.concatenate([span[:1], self._places, span[1:]])
        if len(self._places) != len(self.model.places):
            raise InputError("intervals are not given for a kink or jump that only an outlier supports")
        grid = Grid(self.model)
        seeds = np.random.SeedSequence(checks.whole(seed, "seed", minimum=0)).spawn(len(self._places))
        jobs = [(grid, index, self.level, own) for index, own in enumerate(seeds)]
        self._profiles = run_all(Profile, jobs, checks.jobs(n_jobs))
        self._set = ConfidenceSet(grid, self._profiles, self.level)

    @one_blas_thread()
    def places(self) -> Floats:
        """Return a row (estimate, low, high) for each kink or jump."""
        ends = np.reshape([each.ends() for each in self._profiles], (-1, 2))
        return callers_x(self.result.scaling, _holding(self._places, ends.T))

    def table(self) -> list[Interval]:
        """Return the intervals of the places, the sizes of jumps, the slopes and the covariates.

        On a log scale, changes in percent and ratios follow.
        """
        result, rules, names = self.result, self.model.rules, self.result.data.header.names[1:]
        sizes, slopes, covariates = self._coefficients()
        table = _numbered("jump" if rules.jumps else "kink", self.places(), 0 in result.data.dates)
        table += _numbered("size", sizes)
        table += _numbered("level", self._levels()) if rules.steps else _numbered("slope", slopes)
        if has_log_scale(result):
            table += _numbered("size in percent", 100 * np.expm1(sizes.clip(max=700)))
            table += [] if rules.steps else _numbered("percent", percents(result, slopes))
            if len(slopes) > 1:
                table.append(Interval("average percent", percents(result, self._average_slope())))
        table += map(Interval, names, covariates)
        if has_log_scale(result) or self.model.loss.linked:
            ratio = (
                "ratio" if result.data.log else "odds ratio" if self.model.loss.classifies else "rate ratio"
            )
            table += map(Interval, [f"{ratio} of {name}" for name in names], np.exp(covariates.clip(max=700)))
        return table

    def _coefficients(self) -> tuple[Floats, Floats, Floats]:
        """Return the rows (estimate, low, high) of the sizes of the jumps, the slopes and the covariates."""
        result, grid, rules, count = self.result, self._set.grid, self.model.rules, len(self._places)
        line, scales = result.solution.along([0]), result.scaling.input_scale
        middles = (self._edges[:-1] + self._edges[1:]) / 2
        is_free = sloping(count + 1, rules.flat) & (not rules.steps)
        slopes, unit = line.gradient(middles) * is_free, np.eye(grid.indices(grid.estimate[None]).size)
        on_common, on_places = np.split(unit, [grid.n_common])
        passed = np.tri(count + 1, count, -1)
        on_slopes = (1 - passed if grid.faces_left else passed) @ on_places[len(on_places) - count :]
        on_slopes = (on_slopes + (on_common[1] if grid.has_slope else 0)) * is_free[:, None]
        # A jump's size is the distance between its two lines at the middle of its gap.
        distances = np.diff(line(middles) - slopes * middles) + np.diff(slopes) * self._places
        sizes = distances if rules.jumps else np.zeros(0)
        rows = [
            _holding(estimates, self._set.limits(weights)) + 0.0
            for estimates, weights in (
                (sizes, on_places[: len(sizes)]),
                (slopes, on_slopes),
                (result.solution.slope[1:], on_common[1 + grid.has_slope :]),
            )
        ]
        # A segment that may have no row inside it may be as steep as one likes.
        for segment, profile in enumerate(self._profiles, 1):
            if len(profile.shared_gaps(1)):
                rows[1][segment, 1:] = np.where(
                    rows[1][segment, 1:] * [-1, 1] > 0, [-np.inf, np.inf], rows[1][segment, 1:]
                )
        return rows[0], rows[1] / scales[0], rows[2] / scales[1:, None]

    def _levels(self) -> Floats:
        """Return a row (estimate, low, high) for each flat piece, with the covariates at their means."""
        middles, count = self._trend_inputs((self._edges[:-1] + self._edges[1:]) / 2), len(self._places)
        weights = np.hstack([np.ones((count + 1, 1)), middles[:, 1:], np.tri(count + 1, count, -1)])
        return _holding(self.result.solution(middles), self._set.limits(weights))

    def _average_slope(self) -> Floats:
        """Return (estimate, low, high) for the slope from the line's first point to its last."""
        ends = self._trend_inputs(self._edges[[0, -1]])
        limits = self._set.limits_of_columns(np.diff(self._set.grid.columns(ends), axis=0))
        return np.asarray(
            _holding(np.diff(self.result.solution(ends)), limits)[0] / np.ptp(self.result.data.span)
        )

    def _trend_inputs(self, x: Floats) -> Floats:
        """Return rows in the problem's units, with these x and the covariates at their means."""
        data, scaling = self.result.data, self.result.scaling
        means = (data.weights @ data.inputs - scaling.input_shift) / scaling.input_scale
        return np.column_stack([x, np.tile(means[1:], (len(x), 1))])

    @one_blas_thread()
    def band(self, X: ArrayLike) -> tuple[Floats, Floats]:
        """Return the lows and highs on the scale of y, at rows of all inputs or for the trend at some x."""
        result, scaling = self.result, self.result.scaling
        if np.ndim(X) < 2:
            x, shape = result.trend.points(X)
            inputs = self._trend_inputs(scaled_x(scaling, x[:, 0]))
        else:
            points, shape = result.network.points(result.data.header.numbers(X))
            inputs = (points - scaling.input_shift) / scaling.input_scale
        entries = len(inputs) * (len(self._set) + len(self._set.grid.places))
        blocks = np.array_split(inputs, 1 + entries // _BAND_ENTRIES_PER_BLOCK)
        limits = np.hstack([self._set.limits_of_columns(self._set.grid.columns(block)) for block in blocks])
        _, low, high = result.data.unlogged(result.response(_holding(result.solution(inputs), limits))).T
        return low.reshape(shape)[()], high.reshape(shape)[()]


def available(
    result: Result, level: float | None, seed: int = 0, n_jobs: int | None = None
) -> Intervals | str:
    """Return the intervals, or a message that says why there are none."""
    if level is None:
        return "none were asked for"
    level = checked_level(level)
    try:
        return Intervals(result, level, seed, n_jobs)
    except InputError as error:
        return str(error)


def _numbered(name: str, rows: Floats, dated: bool = False) -> list[Interval]:
    return [Interval(f"{name} {n}", row, dated) for n, row in enumerate(rows, 1)]


def _holding(estimates: Floats, limits: Floats) -> Floats:
    """Return rows (estimate, low, high), with the lows and the highs widened to hold the estimates."""
    return np.column_stack([estimates, np.minimum(limits[0], estimates), np.maximum(limits[1], estimates)])
