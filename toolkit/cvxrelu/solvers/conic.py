"""The one place that hands a CVXPY problem to a solver."""

import math
import warnings
from typing import Any

import cvxpy as cp

from cvxrelu import checks
from cvxrelu.errors import InputError

_ACCURACY: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "accept_unknown": True},
    "HIGHS": {"dual_feasibility_tolerance": 1e-10},
    "OSQP": {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iter": 20_000},
    "SCS": {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 20_000},
}
_TIME_OPTION = {
    "CLARABEL": "time_limit",
    "HIGHS": "time_limit",
    "OSQP": "time_limit",
    "SCS": "time_limit_secs",
}


def installed(solver: object, others: tuple[str, ...] = ()) -> str:
    """Return the name of an installed solver, in CVXPY's spelling. An error lists `others` too."""
    name = solver.upper() if isinstance(solver, str) else solver
    return (
        "CLARABEL"
        if name == "CLARABEL"
        else checks.one_of(name, "solver", [*cp.installed_solvers(), *others])
    )


def solve(problem: cp.Problem, solver: str, seconds: float = math.inf) -> bool:
    """Solve, and return whether the variables received values.

    The solver's opinion of those values is discarded, warnings included: the caller rescores them.
    """
    options = dict(_ACCURACY.get(solver, {}))
    if solver in _TIME_OPTION and seconds < math.inf:
        options[_TIME_OPTION[solver]] = max(seconds, 1e-3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            data, chain, inverse = problem.get_problem_data(solver, solver_opts=options)
        except cp.SolverError as error:
            raise InputError(f"solver {solver} cannot take this model; use CLARABEL") from error
        try:
            problem.unpack_results(chain.solve_via_data(problem, data, solver_opts=options), chain, inverse)
        except cp.SolverError:
            return False
    values = [variable.value for variable in problem.variables()]
    return all(value is not None and math.isfinite(value.sum()) for value in values)
