"""The finite CVXPY problem on the nodes of a result."""

from collections.abc import Sequence
from dataclasses import replace

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import checks, losses
from cvxrelu.arrays import Floats
from cvxrelu.errors import InputError
from cvxrelu.modelling.problem import Problem
from cvxrelu.modelling.twin import Twin
from cvxrelu.network import Network
from cvxrelu.result import Result
from cvxrelu.solvers.convex.conditions import Imposed
from cvxrelu.solvers.convex.named import domain_of, loss_expression
from cvxrelu.solvers.convex.span import Chain, Span, both_ways, span_of
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.sample import Sample


class GridNetwork:
    """A network on fixed `nodes` (N, d + 1), whose outer `weights` (N,) and free term are CVXPY expressions."""

    def __init__(self, span: Span) -> None:
        self._span, self.nodes, self.weights = span, span.nodes, span.weights

    def __call__(self, X: ArrayLike) -> cp.Expression:
        """Return the values at any points, as an expression of shape (K,)."""
        inputs = checks.matrix(X, "X")
        if inputs.shape[1] + 1 != self.nodes.shape[1]:
            raise InputError(
                f"X has shape {inputs.shape}, but this network takes (K, {self.nodes.shape[1] - 1})"
            )
        points = np.column_stack([inputs, np.ones(len(inputs))])
        return np.maximum(points @ self.nodes.T, 0) @ self.weights + points @ self._span.affine

    @property
    def value(self) -> Network | None:
        """The network that the last solve found."""
        return None if self.weights.value is None else self._span.measure().network()


class GridProblem(cp.Problem):  # type: ignore[misc]
    """An ordinary CVXPY problem, with its `networks`: one for each output, or for each `NetworkVariable`."""

    networks: tuple[GridNetwork, ...] = ()


def grid_problem(result: Result, nodes: ArrayLike | None = None) -> GridProblem:
    """Return a result's problem, restricted to its final nodes and their opposites, to solve, change or export.

    Its optimum is the result's objective, to within the gap. A concave penalty is replaced by its
    tangent at the result. All is in the problem's units, as `result.solution` is.

    Parameters
    ----------
    result : Result
    nodes : (M, d + 1) array, optional
        Further nodes (a, b) to offer, in any scaling. For several networks they go to the first.

    Examples
    --------
    >>> import cvxrelu as cr
    >>> result = cr.fit([-1, 0, 1], [1, 0, 1], alpha=0.01, skip=True)
    >>> problem = grid_problem(result)
    >>> bool(np.isclose(problem.solve(solver="CLARABEL"), result.objective))
    True
    >>> (f,) = problem.networks
    >>> _ = cp.Problem(problem.objective, [*problem.constraints, f([0]) == 0.5]).solve(solver="CLARABEL")
    >>> f.value([0]).round(6)
    array([0.5])
    """
    if not isinstance(result, Result):
        raise InputError(f"result must be a Result, got {result!r}")
    size = result.solution.n_inputs + 1
    extra = np.zeros((0, size)) if nodes is None else checks.matrix(nodes, "nodes")
    if extra.shape[1] != size:
        raise InputError(f"nodes has shape {extra.shape}; pass rows (a, b) of {size} numbers")
    objective, constraints, spans = (_of_model if result.settings.task == "model" else _of_data)(
        result, extra
    )
    problem = GridProblem(objective, [*constraints, *(each for span in spans for each in span.constraints)])
    problem.networks = tuple(map(GridNetwork, spans))
    return problem


def _span(sample: Sample, network: Network, extra: Floats) -> Span:
    """Offer the network's nodes, the user's, and enough to make up any affine term."""
    vectors = np.vstack([extra, np.eye(len(sample.metric))])
    others = sample.measure(vectors, np.ones(len(vectors)), np.zeros(len(sample.metric))).nodes
    return span_of(sample, both_ways(sample, np.vstack([network.nodes, others])))


def _measure(network: Network) -> Measure:
    return Measure(network.nodes, network.outer, network.affine)


def _of_model(result: Result, extra: Floats) -> tuple[cp.Minimize, list[cp.Constraint], Sequence[Span]]:
    if not isinstance(result.source, Problem):
        raise InputError("a saved file does not hold the expressions of a Problem; solve that again")
    twin, links = Twin(result.source), []
    spans: list[Span] = []
    for stand, network in zip(twin.stands, (result.solution, *result.others), strict=True):
        span = _span(stand.sample, network, np.zeros((0, network.n_inputs + 1)) if spans else extra)
        spans.append(span)
        links.append(stand.values == span.at(stand.sample.points))
        about = _measure(network)
        links += [
            span.tangent(term.penalty, about) <= cost
            for term, cost in zip(stand.terms, stand.costs, strict=True)
        ]
    objective = cp.Minimize(twin.objective) if twin.sign > 0 else cp.Maximize(-twin.objective)
    return objective, [*twin.constraints, *links], spans


def _of_data(result: Result, extra: Floats) -> tuple[cp.Minimize, list[cp.Constraint], Sequence[Span]]:
    result.data.require_rows("grid_problem")
    settings, solution = result.settings, result.solution
    if solution.outer.ndim > 1:
        return _of_several_outputs(result, extra)
    sample = Sample.of(result.data, result.scaling, settings)
    shape = settings.shape and settings.shape.scaled(result.scaling)
    span = _span(domain_of(sample, shape, settings), solution, extra)
    cost = span.tangent(result.penalty, _measure(solution))
    if settings.task != "fit":
        values = span.at(sample.points)
        met = (
            values == sample.targets
            if settings.task == "interpolate"
            else cp.multiply(sample.targets, values) >= 1
        )
        return cp.Minimize(cost), [met], [span]
    loss = losses.rebuilt(settings)
    departure = span.at(sample.points) - sample.points @ sample.baseline.affine
    constraints = Imposed(shape, span).constraints if shape and isinstance(span, Chain) else []
    return cp.Minimize(loss_expression(loss, sample, departure) + settings.alpha * cost), constraints, [span]


def _of_several_outputs(
    result: Result, extra: Floats
) -> tuple[cp.Minimize, list[cp.Constraint], Sequence[Span]]:
    """Give each output a span on the same nodes, and charge each node for the norm of its weights."""
    data = result.scaling.apply(result.data)
    samples = [Sample.of(replace(data, targets=column), None, result.settings) for column in data.targets.T]
    spans = [_span(sample, result.solution, extra) for sample in samples]
    sizes = cp.norm(cp.vstack([span.sizes for span in spans]), axis=0)
    cost = spans[0].tangent(result.penalty, _measure(result.solution), sizes=sizes)
    misfit = sum(
        loss_expression(losses.Squared(), each.sample, each.departure(each.sample.points)) for each in spans
    )
    return cp.Minimize(misfit + result.settings.alpha * cost), [], spans
