"""The solvers of `fit`, and the choice among them."""

from cvxrelu.core import Network
from cvxrelu.problem import Options, Spec
from cvxrelu.solvers.conic.solver import ConicSolver, InteriorSolver
from cvxrelu.solvers.pacing import paced
from cvxrelu.solvers.solution import Solution
from cvxrelu.solvers.solver import Solver
from cvxrelu.solvers.squares.insertion import NewtonInsertion, ProximalInsertion
from cvxrelu.solvers.squares.solvers import GridSolver, InsertionSolver, OneConeProgram

METHODS = ("auto", "grid", "socp")
SOLVERS: tuple[Solver, ...] = (
    OneConeProgram(),
    InsertionSolver("newton", NewtonInsertion),
    InsertionSolver("proximal", ProximalInsertion),
    GridSolver(),
    InteriorSolver(),
    ConicSolver(),
)


def solve(spec: Spec, options: Options, start: Network | None = None) -> Solution:
    """Use the solver that the options name, or else the first unnamed one that takes the problem."""
    named = [solver for solver in SOLVERS if solver.name in (options.method, options.solver)]
    for solver in named[:1] or [solver for solver in SOLVERS if solver.name is None]:
        if (refusal := solver.refusal(spec, options)) is None:
            return paced(solver, spec, options, start)
    assert refusal is not None
    raise refusal  # that of the last, which is the most general


def solver_name(given: object) -> str:
    """Return the name of one of our own solvers, or of one that CVXPY has installed."""
    own = tuple(solver.name for solver in SOLVERS if solver.name and solver.name not in METHODS)
    if isinstance(given, str) and given.lower() in own:
        return given.lower()
    from cvxrelu.solvers import gateway

    return gateway.installed(given, others=own)
