"""Newton's method on nodes and weights together, for one input.

The gradient of J jumps wherever a kink passes a data point. With noisy data, most kinks come to rest at
such a nonsmooth point. Over a long step the many jumps add up to a curvature, which is measured on one
step and used as the damping of the next. So a step first tries to move the kinks past the data points.
If that fails, it stops them at the data points, as an active-set method stops variables at their bounds.
"""

from collections.abc import Iterator

import numpy as np

from cvxrelu.numerics import Clock, row_dots
from cvxrelu.problem import CircleAtoms, Measure, Spec
from cvxrelu.solvers.squares.fixed_arcs import FixedArcs, NewtonStep

_MAX_STEPS = 60
# A step that drops this many neurons counts as progress, however little it gains. An interior-point solution has
# many tiny neurons, which keep the steps short until they are gone.
_MANY_DROPPED = 3
# A weight this small relative to y is dropped before it underflows.
_NEGLIGIBLE_WEIGHT = 1e-40
# A step makes this many attempts to pass data points, each with the damping that the last one measured.
_MAX_ATTEMPTS = 3
# A descent is abandoned if it would need more than this many steps like its last one to beat a rival.
_MAX_STEPS_TO_BEAT_RIVAL = 20
# A descent crawls if a step gains less than this share of what all its steps have gained, and yet more than this
# ratio of the step before, so that Newton's quick convergence has not set in.
_CRAWL_SHARE, _CRAWL_RATIO = 1e-4, 0.1
# Among this many points, a rough descent does not stop kinks at them. That takes many solves, and gains little.
_MIN_POINTS_TO_HOLD_KINKS = 100_000


class NewtonKnots:
    """One descent by Newton's method, with the damping that it has measured so far."""

    def __init__(self, spec: Spec, clock: Clock) -> None:
        assert isinstance(spec.atoms, CircleAtoms)
        self.spec = spec
        self.atoms = spec.atoms
        self.circle = spec.atoms.arcs
        self.clock = clock
        self.damping = 0.0

    def descend(self, measure: Measure, precision: float, rival: float) -> Measure:
        """Return the measure at the end of the descent.

        The descent ends when a step gains no more than rounding error, no more than `precision` times J, or
        too little for J to fall below the objective `rival`. For l1 it also ends when it crawls, since the next
        round's new nodes then gain more.
        """
        state = self._state(measure)
        initial, last_gain = state.objective, np.inf
        holds_kinks = precision > 0 and len(self.circle.points) >= _MIN_POINTS_TO_HOLD_KINKS
        for _ in range(_MAX_STEPS):
            if self.clock.expired:
                break
            noise, before = self.spec.rounding_error(state.measure, state.objective), state.objective
            width, state = state.measure.width, self._improved(state, noise, holds_kinks)
            if state.measure.width <= width - _MANY_DROPPED:
                continue
            gain, shortfall = before - state.objective, state.objective - rival
            if gain <= max(noise, precision * before, shortfall / _MAX_STEPS_TO_BEAT_RIVAL):
                break
            crawls = _CRAWL_RATIO * last_gain < gain < _CRAWL_SHARE * (initial - state.objective)
            if crawls and self.spec.penalty.linear:
                break
            last_gain = gain
        return state.measure

    def _state(self, measure: Measure) -> FixedArcs:
        """Merge neurons, and assign each to an arc.

        A node at the common end of two arcs takes the one on which J falls. If J falls on neither, the node
        is held still.
        """
        circle, spec = self.circle, self.spec
        measure = spec.merged(measure.take(measure.sizes > _NEGLIGIBLE_WEIGHT * spec.sample.target_size))
        # The two rows hold the arc behind each node and the arc ahead of it. They are equal for a node inside
        # an arc.
        arcs = (circle.locate(measure.nodes) - ((1,), (0,))) // 2 % len(circle.endpoints)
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
        # With a free bias, a kink beyond the data has nowhere to go.
        if not circle.penalize_bias:
            state.moving &= state.arcs != len(circle.endpoints) - 1
        return state

    def _improved(self, state: FixedArcs, noise: float, holds_kinks: bool) -> FixedArcs:
        """Take one step, and return a state whose objective is at most `noise` above the present one.

        If the kinks cannot pass the data points, they stop at them, or with `holds_kinks` stay where they are.
        """
        for _ in range(_MAX_ATTEMPTS):
            damping = self.damping
            if (step := state.newton_step(damping)) is None:
                return state
            # The step is scored twice: as if no kink passed a data point, and as it really is.
            if (on_fixed_arcs := state.after_step(step, damping, bounded=False)) is None:
                break
            trial = self._state(on_fixed_arcs.measure)
            rotations = on_fixed_arcs.measure.nodes - state.measure.nodes[on_fixed_arcs.origins]
            travel = float(on_fixed_arcs.sizes @ row_dots(rotations, rotations)) / 2
            # Damping models many nonsmooth points. A kink that passed only one or two should stop at them.
            far = (
                np.abs(self.circle.locate(on_fixed_arcs.measure.nodes) - 2 * on_fixed_arcs.arcs - 1) > 5
            ).any()
            measured = (
                max((trial.objective - on_fixed_arcs.objective) / travel, damping / 4)
                if far and travel
                else 0.0
            )
            predicted_gain = max(state.objective - on_fixed_arcs.objective - damping * travel, 0)
            good = trial.objective <= state.objective - 0.3 * predicted_gain + noise
            # After a short, good step the damping falls gradually: without any, the next would overshoot
            # again.
            self.damping = measured or (damping / 10 if good and damping > self.spec.alpha / 10 else 0.0)
            if good:
                return trial
            if self.damping <= damping:
                break
        if holds_kinks:
            state.moving = np.zeros_like(state.moving)
        step = state.newton_step(0.0) if damping or holds_kinks else step
        within_arcs = (
            moved for moved in _steps_within_arcs(state, step) if moved.objective <= state.objective + noise
        )
        return next((self._state(moved.measure) for moved in within_arcs), state)


def _steps_within_arcs(state: FixedArcs, step: NewtonStep | None) -> Iterator[FixedArcs]:
    """Yield ever more cautious steps, in none of which a kink passes a data point."""
    if step is None:
        return
    if state.max_lengths(step).min(initial=1) >= 1:
        yield from (state.moved(step, length) for length in 0.25 ** np.arange(5))
    else:
        stopped = (state.after_step(step, 0.0, bounded=True, all_at_once=each) for each in (True, False))
        yield from filter(None, stopped)
