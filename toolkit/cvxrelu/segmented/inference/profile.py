"""The profile likelihood of each kink or jump, and the confidence set from which every interval follows.

One kink or jump runs over a grid of places, and at each place its neighbours move to where they fit best.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, fdtri

from cvxrelu.numerics import Floats, Ints
from cvxrelu.segmented.inference.grid import Grid
from cvxrelu.segmented.inference.scan import Scan, kink_columns
from cvxrelu.segmented.proof.model import regressors

_DRAWS = 2000
# With more rows than this, the threshold comes from the F distribution alone, with no simulation.
_MAX_ROWS_TO_SIMULATE = 5000
# With more rows than this, and as many events, the likelihood is so nearly quadratic between the places of the
# grid that it is interpolated there.
_MAX_ROWS_TO_REFIT = 20_000
# This many neighbours move on each side, in at most so many sweeps. The others stay at their estimates.
_MOVING_NEIGHBOURS, _MAX_SWEEPS = 2, 8
# A neighbour tries these moves along the grid.
_MOVES = np.outer([-1, 1], [1, 2, 3, 5, 8, 13, 21, 34, 55]).ravel()
# The slope between two kinks depends on both, so this many likely places of each are combined.
_PLACES_PER_PAIR = 13


def quantile(grid: Grid, level: float) -> float:
    """Return a quantile of the squared t statistic."""
    return float(fdtri(1, grid.model.degrees_of_freedom, level))


class Profile:
    """The profile likelihood of the kink or jump at `index`.

    Attributes
    ----------
    layouts : array
        For each place of this kink or jump, from left to right, the best layout that was found.
    gains : array
        What each layout gains in the sum of squares.
    threshold : float
        The largest likelihood ratio statistic within the confidence set.
    """

    def __init__(self, grid: Grid, index: int, level: float, seed: np.random.SeedSequence) -> None:
        self.grid, self.index, model = grid, index, grid.model
        self.layouts, self.gains = self._best_layouts()
        self.threshold = quantile(grid, level)
        if model.rules.jumps:
            # This is the quantile for the greatest value of a two-sided random walk (Siegmund, 1988).
            self.threshold *= -2 * np.log1p(-np.sqrt(level)) / chdtri(1, 1 - level)
        elif len(model.y) <= _MAX_ROWS_TO_SIMULATE:
            simulated = self._simulated(np.random.default_rng(seed))
            self.threshold = max(self.threshold, float(np.quantile(simulated, level)))

    def _best_layouts(self) -> tuple[Ints, Floats]:
        """Hold our kink or jump at each place, and move its neighbours in turn for as long as that helps."""
        grid, index, estimate = self.grid, self.index, self.grid.estimate
        distances, last = np.arange(len(estimate)) - index, len(grid.places) - 1
        moving = np.flatnonzero((distances != 0) & (np.abs(distances) <= _MOVING_NEIGHBOURS))
        fences = np.pad(estimate, _MOVING_NEIGHBOURS, constant_values=(0, last))
        own = np.arange(fences[index], fences[index + 2 * _MOVING_NEIGHBOURS] + 1)
        layouts = np.where(distances == 0, own[:, None], estimate)
        # A place beyond a neighbour starts with that neighbour pushed ahead of it.
        for side in (-1, 1):
            if 0 <= index + side < len(estimate):
                passed = side * (own - estimate[index + side]) >= 0
                layouts[passed, index + side] = (own[passed] + side * 8).clip(0, last)
        gains, active = grid.gains(layouts), np.arange(len(own))
        for _ in range(_MAX_SWEEPS if len(moving) else 0):
            before = gains[active]
            for other in moving:
                nearby = (layouts[active, other, None] + _MOVES).clip(0, last)
                targets = np.hstack([nearby, np.tile(estimate[[index, *moving]], (len(active), 1))])
                trials = np.repeat(layouts[active, None], targets.shape[1], axis=1)
                trials[:, :, other] = targets
                found = grid.gains(trials.reshape(-1, len(estimate))).reshape(targets.shape)
                better = found.max(axis=1) > gains[active]
                layouts[active[better]] = trials[better, found.argmax(axis=1)[better]]
                gains[active] = np.maximum(gains[active], found.max(axis=1))
            if not len(active := active[gains[active] > before + 1e-3 * grid.model.dispersion]):
                break
        # The estimate itself is kept, even if rounding has put one of its kinks beside a data point.
        lost = (own == estimate[index]) & (gains == -np.inf)
        layouts[lost], gains[lost] = estimate, grid.fit(estimate[None]).gains
        return layouts[gains > -np.inf], gains[gains > -np.inf]

    @property
    def likely(self) -> Ints:
        """The rows of `layouts` that lie in the confidence set, in the least-squares approximation."""
        allowance = self.threshold * self.grid.model.dispersion + self.grid.resolution()
        return np.flatnonzero(self.gains >= self.gains.max() - allowance)

    def ends(self) -> tuple[float, float]:
        """Return the outer ends of the confidence set for the place, which may have gaps."""
        model, index, places = self.grid.model, self.index, self.grid.places[self.layouts]
        centre, likely = int(places[:, index].searchsorted(model.places[index])), self.likely
        has_many_rows = min(len(model.y), model.precisions.sum()) > _MAX_ROWS_TO_REFIT
        beyond = self._interpolated_excess() if has_many_rows else self._exact_excess()

        def end(outward: Ints) -> tuple[Floats, Floats | None]:
            """Return the outermost layout that is in the set, and the next one if there is any."""
            candidates = np.flatnonzero(np.isin(outward, likely))[::-1]
            inside = next((n for n in candidates if beyond(places[outward[n]]) <= 0), 0)
            for n in range(inside + 1, len(outward)):
                if beyond(places[outward[n]]) > 0:
                    return places[outward[n - 1]], places[outward[n]]
            return places[outward[-1]], None

        low = self._boundary(*end(np.arange(centre, -1, -1)), -1, beyond)
        return low, self._boundary(*end(np.arange(centre, len(places))), 1, beyond)

    def _exact_excess(self) -> Callable[[Floats], float]:
        """Return the function that says by how much the statistic of some places exceeds the threshold."""
        model = self.grid.model

        def deviance(places: Floats) -> float:
            return model.deviance(model.fit(model.columns_at(places)))

        least = min(deviance(model.places), deviance(self.grid.places[self.layouts[self.gains.argmax()]]))
        return lambda places: (deviance(places) - least) / model.dispersion - self.threshold

    def _interpolated_excess(self) -> Callable[[Floats], float]:
        """Return the same function from the profile on the grid, whose square root is nearly linear."""
        grid, own = self.grid, self.grid.places[self.layouts[:, self.index]]
        losses = (self.gains.max() - self.gains - grid.resolution()).clip(min=0)
        roots = np.sqrt(losses / grid.model.dispersion)
        return lambda places: float(np.interp(places[self.index], own, roots) ** 2 - self.threshold)

    def _boundary(
        self, inside: Floats, outside: Floats | None, side: int, beyond: Callable[[Floats], float]
    ) -> float:
        """Return where the confidence set ends between two layouts, on the left (-1) or the right (1)."""
        model, index, sites = self.grid.model, self.index, self.grid.model.sites
        if model.rules.jumps:
            # The jump may lie anywhere in a gap, up to the first gap that is ruled out.
            if outside is None:
                return float(sites[sites.searchsorted(inside[index]) - (side < 0)])
            return float(sites[sites.searchsorted(outside[index]) - (side > 0)])
        place = inside[index]
        if outside is not None and beyond(inside) <= 0:
            share = brentq(lambda share: beyond(inside + share * (outside - inside)), 0, 1, xtol=1e-7)
            place += share * (outside[index] - inside[index])
        # Two kinks with no row between them fit equally well anywhere in their gap.
        for gap in self.shared_gaps(-1), self.shared_gaps(1):
            place = side * np.max(side * gap, initial=side * place)
        return float(place)

    def shared_gaps(self, side: int) -> Floats:
        """Return the likely places of our kink and its left (-1) or right (1) neighbour that share a gap."""
        sites, pair = self.grid.model.sites, sorted([self.index, self.index + side])
        if self.grid.model.rules.jumps or pair[0] < 0 or pair[1] == len(self.grid.estimate):
            return np.zeros((0, 2))
        places = self.grid.places[self.layouts[self.likely][:, pair]]
        # The margin allows for the rounding of a kink that lies on a row.
        return np.asarray(
            places[sites.searchsorted(places[:, 0] + 1e-12) >= sites.searchsorted(places[:, 1] - 1e-12)]
        )

    def _simulated(self, rng: np.random.Generator) -> Floats:
        """Return the statistic at the true place of a kink, for many data sets drawn from the fit."""
        model, index, freedom = self.grid.model, self.index, self.grid.model.degrees_of_freedom
        others, places = np.delete(model.places, index), self.grid.places
        places = np.append(model.places[index], places[others.searchsorted(places) == index])
        candidates = kink_columns(model.inputs[:, 0], places, others, index, model.rules.flat)
        scan = Scan(model, regressors(model.inputs, others, model.rules.flat), candidates)
        change = scan.residuals(model.whitened(model.targets)) @ scan.rest[:, 0] / scan.squares[0]
        signal = scan.rest[:, :1] * change / np.sqrt(model.dispersion)
        gains = scan.gains(signal + rng.standard_normal((len(signal), _DRAWS)))
        return np.asarray((gains.max(axis=0) - gains[0]) * freedom / rng.chisquare(freedom, _DRAWS))


class ConfidenceSet:
    """The likely layouts of all profiles, each with an ellipsoid of likely coefficients."""

    def __init__(self, grid: Grid, profiles: list[Profile], level: float) -> None:
        self.grid, usual = grid, quantile(grid, level)
        parts = [(each.layouts[each.likely], each.threshold) for each in profiles]
        for left, right in pairwise(profiles):
            parts.append((_paired(left, right), max(left.threshold, right.threshold)))
        parts = parts or [(grid.estimate[None], usual)]
        layouts = np.vstack([each for each, _ in parts])
        thresholds = np.concatenate([np.full(len(each), threshold) for each, threshold in parts])
        fits, dispersion = grid.fit(layouts), grid.model.dispersion
        room = thresholds - (fits.gains.max() - fits.gains - grid.resolution()).clip(min=0) / dispersion
        inside = room >= 0
        # The place of a jump has a larger threshold than the coefficients need.
        room = room * usual / thresholds if grid.model.rules.jumps else room
        self._indices, self._coefficients = grid.indices(layouts[inside]), fits.coefficients[inside]
        self._shapes = np.linalg.inv(fits.grams[inside]) * (dispersion * room[inside])[:, None, None]

    def __len__(self) -> int:
        return len(self._indices)

    def limits(self, weights: Floats) -> Floats:
        """Return the lows and highs of linear functionals, which are rows of weights on a layout's columns.

        The weights may have a leading axis with one entry for each layout.
        """
        weights = self.grid.free(weights)
        centres = (weights @ self._coefficients[:, :, None])[:, :, 0]
        radii = np.sqrt(np.sum(weights @ self._shapes * weights, axis=2).clip(min=0))
        return np.array([(centres - radii).min(axis=0), (centres + radii).max(axis=0)])

    def limits_of_columns(self, rows: Floats) -> Floats:
        """Return the lows and highs of functionals given as rows of weights on all the grid's columns."""
        return self.limits(rows[:, self._indices].swapaxes(0, 1))


def _paired(left: Profile, right: Profile) -> Ints:
    """Combine likely places of two neighbours. Each keeps the layout that suits it on its own side."""
    first, second = (
        each.layouts[
            np.unique(np.quantile(each.likely, np.linspace(0, 1, _PLACES_PER_PAIR), method="nearest"))
        ]
        for each in (left, right)
    )
    layouts = np.where(np.arange(first.shape[1]) <= left.index, first[:, None], second).reshape(
        -1, first.shape[1]
    )
    return np.asarray(layouts[left.grid.gains(layouts) > -np.inf])
