"""The objective J while every node stays on its arc, and Newton steps for it.

In the vectors v_n = |c_n| node_n the loss is then exactly quadratic, and the penalty phi(|v_n|) is smooth.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from cvxrelu.numerics import Floats, Ints, Mask, row_dots
from cvxrelu.numerics.banded import BandedLeastSquares, Segments
from cvxrelu.oracles.arcs import Arcs
from cvxrelu.problem import Measure, Spec

# One step is solved again, after some neurons were stopped, at most this many times.
_MAX_STOPS = 30
# After this many of those times, a quick step holds all nodes still and settles for the best weights.
_MAX_QUICK_STOPS = 5
# A step is given up once even its quadratic model ends this far above the objective at its start, relatively.
_HOPELESS_LOSS = 1e-4
# These signs turn the two ends of an arc, with their entries swapped, into the arc's inward normals.
_INWARD = np.array([[[1.0, -1.0]], [[-1.0, 1.0]]])


class NewtonStep(NamedTuple):
    """A change of each |c_n| node_n and of the affine term, and the `gain` that the quadratic model promises."""

    vectors: Floats
    affine: Floats
    gain: float


class FixedArcs:
    """A measure whose neurons stay active on the same data points, however they move.

    `sides` says on which of the `segments` of the data each neuron is active, and `arcs` gives the arc of the
    `circle` that this stands for. Only the nodes marked as `moving` may rotate. `origins` holds the index
    that each neuron had before any vanished.
    """

    def __init__(
        self,
        spec: Spec,
        circle: Arcs,
        segments: Segments,
        measure: Measure,
        arcs: Ints,
        sides: Ints,
        moving: Mask,
        origins: Ints | None = None,
    ) -> None:
        self.spec, self.circle, self.segments, self.measure = spec, circle, segments, measure
        self.arcs, self.sides, self.moving = arcs, sides, moving
        self.origins = np.arange(measure.width) if origins is None else origins
        self.sizes, self.signs = np.abs(measure.weights), np.sign(measure.weights)
        self.misfit = segments.misfit(sides, measure.weights[:, None] * measure.nodes, measure.affine)
        self.objective = segments.floor + float(self.misfit @ self.misfit) / 2 + spec.cost(measure)

    @cached_property
    def gradients(self) -> Floats:
        """The gradient of p for each side."""
        return self.segments.gradients(self.misfit)

    def newton_step(self, damping: float) -> NewtonStep | None:
        """Return the Newton step in all weights and the moving nodes, or None if there is none.

        The damping adds damping |c| t^2 / 2 to the objective for rotating a node by an angle t.
        """
        spec, circle, nodes, sizes = self.spec, self.circle, self.measure.nodes, self.sizes
        moving, free, signs = self.moving, spec.free.basis, self.signs[:, None]
        marginal_penalties = spec.alpha * spec.penalty.derivative(sizes)
        tangents = circle.tangents(nodes[moving])
        lines = np.concatenate([signs * nodes, signs[moving] * tangents, free])
        if not len(lines):
            return None
        count, last = len(sizes), len(lines) - len(free)
        columns = np.concatenate([self.sides, self.sides[moving], np.zeros(len(free), dtype=int)])
        loss = BandedLeastSquares(self.segments, columns, lines)
        rhs = row_dots(self.gradients[columns], lines)
        rhs[:count] -= marginal_penalties
        diagonal = np.zeros(len(lines))
        diagonal[count:last] = ((marginal_penalties * circle.penalize_bias + damping) / sizes)[moving]
        curvature = 0.0 if spec.penalty.linear else spec.alpha * spec.penalty.second_derivative(sizes)
        # Away from a minimum the concave part makes the Hessian indefinite. Without it, the step is
        # that of the reweighted problem, which still descends.
        for concavity in (0.0,) if spec.penalty.linear else (1.0, 0.5, 0.0):
            diagonal[:count] = concavity * curvature
            solution = loss.newton_step(diagonal, rhs)
            if solution is not None:
                vectors = solution[:count, None] * nodes
                vectors[moving] += solution[count:last, None] * tangents
                return NewtonStep(vectors, solution[last:] @ free, float(solution @ rhs) / 2)
        return None

    def max_lengths(self, step: NewtonStep, bounded: bool = True) -> Floats:
        """Return the step lengths at which each neuron meets a limit, with a column for each neuron.

        In the first row the neuron reaches size 0. If `bounded`, two more rows say where it reaches each end
        of its arc.
        """
        nodes = self.measure.nodes
        normals = (nodes * self.spec.atoms.metric)[None]
        if bounded:
            ends = self.circle.corners(np.add(self.arcs, [[0], [1]]))
            normals = np.concatenate([normals, ends[:, :, ::-1] * _INWARD])
        distance = np.maximum(np.einsum("snj,nj->sn", normals, nodes) * self.sizes, 0)
        first, second = (normals * step.vectors).transpose(2, 0, 1)
        speed = -(first + second)
        approaching = speed > 2e-15 * np.abs(first)
        return np.asarray(np.divide(distance, speed, out=np.full(speed.shape, np.inf), where=approaching))

    def moved(self, step: NewtonStep, length: float = 1.0) -> "FixedArcs":
        """Return the state after `length` times a step on which no neuron vanishes."""
        return self._with_vectors(
            self.sizes[:, None] * self.measure.nodes + length * step.vectors,
            length * step.affine,
            self.moving,
        )

    def after_step(
        self, step: NewtonStep, damping: float, bounded: bool, all_at_once: bool = True
    ) -> "FixedArcs | None":
        """Return the state after a step that may run into limits, or None if it cannot descend.

        A neuron is stopped where it would vanish or, if `bounded`, leave its arc. The step is then solved
        again for the others. Stopping many neurons `all_at_once` is quick, while stopping only the first is
        sure to descend.
        """
        state, norms = self, self.spec.atoms.norms
        for stop in range(_MAX_STOPS):
            max_lengths = state.max_lengths(step, bounded)
            first = max_lengths.min(axis=0)
            length = first.min(initial=1.0)
            if length == 1:
                return state.moved(step)
            stopped = (first < 1) & (first <= minimum_filter1d(first, 5)) if all_at_once else first <= length
            vectors = state.sizes[:, None] * state.measure.nodes + length * step.vectors
            limit = np.where(all_at_once & (max_lengths[0] < 1), 0, max_lengths.argmin(axis=0))[stopped]
            ends = self.circle.corners(state.arcs[stopped] + limit - 1)
            vectors[stopped] = (norms(vectors[stopped]) * (limit > 0))[:, None] * ends
            may_move = stop < _MAX_QUICK_STOPS or not (bounded and all_at_once)
            state = state._with_vectors(vectors, length * step.affine, state.moving & ~stopped & may_move)
            again = state.newton_step(damping)
            if again is None:
                break
            # Each further stop only leaves the others less freedom to make up for this one.
            if state.objective - again.gain > (1 + _HOPELESS_LOSS) * self.objective:
                return None
            step = again
        return state

    def _with_vectors(self, vectors: Floats, affine: Floats, moving: Mask) -> "FixedArcs":
        """Return the state with new `vectors` and with `affine` added. Neurons that vanish are dropped."""
        spec = self.spec
        sizes = spec.atoms.norms(vectors)
        alive = row_dots(vectors, self.measure.nodes * spec.atoms.metric) > 1e-12 * self.sizes
        kept = slice(None) if alive.all() else alive
        nodes, weights = vectors[kept] / sizes[kept, None], (self.signs * sizes)[kept]
        measure = Measure(nodes, weights, self.measure.affine + affine)
        return FixedArcs(
            self.spec,
            self.circle,
            self.segments,
            measure,
            self.arcs[kept],
            self.sides[kept],
            moving[kept],
            self.origins[kept],
        )
