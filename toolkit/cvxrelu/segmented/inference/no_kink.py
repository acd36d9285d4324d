"""The test of a straight line against one kink anywhere.

Under the hypothesis of a straight line the kink has no place, so the statistic has no standard
distribution. Its distribution is simulated.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from cvxrelu.core import Result
from cvxrelu.numerics import Floats, checks
from cvxrelu.numerics.parallel import run_all
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.segmented.inference import correlation
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.inference.profile import MovingKink, Scan, places_between

# A simulation thins the rows to at most this many, because the distribution hardly depends on their number.
_MAX_ROWS = 2000
_DRAWS_PER_JOB = 1000


class KinkTest(NamedTuple):
    """The test's outcome: the likelihood ratio `statistic`, and its `p_value` from `draws` simulations."""

    statistic: float
    p_value: float
    draws: int


@one_blas_thread()
def no_kink(result: Result, draws: int, seed: int, n_jobs: int | None) -> KinkTest:
    """Test a result of `breakpoints`.

    For counts this is the score test, which needs only the fit without a kink.
    """
    fitted, draws = NoiseModel.of(result), checks.whole(draws, "draws", minimum=19)
    line = fitted.without_kinks()
    checks.refuse(
        {
            "the test needs at least four distinct x": len(np.unique(line.inputs[:, 0])) < 4,
            "the test needs more rows than a fit with one kink has parameters": line.spare_rows < 3
            and not line.dispersion_is_known,
        }
    )
    residual = (line.working[0] - line.values)[:, None]
    exact = np.abs(residual).max() <= 1e-12 * np.abs(line.y).max()
    observed = 0.0 if exact else float(_statistics(line, residual, line.rho)[0])
    stride = -(-len(line.y) // _MAX_ROWS)
    thinned = replace(
        line, **{name: getattr(line, name)[::stride] for name in ("inputs", "y", "weights", "values")}
    )
    sizes = np.diff([*range(0, draws, _DRAWS_PER_JOB), draws]).tolist()
    seeds = np.random.SeedSequence(checks.whole(seed, "seed", minimum=0)).spawn(len(sizes))
    jobs = [(thinned, line.rho**stride, size, own) for size, own in zip(sizes, seeds, strict=True)]
    simulated = np.concatenate(run_all(_simulated, jobs, checks.jobs(n_jobs)))
    return KinkTest(observed, float(1 + np.sum(simulated >= observed)) / (draws + 1), draws)


def _simulated(line: NoiseModel, rho: float, draws: int, seed: np.random.SeedSequence) -> Floats:
    """Return the statistics of `draws` data sets that have no kink."""
    shocks = np.random.default_rng(seed).standard_normal((len(line.y), draws))
    shocks[0] /= np.sqrt(1 - rho**2)
    return _statistics(line, lfilter([1], [1, -rho], shocks, axis=0) / np.sqrt(line.working[1])[:, None], rho)


def _statistics(line: NoiseModel, responses: Floats, rho: float) -> Floats:
    """Return the statistic of each column of responses.

    With correlated noise, each hypothesis takes its most likely correlation among some values near `rho`.
    """
    x, moving, deviances = line.inputs[:, 0], MovingKink(np.zeros(0), 0, line.flat), []
    hinges = moving.candidates(line.inputs, places_between(np.unique(x)[1:-1], len(x)))
    near = np.append(rho + np.sqrt((1 - rho**2) / len(x)) * np.arange(-4, 3), [0, rho / 2, 0.8 * rho])
    for each in np.unique(near.clip(-0.9, correlation.MAX_CORRELATION)) if line.correlated else [0.0]:
        scan, whitened = Scan(line, line.columns, hinges, each), line.whitened(responses, each)
        errors = np.sum(scan.residuals(whitened) ** 2, axis=0)
        errors = np.array([errors, np.maximum(errors - scan.gains(whitened).max(axis=0), 1e-16 * errors)])
        deviances.append(
            errors if line.dispersion_is_known else len(x) * np.log(errors) - np.log1p(-(each**2))
        )
    straight, bent = np.min(deviances, axis=0)
    return np.asarray(straight - bent)
