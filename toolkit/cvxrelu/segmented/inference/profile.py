"""The profile likelihood of one kink, and the intervals that follow from it.

The kink runs over a grid of places between its neighbours. The other kinks move to first order, which adds a
jump at each. The test of no kink makes the same scan, with no other kinks.
"""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq

from cvxrelu.numerics import Floats, row_dots
from cvxrelu.numerics.least_squares import weighted_least_squares
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.proof.model import Fit, Flat, regressors, segment_columns, sloping

_DRAWS = 2000
# With more rows than this, the threshold comes from the F distribution alone, with no simulation.
_MAX_ROWS_TO_SIMULATE = 5000
# A grid has about this many places divided by the number of rows, but from 20 to 100.
_GRID_ENTRIES = 10_000_000


def places_between(sites: Floats, rows: int) -> Floats:
    """Return a grid that is evenly spaced in the rank of the `sites`, and coarser for more `rows`."""
    ranks = np.linspace(0, len(sites) - 1, int(np.clip(_GRID_ENTRIES // rows, 20, 100)))
    return np.asarray(np.interp(ranks, np.arange(len(sites)), sites))


class MovingKink:
    """The columns of a linear model in which one kink moves. It has `index` of the `others` on its left."""

    def __init__(self, others: Floats, index: int, flat: Flat) -> None:
        self.others, self.index, self._flat = others, index, flat
        self.before, self.after = np.concatenate([[-np.inf], others, [np.inf]])[index : index + 2]
        # The kink gives a new slope to the segment on its right, or on its left if the right one must be
        # flat.
        self.frees_left = flat[1] and index == len(others)

    def base(self, inputs: Floats) -> Floats:
        """Return the columns that do not depend on the kink's place."""
        return np.hstack([regressors(inputs, self.others, self._flat), inputs[:, :1] > self.others])

    def candidates(self, inputs: Floats, places: Floats) -> Floats:
        """Return for each place the one column that a kink there adds."""
        ends = (self.before, places) if self.frees_left else (places, self.after)
        return segment_columns(inputs[:, 0], *ends)


class Scan:
    """The least-squares fits of a `base` of columns with each one of the `candidates` added in turn.

    The `model` whitens both, at the correlation `rho` if that is given. Responses must be whitened likewise.
    A candidate that the base nearly spans adds nothing.
    """

    def __init__(self, model: NoiseModel, base: Floats, candidates: Floats, rho: float | None = None) -> None:
        base, candidates = model.whitened(base, rho), model.whitened(candidates, rho)
        scales = np.linalg.norm(base, axis=0).clip(min=1e-100)
        self.base, self.inverse = base, np.linalg.pinv(base / scales, 1e-11) / scales[:, None]
        self.explained = self.inverse @ candidates
        self.rest = candidates - base @ self.explained
        squares = np.sum(self.rest**2, axis=0)
        self.squares = np.where(squares > 1e-18 * np.sum(candidates**2, axis=0), squares, np.inf)

    def gains(self, responses: Floats) -> Floats:
        """Return by how much each candidate lowers the sum of squares of each column of responses."""
        return np.asarray((self.rest.T @ responses) ** 2 / self.squares[:, None])

    def residuals(self, responses: Floats) -> Floats:
        """Return the residuals of the responses after a fit by the base alone."""
        return np.asarray(responses - self.base @ (self.inverse @ responses))


class Profile:
    """The profile likelihood of the kink at `index`. A model without kinks has one too, with nothing to move.

    Attributes
    ----------
    places : array
        The grid. Its first place is the estimate.
    excess : array
        The likelihood ratio statistic at each place, in the least-squares approximation of the likelihood.
    threshold : float
        The largest value of that statistic within the confidence set.
    """

    def __init__(self, model: NoiseModel, index: int, level: float, seed: np.random.SeedSequence) -> None:
        self.model, kinks = model, model.kinks
        self._moving = MovingKink(np.delete(kinks, slice(index, index + 1)), index, model.flat)
        self.places = self._grid() if len(kinks) else np.zeros(1)
        self._scan = scan = Scan(model, *self._columns(model.inputs, self.places))
        response = model.whitened(model.working[0])
        self._coefficients, residual = scan.inverse @ response, scan.residuals(response)
        self._changes = residual @ scan.rest / scan.squares
        gains = scan.gains(residual[:, None])[:, 0]
        self.excess = (gains.max() - gains) / model.dispersion
        self.threshold = model.quantile(level)
        if len(kinks) and len(response) <= _MAX_ROWS_TO_SIMULATE:
            self.threshold = max(
                self.threshold, float(np.quantile(self._simulated(np.random.default_rng(seed)), level))
            )

    def kink(self) -> tuple[float, float]:
        """Return the outer ends of the kink's confidence set, by the exact likelihood.

        The set may have gaps.
        """
        model, estimate = self.model, self.places[0]

        def deviance(place: float) -> float:
            return model.deviance(model.fit(np.hstack(self._columns(model.inputs, np.array([place])))))

        least = min(deviance(estimate), deviance(self.places[self.excess.argmin()]))

        def beyond(place: float) -> float:
            return (deviance(place) - least) / model.dispersion - self.threshold

        def end(side: int) -> float:
            outward = np.sort(side * self.places[side * self.places >= side * estimate]) * side
            likely = np.isin(outward, self.places[self.excess <= self.threshold])
            inside = next((n for n in np.flatnonzero(likely)[::-1] if beyond(outward[n]) <= 0), None)
            if inside is None:
                return float(estimate)
            outside = next((n for n in range(inside + 1, len(outward)) if beyond(outward[n]) > 0), None)
            if outside is None:
                return float(outward[-1])
            first, last = outward[outside - 1 : outside + 1]
            return float(brentq(beyond, first, last, xtol=1e-6 * abs(last - first)))

        return end(-1), end(1)

    def parameters(self) -> Floats:
        """Return the lows and highs of each segment's slope, and then of each covariate's coefficient."""
        model, index, others = self.model, self._moving.index, len(self._moving.others)
        segments = np.eye(others + 1)[:, sloping(others + 1, model.flat)]
        segments = np.insert(segments, index, segments[index], axis=0) if len(model.kinks) else segments
        on_base = np.pad(block_diag(segments, np.eye(model.inputs.shape[1] - 1)), [(0, 0), (1, others)])
        freed = np.arange(len(on_base)) == (index if self._moving.frees_left else index + 1)
        return self._limits(on_base, (freed & bool(len(model.kinks)))[:, None].astype(float))

    def values(self, inputs: Floats) -> Floats:
        """Return the lows and highs of the fit at some rows."""
        return self._limits(*self._columns(inputs, self.places))

    def _limits(self, on_base: Floats, on_candidates: Floats) -> Floats:
        """Return the extremes of linear functionals over the confidence set, which at each place is an
        ellipsoid.

        A functional is a row of weights on the coefficients of the base, and on that of each candidate.
        """
        scan, inside = self._scan, self.excess <= self.threshold
        leverage = (on_candidates - on_base @ scan.explained)[:, inside]
        centres = (on_base @ self._coefficients)[:, None] + leverage * self._changes[inside]
        variances = (
            row_dots(on_base @ (scan.inverse @ scan.inverse.T), on_base)[:, None]
            + leverage**2 / scan.squares[inside]
        )
        radii = np.sqrt(
            variances.clip(min=0) * self.model.dispersion * (self.threshold - self.excess[inside])
        )
        return np.array([(centres - radii).min(axis=1), (centres + radii).max(axis=1)])

    def _columns(self, inputs: Floats, places: Floats) -> tuple[Floats, Floats]:
        """Return the base and the candidates at some rows.

        In a model without kinks, the one candidate is 0.
        """
        moving, has_kink = self._moving, len(self.model.kinks)
        return moving.base(inputs), moving.candidates(inputs, places) if has_kink else np.zeros(
            (len(inputs), 1)
        )

    def _grid(self) -> Floats:
        """Return the estimate, places all over the kink's range, and more within five standard errors."""
        model, moving, x = self.model, self._moving, self.model.inputs[:, 0]
        estimate = model.kinks[moving.index]
        sites = np.union1d(np.unique(x[(x > moving.before) & (x <= moving.after)])[1:-1], estimate)
        everywhere = places_between(sites, len(x))
        # A jump of c times the change of slope moves the kink by c, which gives the kink's standard error.
        jump = Scan(
            model, np.hstack([model.columns, x[:, None] > moving.others]), 1.0 * (x[:, None] > estimate)
        )
        coefficients = weighted_least_squares(model.columns, model.values, model.weights)
        change = Fit.of(np.inf, 0.0, model.kinks, model.flat, coefficients).changes[moving.index]
        error = np.sqrt(model.dispersion / jump.squares[0]) / (abs(change) or np.inf)
        near = estimate + error * np.linspace(-5, 5, len(everywhere))
        return np.append(
            estimate, np.setdiff1d(np.append(everywhere, near).clip(sites[0], sites[-1]), estimate)
        )

    def _simulated(self, rng: np.random.Generator) -> Floats:
        """Return the statistic at the true place, for many data sets that are drawn from the fit."""
        scan, freedom = self._scan, self.model.degrees_of_freedom
        signal = scan.rest[:, :1] * self._changes[0] / np.sqrt(self.model.dispersion)
        gains = scan.gains(signal + rng.standard_normal((len(signal), _DRAWS)))
        return np.asarray((gains.max(axis=0) - gains[0]) * freedom / rng.chisquare(freedom, _DRAWS))
