"""The gateway that hands CVXPY problems to solvers, with their tolerances and time limits."""

import math
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import piqp  # type: ignore[import-untyped]

from cvxrelu.bounds.cone_program import ConeProgram
from cvxrelu.errors import InputError
from cvxrelu.numerics import Clock, Floats, Ints, checks
from cvxrelu.numerics.process import silenced

_ACCURACY: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "accept_unknown": True},
    "HIGHS": {"dual_feasibility_tolerance": 1e-10},
    "OSQP": {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iter": 20_000},
    "SCS": {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 20_000},
}
# No polish follows a call of `solve_scaled`, so there Clarabel runs until it makes no more progress.
_TIGHTEST = {
    "tol_gap_abs": 1e-13,
    "tol_gap_rel": 1e-13,
    "tol_feas": 1e-13,
    "tol_infeas_rel": 1e-11,
    "max_iter": 100,
}
# Each retry has the error above which it is tried, whether it changes to the units that the last solution
# suggests, and its settings. Degenerate models need regularisation, and exponential cones need short steps.
_RETRIES: tuple[tuple[float, bool, dict[str, float]], ...] = (
    (1e-10, False, {}),
    (1e-10, True, {}),
    (1e-9, False, {"static_regularization_constant": 1e-6, "max_step_fraction": 0.9}),
)
# PIQP's own scaling, and its least regularisation, both make its factorisation fail on nearly equal columns.
_DENSE_ACCURACY = {
    "eps_abs": 3e-8,
    "eps_rel": 1e-12,
    "eps_duality_gap_abs": 1e-8,
    "eps_duality_gap_rel": 1e-11,
    "preconditioner_iter": 0,
    "reg_lower_limit": 1e-8,
    "reg_finetune_lower_limit": 1e-8,
    "max_iter": 25,
}
DENSE_GRADIENT = 100.0
"""The size of the entries of c for which the tolerances of `solve_dense` are meant."""
_TIME_OPTION = {
    "CLARABEL": "time_limit",
    "HIGHS": "time_limit",
    "OSQP": "time_limit",
    "SCS": "time_limit_secs",
}
# These solvers replace the handler of Ctrl-C while they run, and report an interrupt as a status. If two ran
# at once they would not restore the handler, so a lock keeps them apart.
_CAUGHT_SIGINT: dict[str, Callable[[Any], bool]] = {
    "OSQP": lambda raw: raw.info.status == "interrupted",
    "SCS": lambda raw: raw["info"]["status"] == "interrupted",
}
_SIGINT_LOCK = threading.Lock()
_NO_LIMIT = Clock()

Settings = dict[str, Any]
"""A caller's own options for a solver. They overrule ours."""


class UnsuitableSolverError(InputError):
    """The solver that the caller named does not take the cones of a model."""


def is_installed(solver: str) -> bool:
    """Return whether CVXPY has a solver of this name."""
    return solver in cp.installed_solvers()


def installed(solver: object, others: tuple[str, ...] = ()) -> str:
    """Return an installed solver's name in CVXPY's spelling.

    For any other name, raise an error that lists the installed solvers and `others`.
    """
    name = solver.upper() if isinstance(solver, str) else solver
    return (
        "CLARABEL"
        if name == "CLARABEL"
        else checks.one_of(name, "solver", [*cp.installed_solvers(), *others])
    )


class SolverReport(NamedTuple):
    """What is known of a problem after a solver has run on it.

    Attributes
    ----------
    solved : bool
        Whether the variables received values.
    bound : float
        Clarabel's dual objective less what its residuals could be worth, which is a lower bound as accurate
        as the solver. It is inf if a ray shows the problem to be infeasible, and -inf if nothing is known.
    unbounded : bool
        Whether the solver found a ray along which the objective falls without limit.
    scale : float
        The number by which the objective was divided for the solver.
    floor : float
        An objective that the solver cannot tell from 0, as when every variable is about 1e-11 of its unit.
    """

    solved: bool
    bound: float = -math.inf
    unbounded: bool = False
    scale: float = 1.0
    floor: float = 0.0


def solve(
    problem: cp.Problem, solver: str, clock: Clock = _NO_LIMIT, settings: Settings | None = None
) -> bool:
    """Solve a model that is already well scaled, and return whether the variables received values.

    The solver's status and warnings are discarded, because the caller scores the values itself.
    """
    if clock.expired:
        return False
    with _compiled(problem, solver, clock, settings) as (data, call, unpack):
        return unpack(call(data))


def solve_scaled(
    problem: cp.Problem,
    solver: str,
    clock: Clock = _NO_LIMIT,
    size: float | None = None,
    noise: float = 0.0,
    settings: Settings | None = None,
    for_bound: bool = False,
) -> SolverReport:
    """Solve a minimisation in any units, whose objective is expected to be of about `size`.

    A solver's tolerances are absolute. A cone is unchanged by scaling, so Clarabel is given the problem with
    its constants and its objective scaled to about 1. Any other solver gets the problem as it is, and gives
    no bound. Constants of at most `noise` are ignored in the choice of a scale. With `for_bound`, Clarabel also
    tries again if its residuals cost the bound much.
    """
    size = size if size is not None and size < math.inf else None
    if clock.expired:
        return SolverReport(False)
    if solver != "CLARABEL":
        if solve(problem, solver, clock, settings):
            return SolverReport(True, scale=size or abs(problem.value) or 1.0)
        # Only Clarabel's rays can be checked, so it is asked why the solve failed. If it finds a solution,
        # that is discarded.
        return solve_scaled(problem, "CLARABEL", clock, size, noise)._replace(solved=False)
    with _compiled(problem, solver, clock, settings) as (data, call, unpack):
        program = ConeProgram.of(data, noise)
        natural, negligible = program.objective_size(program.unit), size is not None and size <= program.floor
        scale = (natural if size is None or negligible else max(size, 1e-7 * natural)) or 1.0

        def attempt(scaled: dict[str, Any], options: dict[str, float]) -> Any:
            return call(data | scaled, options)

        program, raw = _best_attempt(program, scale, attempt, for_bound)
        if raw is None:
            return SolverReport(False)
        x, z = np.array(raw.x) * program.unit, np.array(raw.z) * scale / program.row_scales
        status, value = str(raw.status), raw.obj_val * scale
        solved = unpack(SimpleNamespace(x=x, z=z, obj_val=value, status=status, solve_time=0, iterations=0))
        solved = solved and np.abs(np.append(raw.x, raw.z)).max() < 1e30
        if solved and status in ("Solved", "AlmostSolved"):
            offset, unbounded = problem.solution.opt_val - value, False
            bound = offset + min(program.lower_bound(x, z), value) - 1e-11 * scale - 1e-14 * abs(offset)
        else:
            bound = math.inf if program.proves_infeasible(z) else -math.inf
            unbounded = "DualInf" in status and _has_descent_ray(program, scale, raw, attempt)
    floor = program.floor + 1e-10 * scale * (negligible or not natural)
    return SolverReport(bool(solved), float(bound), unbounded, scale, floor)


def _best_attempt(
    given: ConeProgram, scale: float, call: Callable[..., Any], for_bound: bool
) -> tuple[ConeProgram, Any]:
    """Solve with little regularisation, and go through `_RETRIES` while the error is large.

    Return the most accurate of Clarabel's results, after the program in whose units it is.
    """

    def error(program: ConeProgram, raw: Any) -> float:
        if not (for_bound and "Solved" in str(raw.status)):
            return _error(raw)
        bound = program.lower_bound(
            np.array(raw.x) * program.unit, np.array(raw.z) * scale / program.row_scales
        )
        return max(_error(raw), min(1e-3 * (raw.obj_val - bound / scale), 1e-8))

    program, raw = given, call(given.scaled(scale), _TIGHTEST | {"static_regularization_constant": 1e-10})
    for enough, rescale, settings in _RETRIES:
        if raw is None or error(program, raw) <= enough or "MaxTime" in str(raw.status):
            break
        length = float(np.abs(raw.x).max()) / 10 * ("Infeasible" not in str(raw.status))
        if rescale and not 3 < length < 1e15:
            continue
        other = replace(program, given_unit=program.unit * length) if rescale else given
        again = call(other.scaled(scale), _TIGHTEST | settings)
        # A tiny solution in the new units shows that they were far too large.
        if again is None or (rescale and np.abs(again.x).max() < 1e-4):
            continue
        if error(other, again) < error(program, raw):
            program, raw = other, again
    return program, raw


def _has_descent_ray(program: ConeProgram, scale: float, raw: Any, call: Callable[..., Any]) -> bool:
    """Check the ray that Clarabel found.

    That ray keeps a trace of the problem's constants. If it fails the check, one is sought without them.
    """

    def holds(raw: Any) -> bool:
        return raw is not None and program.is_descent_ray(
            np.array(raw.x) * program.unit, np.array(raw.s) * program.row_scales
        )

    tighter = _TIGHTEST | {"tol_infeas_rel": 1e-15}
    return holds(raw) or holds(call(program.scaled(scale) | {"b": 0 * program.b}, tighter))


def _error(raw: Any) -> float:
    """Return the worst of Clarabel's residuals and its gap. An inexact ray counts as a poor solution."""
    if "Infeasible" in str(raw.status):
        return 2e-8 * ("Almost" in str(raw.status))
    errors = np.array(
        [raw.r_prim, raw.r_dual, abs(raw.obj_val - raw.obj_val_dual) / max(abs(raw.obj_val), 1)]
    )
    return float(np.nan_to_num(errors, nan=np.inf).max())


def cone_program(problem: cp.Problem, noise: float) -> ConeProgram:
    """Return a problem as Clarabel would be given it. The problem is compiled, but not solved."""
    with _compiled(problem, "CLARABEL", _NO_LIMIT) as (data, _, _):
        return ConeProgram.of(data, noise)


class QuadraticProgram(NamedTuple):
    """A compiled problem whose first rows are `equations`, and whose other rows are all linear inequalities.

    `fill` takes a solution x and its multipliers z, and gives CVXPY's variables and constraints their values.
    """

    program: ConeProgram
    equations: int
    fill: Callable[[Floats, Floats], bool]

    def columns(self, variables: Sequence[cp.Variable]) -> list[Ints]:
        """Return the entries of x that hold each of some of the problem's variables, in column-major order."""
        self.fill(np.arange(len(self.program.c), dtype=float), np.zeros(len(self.program.b)))
        return [np.ravel(each.value, order="F").astype(np.intp) for each in variables]


def quadratic_program(problem: cp.Problem) -> QuadraticProgram | None:
    """Compile a problem, or return None if it needs any cones but those of a quadratic program."""
    with _compiled(problem, "CLARABEL", _NO_LIMIT) as (data, _, unpack):
        program, dims = ConeProgram.of(data), data["dims"]

    def fill(x: Floats, z: Floats) -> bool:
        with silenced():
            return unpack(SimpleNamespace(x=x, z=z, obj_val=0.0, status="Solved", solve_time=0, iterations=0))

    return QuadraticProgram(program, dims.zero, fill) if dims.zero + dims.nonneg == len(program.b) else None


def solve_dense(
    P: Floats, c: Floats, A: Floats, b: Floats, equations: int, lower: Floats
) -> tuple[Floats, Floats, Floats] | None:
    """Minimise x'Px / 2 + c'x subject to Ax <= b and x >= lower, by PIQP. The first rows are `equations`.

    Return x with the multipliers of the rows and of the lower limits, or None if the solver did not converge.
    """
    solver, sizes = piqp.DenseSolver(), np.abs(A).max(axis=1).clip(min=1e-100)
    for name, value in _DENSE_ACCURACY.items():
        setattr(solver.settings, name, value)
    A, b = A / sizes[:, None], np.minimum(b, 1e30 * sizes) / sizes
    rows = (np.asfortranarray(A[:equations]), b[:equations], np.asfortranarray(A[equations:]))
    solver.setup(np.asfortranarray(P), c, *rows, h_u=b[equations:], x_l=lower)
    solver.solve()
    found = solver.result
    # Rounding often stops the solver a little short of its tolerances, with an answer that is good enough.
    if (
        not max(1e3 * found.info.primal_res, found.info.dual_res, found.info.duality_gap)
        <= 1e-7 * DENSE_GRADIENT
    ):
        return None
    return np.array(found.x), np.append(found.y, found.z_u) / sizes, np.array(found.z_bl)


@contextmanager
def _compiled(
    problem: cp.Problem, solver: str, clock: Clock, settings: Settings | None = None
) -> Iterator[tuple[dict[str, Any], Callable[..., Any], Callable[[Any], bool]]]:
    """Yield the solver's data, a function that solves such data, and one that fills in the variables."""
    options = dict(_ACCURACY.get(solver, {}))

    def call(data: dict[str, Any], overrides: dict[str, float] | None = None) -> Any:
        if solver in _TIME_OPTION and clock.remaining < math.inf:
            options[_TIME_OPTION[solver]] = max(clock.remaining, 1e-3)
        if clock.expired:
            return None
        try:
            with _SIGINT_LOCK if solver in _CAUGHT_SIGINT else nullcontext():
                raw = chain.solve_via_data(
                    problem, data, solver_opts=options | (overrides or {}) | (settings or {})
                )
        except cp.SolverError:
            return None
        except (TypeError, ValueError, OverflowError) as error:
            if not settings:
                raise
            raise InputError(f"neither solve nor the solver {solver} takes {settings}: {error}") from error
        if solver in _CAUGHT_SIGINT and _CAUGHT_SIGINT[solver](raw):
            signal.raise_signal(signal.SIGINT)
        return raw

    def unpack(raw: Any) -> bool:
        try:
            if raw is not None:
                problem.unpack_results(raw, chain, inverse)
        except (cp.SolverError, ValueError):
            # CVXPY raises ValueError for a status that it does not know.
            return False
        values = [variable.value for variable in problem.variables()]
        return raw is not None and all(value is not None and np.isfinite(value.sum()) for value in values)

    with silenced():
        try:
            # The backend that CVXPY 1.10 would choose takes time and memory quadratic in the number of cones.
            data, chain, inverse = problem.get_problem_data(
                solver, ignore_dpp=True, canon_backend="SCIPY", solver_opts=options
            )
        except cp.SolverError as error:
            raise UnsuitableSolverError(f"solver {solver} cannot take this model; use CLARABEL") from error
        yield data, call, unpack
