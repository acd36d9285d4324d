"""What the solvers and the bounds need to know of a kind of neuron."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import null_space

from cvxrelu.core import Network, NetworkClass
from cvxrelu.errors import InputError, Option
from cvxrelu.numerics import Floats, Mask, group_sums, row_norms, scale_rows
from cvxrelu.numerics.least_squares import DenseLeastSquares, LeastSquares
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.oracles import Dual, Oracle
from cvxrelu.problem.free_terms import FreeTerms
from cvxrelu.problem.measure import Measure, unique_up_to_sign
from cvxrelu.problem.options import Options
from cvxrelu.problem.sample import Sample

MIN_NODES = 40  # that a grid starts with, keeps, or takes in a round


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
        Whether a network matters between the points too.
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
        """Whether this kind stands for those networks."""

    @abstractmethod
    def oracle(self, options: Options) -> Oracle:
        """Return a new oracle whose peak covers every node of this kind."""

    def allowed(self, vectors: Floats) -> Mask:
        """Return the entries that a node near each vector may use. The others are set to 0 when it is normalised."""
        return np.ones(vectors.shape, dtype=bool)

    @cached_property
    def node_size(self) -> int:
        """The most entries that a node uses."""
        return int(self.allowed(np.ones((1, len(self.metric)))).sum())

    def columns(self, nodes: Floats, points: Floats | None = None) -> Floats:
        """Return the activations of each node, by default at its own points."""
        return self.activation((self.points if points is None else points) @ nodes.T)

    def network(self, measure: Measure) -> Network:
        """Return the function that a measure of these neurons is."""
        return measure.network(self.activation)

    def one_facing(self, free: FreeTerms) -> bool:
        """Whether a node can stand for its opposite, because they differ only by a free term."""
        odd = self.activation.odd
        return odd is not None and (free.skip or not odd)

    def radii(self) -> Floats:
        """Return the most that a node of norm 1 need put out at each point.

        With a free bias, a neuron whose kink misses the data is one at its edge plus a free term.
        """
        return self.radii_of(self.points)

    def radii_of(self, points: Floats) -> Floats:
        """Return them for some of the points' coordinates and the last."""
        if self.penalize_bias:
            return np.asarray(np.linalg.norm(points, axis=1) ** self.activation.degree)
        distances = np.linalg.norm(points[:, :-1] - exact_centre(points[:, :-1]), axis=1)
        return np.asarray((distances + distances.max()) ** self.activation.degree)

    def norms(self, vectors: Floats) -> Floats:
        """Return the cost of each row as a node."""
        norms: Floats = np.hypot.reduce(vectors * self.metric, axis=1)
        return norms

    def normalised(self, vectors: Floats) -> Floats:
        """Return the rows as nodes of norm 1, without those of norm 0."""
        vectors = vectors * self.allowed(vectors)
        norms = self.norms(vectors)
        return np.asarray(vectors[norms > 0] / norms[norms > 0, None])

    def measure(self, vectors: Floats, outer: Floats, affine: Floats) -> Measure:
        """Normalise the neurons outer[n] sigma(vectors[n] . z). Those of norm 0 are constants."""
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

    def admit(self, network: Network, free: FreeTerms) -> Measure:
        """Return a measure with the network's values at the points, paying in neurons for terms that are not free."""
        paid = scale_rows(~free.columns, network.affine)
        lines = paid.reshape(len(paid), -1).T
        units = np.eye(len(lines)).reshape(-1, *paid.shape[1:])
        if lines[~self.allowed(lines)].any():  # then each input has neurons of its own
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
        columns = np.hstack([self.columns(nodes), self.points @ free.basis.T])
        columns *= root[:, None]
        return DenseLeastSquares(columns, scale_rows(root, sample.targets))

    def merged(self, measure: Measure, free: FreeTerms) -> Measure:
        """Add up neurons of one sign that are active on the same points. That keeps the values and costs no more."""
        if measure.weights.ndim > 1 or not measure.width or self.activation.degree > 1:
            return measure
        given, heights = measure, measure.nodes @ self.points.T
        if self.one_facing(free):  # then all can face away from the first point
            turned = (heights[:, 0] > 0) & ~(free.skip & measure.nodes[:, ~free.columns].any(axis=1))
            measure, heights = measure.flipped(turned, self.activation), scale_rows(1 - 2 * turned, heights)
        active = heights > 1e-13 * self.reach
        patterns = np.packbits(
            np.column_stack([active, self.allowed(measure.nodes), measure.weights > 0]), axis=1
        )
        keys = patterns.view(f"V{patterns.shape[1]}").ravel()
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        if len(first) == measure.width:
            return given
        vectors = group_sums(which, scale_rows(measure.sizes, measure.nodes), len(first))
        return self.measure(vectors, np.sign(measure.weights[first]), measure.affine)

    def first_grid(self, seed: int) -> Floats:
        """Return nodes spread over the points, which span all affine functions too."""
        return self.through_points(np.ones((MIN_NODES, len(self.metric)), dtype=bool), seed)

    def through_points(self, masks: Mask, seed: int) -> Floats:
        """Return a random node with its kink at a point for each mask of entries, and a node for each axis."""
        points, rng = self.points, np.random.default_rng(seed)
        nodes = masks * rng.normal(size=masks.shape) / np.ptp(points, axis=0).clip(min=1e-100)
        nodes[:, np.ptp(points, axis=0) == 0] = 0
        nodes[:, -1] = -(nodes * points[rng.integers(len(points), size=len(nodes))]).sum(axis=1)
        return self.normalised(np.vstack([nodes, np.eye(points.shape[1])]))

    def candidates(self, measure: Measure, violators: Floats) -> Floats:
        """Return a small grid for one step from a measure: its nodes and the oracle's."""
        return np.vstack([measure.nodes, violators])

    def grown(self, grid: Floats, measure: Measure, violators: Floats) -> Floats:
        """Return a grid that is kept from round to round, with a measure's nodes and the oracle's added."""
        return unique_up_to_sign(np.vstack([grid, measure.nodes, violators[: MIN_NODES + measure.width]]))

    def pruned(self, grid: Floats, slacks: Floats, width: int, reweighting: bool) -> Floats:
        """Return the nodes worth keeping: those whose dual constraints have the least `slacks`."""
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

    # The rest is for shapes.

    def anchored(self, anchors: Mapping[int, Floats]) -> Self:
        """Return the same atoms with a shape on each of these inputs, whose grids always have those knots.

        Their oracle takes the dual that `with_masses` returns.
        """
        raise InputError(
            "a shape needs an input whose neurons see no other: use ", Option("interactions", value=1)
        )

    def least_grid(self) -> Floats:
        """Return nodes that make up any function that bends only at the anchors."""
        raise NotImplementedError

    def with_masses(self, points: Floats, dual: Floats, masses: Floats) -> Dual:
        """Return the oracle's form of a dual on some points, and of the rows (x, q, input) of the shapes."""
        raise NotImplementedError
