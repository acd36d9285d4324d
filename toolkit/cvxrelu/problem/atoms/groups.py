"""Neurons that each see one group of the inputs: additive and pairwise networks."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from cvxrelu.activations import RELU
from cvxrelu.core import NetworkClass
from cvxrelu.numerics import Floats, Mask, checks, with_ones
from cvxrelu.oracles import Dual, Oracle
from cvxrelu.oracles.combined import OneInput
from cvxrelu.oracles.grouped import Grouped
from cvxrelu.problem.atoms.base import MIN_NODES
from cvxrelu.problem.atoms.knots import KnotAtoms
from cvxrelu.problem.atoms.sphere import RANDOM_STARTS, SphereAtoms
from cvxrelu.problem.measure import Measure, unique_up_to_sign
from cvxrelu.problem.options import Options

# This limits the rows times the groups, because each group's oracle keeps its own copy of the points.
_MAX_POINTS = 30_000_000
_MIN_STARTS = 8


class GroupAtoms(SphereAtoms):
    """The atoms whose nodes form a union of small spheres, one for each group of inputs.

    `coordinates` lists the entries of a node that each group uses: its inputs and the bias. `lines` holds the
    atoms of each group that is a single input with a shape.

    A problem with one input also uses this class if its activation is not the ReLU, which `CircleAtoms`
    needs.
    """

    def __init__(self, points: Floats, weights: Floats, networks: NetworkClass) -> None:
        groups, size = networks.groups(1), points.shape[1]
        message = f"{len(groups):,} groups on {len(points):,} rows exceed the limit of {_MAX_POINTS:,} in all"
        checks.refuse({message: len(groups) * len(points) > _MAX_POINTS})
        self.coordinates = [np.array([*group, size - 1]) for group in groups]
        self._masks = np.array([np.isin(np.arange(size), own) for own in self.coordinates])
        self._members = sparse.csr_array(self._masks.astype(float))
        self.lines: dict[int, KnotAtoms] = {}
        super().__init__(points, weights, networks)

    @classmethod
    def suits(cls, points: Floats, outputs: int, networks: NetworkClass) -> bool:
        lone = points.shape[1] == 2 and networks.activation != RELU
        return (networks.interactions is not None or lone) and super().suits(points, outputs, networks)

    def oracle(self, options: Options) -> Oracle:
        starts = max(RANDOM_STARTS // len(self.coordinates), _MIN_STARTS)
        oracles = [
            self._one_input[own[0]] if len(own) == 2 else self.on_sphere(self.points[:, own], options, starts)
            for own in self.coordinates
        ]
        for group, line in self.lines.items():
            oracles[group] = line.oracle(options)
        return Grouped(oracles, self._masks, options.n_jobs)

    @cached_property
    def _one_input(self) -> dict[int, OneInput]:
        """The oracle of each input that is a group by itself. It has no state, so all solves share it."""
        lone = (own[0] for own in self.coordinates if len(own) == 2)
        return {index: OneInput(self.points[:, index], self.penalize_bias, self.activation) for index in lone}

    def allowed(self, vectors: Floats) -> Mask:
        """Mark for each vector the entries of the first group that holds all of it.

        If no group does, mark those of the group that holds most of it.
        """
        used = vectors != 0
        holds = self._members @ used.T.astype(float) == used.sum(axis=1)
        if not holds.any(axis=0).all():
            holds = np.where(holds, np.inf, self._members @ np.abs(vectors.T))
        return np.asarray(self._masks[holds.argmax(axis=0)])

    def radii(self) -> Floats:
        return np.asarray(np.maximum.reduce([self.radii_of(self.points[:, own]) for own in self.coordinates]))

    def first_grid(self, seed: int) -> Floats:
        masks = np.resize(self._masks, (max(MIN_NODES, min(len(self._masks), 200)), len(self.metric)))
        return self.through_points(masks, seed)

    def grown(self, grid: Floats, measure: Measure, violators: Floats) -> Floats:
        """Grow the grid, and keep the knots of each input with a shape apart from one another."""
        violators = violators[: MIN_NODES + measure.width]
        grid = super().grown(grid, measure, violators)
        for group, line in self.lines.items():
            own = self.coordinates[group]
            old, nodes, new = (
                each[each[:, own[0]] != 0][:, own] for each in (grid, measure.nodes, violators)
            )
            knots = line.grown(old, Measure.empty(np.zeros(2)).extended(nodes), new)
            grid = np.vstack([grid[grid[:, own[0]] == 0], self._placed(knots, group)])
        return unique_up_to_sign(grid)

    def anchored(self, anchors: Mapping[int, Floats]) -> Self:
        curved = f"a shape needs straight pieces, which the {self.activation} lacks; cvxrelu.Problem takes constraints"
        checks.refuse({f"{curved} on the derivative at given points": self.activation.degree > 1})
        other = copy(self)
        other.lines = {}
        for index, knots in anchors.items():
            groups = np.flatnonzero(self._masks[:, index])
            if not len(groups) or len(self.coordinates[groups[0]]) > 2:
                return super().anchored(anchors)
            order = np.argsort(self.points[:, index], kind="stable")
            networks = NetworkClass(penalize_bias=self.penalize_bias, activation=self.activation)
            line = KnotAtoms(with_ones(self.points[order, index]), self.weights[order], networks)
            other.lines[int(groups[0])] = line.anchored({0: knots})
        return other

    def anchor_grid(self) -> Floats:
        return np.vstack([self._placed(line.anchor_grid(), group) for group, line in self.lines.items()])

    def with_masses(self, points: Floats, dual: Floats, masses: Floats) -> Dual:
        parts = {}
        for group, line in self.lines.items():
            own = self.coordinates[group]
            parts[group] = line.with_masses(points[:, own], dual, masses[masses[:, 2] == own[0]])
        return Dual(dual, parts=parts)

    def _placed(self, nodes: Floats, group: int) -> Floats:
        """Return a group's nodes with an entry for every input."""
        placed = np.zeros((len(nodes), len(self.metric)))
        placed[:, self.coordinates[group]] = nodes
        return placed
