"""The conic model of a fit with any loss, and perhaps shapes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import cvxpy as cp
import numpy as np

from cvxrelu import losses
from cvxrelu.bounds.conditions import Conditions
from cvxrelu.bounds.lagrangian import Lagrangian
from cvxrelu.bounds.objective import reconciled, rounding_margin, row_errors
from cvxrelu.bounds.softmax import SoftmaxLagrangian
from cvxrelu.core import Certificate, Data, Network, Scaling, Shape
from cvxrelu.core.shapes import largest_violation
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Dual, Pricing
from cvxrelu.problem import LossSpec, Measure, Options, Spec
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic.block import Block
from cvxrelu.solvers.conic.iterate import ConicIterate, Duals
from cvxrelu.solvers.conic.model import ConicModel
from cvxrelu.solvers.conic.shape_constraints import ShapeConstraints
from cvxrelu.solvers.conic.span import Span


@dataclass(frozen=True)
class Multipliers(Duals):
    """The multipliers of the rows and then of the conditions."""

    lagrangian: Lagrangian
    values: Floats


@dataclass(frozen=True, kw_only=True)
class LossModel(ConicModel[Multipliers]):
    """Its one block lives on `domain`: see `_domain`.

    The shapes are in the problem's units. CVXPY is given `posed_loss`, and alpha less a share `discount`; see `step`.
    """

    spec: Spec
    domain: LossSpec
    shapes: Mapping[int, Shape]
    posed_loss: losses.Loss
    fallback: Sequence[Measure]  # some network that has the shapes
    discount: float = 0.0

    @classmethod
    def of(cls, spec: Spec, options: Options) -> Self:
        """Return the model of a fit, or refuse a shape that nothing has."""
        shapes = spec.scaled_shapes
        domain = _domain(spec, shapes.get(0, Shape()))
        if shapes and not np.ptp(domain.sample.points[:, list(shapes)], axis=0).all():
            raise InputError("shape needs a range of x, and all rows have the same")
        anchors = {index: np.array([x for x, _ in shape.through]) for index, shape in shapes.items()}
        atoms = domain.atoms.anchored(anchors) if shapes else domain.atoms
        block = Block(atoms, domain.free, domain.baseline, (spec.penalty,))
        model = cls(
            oracle=atoms.oracle(options),
            options=options,
            blocks=[block],
            spec=spec,
            domain=domain,
            shapes=shapes,
            posed_loss=spec.loss,
            fallback=[_with_shapes(block, shapes)],
        )
        if shapes and model.score(model.fallback).objective == np.inf:
            raise InputError(
                "no function with this shape was found: its demands contradict one another, or nearly do"
            )
        return model

    @staticmethod
    def quick_rows(spec: Spec) -> float:
        """Return the number of rows on which a round surely takes a small part of a second; see `pacing.py`."""
        return 2000 if spec.data.inputs.shape[1] == 1 else 400

    @property
    def _price(self) -> float:
        """That of a unit of norm in a new neuron."""
        return self.spec.alpha * self.blocks[0].penalties[0].first_slope

    @cached_property
    def gap_floor(self) -> float:
        """The loss of a residual that is as small as a conic solver or rounding can make it."""
        spec = self.spec
        # Only a free term that separates the labels gets this low: any useful neuron costs more.
        if spec.loss.classifies:
            return min(1e-9, 1e-3 * spec.alpha / (spec.atoms.reach or 1.0))
        errors = 1e-11 * self.domain.spread + row_errors(spec, self.domain.baseline) / 2
        return spec.sample.mean(spec.loss.of_error(errors, spec.sample.targets))

    @property
    def _needs_discount(self) -> bool:
        """Whether the bound rests on multipliers that have limits."""
        return self.convex and not isinstance(self.spec.loss, losses.Squared)

    def start(self, network: Network | None) -> ConicIterate[Multipliers]:
        first, domain = super().start(network), self.domain
        # Where the free term alone fits, it does so more exactly than a solver. Labels that it separates
        # have no best network: the loss falls for ever as it grows. And time may have cut the solve short.
        steeper = Measure.empty(4 * first.point.measures[0].affine)
        others = [domain.baseline, steeper, *([domain.admit(network)] if network else [])]
        points = first.point, *(self.score([each]) for each in others), self.score(self.fallback)
        best = min(points, key=lambda point: point.objective)
        return first if best is first.point else ConicIterate.of(best, first.duals, first.grids)

    def step(self, iterate: ConicIterate[Multipliers], pricing: Pricing) -> ConicIterate[Multipliers]:
        """Solve, for a slightly smaller alpha if the multipliers have limits.

        Scaling those down to bring |p| under alpha costs the bound a share of all J. Leaving room
        under alpha costs it the same share of the penalty alone. So 60% of `tol` is spent on that room,
        and 40% on a peak above alpha. A node is added once it uses three quarters of the room.
        """
        room, loss = super().tolerable_peak(iterate, self.options.tol) / iterate.threshold - 1, self.spec.loss
        # A delta far beyond every residual only spoils the model's scale.
        if isinstance(loss, losses.Huber):
            enough = 8 * np.abs(self.spec.residual(iterate.point.measures[0])).max()
            loss = losses.Huber(enough) if 1e-100 < enough < loss.delta else loss
        discount = min(0.6 * room, 1e-2) if self._needs_discount else 0.0
        return ConicModel.step(replace(self, discount=discount, posed_loss=loss), iterate, pricing)

    def tolerable_peak(self, iterate: ConicIterate[Multipliers], tol: float) -> float:
        return self._price * (1 + 0.4 * tol) if self._needs_discount else super().tolerable_peak(iterate, tol)

    def formulate(
        self, spans: Sequence[Span], costs: Sequence[Sequence[cp.Expression]]
    ) -> tuple[cp.Problem, Callable[[], tuple[Multipliers, Sequence[Floats]]]]:
        (span,), ((cost,),), sample = spans, costs, self.spec.sample
        departure, shape = cp.Variable(sample.targets.shape), ShapeConstraints(self.shapes, span)
        link = departure - span.departure(sample.points) == 0
        misfit = sample.weights @ self.posed_loss.expression(
            cp, departure + sample.points @ span.origin, sample.targets
        )
        objective = cp.Minimize(misfit + self.spec.alpha * (1 - self.discount) * cost)

        def read() -> tuple[Multipliers, Sequence[Floats]]:
            values = np.append(link.dual_value, shape.multipliers()) if self.shapes else link.dual_value
            return self._duals(values, shape.conditions), ()

        return cp.Problem(objective, [link, *span.constraints, *shape.constraints]), read

    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        (measure,), (penalty,) = measures, self.blocks[0].penalties
        (network,) = self.networks(measures)
        objective = self.spec.misfit(network) + self.spec.alpha * float(penalty.value(measure.sizes).sum())
        if not self.shapes:
            return objective, 0.0
        points = self.domain.sample.points
        corners = np.array([points.min(axis=0), points.max(axis=0)])
        terms, heights = np.abs(measure.affine) @ np.abs(corners).max(axis=0), network(corners[:, :-1])
        return objective, self._miss(network) / (
            max(self.domain.spread, 1e-4 * terms, np.ptp(heights)) or 1.0
        )

    def _miss(self, network: Network) -> float:
        return largest_violation(self.shapes, network, self.domain.sample.points)

    def unsolved(self, grids: Sequence[Floats], answer: gateway.Answer) -> ConicIterate[Multipliers]:
        none = Conditions.joined([], len(self.spec.baseline.affine))
        return ConicIterate.of(
            self.score(self.fallback), self._duals(np.zeros(self.spec.sample.targets.shape), none), grids
        )

    def certify(self, iterate: ConicIterate[Multipliers], pricing: Pricing) -> Certificate:
        lagrangian, values = iterate.duals.lagrangian, iterate.duals.values
        bound = lagrangian.bound(values, pricing.peak, self._price) if self.convex else 0.0
        dual, masses = values[: len(self.spec.sample.rows)], None
        if self.shapes:  # with one input, a result leaves out which it is
            masses = lagrangian.masses(values)[:, : len(self.spec.baseline.affine)]
        return Certificate(bound, dual, pricing.peak, self._price, gap_floor=self.gap_floor, masses=masses)

    def reconcile(self, iterate: ConicIterate[Multipliers], certificate: Certificate) -> float:
        """Besides rounding, a network that misses the shape can gain that miss times the conditions' masses."""
        measure = iterate.measure
        margin = rounding_margin(
            replace(self.spec, penalty=self.blocks[0].penalties[0]), measure, iterate.objective
        )
        if certificate.masses is not None:
            miss = self._miss(self.network(iterate))
            margin += np.abs(certificate.masses[:, 1]).sum() * (miss + row_errors(self.domain, measure).max())
        return reconciled(certificate.lower_bound, iterate.objective, margin)

    def level(self, block: int, term: int, objective: float) -> float:
        return objective / self.spec.alpha

    def _duals(self, values: Floats, conditions: Conditions) -> Multipliers:
        kind = SoftmaxLagrangian if isinstance(self.spec.loss, losses.Softmax) else Lagrangian
        lagrangian, sample = kind(self.spec, self.domain, conditions), self.spec.sample
        values = lagrangian.projected(values)
        dual = Dual(values)
        if self.shapes:
            q = values[: len(sample.rows)]
            dual = self.blocks[0].atoms.with_masses(sample.points, q, lagrangian.masses(values))
        return Multipliers(
            dual, self._price * (1 - self.discount / 4), np.array([self._price]), lagrangian, values
        )


def _domain(spec: Spec, shape: Shape) -> LossSpec:
    """Return the rows that set the model's range, origin and scale.

    They include the points that the shape passes through. Under a robust loss, wild outliers are pulled in.
    """
    sample = replace(spec.sample, targets=spec.guess)
    if not (spec.loss.linked or isinstance(spec.loss, losses.Squared)):
        median = partial(np.quantile, q=0.5, weights=sample.weights, method="inverted_cdf")
        middle = median(sample.targets)
        radius = 1e3 * float(median(np.abs(sample.targets - middle))) or np.inf
        sample = replace(sample, targets=sample.targets.clip(middle - radius, middle + radius))
    if not shape.through:
        baseline = Measure.empty(spec.free.fit(sample.targets))
        return replace(spec, sample=sample, baseline=baseline, loss=losses.Squared())
    x, y = np.vstack([np.column_stack([sample.points[:, 0], sample.targets]), shape.through]).T
    data = Data.checked(x, y, np.pad(sample.weights, (0, len(shape.through)), "maximum"))
    return LossSpec.of(data, Scaling.of(data, standardize=False), spec.networks)


def _with_shapes(block: Block, shapes: Mapping[int, Shape]) -> Measure:
    """Return some network with the shapes. If there is one, there is one that bends only at the anchors."""
    if not shapes:
        return block.baseline
    span, points = block.span(block.both_ways(block.atoms.least_grid())), block.atoms.points
    corners = np.array([points.min(axis=0), points.max(axis=0)])
    objective = cp.Minimize(cp.norm1(span.departure(corners)) + span.height * cp.sum(span.sizes))
    problem = cp.Problem(objective, [*span.constraints, *ShapeConstraints(shapes, span).constraints])
    answer = gateway.answer(problem, "CLARABEL")
    if answer.bound == np.inf:
        raise InputError("no function has this shape: its demands contradict one another")
    return span.measure() if answer.solved else block.baseline
