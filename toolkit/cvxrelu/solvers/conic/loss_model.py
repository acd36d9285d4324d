"""The conic model of a fit with any loss, and perhaps a shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cvxpy as cp
import numpy as np

from cvxrelu import losses
from cvxrelu.bounds.conditions import Conditions
from cvxrelu.bounds.lagrangian import Lagrangian
from cvxrelu.bounds.objective import reconciled, rounding_margin, row_errors, term_size
from cvxrelu.core import Certificate, Data, Network, Scaling, Shape
from cvxrelu.errors import InputError
from cvxrelu.numerics import UNIT, Floats
from cvxrelu.oracles import Pricing
from cvxrelu.oracles.combined import MovingPoints
from cvxrelu.problem import KnotAtoms, Measure, Options, Spec
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic.block import Block
from cvxrelu.solvers.conic.iterate import ConicIterate, Duals, Point
from cvxrelu.solvers.conic.model import ConicModel
from cvxrelu.solvers.conic.shape_constraints import ShapeConstraints
from cvxrelu.solvers.conic.span import BandedSpan, Span

_SPACING = 1e-7  # between knots. The masses of a condition, and so its rounding, grow as that shrinks


@dataclass(frozen=True)
class Multipliers(Duals):
    """The multipliers of the rows and then of the conditions."""

    lagrangian: Lagrangian
    values: Floats


@dataclass(frozen=True, kw_only=True)
class LossModel(ConicModel[Multipliers]):
    """Its one block lives on `domain`: the spec with the points that the `shape` passes through.

    The shape is in the problem's units. CVXPY is given `posed_loss`, and alpha less a share `discount`; see `step`.
    """

    spec: Spec
    domain: Spec
    shape: Shape
    posed_loss: losses.Loss
    discount: float = 0.0

    @classmethod
    def of(cls, spec: Spec, options: Options) -> Self:
        """Return the model of a fit, or refuse a shape that nothing has."""
        shape, domain, atoms = spec.shape, spec, spec.atoms
        if shape:
            shape = shape.scaled(spec.scaling)
            if shape.through:
                rows = np.column_stack([spec.sample.points[:, 0], spec.sample.targets])
                data = Data.checked(*np.vstack([rows, shape.through]).T)
                domain = Spec.of(data, Scaling.of(data, standardize=False), spec.networks)
            if not isinstance(domain.atoms, KnotAtoms):
                raise InputError("shape needs a range of x, and all rows have the same")
            atoms = domain.atoms.anchored(np.array([x for x, _ in shape.through]), _SPACING)
        model = cls(
            oracle=MovingPoints(atoms.penalize_bias) if shape else atoms.oracle(options),
            options=options,
            blocks=[Block(atoms, domain.free, domain.baseline, (spec.penalty,))],
            spec=spec,
            domain=domain,
            shape=shape,
            posed_loss=spec.loss,
        )
        model.feasible()
        return model

    @property
    def _price(self) -> float:
        """That of a unit of norm in a new neuron."""
        return self.spec.alpha * self.blocks[0].penalties[0].first_slope

    @cached_property
    def gap_floor(self) -> float:
        """The loss of a residual that is as small as a conic solver or rounding can make it."""
        if self.spec.loss.classifies:
            return 1e-9
        residual = 1e-11 * self.domain.spread + 10 * UNIT * term_size(self.domain, self.domain.baseline)
        return float(self.spec.loss.value(np.array([residual, -residual]), np.zeros(2)).max())

    @property
    def _limited(self) -> bool:
        """Whether the bound rests on multipliers that have limits."""
        return self.convex and not isinstance(self.spec.loss, losses.Squared)

    def start(self, network: Network | None) -> ConicIterate[Multipliers]:
        first = super().start(network)
        # Where the free term alone fits, it does so more exactly than a solver. Labels that it separates
        # have no best network: the loss falls for ever as it grows.
        steeper = self.score([Measure.empty(4 * first.point.measures[0].affine)])
        best = min(first.point, self.feasible(), steeper, key=lambda point: point.objective)
        return first if best is first.point else ConicIterate.of(best, first.duals, first.grids)

    def step(self, iterate: ConicIterate[Multipliers], pricing: Pricing) -> ConicIterate[Multipliers]:
        """Solve, for a slightly smaller alpha if the multipliers have limits.

        Scaling those down to bring |p| under alpha costs the bound a share of all J. Leaving room
        under alpha costs it the same share of the penalty alone.
        """
        room, loss = super().tolerable_peak(iterate, self.options.tol) / iterate.threshold - 1, self.spec.loss
        # A delta far beyond every residual only spoils the model's scale.
        if isinstance(loss, losses.Huber):
            enough = 8 * np.abs(self.spec.residual(iterate.point.measures[0])).max()
            loss = losses.Huber(enough) if 1e-100 < enough < loss.delta else loss
        discount = min(0.6 * room, 1e-2) if self._limited else 0.0
        return ConicModel.step(replace(self, discount=discount, posed_loss=loss), iterate, pricing)

    def tolerable_peak(self, iterate: ConicIterate[Multipliers], tol: float) -> float:
        return self._price * (1 + 0.4 * tol) if self._limited else super().tolerable_peak(iterate, tol)

    def formulate(
        self, spans: Sequence[Span], costs: Sequence[Sequence[cp.Expression]]
    ) -> tuple[cp.Problem, Callable[[], tuple[Multipliers, Sequence[Floats]]]]:
        (span,), ((cost,),), sample, baseline = spans, costs, self.spec.sample, self.spec.baseline.affine
        departure, shape = cp.Variable(len(sample.rows)), ShapeConstraints(self.shape, span)
        link = departure - span.departure(sample.points) - sample.points @ (span.origin - baseline) == 0
        misfit = sample.weights @ self.posed_loss.expression(
            cp, departure + sample.points @ baseline, sample.targets
        )
        objective = cp.Minimize(misfit + self.spec.alpha * (1 - self.discount) * cost)

        def read() -> tuple[Multipliers, Sequence[Floats]]:
            return self._duals(np.append(link.dual_value, shape.multipliers()), shape.conditions), ()

        return cp.Problem(objective, [link, *span.constraints, *shape.constraints]), read

    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        (measure,), (penalty,), domain = measures, self.blocks[0].penalties, self.domain
        network = measure.network()
        objective = self.spec.misfit(network) + self.spec.alpha * float(penalty.value(measure.sizes).sum())
        if not self.shape:
            return objective, 0.0
        ends = domain.sample.points[[0, -1], 0]
        size = max(domain.spread, 1e-4 * term_size(domain, measure), np.ptp(network(ends)))
        return objective, self.shape.miss(network, *ends) / (size or 1.0)

    def unsolved(self, grids: Sequence[Floats], answer: gateway.Answer) -> ConicIterate[Multipliers]:
        none = Conditions.joined([], len(self.spec.baseline.affine))
        return ConicIterate.of(
            self.feasible(), self._duals(np.zeros(len(self.spec.sample.rows)), none), grids
        )

    def feasible(self) -> Point:
        """Return some network with the shape. If there is one, there is one that bends only at the anchors."""
        (block,) = self.blocks
        if not (self.shape and isinstance(block.atoms, KnotAtoms)):
            return self.score([block.baseline])
        span = BandedSpan(
            block.atoms, block.free, block.baseline.affine, block.both_ways(block.atoms.least_grid())
        )
        constraints = [*span.constraints, *ShapeConstraints(self.shape, span).constraints]
        objective = cp.Minimize(cp.norm1(span.heights) + span.height * cp.sum(span.sizes))
        answer = gateway.answer(cp.Problem(objective, constraints), "CLARABEL")
        if answer.solved and (point := self.score([span.measure()])).objective < np.inf:
            return point
        if answer.bound == np.inf:
            raise InputError("no function has this shape: its demands contradict one another")
        raise InputError(
            "no function with this shape was found: its demands contradict one another, or nearly do"
        )

    def certify(self, iterate: ConicIterate[Multipliers], pricing: Pricing) -> Certificate:
        lagrangian, values = iterate.duals.lagrangian, iterate.duals.values
        bound = lagrangian.bound(values, pricing.peak, self._price) if self.convex else 0.0
        dual, masses = values[: len(self.spec.sample.rows)], lagrangian.masses(values) if self.shape else None
        return Certificate(bound, dual, pricing.peak, self._price, self.gap_floor, masses=masses)

    def reconcile(self, iterate: ConicIterate[Multipliers], certificate: Certificate) -> float:
        """Besides rounding, a network that misses the shape can gain that miss times the conditions' masses."""
        measure = iterate.measure
        margin = rounding_margin(
            replace(self.spec, penalty=self.blocks[0].penalties[0]), measure, iterate.objective
        )
        if certificate.masses is not None:
            miss = self.shape.miss(measure.network(), *self.domain.sample.points[[0, -1], 0])
            margin += np.abs(certificate.masses[:, 1]).sum() * (miss + row_errors(self.domain, measure).max())
        return reconciled(certificate.lower_bound, iterate.objective, margin)

    def level(self, block: int, term: int, objective: float) -> float:
        return objective / self.spec.alpha

    def _duals(self, values: Floats, conditions: Conditions) -> Multipliers:
        lagrangian, sample = Lagrangian(self.spec, self.domain, conditions), self.spec.sample
        dual = values = lagrangian.projected(values)
        if self.shape:  # its oracle takes rows (x, q), and the ends of the range with q = 0
            rows = np.column_stack([sample.points[:, 0], values[: len(sample.rows)]])
            dual = np.vstack([rows, lagrangian.masses(values), self.domain.sample.points[[0, -1]] * (1, 0)])
        return Multipliers(
            dual, self._price * (1 - self.discount / 4), np.array([self._price]), lagrangian, values
        )
