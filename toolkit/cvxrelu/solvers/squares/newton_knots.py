"""Newton's method on nodes and weights together, for one input.

J has a *crease*, a jump in its gradient, where a kink passes a data point. With noisy data most kinks rest in one.
Over a long step the creases add up to a curvature. It is measured on the step before, and used as damping.
So a step first tries to cross the creases, and otherwise stops its neurons at them, as an active-set
method does at bounds.
"""

from collections.abc import Iterator

import numpy as np

from cvxrelu.numerics import Clock, row_dots
from cvxrelu.problem import CircleAtoms, Measure, Spec
from cvxrelu.solvers.squares.fixed_arcs import FixedArcs, NewtonStep

_MAX_STEPS = 60
_NEGLIGIBLE = 1e-40  # a weight this small beside y is dropped before it underflows
_CROSSINGS = 3  # tries at crossing the creases in one step, each with the damping that the last one met
_CATCH_UP = 20  # steps like the last that it would take to beat a rival


class NewtonKnots:
    """One descent, and the damping that it has met."""

    def __init__(self, spec: Spec, clock: Clock) -> None:
        assert isinstance(spec.atoms, CircleAtoms)
        self.spec = spec
        self.atoms = spec.atoms
        self.circle = spec.atoms.arcs
        self.clock = clock
        self.damping = 0.0

    def descend(self, measure: Measure, precision: float, rival: float) -> Measure:
        """Descend until a step gains no more than `precision` times J or rounding, or too little to beat `rival`."""
        state = self._state(measure)
        for _ in range(_MAX_STEPS):
            if self.clock.expired:
                break
            noise, before = self.spec.noise(state.measure, state.objective), state.objective
            state = self._improved(state, noise)
            if before - state.objective <= max(
                noise, precision * before, (state.objective - rival) / _CATCH_UP
            ):
                break
        return state.measure

    def _state(self, measure: Measure) -> FixedArcs:
        """Merge neurons. A node at a corner takes the arc on which J falls, or else rests."""
        circle, spec = self.circle, self.spec
        measure = spec.merged(measure.take(measure.sizes > _NEGLIGIBLE * spec.sample.target_size))
        arcs = (circle.locate(measure.nodes) - ((1,), (0,))) // 2 % len(circle.endpoints)  # behind and ahead
        segments = self.atoms.segments(spec.sample, arcs.ravel())
        sides, inside = segments.sides.reshape(2, -1), arcs[0] == arcs[1]
        state = FixedArcs(spec, circle, segments, measure, arcs[1], sides[1], inside)
        if not inside.all():
            behind, ahead = (
                np.einsum("snj,nj->sn", state.gradients[sides], circle.tangents(measure.nodes)) * state.signs
            )
            forward = ahead >= -behind
            state.arcs = np.where(forward, arcs[1], arcs[0])
            state.sides = np.where(forward, sides[1], sides[0])
            state.moving = inside | (np.maximum(ahead, -behind) > 1e-9 * spec.alpha)
        if not circle.penalize_bias:  # beyond the data, a kink has nowhere to go
            state.moving &= state.arcs != len(circle.endpoints) - 1
        return state

    def _improved(self, state: FixedArcs, noise: float) -> FixedArcs:
        """Return a state that is no worse, to `noise`."""
        for _ in range(_CROSSINGS):
            damping = self.damping
            if (step := state.newton_step(damping)) is None:
                return state
            ideal = state.followed(step, damping, bounded=False)
            trial = self._state(ideal.measure)
            turns = ideal.measure.nodes - state.measure.nodes[ideal.origins]
            travel = float(ideal.sizes @ row_dots(turns, turns)) / 2
            # Damping stands for many creases. A neuron that passed only one or two should stop at them instead.
            far = (np.abs(self.circle.locate(ideal.measure.nodes) - 2 * ideal.arcs - 1) > 5).any()
            met = max((trial.objective - ideal.objective) / travel, damping / 4) if far and travel else 0.0
            promise = max(state.objective - ideal.objective - damping * travel, 0)
            good = trial.objective <= state.objective - 0.3 * promise + noise
            # After a short, good step the damping falls gradually: without any, the next would overshoot again.
            self.damping = met or (damping / 10 if good and damping > self.spec.alpha / 10 else 0.0)
            if good:
                return trial
            if self.damping <= damping:
                break
        step = state.newton_step(0.0) if damping else step
        careful = (moved for moved in _careful(state, step) if moved.objective <= state.objective + noise)
        return next((self._state(moved.measure) for moved in careful), state)


def _careful(state: FixedArcs, step: NewtonStep | None) -> Iterator[FixedArcs]:
    """Yield ever more careful moves, none of which crosses a crease."""
    if step is None:
        return
    if state.room(step).min(initial=1) >= 1:
        yield from (state.moved(step, length) for length in 0.25 ** np.arange(5))
    else:
        yield from (state.followed(step, 0.0, bounded=True, all_at_once=each) for each in (True, False))
