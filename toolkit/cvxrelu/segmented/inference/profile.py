"""The profile likelihood of one kink, and the intervals that follow from it.

The kink runs over a grid of places between its neighbours. The other kinks move to first order, which is a
jump at each.
"""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq

from cvxrelu.numerics import Floats, row_dots
from cvxrelu.numerics.least_squares import weighted_least_squares
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.proof.columns import regressors, segment_columns, slopes_of, sloping

_DRAWS = 2000
_MAX_CALIBRATED = 5000  # rows. With more, the F distribution serves
_ENTRIES = 10_000_000  # rows times places


def places_between(sites: Floats, rows: int) -> Floats:
    """Return places that are even in the rank of some sites, as many as so many rows allow."""
    ranks = np.linspace(0, len(sites) - 1, int(np.clip(_ENTRIES // rows, 20, 100)))
    return np.asarray(np.interp(ranks, np.arange(len(sites)), sites))


class Scan:
    """The least-squares fits of a `base` of columns with each of some `candidates` added. All are whitened.

    A candidate that the base nearly spans adds nothing.
    """

    def __init__(self, base: Floats, candidates: Floats) -> None:
        scales = np.linalg.norm(base, axis=0).clip(min=1e-100)
        self.base, self.inverse = base, np.linalg.pinv(base / scales, 1e-11) / scales[:, None]
        self.explained = self.inverse @ candidates
        self.rest = candidates - base @ self.explained
        squares = np.sum(self.rest**2, axis=0)
        self.squares = np.where(squares > 1e-18 * np.sum(candidates**2, axis=0), squares, np.inf)

    def gains(self, responses: Floats) -> Floats:
        """Return by how much each candidate lowers the sum of squares of each column of responses."""
        return np.asarray((self.rest.T @ responses) ** 2 / self.squares[:, None])

    def errors(self, responses: Floats) -> Floats:
        """Return the sums of squares that the base leaves."""
        return np.asarray(np.sum((responses - self.base @ (self.inverse @ responses)) ** 2, axis=0))


class Profile:
    """That of the kink at `index`. A model without kinks has one too, with nothing to move.

    Attributes
    ----------
    places : array
        The first is the estimate.
    excess : array
        The likelihood ratio statistic at each, in the least-squares model of the likelihood.
    threshold : float
        The most of that statistic within the confidence set.
    """

    def __init__(self, model: NoiseModel, index: int, level: float, seed: np.random.SeedSequence) -> None:
        self.model, self._index, kinks = model, index, model.kinks
        self._others = np.delete(kinks, slice(index, index + 1))
        self._before, self._after = np.concatenate([[-np.inf], self._others, [np.inf]])[index : index + 2]
        self._faces_left = model.flat[1] and index == len(kinks) - 1
        self.places = self._grid() if len(kinks) else np.zeros(1)
        base, response = model.whitened(self._base(model.inputs)), model.whitened(model.working[0])
        self._scan = scan = Scan(base, model.whitened(self._candidates(model.inputs[:, 0], self.places)))
        self._coefficients = scan.inverse @ response
        response = response - base @ self._coefficients
        self._changes = response @ scan.rest / scan.squares
        gains = scan.gains(response[:, None])[:, 0]
        self.excess = (gains.max() - gains) / model.dispersion
        self.threshold = model.quantile(level)
        if len(kinks) and len(response) <= _MAX_CALIBRATED:
            self.threshold = max(
                self.threshold, float(np.quantile(self._simulated(np.random.default_rng(seed)), level))
            )

    def kink(self) -> tuple[float, float]:
        """Return the ends of the confidence set, on the likelihood itself. It may have gaps between them."""
        model, estimate = self.model, self.places[0]

        def deviance(place: float) -> float:
            columns = np.hstack(
                [self._base(model.inputs), self._candidates(model.inputs[:, 0], np.array([place]))]
            )
            return model.deviance(model.fit(columns))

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
        model, count = self.model, len(self.model.kinks)
        segments = np.eye(len(self._others) + 1)[:, sloping(len(self._others) + 1, model.flat)]
        segments = np.insert(segments, self._index, segments[self._index], axis=0) if count else segments
        on_base = np.pad(
            block_diag(segments, np.eye(model.inputs.shape[1] - 1)), [(0, 0), (1, len(self._others))]
        )
        on_candidate = (np.arange(len(on_base)) == self._index + (not self._faces_left)) * bool(count)
        return self._limits(on_base, on_candidate[:, None].astype(float))

    def values(self, inputs: Floats) -> Floats:
        """Return the lows and highs of the fit at some rows."""
        return self._limits(self._base(inputs), self._candidates(inputs[:, 0], self.places))

    def _limits(self, on_base: Floats, on_candidates: Floats) -> Floats:
        """Return the extremes of linear functionals over the confidence set. At each place that is an ellipsoid."""
        scan, inside = self._scan, self.excess <= self.threshold
        leverage = (on_candidates - on_base @ scan.explained)[:, inside]
        centres = (on_base @ self._coefficients)[:, None] + leverage * self._changes[inside]
        variances = (
            row_dots(on_base @ (scan.inverse @ scan.inverse.T), on_base)[:, None]
            + leverage**2 / scan.squares[inside]
        )
        reach = np.sqrt(
            variances.clip(min=0) * self.model.dispersion * (self.threshold - self.excess[inside])
        )
        return np.array([(centres - reach).min(axis=1), (centres + reach).max(axis=1)])

    def _base(self, inputs: Floats) -> Floats:
        return np.hstack([regressors(inputs, self._others, self.model.flat), inputs[:, :1] > self._others])

    def _candidates(self, x: Floats, places: Floats) -> Floats:
        """Return the column that gives the segment on one side of each place a slope of its own."""
        if not len(self.model.kinks):
            return np.zeros((len(x), 1))
        return segment_columns(x, *((self._before, places) if self._faces_left else (places, self._after)))

    def _grid(self) -> Floats:
        """Return the estimate, places all over its range, and more within a few of its standard errors."""
        model, estimate, x = self.model, self.model.kinks[self._index], self.model.inputs[:, 0]
        sites = np.union1d(np.unique(x[(x > self._before) & (x <= self._after)])[1:-1], estimate)
        everywhere = places_between(sites, len(x))
        # A jump of c times the change of slope moves the kink by c.
        jump = Scan(
            model.whitened(np.hstack([model.columns, x[:, None] > self._others])),
            model.whitened(1.0 * (x[:, None] > estimate)),
        )
        slopes = slopes_of(
            weighted_least_squares(model.columns, model.values, model.weights), len(model.kinks), model.flat
        )
        error = np.sqrt(model.dispersion / jump.squares[0]) / (abs(np.diff(slopes)[self._index]) or np.inf)
        near = estimate + error * np.linspace(-5, 5, len(everywhere))
        return np.append(
            estimate, np.setdiff1d(np.append(everywhere, near).clip(sites[0], sites[-1]), estimate)
        )

    def _simulated(self, rng: np.random.Generator) -> Floats:
        """Return the statistic of the true place, in data that are drawn from the fit."""
        scan, model = self._scan, self.model
        signal = scan.rest[:, :1] * self._changes[0] / np.sqrt(model.dispersion)
        gains = scan.gains(signal + rng.standard_normal((len(signal), _DRAWS)))
        return np.asarray(
            (gains.max(axis=0) - gains[0]) * model.freedom / rng.chisquare(model.freedom, _DRAWS)
        )
