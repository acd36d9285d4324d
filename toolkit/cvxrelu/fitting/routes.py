"""Choose the model of a fit and solve it. CVXPY loads slowly, so it is imported only where it is used."""

from dataclasses import replace
from typing import Any

from cvxrelu.certificate import relative_gap
from cvxrelu.data import Scaling
from cvxrelu.errors import InputError
from cvxrelu.fitting import stages
from cvxrelu.losses import Loss, Squared
from cvxrelu.network import Network
from cvxrelu.penalties import Penalty
from cvxrelu.result import Settings, Status
from cvxrelu.solvers.geometries import geometry_of
from cvxrelu.solvers.insertion import NewtonInsertion, ProximalInsertion
from cvxrelu.solvers.line.geometry import Line
from cvxrelu.solvers.loop import Iterate, Outcome, RestrictedModel, Run
from cvxrelu.solvers.penalised import Penalised
from cvxrelu.solvers.problem import Problem
from cvxrelu.solvers.sample import Sample

METHODS = ("auto", "grid", "socp")
_MOST_SOCP_ROWS = 100_000
_OWN = {"newton": NewtonInsertion, "proximal": ProximalInsertion}


def named(solver: object) -> str:
    """Return the name of one of our own routes, or of an installed CVXPY solver."""
    if isinstance(solver, str) and solver.lower() in _OWN:
        return solver.lower()
    from cvxrelu.solvers import conic

    return conic.installed(solver, others=tuple(_OWN))


def least_squares_model(problem: Problem, solver: str, tol: float, method: str | None = None) -> Penalised:
    """Return the restricted model that a `named` solver and one of the `METHODS` stand for."""
    if solver in _OWN:
        return _OWN[solver](problem, tol)
    from cvxrelu.solvers import conic
    from cvxrelu.solvers.line.arc_model import WholeArcs
    from cvxrelu.solvers.reweighting import Reweighting

    line = problem.geometry
    if problem.convex and isinstance(line, Line) and method != "grid" and conic.takes_cones(solver):
        return WholeArcs(problem, tol, solver, line, every=method == "socp")
    return Reweighting(problem, tol, solver)


def solve(
    sample: Sample,
    scaling: Scaling,
    settings: Settings,
    loss: Loss,
    phi: Penalty,
    run: Run,
    start: Network | None,
    quick: bool,
) -> tuple[Outcome[Any], float | None]:
    """Return the outcome, and where an l1 proof fell short the gap that the search suggests."""
    model: RestrictedModel[Any]
    outcome: Outcome[Any]
    if settings.method == "socp":
        _check_socp(sample, settings, phi)
    if isinstance(loss, Squared) and settings.shape is None:
        geometry = geometry_of(sample, settings.seed, settings.proof_budget or 0, run.clock)
        problem = Problem(geometry, settings.alpha or 0, phi, run.clock)
        model = least_squares_model(problem, str(settings.solver), settings.tol, settings.method)
        oracle = geometry.oracle
        first = geometry.polish(problem, sample.admit(start)) if start else None
        outcome = _rounded_up(problem, stages.solve(model, run, first, quick))
    else:
        _check_general(sample, settings)
        from cvxrelu.solvers.convex import stages as convex_stages
        from cvxrelu.solvers.convex.named import Named

        model = Named.of(sample, scaling, settings, loss, phi, run.clock)
        oracle, starts = model.oracle, [model.sites[0].sample.admit(start)] if start else None
        outcome = convex_stages.solve(model, run, settings.seed, starts, quick)
    iterate: Any
    iterate, pricing, _, status = outcome
    if quick or not phi.linear or status is Status.OPTIMAL or oracle.exact:
        return outcome, None
    hoped = model.certify(iterate, replace(pricing, peak=max(pricing.found, iterate.threshold)))
    return outcome, relative_gap(iterate.objective, hoped.lower_bound, hoped.gap_floor)


def _rounded_up(problem: Problem, outcome: Outcome[Iterate]) -> Outcome[Iterate]:
    """Claim an objective that is not below the network's exact one. Noise stays below the floor."""
    iterate, _, certificate, _ = outcome
    objective = max(problem.ceiling(iterate.measure), iterate.objective)
    floor = max(certificate.gap_floor, objective * (iterate.objective <= certificate.gap_floor))
    return outcome._replace(
        iterate=replace(iterate, objective=objective), certificate=replace(certificate, gap_floor=floor)
    )


def _check_socp(sample: Sample, settings: Settings, phi: Penalty) -> None:
    from cvxrelu.solvers import conic

    needs = {
        "one input and one output": len(sample.metric) == 2 and sample.outputs == 1,
        "the l1 penalty": phi.linear,
        "the squared loss and no shape": settings.loss == "squared" and settings.shape is None,
        "a CVXPY solver for cones, such as CLARABEL": conic.takes_cones(str(settings.solver)),
        f"at most {_MOST_SOCP_ROWS:,} rows": len(sample.points) <= _MOST_SOCP_ROWS,
    }
    for need in (need for need, met in needs.items() if not met):
        raise InputError(f'method="socp" needs {need}; leave the method out')


def _check_general(sample: Sample, settings: Settings) -> None:
    option = "shape" if settings.shape else f"loss {settings.loss}"
    if settings.solver in _OWN:
        raise InputError(
            f"solver {settings.solver} cannot take {option}; use a CVXPY solver such as CLARABEL"
        )
    if sample.outputs > 1:
        raise InputError(
            f"{option} needs one output, and y has {sample.outputs} columns; fit them one by one"
        )
    if settings.shape and len(sample.metric) > 2:
        raise InputError(
            f"shape needs one input, and X has {len(sample.metric) - 1}; cvxrelu.Problem takes constraints at "
            "given points"
        )
