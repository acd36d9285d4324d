"""Fit a line with its kinks or jumps at any places of a grid, at a cost that does not depend on the rows."""

from typing import NamedTuple

import numpy as np

from cvxrelu.numerics import Floats, Ints, relu
from cvxrelu.numerics.least_squares import weighted_least_squares
from cvxrelu.segmented.inference.kinds import MEMORY
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.inference.scan import places_between
from cvxrelu.segmented.proof.model import Fit

_ENTRIES_PER_BLOCK = 4_000_000
# This share of its diagonal is added to a Gram matrix, so that dependent columns do no harm.
_RIDGE = 4e-15


class Fits(NamedTuple):
    """The fits of some layouts: their `gains` in the sum of squares, coefficients and Gram matrices."""

    gains: Floats
    coefficients: Floats
    grams: Floats


class Grid:
    """The least-squares approximation of a model's likelihood, for every layout on a grid of `places`.

    A *layout* is a row of indices into the places, with one for each kink or jump. `estimate` is that of the
    model's own fit. A layout's columns are the common ones (a constant, x unless a piece is flat, and the
    covariates), then a step for each jump, and then a hinge for each kink or each jump between sloping lines.
    """

    def __init__(self, model: NoiseModel) -> None:
        self.model, rules = model, model.rules
        self.places = np.union1d(model.places, _jump_places(model) if rules.jumps else _kink_places(model))
        self.estimate = self.places.searchsorted(model.places)
        self.has_slope, self.faces_left = not any(rules.flat), rules.flat == (False, True)
        self.n_common = model.inputs.shape[1] + self.has_slope
        self._sites_to = model.sites.searchsorted(self.places, "right")
        self._sites_before = model.sites.searchsorted(self.places)
        common = self._common(model.inputs)
        # The common columns are taken out of the targets first, so that a large offset costs no accuracy.
        self._offsets = weighted_least_squares(common, model.targets, model.precisions)
        self._gram = self._whitened_gram(model.targets - common @ self._offsets)

    def _common(self, inputs: Floats) -> Floats:
        return np.column_stack([np.ones(len(inputs)), inputs[:, 1 - self.has_slope :]])

    def columns(self, inputs: Floats, places: Floats | None = None) -> Floats:
        """Return the columns of all layouts at some rows, or only the common ones and those of some places."""
        distances, rules = inputs[:, :1] - (self.places if places is None else places), self.model.rules
        hinges = [] if rules.steps else [-relu(-distances) if self.faces_left else relu(distances)]
        return np.hstack([self._common(inputs), *([distances > 0] if rules.jumps else []), *hinges])

    def _whitened_gram(self, targets: Floats) -> Floats:
        """Return the Gram matrix of all columns and the targets, working through blocks of rows."""
        model, noise = self.model, self.model.noise
        roots = np.sqrt(model.precisions) / (1 if noise.scales is None else noise.scales)
        size, gram = max(_ENTRIES_PER_BLOCK // (len(self.places) + self.n_common), MEMORY), np.zeros(())
        for start in range(0, len(targets), size):
            # A later block starts early, because a shock depends on the rows before it.
            early = min(start, MEMORY) if noise.rho else 0
            rows = slice(start - early, start + size)
            basis, combinations = self._factored(model.inputs[rows], targets[rows])
            shocks = noise._replace(scales=None).whitened(basis * roots[rows, None])[early:]
            gram = gram + combinations.T @ (shocks.T @ shocks) @ combinations
        return gram

    def _factored(self, inputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Return two narrow matrices whose product holds all columns and the targets at a block of rows.

        A column whose place lies outside the block is a straight line there, so its two ends determine it.
        """
        x, at_ends = inputs[:, 0], self.columns(inputs[[0, -1]])
        inside = (x[0] <= self.places) & (self.places <= x[-1])
        repeats = (at_ends.shape[1] - self.n_common) // max(len(self.places), 1)
        is_kept = np.concatenate([np.ones(self.n_common, dtype=bool), np.tile(inside, repeats), [True]])
        along = (x - x[0]) / (x[-1] - x[0] or 1.0)
        basis = np.column_stack([1 - along, along, self.columns(inputs, self.places[inside]), targets])
        return basis, np.vstack([np.pad(at_ends, ((0, 0), (0, 1))) * ~is_kept, np.eye(len(is_kept))[is_kept]])

    def indices(self, layouts: Ints) -> Ints:
        """Return for each layout the indices of its columns among all `columns`."""
        rules, own = self.model.rules, layouts + self.n_common
        common = np.broadcast_to(np.arange(self.n_common), (len(layouts), self.n_common))
        return np.hstack(
            [common, own, *([own + len(self.places)] if rules.jumps and not rules.steps else [])]
        )

    def free(self, weights: Floats) -> Floats:
        """Convert weights on a layout's columns, along the last axis, to weights on its free coefficients.

        Between two flat ends the changes of slope must sum to 0, so the others determine the last one.
        """
        if self.model.rules.jumps or not all(self.model.rules.flat) or not len(self.estimate):
            return weights
        is_hinge = np.arange(weights.shape[-1] - 1) >= self.n_common
        return np.asarray(weights[..., :-1] - is_hinge * weights[..., -1:])

    def fit(self, layouts: Ints) -> Fits:
        """Return the least-squares fit of each layout."""
        indices = self.indices(layouts)
        grams = self.free(self.free(self._gram[indices[:, :, None], indices[:, None]]).swapaxes(1, 2))
        diagonal, products = np.arange(grams.shape[1]), self.free(self._gram[indices, -1])
        grams[:, diagonal, diagonal] = grams[:, diagonal, diagonal].clip(min=1e-200) * (1 + _RIDGE)
        coefficients = np.linalg.solve(grams, products[:, :, None])[:, :, 0]
        gains = np.sum(coefficients * products, axis=1)
        coefficients[:, : self.n_common] += self._offsets
        return Fits(gains, np.asarray(coefficients, dtype=float), grams)

    def resolution(self) -> float:
        """Return a difference in the sum of squares that the rounding in `fit` does not reach."""
        _, (coefficients,), (gram,) = self.fit(self.estimate[None])
        return 10 * _RIDGE * float((coefficients**2 * gram.diagonal())[self.n_common :].sum())

    def gains(self, layouts: Ints) -> Floats:
        """Return the gain of each layout, or -inf if it leaves fewer than two distinct x on a segment."""
        valid = (self._sites_to[layouts[:, 1:]] - self._sites_before[layouts[:, :-1]] >= 2).all(axis=1)
        gains = np.full(len(layouts), -np.inf)
        gains[valid] = self.fit(layouts[valid]).gains
        return gains


def _kink_places(model: NoiseModel) -> Floats:
    """Return places all over the range of x, and more within some standard errors of each kink."""
    x, kinks = model.inputs[:, 0], model.places
    if not len(kinks):
        return kinks
    sites = np.union1d(model.sites[1:-1], kinks)
    parts = [everywhere := places_between(sites, len(x))]
    offsets = np.linspace(-5, 5, len(everywhere))
    if len(kinks) > 1:
        # Close kinks are far less sure than their standard errors say, or are held by single rows.
        offsets = np.sinh(np.linspace(-3.5, 3.5, min(len(everywhere), 41)))
        parts.append(
            sites[(sites.searchsorted(kinks)[:, None] + np.arange(-4, 5)).clip(0, len(sites) - 1)].ravel()
        )
    errors = _standard_errors(model)
    return np.concatenate([*parts, (kinks[:, None] + errors[:, None] * offsets).ravel()]).clip(
        sites[0], sites[-1]
    )


def _standard_errors(model: NoiseModel) -> Floats:
    """Return the standard error of each kink, or 0 where it has none.

    Moving a kink by c is, to first order, the same as adding a jump of c times its change of slope.
    """
    base, kinks = model.whitened(model.columns), model.places
    jumps = model.whitened((model.inputs[:, :1] > kinks).astype(float))
    gram, cross, totals = base.T @ base, base.T @ jumps, np.einsum("ij,ij->j", jumps, jumps)
    np.fill_diagonal(gram, gram.diagonal().clip(min=1e-200) * (1 + _RIDGE))
    coefficients = np.linalg.solve(gram, base.T @ model.whitened(model.values)).astype(float)
    changes = Fit.of(np.inf, 0.0, kinks, model.rules.flat, coefficients).changes
    squares = totals - np.sum(cross * np.linalg.solve(gram, cross), axis=0)
    information = np.where((squares > 1e-12 * totals) & (changes != 0), squares * changes**2, np.inf)
    return np.asarray(np.sqrt(model.dispersion / information))


def _jump_places(model: NoiseModel) -> Floats:
    """Return the middles of gaps all over the range of x, and of more and more of them towards each jump."""
    sites = model.sites
    if not len(model.places):
        return model.places
    own = sites.searchsorted(model.places)
    offsets = 8 * np.sinh(np.arange(-40, 41) / 8)
    everywhere = places_between(np.arange(len(sites), dtype=float), len(model.y))
    gaps = np.append(everywhere, own[:, None] + offsets).round().astype(np.intp).clip(2, len(sites) - 2)
    gaps = np.setdiff1d(gaps, own)
    return np.asarray((sites[gaps - 1] + sites[gaps]) / 2)
