"""Turn the arguments of `fit` into a problem, with the defaults that go with a given or a chosen alpha."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from cvxrelu import losses
from cvxrelu.core import NetworkClass
from cvxrelu.core.rates import Rates
from cvxrelu.fitting.linearised import Linearised
from cvxrelu.fitting.observations import observations_of
from cvxrelu.numerics import Floats, scale_rows
from cvxrelu.problem import Spec

# These options state the problem. The others only say how to solve it.
_PROBLEM_OPTIONS = {
    *Rates.checked.__annotations__,
    *Spec.checked.__annotations__,
    *NetworkClass.__annotations__,
}
# The data determine a free affine term if the variance of its values, on average over the rows, is at most
# this share of the noise's. For labels, it is the variance of the log odds that is limited.
_MAX_RELATIVE_VARIANCE, _MAX_VARIANCE_OF_LOG_ODDS = 1 / 3, 1.0


def pose(
    X: ArrayLike,
    y: ArrayLike,
    alpha: object = None,
    *,
    loss: str | losses.Loss = "squared",
    sample_weight: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    log: bool = False,
    **problem: Any,
) -> Spec:
    """Validate the options of `fit` that state the problem."""
    rates = Rates.checked(y, loss, sample_weight, exposure, trials, log)
    spec = Spec.checked(
        rates.inputs(X), rates.targets, alpha, loss=loss, sample_weight=rates.weights, **problem
    )
    return replace(spec, data=rates.recorded(spec.data))


def problem_in(X: ArrayLike, y: ArrayLike, options: dict[str, Any]) -> Spec:
    """Return the problem that some keywords of `fit` state. Any that is None has the default of `Spec.checked`."""
    given = {name: value for name, value in options.items() if name in _PROBLEM_OPTIONS and value is not None}
    return pose(X, y, **given)


def with_determined_slopes(spec: Spec) -> Spec:
    """Return a problem that has `skip`, or else one with only a free constant if free slopes would overfit.

    No alpha can rein in a free term. If a plane separates the labels, for example, the free slopes grow
    without limit. Without `skip`, the neurons make up the linear part, and alpha shrinks it too.
    """
    networks, inputs = spec.networks, range(spec.data.inputs.shape[1])
    unused = set(inputs).difference(*networks.interactions or [inputs])
    needs_skip = unused or (networks.activation.degree > 1 and not networks.penalize_bias)
    if needs_skip or _free_term_is_determined(spec):
        return spec
    return replace(spec, networks=replace(networks, skip=False, intercept=True)).on(spec.data)


def _free_term_is_determined(spec: Spec) -> bool:
    sample, count = spec.sample, int(observations_of(spec).max()) + 1
    if not spec.loss.classifies:
        return len(spec.free) <= max(2, _MAX_RELATIVE_VARIANCE * count)
    # The hinge loss has no curvature, so the logistic loss stands in for it.
    loss = spec.loss if spec.loss.has_curvature else losses.Logistic()
    columns = sample.points @ spec.free.basis.T
    shape = (len(spec.free), *sample.targets.shape[1:])

    def loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        values = columns @ coefficients.reshape(shape)
        pulls = scale_rows(sample.weights, loss.negative_gradient(values, sample.targets))
        return sample.mean(loss.value(values, sample.targets)), -(columns.T @ pulls).ravel()

    found = minimize(loss_and_gradient, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", tol=1e-12)
    curvatures = sample.weights[:, None, None] * loss.curvatures(columns @ found.x.reshape(shape))
    model = Linearised(spec, spec.baseline.network(), spec.free.basis)
    # The basis is orthonormal on the data, so the trace of the covariance is the mean variance of the values.
    variance = np.trace(model.inverse_hessian(sample.points, curvatures)) / sample.outputs
    return bool(variance <= _MAX_VARIANCE_OF_LOG_ODDS * max(count, spec.data.trials or 0))
