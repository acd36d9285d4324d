"""The dynamic program of `bounds.concave_program`, applied to a fit.

The program solves the problem with a free affine term. That term can only lower the optimum, so the bound
also holds without it. With it, the leaky ReLU is (1 - leak) times the ReLU, so its outer weights are larger
by 1 / (1 - leak).
"""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from cvxrelu.bounds.concave_program.levels import ConcaveProgram
from cvxrelu.bounds.concave_program.rows import BrokenLine
from cvxrelu.bounds.objective import objective_upper_bound, reconciled, rounding_margin
from cvxrelu.core import Network
from cvxrelu.problem import Measure, Options, Spec

# With the default budget the program aims at this gap. A larger budget lowers the aim in proportion, down to
# `tol`.
_DEFAULT_GAP = 1e-3
# The program counts its work in nanoseconds. It gets a few seconds by default, as a proof with several inputs does.
_WORK_PER_UNIT_OF_BUDGET = 5
# If the fit is worse than the program's network, the program's own gap need only be this share of the
# difference.
_SHARE_OF_EXCESS = 0.15
# The program leaves the rest of a time limit to the local certificate.
_SHARE_OF_TIME = 0.7
_MAX_WIDTH_RATIO = 2


class GlobalProof:
    """The program for one fit, with the `best` network that it knows for the problem with a free affine term.

    `polish` descends from a network of that problem. It only proposes, so no bound rests on it.
    """

    def __init__(
        self, program: ConcaveProgram, spec: Spec, options: Options, polish: Callable[[Measure], Measure]
    ) -> None:
        self._program, self._spec, self._polish = program, spec, polish
        self._clock = options.clock.share(_SHARE_OF_TIME)
        self._gap = max(_DEFAULT_GAP * min(Options.proof_budget / options.proof_budget, 1), options.tol)
        self.best, self._objective = spec.baseline, spec.objective(spec.baseline)

    @classmethod
    def of(cls, spec: Spec, options: Options, polish: Callable[[Measure], Measure]) -> Self | None:
        """Return the proof for a least-squares fit, or None if it does not apply or is out of reach."""
        sample, activation, groups = spec.sample, spec.atoms.activation, spec.networks.interactions
        if sample.points.shape[1] != 2 or sample.outputs != 1 or activation.degree != 1:
            return None
        if groups is not None and not any(groups):
            return None
        # Standardising can round two close x to one. A steep neuron between them is cheap under a concave
        # penalty, so a bound for the merged rows could be far above the optimum for the caller's rows.
        if len(np.unique(sample.points[:, 0])) < len(np.unique(spec.data.inputs[sample.rows])):
            return None
        program = ConcaveProgram.of(
            *(sample.points[:, 0], sample.targets.ravel(), sample.weights, spec.penalty, spec.alpha),
            budget=_WORK_PER_UNIT_OF_BUDGET * options.proof_budget,
            penalize_bias=spec.atoms.penalize_bias,
            unit_weight=1 / (1 - activation.leak),
        )
        return None if program is None else cls(program, spec.with_skip, options, polish)

    def advance(self, fitted: Measure, objective: float) -> tuple[float, bool] | None:
        """Return the next lower bound and whether its winner was polished, or None if there is none.

        `fitted` is the network that the fit would return at present, and `objective` is its objective.
        """
        if objective < self._objective:
            self._offer(fitted)
        goal = max(0.98 * self._gap * self._objective, _SHARE_OF_EXCESS * (objective - self._objective))
        level = self._program.refine(self._objective, self.best.sizes, goal, self._clock)
        if level is None:
            return None
        polished = False
        if level.winner is not None:
            winner = self._measure(level.winner)
            # A winner with many tiny kinks on the first chord is slow to polish, and seldom leads anywhere
            # new.
            crowded = winner.width > _MAX_WIDTH_RATIO * (self.best.width + 10)
            if polished := not crowded or self._spec.objective(winner) < self._objective:
                self._offer(winner)
        margin = rounding_margin(self._spec, self.best, self._objective)
        return reconciled(level.bound, self._objective, margin), polished

    def _offer(self, measure: Measure) -> None:
        """Keep a network, or its polished form, if that is the best so far even when rounding is allowed for.

        A neuron between two nearly equal x can be so steep that its rounding error outweighs what it gains.
        """
        rounded_up = partial(objective_upper_bound, self._spec)
        for each in (measure, self._polish(measure)):
            objective = self._spec.objective(each)
            if objective <= self._objective and rounded_up(each) <= rounded_up(self.best) * (1 + 1e-9):
                self.best, self._objective = each, objective

    def _measure(self, line: BrokenLine) -> Measure:
        """Return a broken line as a network of the problem, whose neurons all face right."""
        activation, shape = self._spec.atoms.activation, self._spec.sample.targets.shape[1:]
        outer = line.changes / (1 - activation.leak)
        # Each neuron also adds leak times its own line, which the affine term takes back.
        slope = line.slope - activation.leak * outer.sum()
        intercept = line.intercept + activation.leak * outer @ line.knots
        network = Network(
            np.ones((len(outer), 1)),
            -line.knots,
            outer.reshape(-1, *shape),
            slope=np.reshape(slope, (1, *shape)),
            intercept=np.reshape(intercept, shape),
            activation=activation,
        )
        return self._spec.as_measure(network)
