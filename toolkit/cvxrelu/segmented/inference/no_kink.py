"""The test of a straight line against one kink anywhere.

Under the hypothesis of a straight line the kink has no place, so the statistic has no standard
distribution. Its distribution is simulated.
"""

from typing import NamedTuple

import numpy as np

from cvxrelu.core import Result
from cvxrelu.numerics import Floats, checks
from cvxrelu.numerics.parallel import run_all
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.segmented.inference.criterion import scaled_deviance
from cvxrelu.segmented.inference.fitted import model_of
from cvxrelu.segmented.inference.kinds import MAX_CORRELATION
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.inference.scan import Scan, kink_columns, places_between

# A simulation thins the rows to at most this many, because the distribution hardly depends on their number.
_MAX_ROWS = 2000
_DRAWS_PER_JOB = 1000
# Fewer rows than this have too few patterns of signs, so their noise is drawn as Gaussian.
_MIN_ROWS_FOR_SIGNS = 20
# Up to this dispersion, independent counts are drawn as Poisson or binomial.
_MAX_PLAIN_DISPERSION = 1.5


class KinkTest(NamedTuple):
    """The test's outcome: the likelihood ratio `statistic`, and its `p_value` from `draws` simulations."""

    statistic: float
    p_value: float
    draws: int


@one_blas_thread()
def no_kink(result: Result, draws: int, seed: int, n_jobs: int | None) -> KinkTest:
    """Test a result of `breakpoints`.

    For any loss but the squared one this is the score test, which needs only the fit without a kink.
    """
    fitted, draws = model_of(result), checks.whole(draws, "draws", minimum=19)
    line = fitted.straight()
    checks.refuse(
        {
            "the test needs at least four distinct x": len(line.sites) < 4,
            "the test needs more rows than a fit with one kink has parameters": line.spare_rows < 3
            and not line.dispersion_is_known,
        }
    )
    residual = (line.targets - line.values)[:, None]
    exact = np.abs(residual).max() <= 1e-12 * np.abs(line.y).max()
    observed = 0.0 if exact else float(_statistics(line, residual, line.noise.rho)[0])
    stride = -(-len(line.y) // _MAX_ROWS)
    thinned = line.only(slice(None, None, stride))
    sizes = np.diff([*range(0, draws, _DRAWS_PER_JOB), draws]).tolist()
    seeds = np.random.SeedSequence(checks.whole(seed, "seed", minimum=0)).spawn(len(sizes))
    jobs = [(thinned, line.noise.rho**stride, size, own) for size, own in zip(sizes, seeds, strict=True)]
    simulated = np.concatenate(run_all(_simulated, jobs, checks.jobs(n_jobs)))
    return KinkTest(observed, float(1 + np.sum(simulated >= observed)) / (draws + 1), draws)


def _simulated(line: NoiseModel, rho: float, draws: int, seed: np.random.SeedSequence) -> Floats:
    """Return the statistics of `draws` data sets that have no kink."""
    noise = line.noise._replace(rho=rho).series(_shocks(line, draws, np.random.default_rng(seed)))
    return _statistics(line, noise / np.sqrt(line.precisions)[:, None], rho)


def _shocks(line: NoiseModel, draws: int, rng: np.random.Generator) -> Floats:
    """Draw columns of shocks like those of the data.

    As a rule they are the line's own shocks under random signs, which keeps any heavy tails and any
    inequality that the model of the noise has missed. Sparse counts and extreme quantiles are too skewed for
    that.
    """
    rows, is_plain = len(line.y), line.kind == "independent"
    if line.counted and is_plain and line.dispersion <= _MAX_PLAIN_DISPERSION:
        return line.loss.shocks(rng, line.values, line.weights, draws)
    if rows < _MIN_ROWS_FOR_SIGNS:
        return rng.standard_normal((rows, draws)) * float(np.sqrt(line.dispersion))
    scan = Scan(line, line.columns, line.columns[:, :0])
    leverages = np.sum(scan.base * scan.inverse.T, axis=1)
    own = scan.residuals(line.whitened(line.targets - line.values)) / np.sqrt((1 - leverages).clip(min=1e-6))
    if line.loss.degree == 1 and not line.loss.linked:
        return rng.choice(own, (rows, draws))
    return np.asarray(own[:, None] * rng.choice([-1.0, 1.0], (rows, draws)))


def _statistics(line: NoiseModel, responses: Floats, rho: float) -> Floats:
    """Return the statistic of each column of responses.

    With correlated noise, each hypothesis takes its most likely correlation among some values near `rho`.
    """
    x, deviances = line.inputs[:, 0], []
    hinges = kink_columns(x, places_between(line.sites[1:-1], len(x)), np.zeros(0), 0, line.rules.flat)
    near = np.append(rho + np.sqrt((1 - rho**2) / len(x)) * np.arange(-4, 3), [0, rho / 2, 0.8 * rho])
    for each in np.unique(near.clip(-0.9, MAX_CORRELATION)) if line.kind == "ar1" else [0.0]:
        scan, whitened = Scan(line, line.columns, hinges, each), line.whitened(responses, each)
        errors = np.sum(scan.residuals(whitened) ** 2, axis=0)
        errors = np.array([errors, np.maximum(errors - scan.gains(whitened).max(axis=0), 1e-16 * errors)])
        scaled = errors if line.dispersion_is_known else scaled_deviance(errors, len(x), line.counted)
        deviances.append(scaled + line.noise._replace(rho=each).log_determinant(len(x)))
    straight, bent = np.min(deviances, axis=0)
    return np.asarray(straight - bent)
