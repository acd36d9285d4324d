"""`crosscheck`: solve one problem by every route, and score all the answers alike."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.auditing import pilanci_ergen
from cvxrelu.auditing.models import recognise
from cvxrelu.auditing.table import Crosscheck, RouteRow
from cvxrelu.bounds.objective import term_size
from cvxrelu.core import DualResult, Network, relative_gap
from cvxrelu.core.notices import quietly
from cvxrelu.errors import InputError, InternalError
from cvxrelu.finite_problem import grid_problem
from cvxrelu.fitting.fit import fit
from cvxrelu.fitting.result import FitResult
from cvxrelu.interpolation import interpolate
from cvxrelu.interpolation.result import InterpolationResult
from cvxrelu.numerics import Clock, checks
from cvxrelu.solvers import gateway

_CONIC = ("CLARABEL", "SCS", "OSQP", "HIGHS")
_INTERPOLATORS = (("socp", "CLARABEL"), ("socp", "SCS"), ("lp", "HIGHS"), ("dp", None), ("taut", None))


class _Claim(NamedTuple):
    """A route's network in the problem's units, and what the route says of it. A solver's word is not `binding`."""

    network: Network
    status: str | None = None
    objective: float | None = None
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
    kind = _COMPARISONS[checks.one_of(task, "task", _COMPARISONS)]
    options |= {} if alpha is None else {"alpha": alpha}
    for name in options:
        checks.one_of(name, f"an option of a cross-check of {task}", kind.options)
    routes = routes or {}
    if not isinstance(routes, Mapping) or not all(map(callable, routes.values())):
        raise InputError(f"routes must map names to functions of (X, y, alpha), got {routes!r}")
    comparison = kind(X, y, tol=tol, **options)
    outcomes: list[tuple[str, _Claim | str, float]] = []

    def attempt(name: str, route: Callable[[], _Claim]) -> None:
        if callback is not None:
            callback(name)
        start = time.perf_counter()
        try:
            with quietly():
                outcome: _Claim | str = route()
        except Exception as error:
            # An error on the first route means that the input is bad, and not that the route is unsuitable.
            if not outcomes or isinstance(error, InternalError):
                raise
            outcome = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        outcomes.append((name, outcome, time.perf_counter() - start))

    for name, route in comparison.routes():
        attempt(name, route)
    for name, function in routes.items():
        attempt(str(name), partial(_theirs, comparison, function))

    bound = max(result.lower_bound for result in comparison.results)
    rows = tuple(_row(comparison, bound, *outcome) for outcome in outcomes)
    proved = any(result.status.proved for result in comparison.results)
    return Crosscheck(rows, bound, comparison.results[0].settings, proved)


class _Fits:
    """The routes that solve the problem of `fit`. `results` gathers those of our own routes as they run."""

    options = (
        *(
            "alpha",
            "penalty",
            "gamma",
            "loss",
            "interactions",
            "activation",
            "skip",
            "intercept",
            "penalize_bias",
        ),
        *("standardize", "sample_weight", "time_limit", "proof_budget", "seed"),
    )

    def __init__(self, X: ArrayLike, y: ArrayLike, time_limit: float | None = 60.0, **options: Any) -> None:
        self._solve, self._time_limit = partial(fit, X, y, time_limit=time_limit, **options), time_limit
        self.results: list[FitResult] = []

    @property
    def alpha(self) -> float | None:
        return self.results[0].alpha

    def routes(self) -> Iterator[tuple[str, Callable[[], _Claim]]]:
        """Yield each route's name and a function that runs it. Later routes build on the result of the first."""
        solvers = list(filter(gateway.is_installed, _CONIC))
        for solver in (None, *solvers, "newton"):
            yield solver or "default", partial(_ours, partial(self._solve, solver=solver), self.results)
        for solver in solvers:
            yield f"{solver} alone", partial(_alone, self.results[0], solver, self._time_limit)
        yield "Pilanci-Ergen", partial(_reformulated, self.results[0], self._time_limit)

    def score(self, network: Network) -> tuple[float, str | None]:
        """Return a network's objective, and why it is infeasible if it is."""
        spec = self.results[0].spec()
        return spec.objective(spec.admit(network)), None


class _Interpolations:
    """The routes that solve the problem of `interpolate`, with the same members as `_Fits`."""

    options, alpha = ("skip", "penalize_bias", "standardize"), None

    def __init__(self, X: ArrayLike, y: ArrayLike, **options: Any) -> None:
        self._solve = partial(interpolate, X, y, **options)
        self.results: list[InterpolationResult] = []

    def routes(self) -> Iterator[tuple[str, Callable[[], _Claim]]]:
        for method, solver in _INTERPOLATORS:
            if solver is None or gateway.is_installed(solver):
                solve = partial(self._solve, method=method, solver=solver)
                yield f"{method} {solver or ''}".strip(), partial(_ours, solve, self.results)

    def score(self, network: Network) -> tuple[float, str | None]:
        spec = self.results[0].spec()
        measure = spec.admit(network)
        violation = np.abs(spec.residual(measure)).max()
        allowed = 1e-9 * np.ptp(spec.sample.targets) + 1e-13 * term_size(spec, measure)
        return float(
            measure.sizes.sum()
        ), f"it misses the data by {violation:.2g}" if violation > allowed else None


_Comparison = _Fits | _Interpolations
_COMPARISONS: dict[str, type[_Comparison]] = {"fit": _Fits, "interpolate": _Interpolations}


def _ours(solve: Callable[[], DualResult], results: list[Any]) -> _Claim:
    results.append(result := solve())
    return _Claim(result.solution, str(result.status), result.objective)


def _alone(result: FitResult, solver: str, seconds: float | None) -> _Claim:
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


def _reformulated(result: FitResult, seconds: float | None) -> _Claim:
    found = pilanci_ergen.solve(result.spec(), seconds, result.settings.seed)
    remark = (
        f"all {found.patterns} patterns"
        if found.complete
        else f"{found.patterns} sampled patterns, so only a network"
    )
    return _Claim(found.network, str(found.status), float(found.objective), remark=remark, binding=False)


def _theirs(comparison: _Comparison, function: Callable[..., Any]) -> _Claim:
    """Run a route that the caller wrote, on the data in the problem's units."""
    result = comparison.results[0]
    data = result.scaling.apply(result.data)
    model, claimed = function(data.inputs.copy(), data.targets.copy(), comparison.alpha), None
    if isinstance(model, tuple) and len(model) == 2 and isinstance(model[1], float | int | np.floating):
        model, claimed = model[0], float(model[1])
    network = recognise(model, data.inputs, activation=result.settings.activation).network
    data.checked_network(network, "its network")
    checks.refuse({"it has a neuron that sees inputs of several groups": not result.settings.holds(network)})
    return _Claim(network, objective=claimed)


def _row(comparison: _Comparison, bound: float, name: str, claim: _Claim | str, seconds: float) -> RouteRow:
    """Score a route's network by the one formula, and against the best bound of all routes."""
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
