"""`grid_problem`, which exports a result's problem as a finite CVXPY problem on the result's nodes."""

from collections.abc import Sequence
from functools import singledispatch

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Network, Result
from cvxrelu.errors import InputError
from cvxrelu.fitting.result import FitResult
from cvxrelu.interpolation.result import LeastNormResult
from cvxrelu.modelling.intervals import Sampled
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.result import ModelResult
from cvxrelu.numerics import Floats, checks, with_ones
from cvxrelu.problem import Measure, Options
from cvxrelu.refinement.conic import Block
from cvxrelu.solvers.conic.loss_model import LossModel
from cvxrelu.solvers.conic.shape_constraints import ShapeConstraints
from cvxrelu.solvers.conic.span import Span, span_of, with_opposites


class GridNetwork:
    """A network on fixed `nodes` (N, d + 1), with CVXPY expressions as outer `weights` (N,) and free term."""

    def __init__(self, span: Span, output: int | None = None) -> None:
        self._atoms, self.nodes = span.atoms, span.nodes
        self.weights, self._affine = (
            each if output is None else each[:, output] for each in (span.weights, span.affine)
        )

    def __call__(self, X: ArrayLike) -> cp.Expression:
        """Return the values at any points, as an expression of shape (K,)."""
        inputs = checks.matrix(X, "X")
        if inputs.shape[1] + 1 != self.nodes.shape[1]:
            raise InputError(
                f"X has shape {inputs.shape}, but this network takes (K, {self.nodes.shape[1] - 1})"
            )
        points = with_ones(inputs)
        return self._atoms.columns(self.nodes, points) @ self.weights + points @ self._affine

    @property
    def value(self) -> Network | None:
        """The network that the last solve found."""
        return (
            None
            if self.weights.value is None
            else self._atoms.network(Measure(self.nodes, self.weights.value, self._affine.value))
        )


class GridProblem(cp.Problem):  # type: ignore[misc]
    """An ordinary CVXPY problem, with its `networks`: one for each output, or for each `NetworkVariable`."""

    networks: tuple[GridNetwork, ...] = ()


def grid_problem(result: Result, nodes: ArrayLike | None = None) -> GridProblem:
    """Return a result's problem on its final nodes and their opposites, to solve, change or export.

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
    return _restricted(result, extra)


@singledispatch
def _restricted(result: Result, extra: Floats) -> GridProblem:
    """Return the problem on the result's nodes and the `extra` ones.

    Each convex task registers its own below.
    """
    raise InputError("a fit with a given number of kinks is no convex problem")


def _assembled(
    objective: cp.Minimize | cp.Maximize,
    constraints: Sequence[cp.Constraint],
    spans: Sequence[Span],
    by_output: bool = False,
) -> GridProblem:
    """Return the problem with a network for each span or, if `by_output`, for each output of the one span."""
    problem = GridProblem(objective, [*constraints, *(each for span in spans for each in span.constraints)])
    outputs = range(*spans[0].outputs) if by_output else [None]
    problem.networks = tuple(GridNetwork(span, output) for span in spans for output in outputs)
    return problem


def _span(block: Block, network: Network, extra: Floats) -> Span:
    """Return the span of the network's nodes, the `extra` nodes, and enough others for any affine term."""
    if extra[~block.atoms.allowed(extra)].any():
        raise InputError("one of the nodes uses inputs that are in no one group of the result's interactions")
    others = block.atoms.normalised(np.vstack([extra, np.eye(network.n_inputs + 1)]))
    return span_of(block, with_opposites(block, np.vstack([network.nodes, others])))


@_restricted.register
def _of_model(result: ModelResult, extra: Floats) -> GridProblem:
    if result.source is None:
        raise InputError("a saved file does not hold the expressions of a Problem; solve that again")
    plain, networks = PlainProblem(result.source), (result.solution, *result.others)
    extras = [extra, *(each.nodes[:0] for each in result.others)]
    spans = list(map(_span, (proxy.block for proxy in plain.proxies), networks, extras))
    sampled = Sampled(plain.proxies, plain.intervals, [span.nodes for span in spans])
    links = list(sampled.constraints)
    for index, (proxy, span) in enumerate(zip(plain.proxies, spans, strict=True)):
        links.append(sampled.values[index] == span.observed(sampled.observations[index]))
        links += [
            span.tangent(term.penalty, Measure.of(networks[index])) <= cost
            for term, cost in zip(proxy.terms, proxy.costs, strict=True)
        ]
    total = plain.objective + plain.constant
    objective = cp.Minimize(total) if plain.sign > 0 else cp.Maximize(-total)
    return _assembled(objective, [*plain.constraints, *links], spans)


@_restricted.register
def _of_fit(result: FitResult, extra: Floats) -> GridProblem:
    result.data.require_rows("grid_problem")
    spec = result.spec()
    sample, model = spec.sample, LossModel.of(spec, Options())
    span = _span(model.blocks[0], result.solution, extra)
    misfit = cp.sum(sample.weights @ spec.loss.expression(cp, span.at(sample.points), sample.targets))
    objective = cp.Minimize(misfit + spec.alpha * span.tangent(spec.penalty, Measure.of(result.solution)))
    return _assembled(objective, ShapeConstraints(model.shapes, span).constraints, [span], bool(span.outputs))


@_restricted.register
def _of_least_norm(result: LeastNormResult, extra: Floats) -> GridProblem:
    result.data.require_rows("grid_problem")
    spec = result.spec()
    span = _span(Block(spec.atoms, spec.free, spec.baseline), result.solution, extra)
    values, targets = span.at(spec.sample.points), spec.sample.targets
    met = cp.multiply(targets, values) >= 1 if result.classifies else values == targets
    return _assembled(cp.Minimize(cp.sum(span.sizes)), [met], [span])
