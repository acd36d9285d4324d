"""Newton's method on nodes and weights together, for one input.

J has a crease where a kink passes a data point, and with noisy data most kinks come to rest in one.
Over a long step the creases add up to a curvature, the *drag*, which is measured on the step before.
So a step first tries to cross the creases, and otherwise stops its neurons at them, as an active-set
method does at bounds.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cvxrelu.arrays import row_dots
from cvxrelu.oracles.circle import Circle
from cvxrelu.solvers.line.arcs import tidy
from cvxrelu.solvers.line.frame import Frame, Step
from cvxrelu.solvers.line.segments import Segments
from cvxrelu.solvers.line.trends import Rows
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem

_MAX_STEPS = 60
_CROSSINGS = 3  # tries at crossing the creases in one step, each with the drag that the last one met
_HOPELESS = 20  # steps like the last that it would take to beat a rival


@dataclass
class Slide:
    """One descent, and the drag that it has met."""

    circle: Circle
    rows: Rows
    problem: Problem
    drag: float = 0.0

    def __call__(self, measure: Measure, precision: float, rival: float) -> Measure:
        """Descend until a step gains no more than `precision` times J or rounding, or too little to beat `rival`."""
        frame = self._frame(measure)
        for _ in range(_MAX_STEPS):
            if self.problem.clock.expired:
                break
            noise, before = self.problem.noise(frame.measure, frame.objective), frame.objective
            frame = self._improved(frame, noise)
            if before - frame.objective <= max(
                noise, precision * before, (frame.objective - rival) / _HOPELESS
            ):
                break
        return frame.measure

    def _frame(self, measure: Measure) -> Frame:
        """Tidy the measure. A node at a corner takes the arc toward which it is pulled, or else rests."""
        circle, problem = self.circle, self.problem
        measure = tidy(circle, problem.sample, measure)
        arcs = (circle.locate(measure.nodes) - ((1,), (0,))) // 2 % len(circle.corners)  # behind and ahead
        segments = Segments(circle, self.rows, arcs.ravel())
        sides, inside = segments.sides.reshape(2, -1), arcs[0] == arcs[1]
        frame = Frame(problem, segments, measure, arcs[1], sides[1], inside)
        if not inside.all():
            behind, ahead = (
                np.einsum("snj,nj->sn", frame.gradients[sides], circle.tangents(measure.nodes)) * frame.signs
            )
            forward = ahead >= -behind
            frame.arcs, frame.sides = (
                np.where(forward, arcs[1], arcs[0]),
                np.where(forward, sides[1], sides[0]),
            )
            frame.moving = inside | (np.maximum(ahead, -behind) > 1e-9 * problem.alpha)
        if not circle.penalize_bias:  # beyond the data, a kink has nowhere to go
            frame.moving &= frame.arcs != len(circle.corners) - 1
        return frame

    def _improved(self, frame: Frame, noise: float) -> Frame:
        """Return a frame that is no worse, to `noise`."""
        for _ in range(_CROSSINGS):
            drag = self.drag
            if (step := frame.newton_step(drag)) is None:
                return frame
            ideal = frame.followed(step, drag, walls=False)
            trial, turns = (
                self._frame(ideal.measure),
                ideal.measure.nodes - frame.measure.nodes[ideal.origins],
            )
            travel = float(ideal.sizes @ row_dots(turns, turns)) / 2
            # A crease or two make no curvature: their neurons must stop at them.
            far = (np.abs(self.circle.locate(ideal.measure.nodes) - 2 * ideal.arcs - 1) > 5).any()
            self.drag = max((trial.objective - ideal.objective) / travel, drag / 4) if far and travel else 0.0
            promise = max(frame.objective - ideal.objective - drag * travel, 0)
            if trial.objective <= frame.objective - 0.3 * promise + noise:
                return trial
            if self.drag <= drag:
                break
        step = frame.newton_step(0.0) if drag else step
        careful = (moved for moved in _careful(frame, step) if moved.objective <= frame.objective + noise)
        return next((self._frame(moved.measure) for moved in careful), frame)


def _careful(frame: Frame, step: Step | None) -> Iterator[Frame]:
    """Yield ever more careful moves, none of which crosses a crease."""
    if step is None:
        return
    if frame.room(step).min(initial=1) >= 1:
        yield from (frame.moved(step, length) for length in 0.25 ** np.arange(5))
    else:
        yield from (frame.followed(step, 0.0, walls=True, all_at_once=each) for each in (True, False))
