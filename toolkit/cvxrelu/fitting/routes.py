"""Choose the geometry and the model. Each is imported only when chosen: CVXPY and Numba load slowly."""

from cvxrelu.errors import InputError
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.insertion import NewtonInsertion, ProximalInsertion
from cvxrelu.solvers.line.geometry import Line
from cvxrelu.solvers.penalised import Penalised
from cvxrelu.solvers.problem import Geometry, Problem
from cvxrelu.solvers.sample import Sample

_OWN = {"newton": NewtonInsertion, "proximal": ProximalInsertion}
_MOST_DENSE_ROWS = 200_000
_MOST_COLUMNS = {"inputs": 1000, "outputs": 50}


def named(solver: object) -> str:
    """Return the name of one of our own routes, or of an installed CVXPY solver."""
    if isinstance(solver, str) and solver.lower() in _OWN:
        return solver.lower()
    from cvxrelu.solvers import conic

    return conic.installed(solver, others=tuple(_OWN))


def model(problem: Problem, solver: str, tol: float) -> Penalised:
    """Return the restricted model that a `named` solver stands for."""
    if solver in _OWN:
        return _OWN[solver](problem, tol)
    from cvxrelu.solvers.reweighting import Reweighting

    return Reweighting(problem, tol, solver)


def geometry(sample: Sample, seed: int, proof_budget: float, clock: Clock) -> Geometry:
    """Return the banded geometry where it applies, and otherwise the dense one."""
    rows, inputs = len(sample.points), len(sample.metric) - 1
    if inputs == sample.outputs == 1:
        return Line(sample)
    for name, count in (("rows", rows), ("inputs", inputs), ("outputs", sample.outputs)):
        if count > (limit := _MOST_COLUMNS.get(name, _MOST_DENSE_ROWS)):
            raise InputError(
                f"the data has {count:,} {name}; with several inputs or outputs the limit is {limit:,}"
            )
    from cvxrelu.oracles.sphere import Sphere
    from cvxrelu.solvers.space.geometry import Space

    return Space(sample, Sphere(sample.points, sample.metric, seed, proof_budget, lambda: clock.expired))
