"""The kinds of neuron."""

from cvxrelu.core import NetworkClass
from cvxrelu.numerics import Floats
from cvxrelu.problem.atoms.base import Atoms
from cvxrelu.problem.atoms.circle import CircleAtoms
from cvxrelu.problem.atoms.groups import GroupAtoms
from cvxrelu.problem.atoms.knots import KnotAtoms
from cvxrelu.problem.atoms.sphere import SphereAtoms

KINDS: tuple[type[Atoms], ...] = (GroupAtoms, KnotAtoms, CircleAtoms, SphereAtoms)


def atoms_for(points: Floats, weights: Floats, outputs: int, networks: NetworkClass) -> Atoms:
    """Return the atoms of the first of the `KINDS` that suits the problem. The points must be sorted."""
    return next(kind for kind in KINDS if kind.suits(points, outputs, networks))(points, weights, networks)
