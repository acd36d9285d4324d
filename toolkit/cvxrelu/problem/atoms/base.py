"""What the solvers and the bounds need to know of a kind of neuron."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import null_space

from cvxrelu.core import Network, NetworkClass
from cvxrelu.errors import InputError, Option
from cvxrelu.numerics import Floats, Mask, group_sums, row_keys, row_norms, scale_rows
from cvxrelu.numerics.least_squares import DenseLeastSquares, LeastSquares
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.oracles import Dual, Oracle
from cvxrelu.problem.free_terms import FreeTerms
from cvxrelu.problem.measure import Measure, unique_up_to_sign
from cvxrelu.problem.options import Options
from cvxrelu.problem.sample import Sample

# A grid starts with this many nodes. When it grows or is pruned, this many are added to a count that depends
# on the width.
MIN_NODES = 40
_ENTRIES_PER_BLOCK = 15_000


class Atoms(ABC):
    """The neurons that a network may use at weighted points z_k, and what each costs.

    The methods here take any node of the sphere, and hold dense matrices. A subclass supplies an oracle,
    and overrides what it restricts or can do faster.

    Attributes
    ----------
    activation : Activation
    metric : (d + 1,) array
        A node's norm is that of metric * node.
    reach : float
        The most that the weighted root mean square of one neuron's activations can be.
    curved : bool
        Whether the values of a network between the points matter too.
    """

    curved = False

    def __init__(self, points: Floats, weights: Floats, networks: NetworkClass) -> None:
        self.points, self.weights, self.penalize_bias = points, weights, networks.penalize_bias
        self.activation = networks.activation
        self.metric: Floats = np.append(np.ones(points.shape[1] - 1), self.penalize_bias)
        self.reach = float(np.sqrt(weights @ self.radii() ** 2))

    @classmethod
    @abstractmethod
    def suits(cls, points: Floats, outputs: int, networks: NetworkClass) -> bool:
        """Return whether this kind of atoms can represent the `networks` on these points."""

    @abstractmethod
    def oracle(self, options: Options) -> Oracle:
        """Return a new oracle whose peak covers every node of this kind."""

    def allowed(self, vectors: Floats) -> Mask:
        """Mark the entries that a node near each vector may use. Normalising sets the other entries to 0."""
        return np.ones(vectors.shape, dtype=bool)

    @cached_property
    def node_size(self) -> int:
        """The most entries that a node uses."""
        return int(self.allowed(np.ones((1, len(self.metric)))).sum())

    def columns(self, nodes: Floats, points: Floats | None = None) -> Floats:
        """Return a column of activations for each node, at the given points or else at `self.points`."""
        return self.activation(nodes @ (self.points if points is None else points).T).T

    def network(self, measure: Measure) -> Network:
        """Return a measure of these neurons as a `Network`."""
        return measure.network(self.activation)

    def ignores_orientation(self, free: FreeTerms) -> bool:
        """Whether a node can stand for its opposite, because they differ only by a free term."""
        odd = self.activation.odd
        return odd is not None and (free.skip or not odd)

    def radii(self) -> Floats:
        """Return, for each point, a bound on the output of any neuron of norm 1 that is needed.

        With a free bias, a neuron whose kink lies outside the data is not needed. It equals a neuron with its
        kink at the edge of the data, plus a free term.
        """
        return self.radii_of(self.points)

    def radii_of(self, points: Floats) -> Floats:
        """Return the `radii` for points that have only some of the inputs, followed by the constant 1."""
        if self.penalize_bias:
            return np.asarray(np.linalg.norm(points, axis=1) ** self.activation.degree)
        distances = np.linalg.norm(points[:, :-1] - exact_centre(points[:, :-1]), axis=1)
        return np.asarray((distances + distances.max()) ** self.activation.degree)

    def norms(self, vectors: Floats) -> Floats:
        """Return the norm of each row as a node, which includes the bias only if that is penalised."""
        return np.asarray(np.hypot.reduce(vectors * self.metric, axis=1))

    def normalised(self, vectors: Floats) -> Floats:
        """Return the rows as nodes of norm 1, without those of norm 0."""
        vectors = vectors * self.allowed(vectors)
        norms = self.norms(vectors)
        return np.asarray(vectors[norms > 0] / norms[norms > 0, None])

    def measure(self, vectors: Floats, outer: Floats, affine: Floats) -> Measure:
        """Return the neurons outer[n] sigma(vectors[n] . z) as a measure, whose nodes have norm 1.

        A neuron whose vector has norm 0 is a constant, and is added to the affine term.
        """
        vectors = vectors * self.allowed(vectors)
        norms = self.norms(vectors)
        real = (norms > 0) & (row_norms(outer) > 0)
        if not real.all():
            affine = affine.copy()
            affine[-1] += self.activation(vectors[~real, -1]) @ outer[~real]
            vectors, outer, norms = vectors[real], outer[real], norms[real]
        return Measure(vectors / norms[:, None], scale_rows(norms**self.activation.degree, outer), affine)

    def sized(self, vectors: Floats, directions: Floats, affine: Floats) -> Measure:
        """Return the neurons whose vectors are |c_n| node_n, and whose weights have these directions."""
        norms = self.norms(vectors)
        factors = np.where(norms > 0, norms, 1) ** (1 - self.activation.degree)
        return self.measure(vectors, scale_rows(factors, directions), affine)

    def as_measure(self, network: Network, free: FreeTerms) -> Measure:
        """Return a measure with the network's values at the points.

        Any part of the network's affine term that is not free is replaced by neurons.
        """
        paid = scale_rows(~free.columns, network.affine)
        lines = paid.reshape(len(paid), -1).T
        units = np.eye(len(lines)).reshape(-1, *paid.shape[1:])
        # If no one neuron may see all the inputs of the affine term, each input gets neurons of its own.
        if lines[~self.allowed(lines)].any():
            lines, units = np.vstack(list(map(np.diag, lines))), units.repeat(len(paid), axis=0)
        vectors, outer, used = [network.nodes], [network.outer], lines.any(axis=1)
        for line, unit in zip(lines[used], units[used], strict=True):
            scales, shifts, weights = self.activation.identity(np.abs(self.points @ line).max()).T
            nodes = np.outer(scales, line) + np.outer(shifts, np.eye(len(line))[-1])
            active = self.columns(nodes).any(axis=0)
            vectors.append(nodes[active])
            outer.append(np.multiply.outer(weights[active], unit))
        return self.measure(np.vstack(vectors), np.concatenate(outer), network.affine - paid)

    def least_squares(self, sample: Sample, nodes: Floats, free: FreeTerms) -> LeastSquares:
        """Return the loss of fitting the sample's targets by these nodes, followed by the free terms."""
        root = np.sqrt(sample.weights)
        # The matrix is filled in place, a few columns at a time, so that no second array is as large.
        columns = np.empty((len(root), len(nodes) + len(free)), order="F")
        for first in range(0, len(nodes), step := 1 + _ENTRIES_PER_BLOCK // len(root)):
            block = nodes[first : first + step]
            columns[:, first : first + len(block)] = self.columns(block)
        columns[:, len(nodes) :] = self.points @ free.basis.T
        columns *= root[:, None]
        return DenseLeastSquares(columns, scale_rows(root, sample.targets))

    def merged(self, measure: Measure, free: FreeTerms) -> Measure:
        """Add up neurons of one sign that are active on the same points.

        That keeps the values and costs no more.
        """
        if measure.weights.ndim > 1 or not measure.width or self.activation.degree > 1:
            return measure
        given = measure
        # If orientation does not matter, the neurons are first oriented to be inactive at the first point.
        if self.ignores_orientation(free):
            must_stay = free.skip & measure.nodes[:, ~free.columns].any(axis=1)
            measure = measure.flipped((measure.nodes @ self.points[0] > 0) & ~must_stay, self.activation)
        active = measure.nodes @ self.points.T > 1e-13 * self.reach
        patterns = np.packbits(
            np.column_stack([active, self.allowed(measure.nodes), measure.weights > 0]), axis=1
        )
        _, first, which = np.unique(row_keys(patterns), return_index=True, return_inverse=True)
        if len(first) == measure.width:
            return given
        vectors = group_sums(which, scale_rows(measure.sizes, measure.nodes), len(first))
        return self.measure(vectors, np.sign(measure.weights[first]), measure.affine)

    def first_grid(self, seed: int) -> Floats:
        """Return a grid with kinks spread over the points, whose neurons also span all affine functions."""
        return self.through_points(np.ones((MIN_NODES, len(self.metric)), dtype=bool), seed)

    def through_points(self, masks: Mask, seed: int) -> Floats:
        """Return a random node for each row of `masks`, and a node along each axis.

        A random node uses only the entries that its mask marks, and its kink passes through one of the
        points.
        """
        points, rng = self.points, np.random.default_rng(seed)
        nodes = masks * rng.normal(size=masks.shape) / np.ptp(points, axis=0).clip(min=1e-100)
        nodes[:, np.ptp(points, axis=0) == 0] = 0
        nodes[:, -1] = -(nodes * points[rng.integers(len(points), size=len(nodes))]).sum(axis=1)
        return self.normalised(np.vstack([nodes, np.eye(points.shape[1])]))

    def candidates(self, measure: Measure, violators: Floats) -> Floats:
        """Return a small grid for one step: the measure's nodes and the `violators` that the oracle found."""
        return np.vstack([measure.nodes, violators])

    def grown(self, grid: Floats, measure: Measure, violators: Floats) -> Floats:
        """Return a grid that is kept between rounds, with the measure's nodes and the `violators` added."""
        return unique_up_to_sign(np.vstack([grid, measure.nodes, violators[: MIN_NODES + measure.width]]))

    def pruned(self, grid: Floats, slacks: Floats, width: int, reweighting: bool) -> Floats:
        """Return the nodes of the grid that are worth keeping, for a network of this `width`.

        They are the nodes whose dual constraints have the smallest `slacks`. `reweighting` says that the grid
        is to be solved many times.
        """
        return unique_up_to_sign(grid[np.argsort(slacks, kind="stable")[: 2 * width + MIN_NODES]])

    def neighbours(self, node: Floats, angle: float, free: FreeTerms) -> Floats:
        """Return vectors on all sides of a node, at this angle from it once the points are whitened."""
        own = self.allowed(node[None])[0]
        basis = (
            free.with_skip if own.all() else FreeTerms(self.points * own, self.weights, True, True)
        ).basis
        whitened = (self.weights * (self.points @ node)) @ (self.points @ basis.T)
        sideways = null_space(whitened[None]).T[: len(basis) - 1] @ basis * np.linalg.norm(whitened)
        return np.asarray(node + angle * np.vstack([sideways, -sideways]))

    # The methods below matter only for shapes.

    def anchored(self, anchors: Mapping[int, Floats]) -> Self:
        """Return a copy of these atoms that supports a shape on each input that is a key of `anchors`.

        The values of `anchors` are knots that every grid of that input must have. The oracle of the copy
        takes the dual that `with_masses` returns.
        """
        raise InputError(
            "a shape needs an input whose neurons see no other: use ", Option("interactions", value=1)
        )

    def anchor_grid(self) -> Floats:
        """Return the smallest grid that can represent every function whose only kinks are at the anchors."""
        raise NotImplementedError

    def with_masses(self, points: Floats, dual: Floats, masses: Floats) -> Dual:
        """Return the oracle's argument for a `dual` vector on some points and the `masses` of the shapes.

        Each row of `masses` is (x, q, input).
        """
        raise NotImplementedError
