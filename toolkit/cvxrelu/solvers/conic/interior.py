"""The model of a fit with many rows: the same problem on each grid, solved without a variable for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cvxrelu.core import kink_positions
from cvxrelu.numerics import Floats, scale_rows
from cvxrelu.problem import KnotAtoms, Measure
from cvxrelu.problem.atoms.base import MIN_NODES
from cvxrelu.solvers import gateway
from cvxrelu.solvers.conic.iterate import Solved
from cvxrelu.solvers.conic.loss_model import LossModel, Multipliers
from cvxrelu.solvers.conic.shape_constraints import condition_rows
from cvxrelu.solvers.conic.span import tangent_slopes
from cvxrelu.solvers.conic.summaries import AllRows, Summary, summary_of
from cvxrelu.solvers.interior_point import BoxTerms, DenseForms, Forms, PiecewiseForms, minimise
from cvxrelu.solvers.terms import condition_terms, units_of, weights_beside

_ACCURACY = 1e-11
_MANY_ROWS = 80_000  # from which several solves on summaries are quicker than one on all rows
_MAX_SUMMARIES = 7
_CUBES_PER_ROW = 5e3  # a dense factorisation of N nodes costs as much as N^3 / this rows do in a conic solver
_OVERHEAD = 3000  # of CVXPY, in rows


@dataclass(frozen=True, kw_only=True)
class InteriorModel(LossModel):
    """Its unknowns are the free terms and the weights. Their number is cubed in the work, so its grids are small."""

    def on_grids(
        self,
        grids: Sequence[Floats],
        about: Sequence[Measure],
        size: float | None,
        priced: Sequence[Measure] | None = None,
    ) -> Solved[Multipliers] | gateway.Answer:
        (block,), sample, nodes = self.blocks, self.spec.sample, np.unique(grids[0] + 0.0, axis=0)
        banded = isinstance(block.atoms, KnotAtoms)
        if not len(nodes) or (banded and len(nodes) ** 3 > _CUBES_PER_ROW * (len(sample.rows) + _OVERHEAD)):
            return super().on_grids(grids, about, size, priced)
        forms, (start,) = self._forms(block.free.basis, nodes), about
        if isinstance(forms, PiecewiseForms) and len(sample.rows) >= _MANY_ROWS:
            values = start.network()(sample.points[:, 0])
            for attempt in range(_MAX_SUMMARIES):
                summary = summary_of(self.posed_loss, sample, forms, values, attempt)
                if not isinstance(
                    solved := self._solved(summary, forms, nodes, (priced or about)[0]), np.ndarray
                ):
                    return solved
                values = summary.centre_after(solved)
        solved = self._solved(AllRows(self.posed_loss, sample, forms), forms, nodes, (priced or about)[0])
        assert not isinstance(solved, np.ndarray)
        return solved

    def _solved(
        self, summary: Summary, forms: Forms, nodes: Floats, priced: Measure
    ) -> Solved[Multipliers] | gateway.Answer | Floats:
        """Solve on a summary of the rows. If it is not true at the answer, return only that answer's values."""
        (block,), sample, rows = self.blocks, self.spec.sample, summary.terms
        basis, count = block.free.basis, len(nodes)
        units = units_of(self.posed_loss, self.domain.spread, sample.target_size)
        beside = partial(weights_beside, rows, rows=len(sample.rows))

        # The penalty is a term for each weight, scaled to the size of the network's values.
        slopes = tangent_slopes(nodes, block.penalties[0], priced, block.atoms.one_facing(block.free))
        columns = rows.forms.reduced(rows.weights / rows.weights.sum())[0][:, len(basis) :]
        height, shares = np.sqrt(np.sum(columns**2) / count) or 1.0, beside(count)
        limits = self.spec.alpha * (1 - self.discount) * slopes.clip(min=1e-12) / (height * shares)
        weights = DenseForms(height * np.eye(count, len(basis) + count, len(basis)))
        penalty = BoxTerms(weights, shares, np.zeros(count), -limits, limits)

        conditions, neurons, scales = condition_rows(self.shapes, block.atoms, nodes)
        matrix = scale_rows(scales, np.hstack([conditions.on_affine @ basis.T, neurons]))
        shape, gather = condition_terms(
            matrix, scales * conditions.lower, scales * conditions.upper, units, beside
        )
        start = np.append(np.linalg.lstsq(basis.T, block.baseline.affine)[0], np.zeros(count))
        groups = [rows, penalty, *[shape] * bool(len(matrix))]
        unknowns, iterations = minimise(groups, start, units, _ACCURACY, self.options.clock)
        if not iterations:
            return gateway.Answer(False)
        if (pulls := summary.slopes(values := forms(unknowns))) is None:
            return values
        masses = scales * (gather @ shape.slopes) if len(matrix) else np.zeros(0)
        duals = self._duals(np.append(sample.weights * pulls, masses), conditions)
        point = self.score([Measure(nodes, unknowns[len(basis) :], basis.T @ unknowns[: len(basis)])])
        slacks = (limits - np.abs(penalty.slopes)) * height * shares / self._price
        scale = (
            point.objective if point.objective < np.inf else abs(sum(t.objective() for t in groups))
        ) + self.gap_floor
        return Solved(point, duals, [slacks], gateway.Answer(True, scale=scale or 1.0, floor=self.gap_floor))

    def _forms(self, basis: Floats, nodes: Floats) -> Forms:
        """Return the values at the rows."""
        points, atoms = self.spec.sample.points, self.blocks[0].atoms
        if not isinstance(atoms, KnotAtoms):
            return DenseForms(np.hstack([points @ basis.T, atoms.columns(nodes, points)]))
        x, (a, b) = np.ascontiguousarray(points[:, 0]), nodes.T
        cuts = np.where(a != 0, np.searchsorted(x, kink_positions(nodes)), len(x) * (b <= 0))
        starts, stops = np.where(a < 0, 0, cuts), np.where(a < 0, cuts, len(x))
        before = (len(basis), 0)
        return PiecewiseForms(
            x,
            np.vstack([basis, nodes]),
            np.pad(starts, before),
            np.pad(stops, before, constant_values=len(x)),
        )

    def _first_grids(self, about: Sequence[Measure]) -> list[Floats]:
        atoms, (start,) = self.blocks[0].atoms, about
        if not isinstance(atoms, KnotAtoms):
            return super()._first_grids(about)
        return [atoms.grown(atoms.first_grid(self.options.seed, MIN_NODES), start, start.nodes)]
