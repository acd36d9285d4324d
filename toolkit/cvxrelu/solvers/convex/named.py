"""The convex model of a fit with a named loss, and perhaps a shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import cvxpy as cp
import numpy as np

from cvxrelu import losses
from cvxrelu.arrays import Floats
from cvxrelu.certificate import Certificate
from cvxrelu.data import Data, Scaling
from cvxrelu.errors import InputError
from cvxrelu.losses import Loss
from cvxrelu.oracles import Pricing
from cvxrelu.oracles.combined import Anywhere
from cvxrelu.penalties import Penalty
from cvxrelu.result import Settings
from cvxrelu.rounding import UNIT
from cvxrelu.shapes import Shape
from cvxrelu.solvers import conic
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.convex.conditions import Conditions, Imposed
from cvxrelu.solvers.convex.conjugate import Lagrangian
from cvxrelu.solvers.convex.model import Convex, Duals, Point, Step
from cvxrelu.solvers.convex.site import Site
from cvxrelu.solvers.convex.span import Chain, Span, both_ways, is_chain
from cvxrelu.solvers.geometries import geometry_of
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.sample import Sample

_SPACING = 1e-7  # between knots. The masses of a condition, and so its rounding, grow as that shrinks


def loss_expression(loss: Loss, sample: Sample, departure: cp.Expression) -> cp.Expression:
    """Return sum_k w_k l(f(x_k), y_k), given f less the sample's baseline."""
    weights, origin = sample.weights, sample.points @ sample.baseline.affine
    residual = (sample.targets - origin) - departure
    match loss:
        case losses.Squared():
            return weights / 2 @ cp.square(residual)
        case losses.Huber(delta):
            return weights / 2 @ cp.huber(residual, delta)
        case losses.Absolute():
            return weights @ cp.abs(residual)
        case losses.Quantile(quantile):
            return weights @ cp.maximum(quantile * residual, (quantile - 1) * residual)
    margins = cp.multiply(sample.targets, departure + origin)
    return weights @ (cp.pos(1 - margins) if isinstance(loss, losses.Hinge) else cp.logistic(-margins))


def domain_of(sample: Sample, shape: Shape | None, settings: Settings) -> Sample:
    """Return the sample with the points that the shape passes through."""
    if shape and shape.through:
        x, y = np.vstack([np.column_stack([sample.points[:, 0], sample.targets]), shape.through]).T
        sample = Sample.of(Data.checked(x, y), None, settings)
    if shape and not is_chain(sample):
        raise InputError("shape needs a range of x, and all rows have the same")
    return sample


@dataclass(frozen=True)
class Multipliers(Duals):
    """The multipliers of the rows and then of the conditions."""

    lagrangian: Lagrangian
    values: Floats


@dataclass(frozen=True, kw_only=True)
class Named(Convex[Multipliers]):
    """Minimise sum_k w_k l(f(x_k), y_k) + alpha sum_n phi(|c_n|) over the networks with a shape.

    The one site's points are those of `sample`, and those that the shape passes through.
    """

    sample: Sample
    loss: Loss
    shape: Shape | None
    alpha: float
    discount: float = 0.0
    stand_in: Loss | None = None

    @classmethod
    def of(
        cls, sample: Sample, scaling: Scaling, settings: Settings, loss: Loss, penalty: Penalty, clock: Clock
    ) -> Self:
        """Return the model that the settings describe."""
        shape = settings.shape and settings.shape.scaled(scaling)
        domain, anchors = (
            domain_of(sample, shape, settings),
            np.reshape(shape.through if shape else [], (-1, 2)),
        )
        geometry = geometry_of(domain, settings.seed, settings.proof_budget or 0, clock)
        model = cls(
            sites=[Site(geometry, (penalty,), anchors[:, 0], _SPACING if shape else 0.0)],
            oracle=Anywhere(sample.penalize_bias) if shape else geometry.oracle,
            solver=str(settings.solver),
            tol=settings.tol,
            clock=clock,
            sample=sample,
            loss=loss,
            shape=shape,
            alpha=settings.alpha or 0.0,
        )
        model.feasible()
        return model

    @property
    def _domain(self) -> Sample:
        return self.sites[0].sample

    @property
    def _price(self) -> float:
        """That of a unit of norm in a new neuron."""
        return self.alpha * self.sites[0].penalties[0].first_slope

    @property
    def gap_floor(self) -> float:
        """The loss of a residual that is as small as a conic solver or rounding can make it."""
        if self.loss.classifies:
            return 1e-9
        residual = 1e-11 * self._domain.spread + 10 * UNIT * self._domain.term_size(self._domain.baseline)
        return float(self.loss.value(np.array([residual, -residual]), np.zeros(2)).max())

    @property
    def _limited(self) -> bool:
        """Whether the bound rests on multipliers that have limits."""
        return self.convex and not isinstance(self.loss, losses.Squared)

    def start(self, grids: Sequence[Floats], about: Sequence[Measure]) -> Step[Multipliers]:
        step = super().start(grids, about)
        # Where the free term alone fits, it does so more exactly than a solver. Labels that it separates
        # have no best network: the loss falls for ever as it grows.
        steeper = self.score([Measure.empty(4 * step.point.measures[0].affine)])
        best = min(step.point, self.feasible(), steeper, key=lambda point: point.objective)
        return step if best is step.point else Step.of(best, step.duals, step.grids)

    def solve(self, iterate: Step[Multipliers], pricing: Pricing) -> Step[Multipliers]:
        """Solve, for a slightly smaller alpha if the multipliers have limits.

        Scaling those down to bring |p| under alpha costs the bound a share of all J. Leaving room
        under alpha costs it the same share of the penalty alone.
        """
        room = super().tolerable_peak(iterate, self.tol) / iterate.threshold - 1
        model = replace(self, discount=min(0.6 * room, 1e-2) * self._limited)
        # A delta far beyond every residual only spoils the model's scale.
        if isinstance(self.loss, losses.Huber):
            largest = np.abs(self.sample.residual(iterate.point.measures[0])).max()
            if 1e-100 < 8 * largest < self.loss.delta:
                model = replace(model, stand_in=losses.Huber(8 * largest))
        return Convex.solve(model, iterate, pricing)

    def tolerable_peak(self, iterate: Step[Multipliers], tol: float) -> float:
        return self._price * (1 + 0.4 * tol) if self._limited else super().tolerable_peak(iterate, tol)

    def formulate(
        self, spans: Sequence[Span], costs: Sequence[Sequence[cp.Expression]]
    ) -> tuple[cp.Problem, Callable[[], tuple[Multipliers, Sequence[Floats]]]]:
        (span,), ((cost,),), sample = spans, costs, self.sample
        departure = cp.Variable(len(sample.rows))
        shift = sample.points @ (span.sample.baseline.affine - sample.baseline.affine)
        link = departure - span.departure(sample.points) - shift == 0
        imposed = Imposed(self.shape, span) if self.shape and isinstance(span, Chain) else None
        objective = cp.Minimize(
            loss_expression(self.stand_in or self.loss, sample, departure)
            + self.alpha * (1 - self.discount) * cost
        )
        problem = cp.Problem(objective, [link, *span.constraints, *(imposed.constraints if imposed else [])])

        def read() -> tuple[Multipliers, Sequence[Floats]]:
            values = np.append(link.dual_value, imposed.multipliers() if imposed else [])
            return self._duals(values, imposed.conditions if imposed else None), ()

        return problem, read

    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        (measure,), (site,), sample = measures, self.sites, self.sample
        network = measure.network()
        misfit = sample.weights @ self.loss.value(network(sample.points[:, :-1]), sample.targets)
        objective = float(misfit + self.alpha * site.penalties[0].value(measure.sizes).sum())
        if self.shape is None:
            return objective, 0.0
        ends = self._domain.points[[0, -1], 0]
        size = max(self._domain.spread, 1e-4 * self._domain.term_size(measure), np.ptp(network(ends)))
        return objective, self.shape.miss(network, *ends) / (size or 1.0)

    def unsolved(self, grids: Sequence[Floats], answer: conic.Answer) -> Step[Multipliers]:
        return Step.of(self.feasible(), self._duals(np.zeros(len(self.sample.rows)), None), grids)

    def feasible(self) -> Point:
        """Return some network with the shape. If there is one, there is one that bends only at the anchors."""
        (site,), domain = self.sites, self._domain
        if self.shape is None:
            return self.score([domain.baseline])
        span = Chain(
            domain, both_ways(domain, site.corners(np.append(site.anchors, domain.points[[0, -1], 0])))
        )
        constraints = [*span.constraints, *Imposed(self.shape, span).constraints]
        problem = cp.Problem(
            cp.Minimize(cp.norm1(span.heights) + span.height * cp.sum(span.sizes)), constraints
        )
        answer = conic.answer(problem, "CLARABEL")
        if answer.solved and (point := self.score([span.measure()])).objective < np.inf:
            return point
        if answer.bound == np.inf:
            raise InputError("no function has this shape: its demands contradict one another")
        raise InputError(
            "no function with this shape was found: its demands contradict one another, or nearly do"
        )

    def certify(self, iterate: Step[Multipliers], pricing: Pricing) -> Certificate:
        lagrangian, values = iterate.duals.lagrangian, iterate.duals.values
        bound = lagrangian.bound(values, pricing.peak, self._price) if self.convex else 0.0
        return Certificate(
            min(bound, iterate.objective),
            values[: len(self.sample.rows)],
            pricing.peak,
            self._price,
            self.gap_floor,
            masses=lagrangian.masses(values) if self.shape else None,
        )

    def level(self, site: int, term: int, objective: float) -> float:
        return objective / self.alpha

    def _duals(self, values: Floats, conditions: Conditions | None) -> Multipliers:
        conditions = conditions or Conditions.none(len(self.sample.metric))
        lagrangian = Lagrangian(self.sample, self._domain, self.loss, conditions)
        dual = values = lagrangian.mended(values)
        if self.shape:
            rows = np.column_stack([self.sample.points[:, 0], values[: len(self.sample.rows)]])
            ends = self._domain.points[[0, -1]] * (1, 0)
            dual = np.vstack([rows, lagrangian.masses(values), ends])
        return Multipliers(
            dual, self._price * (1 - self.discount / 4), np.array([self._price]), lagrangian, values
        )
