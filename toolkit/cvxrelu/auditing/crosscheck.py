"""`crosscheck`: solve one problem by every route, and score all the answers alike."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.auditing import pilanci_ergen
from cvxrelu.auditing.models import recognise
from cvxrelu.auditing.table import Crosscheck, RouteRow
from cvxrelu.bounds.objective import term_size
from cvxrelu.core import Network, Result, relative_gap
from cvxrelu.core.notices import quietly
from cvxrelu.errors import InputError, InternalError
from cvxrelu.fitting.fit import fit
from cvxrelu.interpolation import interpolate
from cvxrelu.modelling import grid_problem
from cvxrelu.numerics import Clock, checks
from cvxrelu.problem import NetworkClass, Spec
from cvxrelu.solvers import gateway

_CONIC = ("CLARABEL", "SCS", "OSQP", "HIGHS")
_INTERPOLATORS = (("socp", "CLARABEL"), ("socp", "SCS"), ("lp", "HIGHS"), ("dp", None), ("taut", None))
_OPTIONS = {
    "fit": (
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
    ),
    "interpolate": ("skip", "penalize_bias", "standardize"),
}


class _Claim(NamedTuple):
    """A route's network in the problem's units, and what the route says of it. A solver's word is not `binding`."""

    network: Network
    status: str | None = None
    objective: float | None = None
    result: Result | None = None
    remark: str = ""
    binding: bool = True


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
        As in `fit`.
    task : str
        "fit", or "interpolate".
    routes : dict, optional
        Your own routes by name. Each is called as route(X, y, alpha), with X of shape (K, d) and in the
        problem's units; two labels are -1 and 1, and for an interpolation alpha is None.
        It returns anything that `audit` accepts,
        or a pair of that and the objective that it claims.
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
    checks.one_of(task, "task", _OPTIONS)
    for name in (*options, *["alpha"] * (alpha is not None and task != "fit")):
        checks.one_of(name, f"an option of a cross-check of {task}", _OPTIONS[task])
    routes = routes or {}
    if not isinstance(routes, Mapping) or not all(map(callable, routes.values())):
        raise InputError(f"routes must map names to functions of (X, y, alpha), got {routes!r}")
    solve = partial(interpolate, X, y, tol=tol, **options)
    if task == "fit":
        options.setdefault("time_limit", 60.0)
        solve = partial(fit, X, y, alpha, tol=tol, **options)
    outcomes: list[tuple[str, _Claim | str, float]] = []

    def attempt(name: str, route: Callable[[], _Claim]) -> None:
        if callback is not None:
            callback(name)
        start = time.perf_counter()
        try:
            with quietly():
                outcome: _Claim | str = route()
        except Exception as error:
            if not outcomes or isinstance(
                error, InternalError
            ):  # what the default route refuses is bad input
                raise
            outcome = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        outcomes.append((name, outcome, time.perf_counter() - start))

    for name, route in _routes(task).items():
        attempt(name, partial(_ours, solve, route))
    first = outcomes[0][1]
    assert isinstance(first, _Claim)
    assert first.result is not None
    for name in filter(gateway.is_installed, _CONIC if task == "fit" else ()):
        attempt(f"{name} alone", partial(_alone, first.result, name, options["time_limit"]))
    if task == "fit":
        attempt("Pilanci-Ergen", partial(_reformulated, first.result, options["time_limit"]))
    for name, function in routes.items():
        attempt(str(name), partial(_theirs, first.result, function))

    results = [claim.result for _, claim, _ in outcomes if isinstance(claim, _Claim) and claim.result]
    bound = max(result.lower_bound for result in results)
    rows = tuple(_row(first.result, bound, *outcome) for outcome in outcomes)
    return Crosscheck(rows, bound, first.result.settings, any(result.status.proved for result in results))


def _routes(task: str) -> dict[str, dict[str, str | None]]:
    if task == "fit":
        return {name: {"solver": name} for name in (*filter(gateway.is_installed, _CONIC), "newton")}
    return {
        f"{method} {solver or ''}".strip(): {"method": method, "solver": solver}
        for method, solver in _INTERPOLATORS
        if solver is None or gateway.is_installed(solver)
    }


def _ours(solve: Callable[..., Result], route: dict[str, str | None]) -> _Claim:
    result = solve(**route)
    return _Claim(result.solution, str(result.status), result.objective, result)


def _alone(result: Result, solver: str, seconds: float | None) -> _Claim:
    """Hand the solver the final grid, with no loop and no polish, and take its word as its claim."""
    clock = Clock(seconds)
    problem = grid_problem(result)
    if not gateway.solve(problem, solver, clock):
        raise InputError(f"it returned no point, with the status {problem.status}")
    parts = [each.value for each in problem.networks if each.value is not None]
    outer, affine = (
        np.stack(part, axis=-1) for part in zip(*((net.outer, net.affine) for net in parts), strict=True)
    )
    network = replace(parts[0], outer=outer, slope=affine[:-1], intercept=affine[-1])
    return _Claim(network, str(problem.status), float(problem.value), binding=False)


def _reformulated(result: Result, seconds: float | None) -> _Claim:
    found = pilanci_ergen.solve(Spec.solved_by(result), seconds, result.settings.seed)
    remark = (
        f"all {found.patterns} patterns"
        if found.complete
        else f"{found.patterns} sampled patterns, so only a network"
    )
    return _Claim(found.network, str(found.status), float(found.objective), remark=remark, binding=False)


def _theirs(result: Result, function: Callable[..., Any]) -> _Claim:
    data = result.scaling.apply(result.data)
    model, claimed = function(data.inputs.copy(), data.targets.copy(), result.settings.alpha), None
    if isinstance(model, tuple) and len(model) == 2 and isinstance(model[1], float | int | np.floating):
        model, claimed = model[0], float(model[1])
    network = recognise(model, data.inputs, activation=result.settings.activation).network
    data.checked_network(network, "its network")
    checks.refuse(
        {
            "it has a neuron that sees inputs of several groups": not NetworkClass.of(result.settings).holds(
                network
            )
        }
    )
    return _Claim(network, objective=claimed)


def _row(first: Result, bound: float, name: str, claim: _Claim | str, seconds: float) -> RouteRow:
    """Score a route's network by the one formula, and against the best bound of all routes."""
    if isinstance(claim, str):
        return RouteRow(route=name, time=seconds, remark=claim)
    settings, spec = first.settings, Spec.solved_by(first)
    measure, feasible, remark = spec.admit(claim.network), True, claim.remark
    objective = spec.objective(measure) if settings.task == "fit" else float(measure.sizes.sum())
    allowed = 1e-9 * np.ptp(spec.sample.targets) + 1e-13 * term_size(spec, measure)
    if settings.task != "fit" and (miss := np.abs(spec.residual(measure)).max()) > allowed:
        feasible, remark = False, f"it misses the data by {miss:.2g}"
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
