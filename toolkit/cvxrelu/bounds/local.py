"""The local certificate for least squares with a concave penalty: Theorem 4 of Pieper and Petrosyan."""

import numpy as np

from cvxrelu.bounds.objective import evaluation_error
from cvxrelu.bounds.squares import gap_floor
from cvxrelu.core import LocalCertificate
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, row_norms, scale_rows
from cvxrelu.problem import Measure, Spec

# The test of curvature uses a dense Hessian, so it is made only for up to this many outer weights.
_MAX_HESSIAN = 4000


def local_certificate(
    spec: Spec, measure: Measure, dual: Floats, peak: float, tol: float
) -> LocalCertificate:
    """Measure the theorem's conditions at a network, given a proven `peak` for a `dual` near its own."""
    sample, reach, residual = spec.sample, spec.atoms.reach, spec.residual(measure)
    loss = spec.least_squares(measure.nodes, residual)
    objective = sample.mean(residual**2) / 2 + spec.cost(measure)
    gradient = -loss.correlations(np.zeros((measure.width + len(spec.free), *residual.shape[1:])))
    gradient[: measure.width] += scale_rows(spec.marginal_penalties(measure) / measure.sizes, measure.weights)
    # This is the most by which rounding in the residual can change p.
    rounding = reach * evaluation_error(spec, measure)
    mismatch = row_norms(gradient) * np.where(np.arange(len(gradient)) < measure.width, 1, reach)
    stationarity = (mismatch + rounding).max(initial=0) / spec.alpha

    curvature = 1.0 if measure.weights.size <= _MAX_HESSIAN else 0.0
    if len(gradient) and curvature:
        norms = np.sqrt(np.diag(loss.gram)).clip(min=1e-100).repeat(sample.outputs)
        hessian = _hessian(spec, loss.gram, measure.weights.reshape(-1, sample.outputs))
        eigenvalues, vectors = np.linalg.eigh(hessian / np.outer(norms, norms))
        curvature = eigenvalues[0] - 16 * UNIT_ROUNDOFF * (gradient.size + np.abs(eigenvalues).max())
        if curvature > 0 and objective > gap_floor(spec):
            # Where phi is flat, a gradient that is small beside alpha can still allow a large fall in J.
            gain = ((gradient.ravel() / norms) @ vectors) ** 2 @ (0.5 / eigenvalues)
            stationarity = max(stationarity, gain / objective)

    # The oracle saw q, which differs slightly from the network's weighted residual, so the peak gets a
    # margin.
    unseen = sample.rms(residual - scale_rows(1 / sample.weights, dual))
    slack = 1 - (peak + 2 * (rounding + reach * unseen)) / spec.alpha
    return LocalCertificate(
        float(stationarity), tol, float(curvature), float(slack), bool(spec.penalty.meets_a2)
    )


def _hessian(spec: Spec, gram: Floats, weights: Floats) -> Floats:
    """Return the Hessian of J in nonzero `weights` (N, m), given the Hessian of the loss for one output.

    `gram` is that Hessian of the loss. After the neurons it may have rows and columns for the free terms.
    """
    count, outputs = weights.shape
    sizes = row_norms(weights)
    units = weights / sizes[:, None]
    along = units[:, :, None] * units[:, None, :]
    radial, turning = spec.penalty.second_derivative(sizes), spec.penalty.derivative(sizes) / sizes
    blocks = radial[:, None, None] * along + turning[:, None, None] * (np.eye(outputs) - along) * (
        outputs > 1
    )
    hessian = np.kron(gram, np.eye(outputs)).astype(np.float64) if outputs > 1 else gram.copy()
    own = np.arange(count)
    hessian.reshape(len(gram), outputs, len(gram), outputs)[own, :, own, :] += spec.alpha * blocks
    return hessian
