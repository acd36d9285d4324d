"""The ordinary CVXPY variables that replace one network in a user's problem."""

from collections.abc import Sequence
from functools import cached_property

import cvxpy as cp
import numpy as np

from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.modelling.variable import Cost, NetworkVariable, Observed, OnInterval, Placeholder
from cvxrelu.numerics import Floats, scale_rows
from cvxrelu.oracles import Dual
from cvxrelu.problem import FreeTerms, Measure, atoms_for
from cvxrelu.problem.atoms.observed import ObservedAtoms
from cvxrelu.problem.observations import VALUE, Observations
from cvxrelu.refinement.conic import Block


class Proxy:
    """The variables that stand for one `NetworkVariable`, which is its `owner`.

    `values` has an entry for each of the network's distinct `observations`, which include its values at the
    ends of its intervals. `costs` has a variable for each of its norms and penalties, whose placeholders are
    the `terms`. `substitutes` maps the `id` of each of those placeholders, and of each observed one, to its
    replacement.
    """

    def __init__(self, owner: NetworkVariable, placeholders: Sequence[Placeholder]) -> None:
        uses = [each for each in placeholders if isinstance(each, Observed)]
        self.owner, self.terms = owner, [each for each in placeholders if isinstance(each, Cost)]
        if not self.terms:
            raise unbounded_norm(owner)
        self._ends = [[[each.start], [each.end]] for each in placeholders if isinstance(each, OnInterval)]
        parts = [use.observations for use in uses] + [Observations.at(np.array(each)) for each in self._ends]
        self.observations, which = Observations.joined(
            parts or [Observations.at(np.zeros((1, owner.n_inputs)))]
        ).distinct()
        self._length = float(np.ptp(self.observations.table[:, [0, -2]]))
        self.values = cp.Variable((len(self.observations), *owner.outputs), name=f"{owner.name} as observed")
        self.costs = [cp.Variable(name=term.name()) for term in self.terms]
        rows = np.split(which, np.cumsum([len(use.observations) for use in uses]))
        self.substitutes = {
            id(use): self.values[own if len(use.shape) == self.values.ndim else int(own[0])]
            for use, own in zip(uses, rows, strict=False)
        } | {id(term): cost for term, cost in zip(self.terms, self.costs, strict=True)}

    @property
    def pointwise(self) -> bool:
        """Whether the network is observed just as in a fit, so that the atoms of a fit can be used for it."""
        several = self.owner.outputs and self.owner.n_inputs == 1
        return not (several or self._ends or self.observations.orders.any())

    @cached_property
    def block(self) -> Block:
        """The network as a block of a conic model."""
        count, owner = len(self.observations), self.owner
        if self.pointwise:
            atoms = atoms_for(
                self.observations.on_affine, np.full(count, 1 / count), owner.n_outputs, owner.networks
            )
        else:
            atoms = ObservedAtoms(self.observations, owner.networks, bool(self._ends))
        return Block(
            atoms,
            FreeTerms.of(owner.networks, atoms.points, atoms.weights),
            Measure.empty(np.zeros((owner.n_inputs + 1, *owner.outputs))),
            tuple(term.penalty for term in self.terms),
        )

    def for_oracle(self, observations: Observations, dual: Floats) -> Dual:
        """Convert a multiplier for each observation to the `Dual` that the block's oracle takes."""
        return Dual(dual) if self.pointwise else Dual.of_masses(observations.masses(dual))

    def limits(self, observations: Observations) -> tuple[Floats, Floats]:
        """Return the observations of the free basis, and the most that a neuron of norm 1 adds to each."""
        radii = self.block.atoms.radii() + 1e-6 * (not self.owner.networks.penalize_bias)
        return observations.on_affine @ self.block.free.basis.T, observations.reach(
            radii if self.pointwise else radii.max(), self.owner.networks.activation.degree
        )

    def units(self, part: cp.Constraint) -> float:
        """Return the typical size of what a user's constraint observes, if the network has size 1."""
        uses = (each for each in part.variables() if isinstance(each, Observed) and each.owner is self.owner)
        return max((use.observations.units(self._length).max() for use in uses), default=0.0)

    @property
    def height(self) -> float:
        """The size of the present values, in units of y."""
        units = self.observations.units(self._length)
        return float(np.abs(scale_rows(1 / np.where(units > 0, units, np.inf), self.values.value)).max())

    @property
    def spread(self) -> float:
        """The largest range of one output's present values, over the points where it is observed."""
        return float(np.ptp(self.values.value[self.observations.orders == VALUE], axis=0).max())

    def assign(self, network: Network) -> None:
        """Give the variables a network's values."""
        self.values.save_value(self.observations.of(network))
        for term, cost in zip(self.terms, self.costs, strict=True):
            cost.save_value(term.of(network))


def unbounded_norm(owner: NetworkVariable) -> InputError:
    """Return the error for a network whose norm is neither penalised nor constrained."""
    return InputError(
        f"nothing bounds the norm of {owner.name}, so it could take any values at all; add a positive multiple of "
        "its norm() to the objective, or a constraint such as norm() <= 10"
    )
