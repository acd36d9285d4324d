"""The one place that hands a CVXPY problem to a solver."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu import checks
from cvxrelu.arrays import Floats
from cvxrelu.errors import InputError

_ACCURACY: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "accept_unknown": True},
    "HIGHS": {"dual_feasibility_tolerance": 1e-10},
    "OSQP": {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iter": 20_000},
    "SCS": {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 20_000},
}
# Where no polish follows, Clarabel runs until it makes no more progress.
_UTMOST = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-13) | {"max_iter": 100}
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


class Answer(NamedTuple):
    """What a solver made of a problem.

    Attributes
    ----------
    solved : bool
        Whether the variables received values.
    bound : float
        Clarabel's dual objective less its residuals: a lower bound, as accurate as the solver. It is
        inf if the solver found the problem infeasible, and otherwise -inf where it says nothing.
    unbounded : bool
        Whether the solver found a ray of descent.
    unit, scale : float
        The size of the problem's constants, and that by which its objective was divided.
    floor : float
        An objective that the solver cannot tell from 0: that of some 1e-11 units in every variable.
    """

    solved: bool
    bound: float = -math.inf
    unbounded: bool = False
    unit: float = 1.0
    scale: float = 1.0
    floor: float = 0.0


def solve(problem: cp.Problem, solver: str, seconds: float = math.inf) -> bool:
    """Solve a model that is already well scaled, and return whether the variables received values.

    The solver's opinion of those values is discarded, warnings included: the caller rescores them.
    """
    with _compiled(problem, solver, seconds) as (data, call, unpack):
        return unpack(call(data))


def answer(problem: cp.Problem, solver: str, seconds: float = math.inf, size: float | None = None) -> Answer:
    """Solve a minimisation in any units, whose objective is expected to be of about `size`.

    A solver's tolerances are absolute. Cones do not mind a change of scale, so Clarabel is given
    constants and an objective near 1.
    """
    size = size if size is not None and size < math.inf else None
    if solver != "CLARABEL":
        solved = solve(problem, solver, seconds)
        scale = size or (abs(problem.value) if solved else 0.0) or 1.0
        return Answer(solved, unbounded=problem.status == cp.UNBOUNDED, scale=scale)
    with _compiled(problem, solver, seconds, _UTMOST) as (data, call, unpack):
        b, c, matrix = data["b"], data["c"], data["A"]
        square = data.get("P", sparse.csc_array((len(c), len(c))))
        unit = _typical(b)
        quadratic = float(np.abs(square.diagonal()).sum() * unit**2)
        linear = float(np.median(np.abs(c[c != 0])) * np.count_nonzero(c) * unit) if c.any() else 0.0
        natural, floor = linear + quadratic, 1e-11 * linear + 1e-24 * quadratic
        negligible = size is not None and size <= floor
        scale = (natural if size is None or negligible else max(size, 1e-7 * natural)) or 1.0
        raw = call(data | {"b": b / unit, "c": c * (unit / scale), "P": square * (unit**2 / scale)})
        x, z, status = np.array(raw.x) * unit, np.array(raw.z) * (scale / unit), str(raw.status)
        value = raw.obj_val * scale
        solved = unpack(
            SimpleNamespace(x=x, z=z, obj_val=value, status=status, solve_time=0.0, iterations=raw.iterations)
        )
    bound = math.inf if status == "PrimalInfeasible" else -math.inf
    if solved and status in ("Solved", "AlmostSolved"):
        finite, pull = np.isfinite(b), square @ x
        dual, residual = -x @ pull / 2 - b[finite] @ z[finite], pull + c + matrix.T @ z
        offset = problem.solution.opt_val - value
        rounding = 1e-14 * (np.abs(b[finite]) @ np.abs(z[finite]) + abs(offset))
        bound = offset + min(dual, value) - 2 * np.abs(residual) @ np.abs(x) - 1e-11 * scale - rounding
    floor += 1e-10 * scale * (negligible or not natural)
    return Answer(solved, float(bound), status == "DualInfeasible", unit, scale, floor)


def unit_of(problem: cp.Problem) -> float:
    """Return the size of a problem's constants."""
    with _compiled(problem, "CLARABEL", math.inf) as (data, _, _):
        return _typical(data["b"])


def _typical(constants: Floats) -> float:
    """Neither a loose bound nor the rounding left of a zero is typical."""
    sizes = np.abs(constants[np.isfinite(constants)])
    sizes = sizes[sizes > 1e-13 * sizes.max(initial=0)]
    return float(np.quantile(sizes, 0.7, method="lower")) if len(sizes) else 1.0


@contextmanager
def _compiled(
    problem: cp.Problem, solver: str, seconds: float, overrides: dict[str, float] | None = None
) -> Iterator[tuple[dict[str, Any], Callable[[dict[str, Any]], Any], Callable[[Any], bool]]]:
    """Yield the solver's data, a function that solves such data, and one that fills in the variables."""
    options = _ACCURACY.get(solver, {}) | (overrides or {})
    if solver in _TIME_OPTION and seconds < math.inf:
        options[_TIME_OPTION[solver]] = max(seconds, 1e-3)

    def call(data: dict[str, Any]) -> Any:
        try:
            return chain.solve_via_data(problem, data, solver_opts=options)
        except cp.SolverError:
            return None

    def unpack(raw: Any) -> bool:
        try:
            if raw is not None:
                problem.unpack_results(raw, chain, inverse)
        except (cp.SolverError, ValueError):  # the second for a status that CVXPY does not know
            return False
        values = [variable.value for variable in problem.variables()]
        return raw is not None and all(value is not None and np.isfinite(value.sum()) for value in values)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            data, chain, inverse = problem.get_problem_data(solver, ignore_dpp=True, solver_opts=options)
        except cp.SolverError as error:
            raise InputError(f"solver {solver} cannot take this model; use CLARABEL") from error
        yield data, call, unpack
