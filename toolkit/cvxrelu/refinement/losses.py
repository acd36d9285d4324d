"""A fit with any loss or shape as a `Model`: how its networks are scored, and how it is bounded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cvxrelu import losses
from cvxrelu.bounds.conditions import Conditions
from cvxrelu.bounds.lagrangian import Lagrangian, SoftmaxLagrangian
from cvxrelu.bounds.objective import reconciled, rounding_margin, row_errors
from cvxrelu.bounds.total_norm import TotalNormBound
from cvxrelu.core import Certificate, Data, Network, Scaling, Shape
from cvxrelu.core.shapes import largest_violation
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Dual, Pricing
from cvxrelu.problem import LossSpec, Measure, Options, Spec
from cvxrelu.refinement.conic import Block, ConicIterate, ConicProblem, DualPoint


@dataclass(frozen=True)
class LossDuals(DualPoint):
    """The dual point of a fit. Its `multipliers` belong to the rows, and then to the shapes' conditions."""

    lagrangian: Lagrangian
    multipliers: Floats


@dataclass(frozen=True, kw_only=True)
class LossProblem(ConicProblem[LossDuals]):
    """The part of the conic model of a fit on which its claims rest. A subclass adds how networks are found.

    The model has one block, whose neurons range over the rows of `domain`; see `_domain`. The `shapes` are in
    the problem's units.
    """

    spec: Spec
    domain: LossSpec
    shapes: Mapping[int, Shape]

    @classmethod
    def _of(cls, spec: Spec, options: Options, **fields: Any) -> Self:
        """Return the model of a fit. The `fields` are those that a subclass adds."""
        shapes = spec.scaled_shapes
        domain = _domain(spec, shapes.get(0, Shape()))
        if shapes and not np.ptp(domain.sample.points[:, list(shapes)], axis=0).all():
            raise InputError("shape needs a range of x, and all rows have the same")
        anchors = {index: np.array([x for x, _ in shape.through]) for index, shape in shapes.items()}
        atoms = domain.atoms.anchored(anchors) if shapes else domain.atoms
        blocks = [Block(atoms, domain.free, domain.baseline, (spec.penalty,))]
        return cls(
            oracle=atoms.oracle(options),
            options=options,
            blocks=blocks,
            spec=spec,
            domain=domain,
            shapes=shapes,
            **fields,
        )

    @property
    def _marginal_penalty(self) -> float:
        """The cost of a unit of norm in a new neuron."""
        return self.spec.alpha * self.blocks[0].penalties[0].first_slope

    @cached_property
    def gap_floor(self) -> float:
        """An objective too small to tell from 0.

        It is the loss of the smallest residual that a solver or rounding allows.
        """
        spec = self.spec
        # Only a free term that separates the labels can reach this floor, since any useful neuron costs more.
        if spec.loss.classifies:
            return min(1e-9, 1e-3 * spec.alpha / (spec.atoms.reach or 1.0))
        errors = 1e-11 * self.domain.spread + row_errors(spec, self.domain.baseline) / 2
        return spec.sample.mean(spec.loss.of_error(errors, spec.sample.targets))

    def evaluate(self, measures: Sequence[Measure], variables: Sequence[Floats]) -> tuple[float, float]:
        (measure,), (penalty,) = measures, self.blocks[0].penalties
        (network,) = self.networks(measures)
        objective = self.spec.misfit(network) + self.spec.alpha * float(penalty.value(measure.sizes).sum())
        if not self.shapes:
            return objective, 0.0
        points = self.domain.sample.points
        extremes = np.array([points.min(axis=0), points.max(axis=0)])
        terms, heights = np.abs(measure.affine) @ np.abs(extremes).max(axis=0), network(extremes[:, :-1])
        return objective, self._shape_violation(network) / (
            max(self.domain.spread, 1e-4 * terms, np.ptp(heights)) or 1.0
        )

    def _shape_violation(self, network: Network) -> float:
        """Return how far a network is from having the shapes, in units of y."""
        return largest_violation(self.shapes, network, self.domain.sample.points)

    def certify(self, iterate: ConicIterate[LossDuals], pricing: Pricing) -> Certificate:
        lagrangian, values = iterate.duals.lagrangian, iterate.duals.multipliers
        bound = lagrangian.bound(values, pricing.peak, self._marginal_penalty) if self.convex else 0.0
        dual, masses = values[: len(self.spec.sample.rows)], None
        if self.shapes:
            # With one input, a result leaves out the column that says which input a mass belongs to.
            masses = lagrangian.masses(values)[:, : len(self.spec.baseline.affine)]
        return Certificate(
            bound, dual, pricing.peak, self._marginal_penalty, gap_floor=self.gap_floor, masses=masses
        )

    def reconcile(self, iterate: ConicIterate[LossDuals], certificate: Certificate) -> float:
        """Check the bound against the objective, allowing for rounding and slightly violated shapes.

        A network that violates them can lie below the optimum by that violation times the total mass of the
        conditions.
        """
        measure = iterate.measure
        margin = rounding_margin(
            replace(self.spec, penalty=self.blocks[0].penalties[0]), measure, iterate.objective
        )
        if certificate.masses is not None:
            violation = self._shape_violation(self.network(iterate))
            margin += np.abs(certificate.masses[:, 1]).sum() * (
                violation + row_errors(self.domain, measure).max()
            )
        return reconciled(certificate.lower_bound, iterate.objective, margin)

    def penalty_limit(self, block: int, term: int, objective: float) -> float:
        return objective / self.spec.alpha

    def total_norm_bound(self, objective: float) -> TotalNormBound:
        return TotalNormBound(self.blocks[0].penalties[0], self.spec.alpha)

    def balanced(self, lagrangian: Lagrangian, multipliers: Floats) -> Floats:
        """Return multipliers near a solver's that suit the bound; see `Lagrangian.projected`."""
        return lagrangian.projected(multipliers)

    def _duals(self, multipliers: Floats, conditions: Conditions | None, discount: float) -> LossDuals:
        """Turn a solver's multipliers into a dual point. `conditions` is None if the solve imposed none.

        The solve used an alpha that was smaller by the share `discount`. That lowers the threshold for new
        nodes, but has no part in the bound.
        """
        kind = SoftmaxLagrangian if isinstance(self.spec.loss, losses.Softmax) else Lagrangian
        conditions = conditions or Conditions.joined([], len(self.spec.baseline.affine))
        lagrangian, sample = kind(self.spec, self.domain, conditions), self.spec.sample
        multipliers = self.balanced(lagrangian, multipliers)
        dual = Dual(multipliers)
        if self.shapes:
            q = multipliers[: len(sample.rows)]
            dual = self.blocks[0].atoms.with_masses(sample.points, q, lagrangian.masses(multipliers))
        return LossDuals(
            dual,
            self._marginal_penalty * (1 - discount / 4),
            np.array([self._marginal_penalty]),
            lagrangian,
            multipliers,
        )


def _domain(spec: Spec, shape: Shape) -> LossSpec:
    """Return the problem whose rows set the model's range, origin and scale.

    Its rows include the points that the shape passes through. Under a robust loss, extreme outliers are
    clipped so that they do not set the scale.
    """
    is_robust = not (spec.loss.linked or isinstance(spec.loss, losses.Squared))
    sample = spec.sample.without_outliers if is_robust else replace(spec.sample, targets=spec.guess)
    if not shape.through:
        baseline = Measure.empty(spec.free.fit(sample.targets))
        return replace(spec, sample=sample, baseline=baseline, loss=losses.Squared())
    x, y = np.vstack([np.column_stack([sample.points[:, 0], sample.targets]), shape.through]).T
    data = Data.checked(x, y, np.pad(sample.weights, (0, len(shape.through)), "maximum"))
    return LossSpec.of(data, Scaling.of(data, standardize=False), spec.networks)
