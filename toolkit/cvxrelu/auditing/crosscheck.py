"""`crosscheck` solves one problem by every route, and scores all the answers by the same formula."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.auditing import pilanci_ergen
from cvxrelu.auditing.models import recognise
from cvxrelu.auditing.table import Claim, Crosscheck, RouteRow
from cvxrelu.bounds.objective import term_size
from cvxrelu.core import DualResult, Network, relative_gap
from cvxrelu.core.notices import quietly
from cvxrelu.errors import InputError, InternalError
from cvxrelu.finite_problem import grid_problem
from cvxrelu.fitting.fit import fit
from cvxrelu.fitting.posing import problem_in
from cvxrelu.fitting.result import FitResult
from cvxrelu.interpolation import interpolate
from cvxrelu.interpolation.result import InterpolationResult
from cvxrelu.io.frames import takes_frames
from cvxrelu.numerics import Clock, checks
from cvxrelu.solvers import gateway

_CONIC_SOLVERS = ("CLARABEL", "SCS", "OSQP", "HIGHS")
_INTERPOLATORS = (("socp", "CLARABEL"), ("socp", "SCS"), ("lp", "HIGHS"), ("dp", None), ("taut", None))


@takes_frames
def crosscheck(
    X: ArrayLike,
    y: ArrayLike,
    alpha: float | None = None,
    *,
    task: str = "fit",
    routes: Mapping[str, Callable[..., Any]] | None = None,
    tol: float = 1e-6,
    callback: Callable[[str], object] | None = None,
    **options: Any,
) -> Crosscheck:
    """Solve one problem by every installed route, and rescore each route's network.

    Parameters
    ----------
    X, y, alpha, tol
        As in `fit`, except that alpha is not chosen. By default it is a thousandth of the deviation of y.
    task : str
        "fit", or "interpolate".
    routes : dict, optional
        Your own routes by name. Each is called as route(X, y, alpha), with X of shape (K, d) and in the
        problem's units; two labels are -1 and 1, and for an interpolation alpha is None.
        It returns anything that `audit` accepts, or a pair of that and the objective that it claims.
    callback : callable, optional
        Receives the name of each route as it starts.
    **options
        The options of `fit` or `interpolate` that define the problem, and for a fit `time_limit`, which is
        60 seconds for each route by default.

    Examples
    --------
    >>> table = crosscheck([-1, 0, 1], [1, 0, 1], task="interpolate")
    >>> table.consistent, [round(row.objective, 9) for row in table.rows if row.route in ("dp", "taut")]
    (True, [2.0, 2.0])
    """
    kind = _COMPARISONS[checks.one_of(task, "task", _COMPARISONS)]
    options |= {} if alpha is None else {"alpha": alpha}
    for name in options:
        checks.one_of(name, f"an option of a cross-check of {task}", kind.options)
    routes = routes or {}
    if not isinstance(routes, Mapping) or not all(map(callable, routes.values())):
        raise InputError(f"routes must map names to functions of (X, y, alpha), got {routes!r}")
    comparison = kind(X, y, tol=tol, **options)
    outcomes: list[tuple[str, Claim | str, float]] = []
    callers_routes: list[tuple[str, Callable[[], Claim]]] = [
        (str(name), partial(_run_callers_route, comparison, each)) for name, each in routes.items()
    ]
    for name, route in chain(comparison.routes(), callers_routes):
        if callback is not None:
            callback(name)
        start = time.perf_counter()
        try:
            with quietly():
                outcome: Claim | str = route()
        except Exception as error:
            # An error on the first route means that the input is bad, and not that the route is unsuitable.
            if not outcomes or isinstance(error, InternalError):
                raise
            outcome = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        outcomes.append((name, outcome, time.perf_counter() - start))

    bound = max(result.lower_bound for result in comparison.results)
    rows = tuple(_scored_row(comparison, bound, *outcome) for outcome in outcomes)
    proved = any(result.status.proved for result in comparison.results)
    first = comparison.results[0]
    convex = not isinstance(first, FitResult) or first.spec().penalty.linear
    return Crosscheck(rows, bound, first.settings, proved, convex, first.certificate.gap_floor)


class _Fits:
    """The routes that solve the problem of `fit`. `results` collects our own routes' results as they run."""

    options = (
        "alpha",
        "penalty",
        "gamma",
        "loss",
        "interactions",
        "activation",
        "skip",
        "intercept",
        "penalize_bias",
        "standardize",
        "sample_weight",
        "time_limit",
        "proof_budget",
        "seed",
    )

    def __init__(self, X: ArrayLike, y: ArrayLike, time_limit: float | None = 60.0, **options: Any) -> None:
        # Every route must solve the same problem, so alpha is not left for `fit` to choose.
        if "alpha" not in options:
            options["alpha"] = problem_in(X, y, options).alpha
        self._solve, self._time_limit = partial(fit, X, y, time_limit=time_limit, **options), time_limit
        self.results: list[FitResult] = []

    def routes(self) -> Iterator[tuple[str, Callable[[], Claim]]]:
        """Yield each route's name and a function that runs it. Later routes build on the result of the first."""
        solvers = list(filter(gateway.is_installed, _CONIC_SOLVERS))
        for solver in (None, *solvers, "newton"):
            yield (
                solver or "default",
                partial(_run_own_route, partial(self._solve, solver=solver), self.results),
            )
        for solver in solvers:
            yield f"{solver} alone", partial(_run_solver_alone, self.results[0], solver, self._time_limit)
        yield "Pilanci-Ergen", partial(pilanci_ergen.solve, self.results[0], self._time_limit)

    def score(self, network: Network) -> tuple[float, str | None]:
        """Return a network's objective, and None to say that it is feasible, as every network is in a fit."""
        spec = self.results[0].spec()
        return spec.objective(spec.as_measure(network)), None


class _Interpolations:
    """The routes that solve the problem of `interpolate`, with the same members as `_Fits`."""

    options = ("skip", "penalize_bias", "standardize")

    def __init__(self, X: ArrayLike, y: ArrayLike, **options: Any) -> None:
        self._solve = partial(interpolate, X, y, **options)
        self.results: list[InterpolationResult] = []

    def routes(self) -> Iterator[tuple[str, Callable[[], Claim]]]:
        """Yield the name of each route whose solver is installed, and a function that runs the route."""
        for method, solver in _INTERPOLATORS:
            if solver is None or gateway.is_installed(solver):
                solve = partial(self._solve, method=method, solver=solver)
                yield f"{method} {solver or ''}".strip(), partial(_run_own_route, solve, self.results)

    def score(self, network: Network) -> tuple[float, str | None]:
        """Return a network's norm, and the reason why it is infeasible, or None if it is feasible."""
        spec = self.results[0].spec()
        measure = spec.as_measure(network)
        violation = np.abs(spec.residual(measure)).max()
        allowed = 1e-9 * np.ptp(spec.sample.targets) + 1e-13 * term_size(spec, measure)
        infeasibility = f"it misses the data by {violation:.2g}" if violation > allowed else None
        return float(measure.sizes.sum()), infeasibility


_Comparison = _Fits | _Interpolations
_COMPARISONS: dict[str, type[_Comparison]] = {"fit": _Fits, "interpolate": _Interpolations}


def _run_own_route(solve: Callable[[], DualResult], results: list[Any]) -> Claim:
    """Run one of this package's solves, and append its result to `results`."""
    results.append(result := solve())
    return Claim(result.solution, str(result.status), result.objective)


def _run_solver_alone(result: FitResult, solver: str, seconds: float | None) -> Claim:
    """Give the final grid of `result` to a CVXPY solver, with no refinement loop and no polish.

    The claim is the status and the value that the solver reports.
    """
    clock = Clock(seconds)
    problem = grid_problem(result)
    if not gateway.solve(problem, solver, clock):
        raise InputError(f"it returned no point, with the status {problem.status}")
    parts = [each.value for each in problem.networks if each.value is not None]
    outer, affine = (
        np.stack(part, axis=-1) for part in zip(*((net.outer, net.affine) for net in parts), strict=True)
    )
    network = replace(parts[0], outer=outer, slope=affine[:-1], intercept=affine[-1])
    if result.spec().penalty.linear:
        return Claim(network, str(problem.status), float(problem.value), binding=False)
    # With a concave penalty the grid's problem is a convex stand-in, so the solver's "optimal" is not about ours.
    remark = f"{problem.status} only for the convex model at the default route's network"
    return Claim(network, "one step", float(problem.value), remark, binding=False)


def _run_callers_route(comparison: _Comparison, function: Callable[..., Any]) -> Claim:
    """Run a route that the caller wrote, on the data in the problem's units."""
    result = comparison.results[0]
    data = result.scaling.apply(result.data)
    alpha = result.alpha if isinstance(result, FitResult) else None
    model, claimed = function(data.inputs.copy(), data.targets.copy(), alpha), None
    if isinstance(model, tuple) and len(model) == 2 and isinstance(model[1], float | int | np.floating):
        model, claimed = model[0], float(model[1])
    network = recognise(model, data.inputs, activation=result.settings.activation).network
    data.checked_network(network, "its network")
    checks.refuse({"it has a neuron that sees inputs of several groups": not result.settings.holds(network)})
    return Claim(network, objective=claimed)


def _scored_row(
    comparison: _Comparison, bound: float, name: str, claim: Claim | str, seconds: float
) -> RouteRow:
    """Recompute the objective of a route's network, and compare it with the best bound of all routes.

    For a route that failed, `claim` is the error message.
    """
    if isinstance(claim, str):
        return RouteRow(route=name, time=seconds, remark=claim)
    first, (objective, infeasibility) = comparison.results[0], comparison.score(claim.network)
    settings, feasible, remark = first.settings, not infeasibility, infeasibility or claim.remark
    floor = first.certificate.gap_floor
    gap = relative_gap(objective, bound, floor) if feasible else math.inf
    faults = {
        "it is below the bound": feasible and objective < bound * (1 - max(settings.tol, 1e-9)) - floor,
        "its claim is not its objective": claim.objective is not None
        and not abs(claim.objective - objective) <= max(settings.tol, 1e-9) * objective + floor,
    }
    found = [fault for fault, applies in faults.items() if applies]
    return RouteRow(
        route=name,
        time=seconds,
        status=claim.status,
        claimed=claim.objective,
        objective=objective,
        gap=gap,
        network=first.scaling.to_caller(claim.network),
        remark="; ".join(filter(None, [remark, *found])),
        contradicts=bool(faults["it is below the bound"] or (found and claim.binding)),
    )
