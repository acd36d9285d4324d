"""J as it is while every node stays on its arc, and Newton steps for it.

In the vectors v_n = |c_n| node_n the loss is then exactly quadratic, and the penalty phi(|v_n|) is smooth.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from cvxrelu.arrays import Floats, Ints, Mask, row_dots
from cvxrelu.solvers.line.segments import BandedLeastSquares, Segments
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem

_MAX_STOPS = 30  # times that one step is solved again after neurons were stopped
_PATIENCE = 5  # such times, after which a quick step holds all nodes and settles for the best weights
_INWARD = np.array([[[1.0, -1.0]], [[-1.0, 1.0]]])  # turns the two ends of an arc into its normals


class Step(NamedTuple):
    """A change of each |c_n| node_n and of the affine term."""

    vectors: Floats
    affine: Floats


class Frame:
    """A measure whose neurons keep the given `sides` of the data, however they move.

    `arcs` are those that the sides stand for, and only the `moving` nodes may turn. `origins` number
    the neurons as the first frame did.
    """

    def __init__(
        self,
        problem: Problem,
        segments: Segments,
        measure: Measure,
        arcs: Ints,
        sides: Ints,
        moving: Mask,
        origins: Ints | None = None,
    ) -> None:
        self.problem, self.segments, self.measure = problem, segments, measure
        self.arcs, self.sides, self.moving = arcs, sides, moving
        self.origins = np.arange(measure.width) if origins is None else origins
        self.sizes, self.signs = np.abs(measure.weights), np.sign(measure.weights)
        self.misfit = segments.misfit(sides, measure.weights[:, None] * measure.nodes, measure.affine)
        self.objective = segments.floor + float(self.misfit @ self.misfit) / 2 + problem.cost(measure)

    @cached_property
    def gradients(self) -> Floats:
        """The gradient of p for each side."""
        return self.segments.gradients(self.misfit)

    def newton_step(self, drag: float) -> Step | None:
        """Solve for all weights and the moving nodes. Turning one by an angle t costs drag |c| t^2 / 2 more."""
        problem, circle, nodes, sizes = self.problem, self.segments.circle, self.measure.nodes, self.sizes
        moving, free, signs = self.moving, problem.sample.free, self.signs[:, None]
        prices, tangents = problem.alpha * problem.penalty.derivative(sizes), circle.tangents(nodes[moving])
        lines = np.concatenate([signs * nodes, signs[moving] * tangents, free])
        if not len(lines):
            return None
        count, last = len(sizes), len(lines) - len(free)
        columns = np.concatenate([self.sides, self.sides[moving], np.zeros(len(free), dtype=int)])
        loss = BandedLeastSquares(self.segments, columns, lines)
        force = row_dots(self.gradients[columns], lines)
        force[:count] -= prices
        diagonal = np.zeros(len(lines))
        diagonal[count:last] = ((prices * circle.penalize_bias + drag) / sizes)[moving]
        bend = 0.0 if problem.convex else problem.alpha * problem.penalty.second_derivative(sizes)
        # Away from a minimum the concave part makes the Hessian indefinite. Without it, the step is
        # that of the reweighted problem, which still descends.
        for share in (0.0,) if problem.convex else (1.0, 0.5, 0.0):
            diagonal[:count] = share * bend
            solution = loss.newton_step(diagonal, force)
            if solution is not None:
                vectors = solution[:count, None] * nodes
                vectors[moving] += solution[count:last, None] * tangents
                return Step(vectors, solution[last:] @ free)
        return None

    def room(self, step: Step, walls: bool = True) -> Floats:
        """Return how much of the step takes each neuron to size 0, and to the `walls`: its arc's start and end."""
        nodes = self.measure.nodes
        normals = (nodes * self.problem.sample.metric)[None]
        if walls:
            ends = self.segments.circle.corners.take(np.add(self.arcs, [[0], [1]]), axis=0, mode="wrap")
            normals = np.concatenate([normals, ends[:, :, ::-1] * _INWARD])
        distance = np.maximum(np.einsum("snj,nj->sn", normals, nodes) * self.sizes, 0)
        first, second = (normals * step.vectors).transpose(2, 0, 1)
        speed = -(first + second)
        approaching = speed > 2e-15 * np.abs(first)
        room: Floats = np.divide(distance, speed, out=np.full(speed.shape, np.inf), where=approaching)
        return room

    def moved(self, step: Step, length: float = 1.0) -> "Frame":
        """Go `length` along a step on which no neuron vanishes."""
        return self._with(
            self.sizes[:, None] * self.measure.nodes + length * step.vectors,
            length * step.affine,
            self.moving,
        )

    def followed(self, step: Step, drag: float, walls: bool, all_at_once: bool = True) -> "Frame":
        """Stop the neurons that would vanish or pass the `walls`, and solve again for the rest.

        Stopping them all at once is quick. Stopping only the first is sure to descend.
        """
        frame, corners, norms = self, self.segments.circle.corners, self.problem.sample.norms
        for stop in range(_MAX_STOPS):
            room = frame.room(step, walls)
            first = room.min(axis=0)
            length = first.min(initial=1.0)
            if length == 1:
                return frame.moved(step)
            stopped = (first < 1) & (first <= minimum_filter1d(first, 5)) if all_at_once else first <= length
            vectors = frame.sizes[:, None] * frame.measure.nodes + length * step.vectors
            limit = np.where(all_at_once & (room[0] < 1), 0, room.argmin(axis=0))[stopped]
            ends = corners.take(frame.arcs[stopped] + limit - 1, axis=0, mode="wrap")
            vectors[stopped] = (norms(vectors[stopped]) * (limit > 0))[:, None] * ends
            patient = stop < _PATIENCE or not (walls and all_at_once)
            frame = frame._with(vectors, length * step.affine, frame.moving & ~stopped & patient)
            again = frame.newton_step(drag)
            if again is None:
                break
            step = again
        return frame

    def _with(self, vectors: Floats, affine: Floats, moving: Mask) -> "Frame":
        sample = self.problem.sample
        sizes, alive = (
            sample.norms(vectors),
            row_dots(vectors, self.measure.nodes * sample.metric) > 1e-12 * self.sizes,
        )
        kept = slice(None) if alive.all() else alive
        nodes, weights = vectors[kept] / sizes[kept, None], (self.signs * sizes)[kept]
        measure = Measure(nodes, weights, self.measure.affine + affine)
        return Frame(
            self.problem,
            self.segments,
            measure,
            self.arcs[kept],
            self.sides[kept],
            moving[kept],
            self.origins[kept],
        )
