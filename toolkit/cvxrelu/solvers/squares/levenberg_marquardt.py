"""Train nodes and weights together by Levenberg-Marquardt steps.

With several inputs, J has too many nonsmooth points to track one by one. So the activation is smoothed
over a width that shrinks from stage to stage, and the caller computes the true objective of the outcome.
The variables are v_n = |c_n| node_n, while the sign or direction of each weight stays fixed.
"""

import numpy as np
from scipy import linalg

from cvxrelu.numerics import Clock, Floats, Ints, Mask, scale_rows
from cvxrelu.problem import Measure, Spec

# Each stage smooths the activation over one of these widths, which are relative to the size of the data.
_SMOOTHING_WIDTHS = (3e-3, 3e-4, 3e-5, 3e-6)
_MAX_STEPS_PER_STAGE = 15
_MAX_MULTIPLICATIONS_PER_STEP = 4e9


def step_work(spec: Spec, width: int) -> float:
    """Estimate the multiplications in one step."""
    rows, size = len(spec.sample.rows), spec.atoms.node_size
    return float((rows + width * size) * (width * size) ** 2)


def train(spec: Spec, measure: Measure, clock: Clock, precision: float) -> Measure:
    """Return a trained network. Its J is usually lower, but that is not guaranteed.

    A network that is too large for an affordable step is returned unchanged.
    """
    if not measure.width or step_work(spec, measure.width) > _MAX_MULTIPLICATIONS_PER_STEP:
        return measure
    sample = spec.sample
    root = np.sqrt(sample.weights)[:, None]
    free = np.linalg.qr(root * (sample.points @ spec.free.basis.T))[0]
    weights = measure.weights.reshape(measure.width, -1)
    vectors, directions = measure.sizes[:, None] * measure.nodes, weights / measure.sizes[:, None]
    damping = 1e-7
    for width in _SMOOTHING_WIDTHS:
        point = _Smoothed(spec, free, width * spec.atoms.reach, vectors, directions)
        for _ in range(_MAX_STEPS_PER_STAGE):
            if not len(point.vectors) or clock.expired:
                break
            before = point.objective
            point, damping = point.improved(damping)
            if before - point.objective <= max(precision, 1e-7) * before:
                break
        vectors, directions, damping = point.vectors, point.directions, min(damping, 1e-4)
    shaped = directions.reshape(len(directions), *sample.targets.shape[1:])
    return spec.with_best_free_term(spec.atoms.sized(vectors, shaped, measure.affine))


class _Smoothed:
    """A network under the smoothed activation, with the free terms projected out.

    `free` is an orthonormal basis of the free terms on the weighted rows, and `width` is the smoothing width.
    """

    def __init__(self, spec: Spec, free: Floats, width: float, vectors: Floats, directions: Floats) -> None:
        self.spec, self.free, self.width = spec, free, width
        self.vectors, self.directions = vectors, directions
        sample = spec.sample
        self.root = np.sqrt(sample.weights)
        self.sizes = spec.atoms.norms(vectors)
        self.nodes = vectors / self.sizes[:, None]
        self.t = sample.points @ self.nodes.T
        self.activations, self.slopes, self.curvatures = spec.atoms.activation.smoothed(self.t, width)
        misfit = sample.targets.reshape(len(self.t), -1) - self.activations @ scale_rows(
            self.sizes, directions
        )
        self.residual = scale_rows(self.root, misfit)
        self.residual -= free @ (free.T @ self.residual)
        self.objective = float(
            (self.residual**2).sum() / 2 + spec.alpha * spec.penalty.value(self.sizes).sum()
        )

    def improved(self, damping: float) -> tuple["_Smoothed", float]:
        """Take one step, and return the new network with the damping for the next step.

        The damping rises until the step descends. If it never does, the network is returned unchanged.
        """
        atoms = self.spec.atoms
        allowed = atoms.allowed(self.nodes)
        own = np.argsort(~allowed, axis=1, kind="stable")[:, : atoms.node_size]
        hessian, rhs = self._model(own, np.take_along_axis(allowed, own, axis=1))
        for _ in range(8):
            damped = hessian + damping * atoms.reach**2 * np.eye(len(rhs))
            _, step, failure = linalg.lapack.dposv(damped.T, rhs, overwrite_a=True)
            if not failure:
                vectors = self.vectors.copy()
                vectors[np.arange(len(own))[:, None], own] += step.reshape(own.shape)
                kept = np.einsum("nj,nj->n", vectors, self.nodes * atoms.metric) > 1e-6 * self.sizes
                trial = _Smoothed(self.spec, self.free, self.width, vectors[kept], self.directions[kept])
                if (gain := self.objective - trial.objective) > 0:
                    return trial, max(damping / 5, 1e-13) if gain > rhs @ step / 4 else damping
            damping *= 6
        return self, damping

    def _model(self, own: Ints, used: Mask) -> tuple[Floats, Floats]:
        """Return the Gauss-Newton matrix, with each neuron's own curvature added, and minus the gradient.

        `own` holds, for each neuron, the entries of its vector that are variables. An entry that is not
        marked as `used` only pads a small group of inputs to the common size.
        """
        spec, (count, size) = self.spec, own.shape
        points, metric = spec.sample.points[:, own] * used, spec.atoms.metric[own] * used
        radial = np.take_along_axis(self.nodes, own, axis=1) * metric
        offsets = scale_rows(self.root, self.activations - self.t * self.slopes)
        jacobian = scale_rows(self.root, self.slopes)[:, :, None] * points
        rows, neurons = np.nonzero(self.curvatures)
        jacobian[rows, neurons] += offsets[rows, neurons, None] * radial[neurons]
        flat = jacobian.reshape(len(points), -1)
        overlap, directions = self.free.T @ flat, self.directions.repeat(size, axis=0)
        hessian = (flat.T @ flat - overlap.T @ overlap) * (directions @ directions.T)
        marginal_penalties = spec.alpha * spec.penalty.derivative(self.sizes)
        rhs = (
            np.einsum("ij,ij->i", flat.T @ self.residual, directions)
            - scale_rows(marginal_penalties, radial).ravel()
        )

        # Each neuron has a block of curvature from its norm and from the smoothed activation. The negative
        # eigenvalues of that block are dropped.
        along = radial[:, :, None] * radial[:, None, :]
        blocks = scale_rows(marginal_penalties, metric[:, None] * np.eye(size) - along)
        activation_curvature = (
            -self.root[rows]
            * np.einsum("ij,ij->i", self.residual[rows], self.directions[neurons])
            * self.curvatures[rows, neurons]
        )
        sideways = points[rows, neurons] - scale_rows(self.t[rows, neurons], radial[neurons])
        np.add.at(
            blocks, neurons, scale_rows(activation_curvature, sideways[:, :, None] * sideways[:, None, :])
        )
        eigenvalues, axes = np.linalg.eigh(scale_rows(1 / self.sizes, blocks))
        blocks = (axes * np.maximum(eigenvalues, 0)[:, None, :]) @ axes.transpose(0, 2, 1)
        each = np.arange(count)
        curvature = spec.alpha * spec.penalty.second_derivative(self.sizes)
        hessian.reshape(count, size, count, size)[each, :, each, :] += blocks + scale_rows(curvature, along)
        return hessian, rhs
