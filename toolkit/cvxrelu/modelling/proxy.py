"""The ordinary CVXPY variables that replace one network in a user's problem."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.modelling.expressions import times
from cvxrelu.modelling.unknowns import Unknown, exactly, rounded
from cvxrelu.modelling.variable import Cost, NetworkVariable, Observed, OnInterval, Placeholder
from cvxrelu.numerics import Floats, scale_rows
from cvxrelu.numerics.rounding import extended
from cvxrelu.oracles import Dual, Oracle
from cvxrelu.oracles.grouped import Grouped
from cvxrelu.oracles.one_sided import PositiveLine, PositiveSphere
from cvxrelu.oracles.pieces import Pieces
from cvxrelu.problem import Atoms, FreeTerms, Measure, Options, atoms_for
from cvxrelu.problem.atoms.observed import ObservedAtoms
from cvxrelu.problem.atoms.sphere import SphereAtoms
from cvxrelu.problem.observations import VALUE, Observations
from cvxrelu.refinement.conic import Block

# The size of a typical activation is measured on at most this many points and nodes.
_SAMPLE = 50
# The neurons of a network largely cancel, so its norm is about this many times that of one neuron as high.
_CANCELLATION = 30


class Proxy(Unknown):
    """The variables that stand for one `NetworkVariable`, which is its `owner`.

    They describe the network less its `origin`, and each is divided by its scale. Where this package speaks of a
    network without saying more, it means that difference.

    Attributes
    ----------
    values : variable
        An entry for each of the network's distinct `observations`, which include its values at the ends of its
        intervals. `rows` has the indices among them of each observed placeholder, by its `id`.
    costs : list of variables
        One for each of the network's norms and penalties, whose placeholders are the `terms`.
    at_a_point : dict
        For each placeholder of an interval, by its `id`, a variable that stands for it at any one point.
    rescaled : bool
        Whether derivatives, integrals and costs have scales of their own. Otherwise they have the `unit`.
    """

    def __init__(self, owner: NetworkVariable, placeholders: Sequence[Placeholder], rescaled: bool) -> None:
        uses = [each for each in placeholders if isinstance(each, Observed)]
        self.owner, self.terms = owner, [each for each in placeholders if isinstance(each, Cost)]
        if not self.terms:
            raise unbounded_norm(owner)
        self.leaves, self.rescaled = placeholders, rescaled
        self.origin = np.zeros((owner.n_inputs + 1, *owner.outputs))
        self._intervals = [each for each in placeholders if isinstance(each, OnInterval)]
        ends = [Observations.at(np.array([[each.start], [each.end]])) for each in self._intervals]
        self.observations, which = Observations.joined(
            [use.observations for use in uses] + ends or [Observations.at(np.zeros((1, owner.n_inputs)))]
        ).distinct()
        rows = np.split(which, np.cumsum([len(use.observations) for use in uses]))
        self.rows = dict(zip(map(id, uses), rows, strict=False))
        self.values = cp.Variable((len(self.observations), *owner.outputs), name=f"{owner.name} as observed")
        self.costs = [cp.Variable(name=term.name()) for term in self.terms]
        self.at_a_point = {id(each): cp.Variable(each.shape, name=each.name()) for each in self._intervals}

    @property
    def pointwise(self) -> bool:
        """Whether the network is observed just as in a fit, so that the atoms of a fit can be used for it."""
        unusual = self.owner.n_inputs == 1 and (self.owner.outputs or self.owner.nonneg)
        return not (unusual or self._intervals or self.observations.orders.any())

    @cached_property
    def atoms(self) -> Atoms:
        """The neurons that the network may use."""
        count, owner = len(self.observations), self.owner
        if not self.pointwise:
            return ObservedAtoms(self.observations, owner.networks, bool(self._intervals))
        return atoms_for(
            self.observations.on_affine, np.full(count, 1 / count), owner.n_outputs, owner.networks
        )

    @cached_property
    def free(self) -> FreeTerms:
        """The terms that the network has without paying for them."""
        return FreeTerms.of(self.owner.networks, self.atoms.points, self.atoms.weights)

    @property
    def block(self) -> Block:
        """The network as a block of a conic model."""
        penalties = tuple(term.penalty for term in self.terms)
        return Block(
            self.atoms, self.free, Measure.empty(0 * self.origin), penalties, self.unit, self.owner.nonneg
        )

    @cached_property
    def length(self) -> float:
        """The range of the first input."""
        return float(np.ptp(self.atoms.points[:, 0]))

    @cached_property
    def _typical_norm(self) -> float:
        """The norm of a typical network whose values have the size 1."""
        points = self.atoms.points
        nodes = self.atoms.through_points(np.ones((_SAMPLE, points.shape[1]), dtype=bool), seed=0)
        sizes = np.abs(points[:: 1 + len(points) // _SAMPLE] @ nodes.T) ** self.atoms.activation.degree
        return _CANCELLATION / (float(np.median(sizes.max(axis=0))) or 1.0)

    def directions(self, slopes: bool) -> list[Floats]:
        """Return the free constants, and with `slopes` the free linear terms about the middle of the points.

        A sloping origin would make a limit on an interval vary along it, so then there is none.
        """
        points, units = self.atoms.points, np.eye(len(self.origin))
        steps = [units[-1]] if self.free.columns[-1] else []
        if slopes and not any(each.order == 0 for each in self._intervals):
            for index in np.flatnonzero(self.free.columns[:-1]):
                column = points[:, index]
                steps.append((units[index] - np.median(column) * units[-1]) / np.ptp(column))
        outputs = np.eye(self.owner.n_outputs).reshape(-1, *self.owner.outputs)
        return [np.multiply.outer(step, output) for step in steps for output in outputs]

    def at(self, leaf: cp.Variable, origin: Floats, exact: bool = False) -> Any:
        affine = exactly(origin) if exact else origin
        if isinstance(leaf, Observed):
            table = leaf.observations.table
            return np.reshape(Observations(exactly(table) if exact else table).on_affine @ affine, leaf.shape)
        if isinstance(leaf, OnInterval) and leaf.order < 2:
            return np.asarray(affine[-1 if leaf.order == 0 else 0])
        return exactly(np.zeros(leaf.shape)) if exact else np.zeros(leaf.shape)

    def typical(self, leaf: cp.Variable) -> Floats | float:
        if isinstance(leaf, Observed):
            return self._for_each_output(leaf.observations.units(self.length)).reshape(leaf.shape)
        if isinstance(leaf, OnInterval):
            return 1 / self.length if leaf.order else 1.0
        return self._typical_norm

    def departure(self, leaf: cp.Variable) -> cp.Expression:
        if isinstance(leaf, Observed):
            rows = self.rows[id(leaf)]
            values = self.values[rows if len(leaf.shape) == self.values.ndim else int(rows[0])]
            return times(self.scales(leaf.observations).reshape(leaf.shape), values)
        if isinstance(leaf, OnInterval):
            return times(self.slope_scale if leaf.order else self.unit, self.at_a_point[id(leaf)])
        index = next(index for index, term in enumerate(self.terms) if term is leaf)
        return times(self.cost_scales[index], self.costs[index])

    def scales(self, observations: Observations) -> Floats:
        """Return the number by which each observation of each output is divided for the solver."""
        sizes = rounded(observations.units(self.length)) if self.rescaled else np.ones(len(observations))
        return self._for_each_output(self.unit * sizes)

    @property
    def slope_scale(self) -> float:
        """The number by which a slope is divided for the solver."""
        return self.unit * float(rounded(1 / (self.length or 1)) if self.rescaled else 1)

    @property
    def norm_scale(self) -> float:
        """The number by which the norm is divided for the solver."""
        return self.unit * float(rounded(self._typical_norm) if self.rescaled else 1)

    @property
    def cost_scales(self) -> list[float]:
        """The number by which each of the `terms` is divided for the solver."""
        typical = np.array(self.norm_scale)
        return [float(rounded(term.penalty.value(typical))) if self.rescaled else 1.0 for term in self.terms]

    def _for_each_output(self, rows: Floats) -> Floats:
        return scale_rows(rows, np.ones((len(rows), *self.owner.outputs)))

    def oracle(self, options: Options) -> Oracle:
        """Return an oracle whose peak covers every neuron that the network may have."""
        atoms, points, penalize_bias = self.atoms, self.atoms.points, self.atoms.penalize_bias
        if not self.owner.nonneg:
            return atoms.oracle(options)
        if not isinstance(atoms, SphereAtoms):
            return Pieces(points[0, 0], points[-1, 0], penalize_bias, atoms.activation, one_sided=True)
        groups = [[*group, -1] for group in self.owner.networks.groups(self.owner.n_inputs)]
        oracles = [
            PositiveLine(points[:, own[0]], penalize_bias, atoms.activation)
            if len(own) == 2
            else PositiveSphere(
                points[:, own],
                penalize_bias,
                atoms.activation,
                atoms.on_sphere(points[:, own], options),
                options.proof_budget,
                options.clock.overtime(),
            )
            for own in groups
        ]
        return Grouped(
            oracles, np.array([np.eye(points.shape[1], dtype=bool)[own].any(axis=0) for own in groups]), None
        )

    def for_oracle(self, observations: Observations, dual: Floats) -> Dual:
        """Convert a multiplier for each observation to the `Dual` that the block's oracle takes."""
        # The masses of a derivative or an integral cancel to far less than their size, so they need more digits.
        return Dual(dual) if self.pointwise else Dual.of_masses(observations.masses(extended(dual)))

    def limits(self, observations: Observations) -> tuple[Floats, Floats]:
        """Return the observations of the free basis, and the most that a neuron of norm 1 adds to each.

        Both are in the solver's scales, and so is that norm. What a neuron adds is taken less a free term.
        """
        atoms, (start, end) = self.atoms, self.atoms.points[[0, -1], 0]
        if self.owner.skip and self.owner.n_inputs == 1 and atoms.activation.degree == 1 and self.length:
            # A neuron is then one that faces right and has its kink in the range, which limits its slope.
            slope = 1 / np.hypot(1, np.clip(0, start, end) * atoms.penalize_bias)
            reach = slope * observations.reach(self.length, 1)
        else:
            radii = atoms.radii() + 1e-6 * (self.length or 1) * (not atoms.penalize_bias)
            reach = observations.reach(radii if self.pointwise else radii.max(), atoms.activation.degree)
        scales = self.scales(observations).reshape(len(observations), -1)[:, 0]
        on_free = observations.on_affine @ self.free.basis.T
        return scale_rows(self.unit / scales, on_free), reach * self.norm_scale / scales

    @property
    def spread(self) -> float:
        """The largest range of one output's present `values`, over the points where it is observed."""
        return float(np.ptp(self.values.value[self.observations.orders == VALUE], axis=0).max())

    def assign(self, network: Network) -> None:
        """Give the variables a network's values."""
        self.values.save_value(self.observations.of(network) / self.scales(self.observations))
        for term, cost, scale in zip(self.terms, self.costs, self.cost_scales, strict=True):
            cost.save_value(term.of(network) / scale)

    def moved(self, network: Network, sign: int) -> Network:
        """Return a network with the origin added if `sign` is 1, or subtracted if it is -1."""
        affine = network.affine + sign * self.origin
        return replace(network, slope=affine[:-1], intercept=affine[-1])


def unbounded_norm(owner: NetworkVariable) -> InputError:
    """Return the error for a network whose norm is neither penalised nor constrained."""
    return InputError(
        f"nothing bounds the norm of {owner.name}, so it could take any values at all; add a positive multiple of "
        "its norm() to the objective, or a constraint such as norm() <= 10"
    )
