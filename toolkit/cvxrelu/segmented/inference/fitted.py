"""The statistical model of a finished fit."""

from dataclasses import replace
from typing import cast

import numpy as np

from cvxrelu.core import Data, Result
from cvxrelu.numerics import checks, frozen
from cvxrelu.problem import LossSpec, Options
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.kink_fitter import KinkFitter
from cvxrelu.segmented.proof.model import Rules
from cvxrelu.segmented.settings import BreakpointSettings, flat_ends, problem_of, scaled_x

_WORK_WITHOUT_OUTLIERS = 1e8


def without_rows(data: Data, rows: tuple[int, ...]) -> Data:
    """Return the data with a weight of 0 on some rows."""
    weights = np.where(np.isin(np.arange(len(data.weights)), rows), 0.0, data.weights)
    return replace(data, weights=frozen(weights / weights.sum()))


def rows_of(spec: LossSpec, settings: BreakpointSettings, outliers: tuple[int, ...]) -> NoiseModel:
    """Return the model of a problem's rows other than the outliers, as yet without a fit."""
    sample = spec.sample
    model = NoiseModel.of(sample, spec.loss, settings.observations, settings.events)
    return model.only(~np.isin(sample.rows, outliers)) if outliers else model


def model_of(result: Result) -> NoiseModel:
    """Return the model of a result of `breakpoints`, or raise `InputError` if it has no intervals.

    Outliers are no part of the model. If the result's own line was fitted to them, it is fitted again.
    """
    settings = cast(BreakpointSettings, result.settings)
    loss = settings.loss_function
    faults = {
        f"a model of the noise, which the {loss.name} loss lacks": loss.classifies and not loss.has_moments,
        "a fit without a shape": settings.shape,
    }
    checks.refuse({f"intervals and tests need {need}": found for need, found in faults.items()})
    result.data.require_rows("an interval or a test")
    spec = problem_of(result.data, result.scaling, loss, {})
    rules = Rules(settings.size, settings.min_points, flat_ends(settings.flat), settings.has_jumps)
    network, jumps = result.solution, tuple(scaled_x(result.scaling, settings.jumps))
    if result.data.weights[list(settings.outliers)].any():
        options = Options(tol=settings.tol, proof_budget=_WORK_WITHOUT_OUTLIERS, seed=settings.seed)
        fitter = KinkFitter(spec.on(without_rows(result.data, settings.outliers)), rules, options)
        line = fitter.solve(rules.kinks, _WORK_WITHOUT_OUTLIERS)
        network, jumps = (line.network, line.jumps) if line else (network, jumps)
    model = replace(
        rows_of(spec, settings, settings.outliers).with_fit(rules, network, jumps), kind=settings.noise
    )
    too_few = (model.spare_rows < 1 and not model.dispersion_is_known) or len(model.sites) < 2
    checks.refuse(
        {"intervals and tests need a range of x, and more rows than the fit has parameters": too_few}
    )
    return model
