"""Choose an origin and a unit for each unknown, from the constants that it is compared with.

The choice affects only how accurately the problem is solved. `rewriting.py` keeps its meaning under any choice.
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from cvxrelu.modelling import expressions
from cvxrelu.modelling.expressions import atoms_in, leaves, linear_part, value_at
from cvxrelu.modelling.statement import Statement
from cvxrelu.modelling.unknowns import Ordinary, Unknown, rounded
from cvxrelu.modelling.variable import Cost
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats

Point = Mapping[int, Any]
"""A value for some leaves, by their `id`."""

# An origin is moved only if that makes the constants smaller by this factor.
_MIN_GAIN = 100
_PROBES = 3


class Role(Enum):
    """What a problem does with an expression."""

    EQUATION = auto()
    INEQUALITY = auto()
    ARGUMENT = auto()


class Comparison(NamedTuple):
    """An expression that is to equal 0, is to be at most 0, or is the argument of an atom or a cone."""

    expression: cp.Expression
    role: Role

    @property
    def is_affine(self) -> bool:
        return not atoms_in(self.expression)

    def constants(self, unknowns: Sequence[Unknown]) -> Floats:
        """Return the entries of the expression, with every unknown at its origin."""
        return np.ravel(value_at(self.expression, origins(unknowns))).real

    def response(self, point: Point) -> Floats:
        """Return what some leaves add to the entries of the expression, if they have these values."""
        own = {id(leaf): leaf for leaf in leaves(self.expression) if id(leaf) in point}
        return np.ravel(value_at(linear_part(self.expression, own), point)).real

    def sensitivity(self, unknown: Unknown) -> Floats:
        """Return by how much each entry typically changes if the unknown changes by 1."""
        return np.asarray(np.max([np.abs(self.response(each)) for each in probes({unknown: 1.0})], axis=0))


def origins(unknowns: Sequence[Unknown]) -> Point:
    """Return the point at which every unknown is at its origin."""
    moved = (unknown for unknown in unknowns if unknown.origin.any())
    return {id(leaf): unknown.at(leaf, unknown.origin) for unknown in moved for leaf in unknown.leaves}


def probes(units: Mapping[Unknown, float]) -> list[Point]:
    """Return a few fixed, irregular departures of about these sizes. They are positive, to suit most atoms."""
    rng = np.random.default_rng(0)
    return [
        {
            id(leaf): unit * unknown.typical(leaf) * rng.uniform(0.2, 1.8, leaf.shape)
            for unknown, unit in units.items()
            for leaf in unknown.leaves
        }
        for _ in range(_PROBES)
    ]


def variation(expression: cp.Expression, origin: Point, departures: Sequence[Point]) -> Floats:
    """Return by how much each entry of an expression changes between the origin and some departures from it.

    The constant terms are left out, since they could hide the change. An entry is 0 if its change is unknown.
    """
    linear, changes = expressions.without_constant(expression), [np.zeros(expression.shape)]
    for departure in departures:
        moved = {**origin, **{key: origin.get(key, 0) + each for key, each in departure.items()}}
        steps = dict(departure)
        for atom in atoms_in(expression):
            # An atom such as the logarithm has no value at the origin, and then its own size stands in.
            steps[id(atom)] = np.abs(_finite(value_at(atom, moved)) - _finite(value_at(atom, origin)))
        changes.append(_finite(np.abs(value_at(linear, steps))))
    return np.asarray(np.max(changes, axis=0))


def rounding_error(unknown: Unknown) -> float:
    """Return the distance from an unknown's origin below which a constant may be only a rounding error."""
    with np.errstate(all="ignore"):
        heights = [unknown.at(leaf, unknown.origin) / unknown.typical(leaf) for leaf in unknown.leaves]
    return 4 * UNIT_ROUNDOFF * max(float(np.abs(_finite(each)).max(initial=0)) for each in heights)


def choose(statement: Statement, unknowns: Sequence[Unknown]) -> None:
    """Set the origin and the unit of every unknown."""
    comparisons = list(_comparisons(statement))
    affine = [each for each in comparisons if each.is_affine]
    is_complex = any(each.expression.is_complex() for each in comparisons)
    if affine and not (statement.has_perspective or is_complex):
        # An ordinary variable is moved only for what the networks' free terms leave.
        networks = [each for each in unknowns if not isinstance(each, Ordinary)]
        for movable, slopes in ((networks, False), (networks, True), (unknowns[len(networks) :], False)):
            steps = [(each, step) for each in movable for step in each.directions(slopes)]
            # A second fit removes the rounding errors of the first, so that a common offset is found exactly.
            if _centre(affine, unknowns, steps):
                _centre(affine, unknowns, steps)
    _scale(comparisons, unknowns)


def _comparisons(statement: Statement) -> Iterator[Comparison]:
    """Yield the constraints and the arguments of all atoms. A norm counts as a variable, without its abs."""

    def with_arguments(expression: cp.Expression, role: Role | None) -> Iterator[Comparison]:
        norms = {id(atom): atom.args[0] for atom in atoms_in(expression) if _is_norm(atom)}
        expression = expressions.replaced(expression, norms) if norms else expression
        if role and not expression.is_constant():
            yield Comparison(expression, role)
        for atom in atoms_in(expression):
            for argument in atom.args:
                yield from with_arguments(argument, Role.ARGUMENT)

    yield from with_arguments(statement.objective, None)
    for constraint in statement.constraints:
        if (side := expressions.left_side(constraint)) is not None:
            yield from with_arguments(
                side, Role.EQUATION if expressions.is_equation(constraint) else Role.INEQUALITY
            )
            continue
        for argument in constraint.args:
            yield from with_arguments(argument, Role.ARGUMENT)


def _is_norm(atom: cp.Expression) -> bool:
    return isinstance(atom, cp.abs) and isinstance(atom.args[0], Cost)


def _centre(
    comparisons: Sequence[Comparison], unknowns: Sequence[Unknown], steps: Sequence[tuple[Unknown, Floats]]
) -> bool:
    """Move the origins along some `steps` by a least-squares fit to the constants, and return whether any moved.

    The rows that say most about the answer are fitted first, and later ones decide only what those leave open.
    """
    if not steps:
        return False
    points = [{id(leaf): unknown.at(leaf, step) for leaf in unknown.leaves} for unknown, step in steps]
    matrix = np.vstack([np.transpose([each.response(point) for point in points]) for each in comparisons])
    constants = np.concatenate([each.constants(unknowns) for each in comparisons])
    roles = np.concatenate([np.full(each.expression.size, each.role.value) for each in comparisons])
    movable = dict.fromkeys(unknown for unknown, _ in steps)
    sizes = np.max(
        [np.concatenate([each.sensitivity(own) for each in comparisons]) for own in movable], axis=0
    )
    # A row such as a difference of two values does not see the offset, except through rounding errors.
    sees = np.isfinite(constants) & (np.abs(matrix).max(axis=1) > 1e-9 * sizes) & (sizes > 0)
    matrix, constants, roles = matrix[sees] / sizes[sees, None], constants[sees] / sizes[sees], roles[sees]
    inequality, argument = roles == Role.INEQUALITY.value, roles == Role.ARGUMENT.value
    # A row that an earlier move has met exactly still counts as data, so that no later row undoes that move.
    given = np.concatenate([each.constants([]) for each in comparisons])[sees]
    data = ~inequality & ((constants != 0) | (given != 0))
    # An equation without a constant is often a definition, such as r == f(x), which says nothing of the size.
    tiers = (
        data,
        inequality & (constants > 0),
        ~inequality & ~data & ~argument,
        argument & ~data,
        inequality,
    )
    total, undecided = np.zeros(len(steps)), np.eye(len(steps))
    for rows in tiers:
        if not (rows.any() and undecided.size):
            continue
        part, before = matrix[rows] @ undecided, constants[rows] + matrix[rows] @ total
        part[np.abs(part) < 1e-9] = 0
        move = -np.linalg.lstsq(part, before, rcond=1e-9)[0]
        move -= np.linalg.lstsq(part, before + part @ move, rcond=1e-9)[0]
        if _MIN_GAIN * np.abs(before + part @ move).mean() < np.abs(before).mean():
            total += undecided @ move
        undecided = undecided @ null_space(np.linalg.qr(part, "r"), 1e-9)
    for (unknown, step), length in zip(steps, total, strict=True):
        unknown.origin = unknown.origin + length * step
    return bool(total.any())


def _scale(comparisons: Sequence[Comparison], unknowns: Sequence[Unknown]) -> None:
    """Give each unknown a unit, from the best evidence there is for it.

    A network is first compared with the constants that it has to meet. After that an unknown is compared with
    those that already have units, then with its own constants, and last with limits that may be very loose.
    """
    origin, constants = origins(unknowns), [each.constants(unknowns) for each in comparisons]
    forcing, loose = [], []
    for comparison, own in zip(comparisons, constants, strict=True):
        sizes = _finite(np.abs(own)) * comparison.is_affine
        is_loose = (own < 0) & (comparison.role is Role.INEQUALITY)
        forcing.append(sizes * ~is_loose)
        loose.append(sizes * is_loose)
    units: dict[Unknown, float] = {each: 1.0 for each in unknowns if not each.scalable}
    sensitivities = {own: [each.sensitivity(own) for each in comparisons] for own in unknowns if own.scalable}

    def estimates(among: Sequence[Unknown], sizes: Sequence[Floats], quantile: float) -> dict[Unknown, float]:
        found = {}
        for unknown in among:
            pairs = zip(sizes, sensitivities[unknown], strict=True)
            ratios = np.concatenate([[], *(size[each > 0] / each[each > 0] for size, each in pairs)])
            ratios = ratios[ratios > max(rounding_error(unknown), 1e-13 * quantile * ratios.max(initial=0))]
            if len(ratios):
                found[unknown] = float(np.quantile(ratios, quantile, method="lower"))
        return found

    while left := [each for each in unknowns if each not in units]:
        found = estimates([each for each in left if not isinstance(each, Ordinary)], forcing, 0.7)
        if not found and units:
            known = probes(units)
            found = estimates(
                left, [np.ravel(variation(each.expression, origin, known)) for each in comparisons], 0.7
            )
        found = found or estimates(left, forcing, 0.7) or estimates(left, loose, 0.0)
        # An unknown that meets all of its constants at its origin, but for rounding errors, gets the size of that
        # origin, beside which those errors vanish. If it meets them exactly, it gets a unit that hides nothing.
        factor = 1 / (4 * UNIT_ROUNDOFF) if any(each.any() for each in forcing) else 1e3
        default = factor * rounding_error(left[0]) or units.get(unknowns[0], 1.0)
        units |= found or {left[0]: default}
    for unknown, unit in units.items():
        unknown.unit = float(rounded(unit))


def _finite(values: Any) -> Floats:
    """Return the values with 0 in place of NaN and the infinities."""
    return np.asarray(np.nan_to_num(values, nan=0.0, posinf=0.0, neginf=0.0))
