"""The default model for other losses and for shapes. It solves on each grid without a variable for each row."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cvxrelu.core import Status, kink_positions
from cvxrelu.numerics import Floats, distinct_rows, scale_rows
from cvxrelu.problem import KnotAtoms, Measure
from cvxrelu.problem.atoms.base import MIN_NODES
from cvxrelu.refinement.conic import ConicIterate
from cvxrelu.refinement.losses import LossDuals
from cvxrelu.solvers.conic.loss_model import LossModel
from cvxrelu.solvers.conic.shape_constraints import condition_rows
from cvxrelu.solvers.conic.summaries import Summary, summary_of
from cvxrelu.solvers.interior_point.forms import CoordinateForms, DenseForms, Forms, PiecewiseForms
from cvxrelu.solvers.interior_point.method import MAX_ITERATIONS, minimise
from cvxrelu.solvers.interior_point.posing import condition_terms, units_of, weights_of_further_terms
from cvxrelu.solvers.interior_point.terms import BoxTerms

# Up to this many rows, a dense matrix of activations is quicker than the sums over each piece.
_MAX_DENSE_ROWS = 500
# From this many rows on, several solves on summaries of the rows are quicker than one solve on all of them.
_MIN_ROWS_TO_SUMMARISE = 80_000
_MAX_SUMMARIES = 7
# Iterations on a summary are cheap, and a very steep fit to very many rows can need hundreds.
_SUMMARY_ITERATIONS = 500
# A dense factorisation for N nodes costs as much as N^3 / _CUBES_PER_ROW rows do in a conic solver.
_CUBES_PER_ROW = 2e4
# The fixed cost of a call to CVXPY is about that of this many rows.
_CVXPY_OVERHEAD_ROWS = 3000


class InteriorModel(LossModel):
    """The model of a fit that solves on each grid by our own interior-point method.

    The unknowns are the free terms, followed by the weights. The work grows with the cube of their number
    unless there are fewer rows, so the grids are kept small, and a large grid of knots is handed to CVXPY.
    """

    accuracy = 1e-11
    """The relative gap to which a grid is solved. The multipliers need far more digits than the objective does."""

    def on_grids(
        self,
        grids: Sequence[Floats],
        about: Sequence[Measure],
        size: float | None,
        slopes_at: Sequence[Measure] | None = None,
    ) -> ConicIterate[LossDuals] | Status:
        (block,), (sample, places) = self.blocks, self.spec.sample.pooled
        nodes = distinct_rows(grids[0])
        too_large = len(nodes) ** 3 > _CUBES_PER_ROW * (len(self.spec.sample.rows) + _CVXPY_OVERHEAD_ROWS)
        if not len(nodes) or (too_large and isinstance(block.atoms, KnotAtoms)):
            return super().on_grids(grids, about, size, slopes_at)
        basis, count, loss = block.free.basis, len(nodes), self.posed_loss
        forms = self._forms(sample.points, basis, nodes)
        l1_weights = self._l1_weights(nodes, (slopes_at or about)[0])
        units = units_of(loss, self.domain.spread, sample.target_size)
        conditions, neurons, scales = condition_rows(self.shapes, block.atoms, nodes)
        matrix = scale_rows(scales, np.hstack([conditions.on_affine @ basis.T, neurons]))
        start = np.append(np.linalg.lstsq(basis.T, block.baseline.affine)[0], np.zeros(count))

        # Solve on summaries of the rows until one is accurate at its own solution. The one that keeps all
        # rows always is.
        centre, attempt = None, 0
        while True:
            if (
                isinstance(forms, PiecewiseForms)
                and len(sample.rows) >= _MIN_ROWS_TO_SUMMARISE
                and attempt < _MAX_SUMMARIES
            ):
                centre = about[0].network()(sample.points[:, 0]) if centre is None else centre
                summary = summary_of(loss, sample, forms, centre, attempt)
            else:
                summary = Summary(loss, sample, forms)
            rows, beside = (
                summary.terms,
                partial(weights_of_further_terms, summary.terms, rows=len(sample.rows)),
            )

            # The penalty has one term for each weight, scaled to the size of the network's values.
            squares = rows.forms.gram(rows.weights / rows.weights.sum()).whole_diagonal()[len(basis) :]
            height, shares = np.sqrt(squares.mean()) or 1.0, beside(count)
            limits = l1_weights / (height * shares)
            penalty = BoxTerms(CoordinateForms(len(basis), height), shares, np.zeros(count), -limits, limits)
            shape, gather = condition_terms(
                matrix, scales * conditions.lower, scales * conditions.upper, units, beside
            )
            groups = [rows, penalty, shape] if len(matrix) else [rows, penalty]
            max_iterations = _SUMMARY_ITERATIONS if len(rows.weights) < len(sample.rows) else MAX_ITERATIONS
            unknowns, iterations = minimise(
                groups, start, units, self.accuracy, self.options.clock, max_iterations
            )
            if not iterations:
                return Status.STALLED
            if (slopes := summary.slopes(values := forms(unknowns))) is not None:
                break
            centre, attempt = summary.centre_after(values), attempt + 1

        masses = scales * (gather @ shape.slopes) if len(matrix) else np.zeros(0)
        duals = self._duals(
            np.append(self.spec.sample.weights * slopes[places], masses), conditions, self.discount
        )
        point = self.score([Measure(nodes, unknowns[len(basis) :], basis.T @ unknowns[: len(basis)])])
        slacks = (limits - np.abs(penalty.slopes)) * height * shares / self._marginal_penalty
        scale = (
            point.objective if point.objective < np.inf else abs(sum(t.objective() for t in groups))
        ) + self.gap_floor
        return ConicIterate.of(
            point, duals, [nodes], slacks=[slacks], scale=scale or 1.0, floor=self.gap_floor
        )

    def _forms(self, points: Floats, basis: Floats, nodes: Floats) -> Forms:
        """Return the network's values at some sorted points, as linear forms in the unknowns."""
        atoms = self.blocks[0].atoms
        if not isinstance(atoms, KnotAtoms) or len(points) <= _MAX_DENSE_ROWS:
            return DenseForms(np.asfortranarray(np.hstack([points @ basis.T, atoms.columns(nodes, points)])))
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
        # A fit along a path starts close to its answer, and needs few knots besides its own.
        if self.options.on_path:
            return [atoms.grown(atoms.spread_over_points(MIN_NODES), start, start.nodes)]
        return [atoms.grown(atoms.first_grid(self.options.seed, MIN_NODES), start, start.nodes)]
