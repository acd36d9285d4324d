"""Find networks quickly for a quadratic program in a network whose activations form a dense matrix.

The objective's sum of squares is reduced to a quadratic in the weights of the grid. The remainder of the problem
is compiled once. In each round the network's values and costs are eliminated from it, and a dense solver takes the
small program that is left. Whenever that solver fails, the round is solved in the usual way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cvxpy as cp
import numpy as np

from cvxrelu.core import Network, Status
from cvxrelu.modelling.intervals import Sampled
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.relaxation import LinkDuals
from cvxrelu.modelling.squares import Squares
from cvxrelu.modelling.user_model import UserModel
from cvxrelu.numerics import Floats, Ints, distinct_rows
from cvxrelu.oracles import Pricing
from cvxrelu.problem import KnotAtoms, Measure
from cvxrelu.problem.atoms.base import MIN_NODES
from cvxrelu.refinement.conic import ConicIterate
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic.span import matches, tangent_slopes

# With more variables or rows than these in the remainder, a sparse solver is quicker.
_MAX_OTHER_VARIABLES, _MAX_ROWS = 300, 2000
# A grid holds each node and its opposite, and the least promising of them are left out.
_OFFERED_SHARE = 0.7
# When a solve is repeated, every node is added whose |p| is above this share of its threshold.
_NEARLY_WANTED = 0.5
_MAX_REPEATS = 6


class Reduction(NamedTuple):
    """A problem as its `squares` and a compiled `remainder`.

    The columns of the remainder hold the network's `values`, if it uses any, its `costs`, and `others`.
    """

    squares: Squares
    remainder: gateway.QuadraticProgram
    values: Ints
    costs: Ints
    others: Ints

    @classmethod
    def of(cls, plain: PlainProblem) -> Self | None:
        """Return the reduction of a problem, or None if it is no quadratic program that gains by one."""
        proxy, squares = plain.proxies[0], plain.squares
        if (
            squares is None
            or proxy.owner.outputs
            or not proxy.pointwise
            or isinstance(proxy.atoms, KnotAtoms)
        ):
            return None
        # Squares that leave many values free make a problem so degenerate that a guide would mislead it.
        if 10 * squares.matrix.shape[0] < 9 * proxy.values.size:
            return None
        problem = cp.Problem(cp.Minimize(squares.rest), plain.constraints)
        if (remainder := gateway.quadratic_program(problem)) is None:
            return None
        used = [each for each in problem.variables() if each is proxy.values]
        columns = np.concatenate(remainder.columns([*proxy.costs, *used]))
        costs, values = np.split(columns, [len(proxy.costs)])
        others = np.setdiff1d(np.arange(len(remainder.program.c)), columns)
        small = len(others) <= _MAX_OTHER_VARIABLES and len(remainder.program.b) <= _MAX_ROWS
        return cls(squares, remainder, values, costs, others) if small else None


@dataclass(frozen=True, kw_only=True)
class ReducedModel(UserModel):
    """The model of a problem with a `reduction`.

    `guide` is a recent dual vector. It chooses the sign that each node's weight may take, and which nodes are
    offered at all. If it chooses badly, the oracle finds the missing nodes in the next round. But the dual of a
    problem that `is_degenerate` is a poor guide, so there each solve is repeated until no node of the grid is missing.
    """

    reduction: Reduction
    guide: Floats | None = None
    is_degenerate: bool = False

    def start(self, network: Network | None) -> ConicIterate[LinkDuals]:
        if not self.earlier:
            return super().start(network)
        (proxy,), squares = self.plain.proxies, self.reduction.squares
        values = proxy.observations.of(self.earlier[0]) / proxy.unit
        guided = replace(self, guide=-squares.matrix.T @ (squares.matrix @ values + squares.shift))
        return UserModel.start(guided, self.earlier[0])

    def step(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> ConicIterate[LinkDuals]:
        promised = (pricing.largest_seen - 1) * iterate.norm_cost
        guided = replace(
            self, guide=iterate.duals.multipliers[0], is_degenerate=iterate.gain < 1e-4 * promised
        )
        return UserModel.step(guided, iterate, pricing)

    def on_grids(
        self,
        grids: Sequence[Floats],
        about: Sequence[Measure],
        size: float | None,
        slopes_at: Sequence[Measure] | None = None,
    ) -> ConicIterate[LinkDuals] | Status:
        usable = (
            self.guide is not None and slopes_at is None and len(grids[0]) and not self.options.clock.expired
        )
        solved = self._on_grid(grids[0], about[0]) if usable else None
        return solved or super().on_grids(grids, about, size, slopes_at)

    def _on_grid(self, grid: Floats, about: Measure) -> ConicIterate[LinkDuals] | None:
        """Solve on the promising part of a grid, or return None if the dense solver fails."""
        (block,), (nodes, signs, weights) = self.blocks, self._offered(grid, about)
        for _ in range(_MAX_REPEATS):
            solved = self._reduced(nodes, signs, weights, about)
            if solved is None or not (self.is_degenerate and self.convex):
                return solved
            p = solved.duals.multipliers[0] @ block.atoms.columns(grid)
            wanted = np.column_stack([grid, np.where(block.nonneg | (p > 0), 1.0, -1.0)])
            is_missing = matches(wanted, np.column_stack([nodes, signs])) < 0
            if not (is_missing & (p * wanted[:, -1] > 1)).any():
                return solved
            more = wanted[is_missing & (p * wanted[:, -1] > _NEARLY_WANTED)]
            nodes, signs = np.vstack([nodes, more[:, :-1]]), np.append(signs, more[:, -1])
            weights = np.append(weights, np.zeros(len(more)))
        return None

    def _offered(self, grid: Floats, about: Measure) -> tuple[Floats, Floats, Floats]:
        """Return the nodes to solve on, the sign of each one's weight, and its weight in the network `about`."""
        assert self.guide is not None
        (block,), nodes = self.blocks, distinct_rows(grid)
        p = self.guide @ block.atoms.columns(nodes)
        weights = np.append(about.weights, 0)[matches(nodes, about.nodes)]
        signs = np.where(block.nonneg | (np.where(weights, weights, p) >= 0), 1.0, -1.0)
        count = max(about.width + 2 * MIN_NODES, round(_OFFERED_SHARE * len(nodes)))
        best = np.argsort(np.where(weights, -np.inf, -signs * p), kind="stable")[:count]
        return nodes[best], signs[best], weights[best]

    def _reduced(
        self, nodes: Floats, signs: Floats, weights: Floats, about: Measure
    ) -> ConicIterate[LinkDuals] | None:
        """Solve on nodes whose weights have these signs, or return None if the dense solver fails.

        The unknowns are the steps from the present `weights`, so that the large terms of the squares do not cancel
        in the solver. The free terms and the remainder's other variables follow them.
        """
        (proxy,), (block,) = self.plain.proxies, self.blocks
        squares, (program, equations, fill), values, costs, others = self.reduction
        activations = block.atoms.columns(nodes)
        height = float(np.median(np.abs(activations).max(axis=0))) or 1.0
        columns = np.hstack([activations * signs / height, block.atoms.points @ block.free.basis.T])
        present = (activations @ weights + block.atoms.points @ about.affine) / proxy.unit
        count, own = len(nodes), columns.shape[1]

        # The remainder's variables are x = start + change @ steps.
        start, change = np.zeros(len(program.c)), np.zeros((len(program.c), own + len(others)))
        start[values], change[values, :own] = present[: len(values)], columns[: len(values)]
        change[others, own + np.arange(len(others))] = 1
        for column, penalty, scale in zip(costs, block.penalties, proxy.cost_scales, strict=True):
            slopes = tangent_slopes(block, nodes, penalty, about)
            offset = (penalty.value(about.sizes) - penalty.derivative(about.sizes) * about.sizes).sum()
            start[column] = (slopes @ np.abs(weights) + offset) / scale
            change[column, :count] = slopes * proxy.unit / (height * scale)

        design, residual = squares.matrix @ columns, squares.matrix @ present + squares.shift
        hessian = change.T @ (program.P @ change) if program.P.nnz else np.zeros((change.shape[1],) * 2)
        gradient = (program.P @ start + program.c) @ change
        hessian[:own, :own] += design.T @ design
        gradient[:own] += residual @ design
        lower = np.full(change.shape[1], -np.inf)
        lower[:count] = -np.abs(weights) * height / proxy.unit
        # At the optimum, the pull of the squares on a neuron is about the marginal penalty of its weight.
        scale = float(np.median(np.abs(residual @ design[:, :count])) or 1.0) / gateway.DENSE_GRADIENT
        found = gateway.solve_dense(
            hessian / scale,
            gradient / scale,
            program.A @ change,
            program.b - program.A @ start,
            equations,
            lower,
        )
        if found is None:
            return None

        steps, z, slacks = found[0], scale * found[1], scale * found[2][:count] * height / proxy.unit
        x = start + change @ steps
        pulls = program.P @ x + program.c + program.A.T @ z
        q = -squares.matrix.T @ (residual + design @ steps[:own])
        q[: len(values)] -= pulls[values]
        if not fill(x, z):
            return None
        duals, variables = self.read(Sampled([proxy], (), ()), [q / proxy.unit], [pulls[costs].tolist()])
        sizes = (steps - lower)[:count].clip(min=0) * proxy.unit / height
        measure = Measure(
            nodes, signs * sizes, about.affine + proxy.unit * steps[count:own] @ block.free.basis
        )
        point = self.score([measure], variables)
        if not np.isfinite(point.objective):
            return None
        slacks, floor = slacks / duals.marginal_penalties[0], self.plain.floor
        size = max(abs(point.objective), floor)
        return ConicIterate.of(point, duals, [nodes], slacks=[slacks], scale=size, floor=floor)
