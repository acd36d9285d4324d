"""The table of the routes by which `fit` can solve a problem, and the choice among them.

CVXPY is slow to import and some routes do not need it, so each route imports its model only when it runs.
"""

import pkgutil
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from cvxrelu.core import Network, Status
from cvxrelu.errors import InputError, Option
from cvxrelu.problem import CircleAtoms, Options, Spec
from cvxrelu.refinement.pacing import paced
from cvxrelu.refinement.solution import Solution
from cvxrelu.refinement.stages import Stages
from cvxrelu.solvers.interior_point.posing import is_supported
from cvxrelu.solvers.squares.polishers import POLISHERS

METHODS = ("auto", "grid", "socp")
_MAX_SOCP_ROWS = 100_000
_CONE_SOLVERS = ("CLARABEL", "COPT", "CPLEX", "ECOS", "GUROBI", "MOSEK", "QOCO", "SCS", "XPRESS")


class Runs(Enum):
    """The values of the option `solver` with which a route can run."""

    UNNAMED = auto()
    """The route picks its own solvers, so it runs only if the caller names no solver."""
    CVXPY = auto()
    """The route hands every round to the CVXPY solver that the caller names, or else to Clarabel."""
    OWN = auto()
    """The route is a solver itself, and runs if the caller names it."""


class Route(NamedTuple):
    """One way to solve the problem of `fit`.

    Attributes
    ----------
    name : str
        The value of `result.route`.
    methods : tuple of str
        The values of the option `method` that allow this route.
    runs : Runs
        The values of the option `solver` that allow this route.
    needs : callable
        A function that maps each requirement of the route, in words, to whether a problem meets it.
    model : str
        The class of the `Model` that the refinement loop solves, as "module:class". Its method `of`
        builds the model.
    fallback : str, optional
        The route that goes on from this one's network if this one stalls. Clarabel is slower than our own
        methods, but can be more accurate.
    rough_model : str, optional
        A quicker model that takes the place of `model` if `Options.rough` is set, as for the folds of
        a cross-validation.
    """

    name: str
    methods: tuple[str, ...]
    runs: Runs
    needs: Callable[[Spec, Options], Mapping[str, bool]]
    model: str
    fallback: str | None = None
    rough_model: str | None = None

    def is_allowed(self, options: Options) -> bool:
        """Whether the route is one that the caller's `method` and `solver` ask for."""
        own = options.solver in _own_solvers()
        honoured = {
            Runs.UNNAMED: options.solver is None,
            Runs.CVXPY: not own,
            Runs.OWN: options.solver == self.name,
        }
        return options.method in self.methods and honoured[self.runs]

    def solve(self, spec: Spec, options: Options, start: Network | None) -> Solution:
        """Run the stages on this route's model, from `start` if there is one."""
        model = pkgutil.resolve_name((options.rough and self.rough_model) or self.model)

        def run(spec: Spec, options: Options, start: Network | None) -> Solution:
            return Stages(model.of(spec, options)).solve(start)[0]

        return paced(run, model.quick_rows(spec), spec, options, start)._replace(route=self.name)


# Each function below is the `needs` of some routes. An error message may quote its keys.


def _least_squares(spec: Spec, options: Options) -> dict[str, bool]:
    return {
        "the squared loss and no shape": spec.is_least_squares,
        "neurons that can be polished": type(spec.atoms) in POLISHERS,
    }


def _whole_arcs(spec: Spec, options: Options) -> dict[str, bool]:
    return {
        "one input, one output and the ReLU": isinstance(spec.atoms, CircleAtoms),
        "the l1 penalty": spec.penalty.linear,
        **_least_squares(spec, options),
        "a CVXPY solver for cones, such as CLARABEL": options.cvxpy_solver in _CONE_SOLVERS,
    }


def _one_cone_program(spec: Spec, options: Options) -> dict[str, bool]:
    return _whole_arcs(spec, options) | {
        f"at most {_MAX_SOCP_ROWS:,} rows": len(spec.sample.rows) <= _MAX_SOCP_ROWS
    }


def _any_loss(spec: Spec, options: Options) -> dict[str, bool]:
    return {"one output": spec.sample.outputs == 1 or (spec.loss.joint and not spec.shapes)}


def _softmax(spec: Spec, options: Options) -> dict[str, bool]:
    return _any_loss(spec, options) | {"the softmax loss": spec.loss.joint}


def _sum_of_terms(spec: Spec, options: Options) -> dict[str, bool]:
    return _any_loss(spec, options) | {
        "a loss that is smooth, or has the default dual": is_supported(spec.loss)
    }


_AUTO, _GRID = ("auto",), ("auto", "grid")
_SQUARES, _CONIC = "cvxrelu.solvers.squares", "cvxrelu.solvers.conic"

# The first route that the options allow, and whose needs the problem meets, is the one that runs.
ROUTES = (
    # These routes are for least squares without a shape.
    Route(
        "hybrid",
        _AUTO,
        Runs.UNNAMED,
        _least_squares,
        f"{_SQUARES}.hybrid:Hybrid",
        rough_model=f"{_SQUARES}.hybrid:RoughHybrid",
    ),
    Route("arcs", _AUTO, Runs.CVXPY, _whole_arcs, f"{_SQUARES}.whole_arcs:PromisingArcs"),
    Route("grid", _GRID, Runs.CVXPY, _least_squares, f"{_SQUARES}.reweighting:Reweighting"),
    Route("socp", ("socp",), Runs.CVXPY, _one_cone_program, f"{_SQUARES}.whole_arcs:AllArcs"),
    Route("newton", _GRID, Runs.OWN, _least_squares, f"{_SQUARES}.insertion:NewtonInsertion"),
    Route("proximal", _GRID, Runs.OWN, _least_squares, f"{_SQUARES}.insertion:ProximalInsertion"),
    # These routes are for other losses and for shapes.
    Route(
        "barrier",
        _AUTO,
        Runs.UNNAMED,
        _softmax,
        f"{_CONIC}.softmax:SoftmaxModel",
        fallback="conic",
        rough_model=f"{_CONIC}.rough:RoughSoftmaxModel",
    ),
    Route(
        "interior-point",
        _AUTO,
        Runs.UNNAMED,
        _sum_of_terms,
        f"{_CONIC}.interior:InteriorModel",
        fallback="conic",
        rough_model=f"{_CONIC}.rough:RoughInteriorModel",
    ),
    Route("conic", _GRID, Runs.CVXPY, _any_loss, f"{_CONIC}.loss_model:LossModel"),
)


def solve(spec: Spec, options: Options, start: Network | None = None) -> Solution:
    """Solve by the route that `choose` picks. The solution names the route that found it."""
    route = choose(spec, options)
    solution = route.solve(spec, options, start)
    if solution.status is Status.STALLED and route.fallback:
        fallback = next(each for each in ROUTES if each.name == route.fallback)
        second = fallback.solve(spec, options, solution.network)
        return min(second, solution, key=lambda each: each.objective - each.certificate.lower_bound)
    return solution


def choose(spec: Spec, options: Options) -> Route:
    """Return the first route that the options allow and whose needs the problem meets.

    If there is none, raise an `InputError` that says why.
    """
    # If no route is allowed at all, the caller has combined "socp" with one of our own solvers.
    unmet = ["a CVXPY solver for cones, such as CLARABEL"]
    for route in (each for each in ROUTES if each.is_allowed(options)):
        if not (unmet := [need for need, met in route.needs(spec, options).items() if not met]):
            return route
    cause = "shape" if spec.shapes else f"loss {spec.loss.name}"
    if options.method == "socp":
        raise InputError(Option("method", value="socp"), f" needs {unmet[0]}; leave the method out")
    if options.solver in _own_solvers():
        cause = "these neurons" if spec.is_least_squares else cause
        raise InputError(f"solver {options.solver} cannot take {cause}; use a CVXPY solver such as CLARABEL")
    raise InputError(
        f"{cause} needs one output, and y has {spec.sample.outputs} columns; fit them one by one"
    )


def solver_name(given: object) -> str | None:
    """Check the option `solver`, and return its standard spelling, or None if no solver is given.

    The solver must be one of our own, or one that CVXPY has installed.
    """
    if given is None or (isinstance(given, str) and given.lower() in _own_solvers()):
        return given and given.lower()
    from cvxrelu.solvers import gateway

    return gateway.installed(given, others=_own_solvers())


def _own_solvers() -> tuple[str, ...]:
    return tuple(route.name for route in ROUTES if route.runs is Runs.OWN)
