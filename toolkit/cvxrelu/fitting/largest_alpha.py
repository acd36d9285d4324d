"""Where a search along alpha begins."""

import numpy as np

from cvxrelu.core.shapes import largest_violation
from cvxrelu.problem import Options, Spec


def largest_alpha(spec: Spec, options: Options) -> float:
    """Return about the least alpha at which the l1 fit has no needless neuron; for least squares, just above it."""
    loss, sample = spec.loss, spec.sample
    residual = sample.targets - loss.response(spec.baseline.network()(sample.points[:, :-1]))
    negative_gradient = np.clip(
        residual if loss.degree == 2 or loss.joint else np.sign(residual), *loss.limits(sample.targets)
    )
    found = spec.atoms.oracle(options)(spec.dual_of(negative_gradient), np.inf).largest_seen
    least = 1e-9 * (sample.target_size or 1.0) ** (loss.degree - 1)
    if spec.shapes and sample.outputs == 1:
        # However well the baseline fits, neurons can pay by as much as the shape pushes the fit away from it.
        miss = largest_violation(spec.scaled_shapes, spec.baseline.network(), sample.points)
        least = max(least, 0.1 * miss ** (loss.degree - 1) * (miss > 1e-9 * sample.target_size))
    return float(np.clip(max(found * (1 + 1e-6), least * spec.atoms.reach), 1e-90, 1e90))
