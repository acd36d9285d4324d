"""How networks are found for a fit with any loss or shape. The bound is in `refinement/losses.py`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import cvxpy as cp
import numpy as np

from cvxrelu import losses
from cvxrelu.core import Network, Shape
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Pricing
from cvxrelu.problem import Measure, Options, Spec
from cvxrelu.refinement.conic import Block, ConicIterate
from cvxrelu.refinement.losses import LossDuals, LossProblem
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic.model import ConicModel
from cvxrelu.solvers.conic.shape_constraints import ShapeConstraints
from cvxrelu.solvers.conic.span import Span, span_of, tangent_slopes, with_opposites


@dataclass(frozen=True, kw_only=True)
class LossModel(LossProblem, ConicModel[LossDuals]):
    """The model of a fit that hands the problem on each grid to CVXPY.

    The solver is given `posed_loss` in place of the loss, and an alpha that is smaller by the share
    `discount`. `step` says why. `fallback` holds one measure that has the shapes, for use when a solve fails.
    """

    posed_loss: losses.Loss
    fallback: Sequence[Measure] = ()
    discount: float = 0.0

    @classmethod
    def of(cls, spec: Spec, options: Options) -> Self:
        """Return the model of a fit, or refuse a shape that no function has."""
        model = cls._of(spec, options, posed_loss=spec.loss)
        fallback = [model.blocks[0].baseline]
        if model.shapes and model.score(fallback).violation > 0:
            fallback = [_with_shapes(model.blocks[0], model.shapes)]
            if model.score(fallback).objective == np.inf:
                raise InputError(
                    "no function with this shape was found: its demands contradict one another, or nearly do"
                )
        return replace(model, fallback=fallback)

    @staticmethod
    def quick_rows(spec: Spec) -> float:
        """Return a number of rows on which a round surely takes well under a second; see `pacing.py`."""
        return 2000 if spec.data.inputs.shape[1] == 1 else 400

    @property
    def _needs_discount(self) -> bool:
        """Whether the bound rests on multipliers that the loss confines to an interval.

        Every loss but the squared one confines them.
        """
        return self.convex and not isinstance(self.spec.loss, losses.Squared)

    def start(self, network: Network | None) -> ConicIterate[LossDuals]:
        first, domain = super().start(network), self.domain
        # Some simple networks can beat the solver's. If the free term alone fits the data, the baseline is
        # more exact. If the free term separates the labels, the loss keeps falling as that term grows, so a
        # steeper one is better. If the time limit cut the solve short, the caller's network or the fallback
        # may be better.
        others = [domain.baseline, *(self.fallback if self.shapes else [])]
        if self.spec.loss.linked:
            others.append(Measure.empty(4 * first.point.measures[0].affine))
        if network:
            others.append(domain.as_measure(network))
        points = first.point, *(self.score([each]) for each in others)
        best = min(points, key=lambda point: point.objective)
        return first if best is first.point else ConicIterate.of(best, first.duals, first.grids)

    def step(self, iterate: ConicIterate[LossDuals], pricing: Pricing) -> ConicIterate[LossDuals]:
        """Take one round, with a slightly smaller alpha if the loss limits the multipliers.

        Scaling such multipliers down by some share, to bring |p| under alpha, costs the bound that share of
        the whole objective. Solving for an alpha that is smaller by the same share costs it only that share
        of the penalty. So 60% of `tol` is spent on this discount, and 40% on a peak above alpha. A node is
        added once its |p| has used three quarters of the discount.
        """
        room, loss = super().tolerable_peak(iterate, self.options.tol) / iterate.threshold - 1, self.spec.loss
        # If Huber's delta is far beyond every residual, a smaller one gives the same fit and a better scale.
        if isinstance(loss, losses.Huber):
            enough = 8 * np.abs(self.spec.residual(iterate.point.measures[0])).max()
            loss = losses.Huber(enough) if 1e-100 < enough < loss.delta else loss
        discount = min(0.6 * room, 1e-2) if self._needs_discount else 0.0
        return ConicModel.step(replace(self, discount=discount, posed_loss=loss), iterate, pricing)

    def tolerable_peak(self, iterate: ConicIterate[LossDuals], tol: float) -> float:
        return (
            self._marginal_penalty * (1 + 0.4 * tol)
            if self._needs_discount
            else super().tolerable_peak(iterate, tol)
        )

    def formulate(
        self, spans: Sequence[Span], costs: Sequence[Sequence[cp.Expression]]
    ) -> tuple[cp.Problem, Callable[[], tuple[LossDuals, Sequence[Floats]]]]:
        (span,), ((cost,),), sample = spans, costs, self.spec.sample
        departure, shape = cp.Variable(sample.targets.shape), ShapeConstraints(self.shapes, span)
        link = departure - span.departure(sample.points) == 0
        misfit = sample.weights @ self.posed_loss.expression(
            cp, departure + sample.points @ span.origin, sample.targets
        )
        objective = cp.Minimize(misfit + self.spec.alpha * (1 - self.discount) * cost)

        def read() -> tuple[LossDuals, Sequence[Floats]]:
            values = np.append(link.dual_value, shape.multipliers()) if self.shapes else link.dual_value
            return self._duals(values, shape.conditions, self.discount), ()

        return cp.Problem(objective, [link, *span.constraints, *shape.constraints]), read

    def unsolved(self, grids: Sequence[Floats], found_ray: bool) -> ConicIterate[LossDuals]:
        zero = self._duals(np.zeros(self.spec.sample.targets.shape), None, self.discount)
        return ConicIterate.of(self.score(self.fallback), zero, grids)

    def _l1_weights(self, nodes: Floats, about: Measure) -> Floats:
        """Return the cost of a unit of weight at each node, under the penalty's tangent at `about`."""
        slopes = tangent_slopes(self.blocks[0], nodes, self.blocks[0].penalties[0], about)
        return np.asarray(self.spec.alpha * (1 - self.discount) * slopes.clip(min=1e-12))


def _with_shapes(block: Block, shapes: Mapping[int, Shape]) -> Measure:
    """Return some network with the shapes, or the baseline if none is found.

    If any function has the shapes, then one has them that bends only at the anchors, which are the ends of
    the range and the points to pass through. So a small linear program decides. It goes to Clarabel whichever
    solver the caller names, because only Clarabel's proof of infeasibility is checked.
    """
    span, points = span_of(block, with_opposites(block, block.atoms.anchor_grid())), block.atoms.points
    extremes = np.array([points.min(axis=0), points.max(axis=0)])
    objective = cp.Minimize(cp.norm1(span.departure(extremes)) + span.height * cp.sum(span.sizes))
    problem = cp.Problem(objective, [*span.constraints, *ShapeConstraints(shapes, span).constraints])
    report = gateway.solve_scaled(problem, "CLARABEL")
    if report.bound == np.inf:
        raise InputError("no function has this shape: its demands contradict one another")
    return span.measure() if report.solved else block.baseline
