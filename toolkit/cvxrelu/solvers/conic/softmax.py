"""The model of a softmax fit, which solves the problem on each grid by a barrier method of its own.

Minimising the barrier of the cone |c| <= t over t smooths the penalty a|c| at c = 0. With
s = sqrt(mu^2 + a^2 |c|^2), the smoothed penalty is s - mu log(mu + s). The smoothed optimum differs from the
true one by about mu for each node.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve, helmert

from cvxrelu.core import Status
from cvxrelu.losses import Softmax
from cvxrelu.numerics import Clock, Floats, distinct_rows, row_norms, scale_rows
from cvxrelu.problem import Measure, Sample
from cvxrelu.refinement.conic import ConicIterate
from cvxrelu.refinement.losses import LossDuals
from cvxrelu.solvers.conic.loss_model import LossModel

_MAX_ITERATIONS = 150
# A solve on the grid aims at a relative error of this share of `tol`.
_ACCURACY = 1e-5


class SoftmaxModel(LossModel):
    """The model of a softmax fit.

    The unknowns are the weights and the free terms, each summing to 0 over classes.
    """

    def on_grids(
        self,
        grids: Sequence[Floats],
        about: Sequence[Measure],
        size: float | None,
        slopes_at: Sequence[Measure] | None = None,
    ) -> ConicIterate[LossDuals] | Status:
        (block,), sample, nodes = self.blocks, self.spec.sample, distinct_rows(grids[0])
        if self.options.clock.expired or not len(nodes):
            return Status.STALLED
        basis, l1_weights = block.free.basis, self._l1_weights(nodes, (slopes_at or about)[0])
        columns = np.hstack([block.atoms.columns(nodes), sample.points @ basis.T])
        accuracy = _ACCURACY * np.clip(self.options.tol, 1e-8, 1e-3)
        unknowns = _minimise(sample, columns, l1_weights, accuracy, self.gap_floor, self.options.clock)
        q = scale_rows(sample.weights, sample.targets - Softmax.response(columns @ unknowns))
        point = self.score([Measure(nodes, unknowns[: len(nodes)], basis.T @ unknowns[len(nodes) :])])
        slacks = (l1_weights - row_norms(columns[:, : len(nodes)].T @ q)) / self._marginal_penalty
        duals, scale = self._duals(q, None, self.discount), point.objective + self.gap_floor
        return ConicIterate.of(point, duals, [nodes], slacks=[slacks], scale=scale, floor=self.gap_floor)


def _minimise(
    sample: Sample, columns: Floats, l1_weights: Floats, tol: float, floor: float, clock: Clock
) -> Floats:
    """Return the coefficients of the columns that minimise the loss plus a weighted sum of their norms.

    The first columns are penalised by `l1_weights`, and the rest are free. The error aimed at is `tol` times
    the sum of the objective and `floor`. Newton's method keeps a separate estimate of the gradient of each
    norm, as in the primal-dual method of Chan, Golub and Mulet, so that mu can fall fast.
    """
    contrasts, count = helmert(sample.outputs), len(l1_weights)
    unknowns, directions = np.zeros((columns.shape[1], len(contrasts))), np.zeros((count, len(contrasts)))
    mu, penalised = 0.1 / count, np.arange(count)

    def objective(trial: Floats) -> float:
        roots = np.hypot(mu, l1_weights * row_norms(trial[:count]))
        misfit = sample.mean(Softmax().value(columns @ trial @ contrasts, sample.targets))
        return misfit + float(np.sum(roots - mu - mu * np.log((mu + roots) / (2 * mu))))

    for _ in range(_MAX_ITERATIONS):
        gradient, hessian = _derivatives(sample, columns, contrasts, unknowns)
        costs = scale_rows(l1_weights, unknowns[:count])
        roots = np.hypot(mu, row_norms(costs))
        slopes, outer = (
            scale_rows(1 / (mu + roots), costs),
            np.einsum("ni,nj,n->nij", directions, costs, 1 / roots),
        )
        curvatures = (np.eye(len(contrasts)) - (outer + outer.transpose(0, 2, 1)) / 2) / (mu + roots)[
            :, None, None
        ]
        gradient[:count] += scale_rows(l1_weights, slopes)
        hessian[penalised, :, penalised] += l1_weights[:, None, None] ** 2 * curvatures
        step = -_ridge_solve(hessian.reshape(gradient.size, -1), gradient.ravel()).reshape(gradient.shape)
        decrement, value, length = -float(np.vdot(gradient, step)), objective(unknowns), 1.0
        while (
            length > 1e-9
            and objective(unknowns + length * step) > value * (1 + 1e-14) - length * decrement / 100
        ):
            length /= 2
        unknowns += length * step
        directions = slopes + length * np.einsum("nij,nj,n->ni", curvatures, step[:count], l1_weights)
        directions = scale_rows((1 - 1e-14) / row_norms(directions).clip(min=1), directions)
        final_mu = tol * (value + floor) / count
        if clock.expired or (mu <= 2 * final_mu and decrement <= 1e-4 * final_mu) or length <= 1e-9:
            break
        mu = max(mu / 10, min(mu, final_mu)) if decrement <= count * mu else mu
    return np.asarray(unknowns @ contrasts)


def _derivatives(
    sample: Sample, columns: Floats, contrasts: Floats, unknowns: Floats
) -> tuple[Floats, Floats]:
    """Return the loss's gradient and its Hessian.

    The gradient has the shape of the unknowns, and the Hessian has that shape repeated.
    """
    probabilities = Softmax.response(columns @ unknowns @ contrasts)
    centred = contrasts - (probabilities @ contrasts.T)[:, :, None]
    covariances = np.einsum("kic,kjc,kc->ijk", centred, centred, scale_rows(sample.weights, probabilities))
    hessian = np.empty(unknowns.shape * 2)
    for i, j in zip(*np.triu_indices(len(contrasts)), strict=True):
        hessian[:, i, :, j] = hessian[:, j, :, i] = columns.T * covariances[i, j] @ columns
    return columns.T @ scale_rows(sample.weights, probabilities - sample.targets) @ contrasts.T, hessian


def _ridge_solve(matrix: Floats, vector: Floats) -> Floats:
    """Solve a linear system by Cholesky's method.

    The ridge is the smallest that lets the method cope with nearly equal columns.
    """
    diagonal = matrix.diagonal() + 1e-100
    for ridge in (1e-14, 1e-11, 1e-8):
        np.fill_diagonal(matrix, diagonal * (1 + ridge))
        try:
            return np.asarray(cho_solve(cho_factor(matrix, check_finite=False), vector, check_finite=False))
        except np.linalg.LinAlgError:
            continue
    return np.asarray(vector / diagonal)
