"""Newton's method on nodes and weights together, for one input.

In the vectors v_n = |c_n| node_n the loss is exactly quadratic while each node stays on its arc,
and the penalty phi(|v_n|) is smooth. J has a crease where a kink passes a data point, and with noisy
data most kinks come to rest in one. So a step first tries to ignore the creases, and otherwise
stops its neurons at them, as an active-set method does at bounds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from cvxrelu.arrays import Floats, Ints, Mask, row_dots
from cvxrelu.oracles.circle import Circle
from cvxrelu.solvers.line.arcs import locate, tidy
from cvxrelu.solvers.line.segments import BandedLeastSquares, Segments
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem

_MAX_STEPS = 60
_MAX_STOPS = 30  # times that one step is solved again after neurons were stopped


class _Step(NamedTuple):
    """A change of each |c_n| node_n and of the affine term, and the fall in J that it promises."""

    vectors: Floats
    affine: Floats
    arcs: Ints
    gain: float


def slide(circle: Circle, problem: Problem, measure: Measure, precision: float) -> Measure:
    """Descend from `measure` until a step gains no more than `precision` times J, or rounding."""
    point = _Point(circle, problem, tidy(circle, problem.sample, measure))
    for _ in range(_MAX_STEPS):
        step = point.newton_step(np.zeros(point.measure.width, dtype=bool))
        if step is None or problem.clock.expired:
            break
        noise = problem.noise(point.measure, point.objective)
        before = point.objective
        for moved, share in point.trials(step):
            trial = _Point(circle, problem, tidy(circle, problem.sample, moved))
            if trial.objective <= before - share * step.gain + noise:
                point = trial
                break
        if before - point.objective <= max(noise, precision * before):
            break
    return point.measure


class _Point:
    """A measure, with J and the means to step away from it."""

    def __init__(self, circle: Circle, problem: Problem, measure: Measure) -> None:
        self.circle, self.problem, self.measure = circle, problem, measure
        places, count = locate(circle, measure.nodes), len(circle.corners)
        self.behind, self.ahead = (places - 1) // 2 % count, places // 2  # they differ only at a corner
        self.everywhere = count - 1
        sample = problem.sample
        self.segments = Segments(circle, sample.weights, sample.targets, np.append(self.behind, self.ahead))
        lines = np.vstack([measure.weights[:, None] * measure.nodes, measure.affine])
        self.misfit = self.segments.misfit(np.append(self.ahead, self.everywhere), lines)
        self.objective = self.segments.floor + float(self.misfit @ self.misfit) / 2 + problem.cost(measure)

    def newton_step(self, held: Mask) -> _Step | None:
        """Solve for all weights, and for the nodes that are neither `held` nor resting in a crease."""
        problem, (nodes, weights, _) = self.problem, self.measure
        sizes, signs, free = np.abs(weights), np.sign(weights), problem.sample.free
        prices, tangents = problem.prices(self.measure), self.circle.tangents(nodes)
        forward, backward = (
            direction * signs * row_dots(self.segments.gradients(arcs, self.misfit), tangents)
            for direction, arcs in ((1, self.ahead), (-1, self.behind))
        )
        arcs = np.where(forward >= backward, self.ahead, self.behind)
        pulled = np.maximum(forward, backward) > 1e-9 * problem.alpha
        moving = ~held & (pulled | (self.ahead == self.behind))
        if not self.circle.penalize_bias:  # beyond the data, a kink has nowhere to go
            moving &= arcs != self.everywhere

        lines = np.vstack([signs[:, None] * nodes, (signs[:, None] * tangents)[moving], free])
        columns = np.concatenate([arcs, arcs[moving], np.full(len(free), self.everywhere)])
        if not len(lines):
            return None
        loss = BandedLeastSquares(self.segments, columns, lines)
        force = row_dots(self.segments.gradients(columns, self.misfit), lines)
        force[: len(sizes)] -= prices
        bend = problem.alpha * problem.penalty.second_derivative(sizes)
        turn = np.append(prices[moving] / sizes[moving] * self.circle.penalize_bias, np.zeros(len(free)))
        # Away from a minimum the concave part makes the Hessian indefinite. Without it, the step is
        # that of the reweighted problem, which still descends.
        for share in (1.0, 0.5, 0.0) if bend.any() else (0.0,):
            solution = loss.newton_step(np.append(share * bend, turn), force)
            if solution is not None:
                radial, sideways, affine = np.split(solution, [len(sizes), len(lines) - len(free)])
                vectors = radial[:, None] * nodes
                vectors[moving] += sideways[:, None] * tangents[moving]
                return _Step(vectors, affine @ free, arcs, float(force @ solution) / 2)
        return None

    def trials(self, step: _Step) -> Iterator[tuple[Measure, float]]:
        """Yield ever more careful moves, each with the share of the promised gain it must deliver."""
        room = self._room(step)
        if (room >= 1).all():
            for length in 0.25 ** np.arange(5):
                yield self._moved(step, length), 1e-4 * length
            return
        for length in (1.0, 0.3, 0.1) if (room[2] >= 1).all() else (1.0,):
            yield self._moved(step, length), 0.3 * length
        yield self._confined(step, all_at_once=True), 1e-4
        yield self._confined(step, all_at_once=False), 0.0

    def _confined(self, step: _Step, all_at_once: bool) -> Measure:
        """Stop the neurons that would leave their arc or vanish, and solve again for the rest.

        Stopping them all at once is quick. Stopping only the first is sure to descend.
        """
        point, held = self, np.zeros(self.measure.width, dtype=bool)
        for _ in range(_MAX_STOPS):
            room = point._room(step)
            first = room.min(axis=0)
            length = min(first.min(initial=1.0), 1.0)
            if length == 1:
                return point._moved(step, 1.0)
            stopped = (first < 1) & (first <= minimum_filter1d(first, 5)) if all_at_once else first <= length
            vectors = point._vectors(step, length)
            limit = np.where(all_at_once & (room[2] < 1), 2, room.argmin(axis=0))
            corners = self.circle.corners[(step.arcs + limit) % len(self.circle.corners)]
            vectors[stopped] = (self.problem.sample.norms(vectors)[:, None] * corners)[stopped]
            kept = ~(stopped & (limit == 2)) & (self.problem.sample.norms(vectors) > 0)
            affine = point.measure.affine + length * step.affine
            moved = self.problem.sample.measure(vectors[kept], np.sign(point.measure.weights[kept]), affine)
            point, held = _Point(self.circle, self.problem, moved), (held | stopped)[kept]
            again = point.newton_step(held)
            if again is None:
                break
            step = again
        return point.measure

    def _room(self, step: _Step) -> Floats:
        """Return how much of the step takes each neuron to its arc's start, to its end, and to size 0."""
        nodes, sizes = self.measure.nodes, np.abs(self.measure.weights)
        corners = self.circle.corners
        start, end = corners[step.arcs], corners[(step.arcs + 1) % len(corners)]
        normals = np.array(
            [start[:, ::-1] * (1, -1), end[:, ::-1] * (-1, 1), nodes * self.problem.sample.metric]
        )
        distance = np.maximum((normals * nodes).sum(axis=2) * sizes, 0)
        speed = -(normals * step.vectors).sum(axis=2)
        approaching = speed > 1e-15 * np.abs(normals * step.vectors).sum(axis=2)
        room: Floats = np.divide(distance, speed, out=np.full(speed.shape, np.inf), where=approaching)
        return room

    def _vectors(self, step: _Step, length: float) -> Floats:
        return np.abs(self.measure.weights)[:, None] * self.measure.nodes + length * step.vectors

    def _moved(self, step: _Step, length: float) -> Measure:
        """Go `length` along the step, dropping the neurons that pass through 0."""
        sample, vectors = self.problem.sample, self._vectors(step, length)
        signs = np.sign(self.measure.weights) * (row_dots(vectors, self.measure.nodes * sample.metric) > 0)
        return sample.measure(vectors, signs, self.measure.affine + length * step.affine)
