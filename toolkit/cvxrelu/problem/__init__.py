"""The problem as the solvers and the bounds see it. Start at `spec.py`."""

from cvxrelu.problem.atoms import Atoms, CircleAtoms, GroupAtoms, KnotAtoms, SphereAtoms, atoms_for
from cvxrelu.problem.free_terms import FreeTerms
from cvxrelu.problem.measure import Measure
from cvxrelu.problem.options import Effort, Options
from cvxrelu.problem.sample import Sample
from cvxrelu.problem.spec import LossSpec, Spec
