"""The finite CVXPY problem on the nodes of a result."""

from collections.abc import Sequence
from dataclasses import replace

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Network, Result, Scaling
from cvxrelu.errors import InputError
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.problem import Problem
from cvxrelu.numerics import Floats, checks, with_ones
from cvxrelu.problem import Measure, Options, Spec
from cvxrelu.solvers.conic.block import Block
from cvxrelu.solvers.conic.loss_model import LossModel
from cvxrelu.solvers.conic.shape_constraints import ShapeConstraints
from cvxrelu.solvers.conic.span import Span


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
        points = with_ones(inputs)
        return self._span.atoms.columns(self.nodes, points) @ self.weights + points @ self._span.affine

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
    checks.refuse(
        {"a fit with a given number of kinks is no convex problem": result.settings.task == "breakpoints"}
    )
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


def _span(block: Block, network: Network, extra: Floats) -> Span:
    """Offer the network's nodes, the user's, and enough to make up any affine term."""
    others = block.atoms.normalised(np.vstack([extra, np.eye(network.n_inputs + 1)]))
    return block.span(block.both_ways(np.vstack([network.nodes, others])))


def _of_model(result: Result, extra: Floats) -> tuple[cp.Minimize, list[cp.Constraint], Sequence[Span]]:
    if not isinstance(result.source, Problem):
        raise InputError("a saved file does not hold the expressions of a Problem; solve that again")
    plain, links = PlainProblem(result.source), []
    spans: list[Span] = []
    for proxy, network in zip(plain.proxies, (result.solution, *result.others), strict=True):
        span = _span(proxy.block, network, np.zeros((0, network.n_inputs + 1)) if spans else extra)
        spans.append(span)
        links.append(proxy.values == span.at(proxy.points))
        about = Measure.of(network)
        links += [
            span.tangent(term.penalty, about) <= cost
            for term, cost in zip(proxy.terms, proxy.costs, strict=True)
        ]
    objective = cp.Minimize(plain.objective) if plain.sign > 0 else cp.Maximize(-plain.objective)
    return objective, [*plain.constraints, *links], spans


def _of_data(result: Result, extra: Floats) -> tuple[cp.Minimize, list[cp.Constraint], Sequence[Span]]:
    result.data.require_rows("grid_problem")
    spec, task, about = Spec.solved_by(result), result.settings.task, Measure.of(result.solution)
    sample, data = spec.sample, result.scaling.apply(result.data)
    if sample.outputs > 1:  # each output has a span on the same nodes, and a node pays for its weights' norm
        parts = [replace(data, targets=column) for column in data.targets.T]
        specs = [Spec.of(part, Scaling.of(part, standardize=False), spec.networks) for part in parts]
        spans = [_span(Block(each.atoms, each.free, each.baseline), result.solution, extra) for each in specs]
        cost = spans[0].tangent(
            spec.penalty, about, sizes=cp.norm(cp.vstack([each.sizes for each in spans]), axis=0)
        )
        values = cp.vstack([span.at(sample.points) for span in spans]).T
        misfit = cp.sum(sample.weights @ spec.loss.expression(cp, values, sample.targets))
        return cp.Minimize(misfit + spec.alpha * cost), [], spans
    model = LossModel.of(spec, Options())
    span = _span(model.blocks[0], result.solution, extra)
    cost, values = span.tangent(spec.penalty, about), span.at(sample.points)
    if task == "fit":
        misfit = sample.weights @ spec.loss.expression(cp, values, sample.targets)
        return (
            cp.Minimize(misfit + spec.alpha * cost),
            ShapeConstraints(model.shape, span).constraints,
            [span],
        )
    met = values == sample.targets if task == "interpolate" else cp.multiply(sample.targets, values) >= 1
    return cp.Minimize(cost), [met], [span]
