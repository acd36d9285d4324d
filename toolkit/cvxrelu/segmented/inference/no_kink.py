"""The test of a straight line against one kink anywhere.

Under that hypothesis the kink has no place, so the statistic has no standard distribution. It is simulated.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from cvxrelu.numerics import Floats, checks
from cvxrelu.numerics.parallel import run_all
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.segmented.inference import correlation
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.inference.profile import Scan, places_between
from cvxrelu.segmented.proof.columns import segment_columns
from cvxrelu.segmented.result import BreakpointResult

_MAX_ROWS = 2000  # of a simulation. The distribution hardly depends on their number
_BATCH = 1000


class KinkTest(NamedTuple):
    """The likelihood ratio `statistic`, and its `p_value` among so many `draws` without a kink."""

    statistic: float
    p_value: float
    draws: int


@one_blas_thread()
def no_kink(result: BreakpointResult, draws: int, seed: int, n_jobs: int | None) -> KinkTest:
    """Return the test. For counts it is the score test, which needs only the fit without a kink."""
    fitted, draws = NoiseModel.of(result), checks.whole(draws, "draws", least=19)
    line = fitted.without_kinks()
    checks.refuse({"the test needs at least four distinct x": len(np.unique(line.inputs[:, 0])) < 4})
    checks.refuse(
        {
            "the test needs more rows than a fit with one kink has parameters": line.spare < 3
            and not line.known
        }
    )
    residual = (line.working[0] - line.values)[:, None]
    exact = np.abs(residual).max() <= 1e-12 * np.abs(line.y).max()
    observed = 0.0 if exact else float(_statistics(line, residual, line.rho)[0])
    stride = -(-len(line.y) // _MAX_ROWS)
    fewer = replace(
        line, **{name: getattr(line, name)[::stride] for name in ("inputs", "y", "weights", "values")}
    )
    sizes = np.diff([*range(0, draws, _BATCH), draws]).tolist()
    seeds = np.random.SeedSequence(checks.whole(seed, "seed", least=0)).spawn(len(sizes))
    jobs = [(fewer, line.rho**stride, size, own) for size, own in zip(sizes, seeds, strict=True)]
    simulated = np.concatenate(run_all(_simulated, jobs, checks.jobs(n_jobs)))
    return KinkTest(observed, float(1 + np.sum(simulated >= observed)) / (draws + 1), draws)


def _simulated(line: NoiseModel, rho: float, draws: int, seed: np.random.SeedSequence) -> Floats:
    shocks = np.random.default_rng(seed).standard_normal((len(line.y), draws))
    shocks[0] /= np.sqrt(1 - rho**2)
    return _statistics(line, lfilter([1], [1, -rho], shocks, axis=0) / np.sqrt(line.working[1])[:, None], rho)


def _statistics(line: NoiseModel, responses: Floats, rho: float) -> Floats:
    """Return the statistic of each column. With correlated noise, each hypothesis has its most likely correlation."""
    x, deviances = line.inputs[:, 0], []
    places = places_between(np.unique(x)[1:-1], len(x))
    hinges = segment_columns(x, *((-np.inf, places) if line.flat[1] else (places, np.inf)))
    near = np.append(rho + np.sqrt((1 - rho**2) / len(x)) * np.arange(-4, 3), [0, rho / 2, 0.8 * rho])
    for each in np.unique(near.clip(-0.9, correlation.LARGEST)) if line.correlated else [0.0]:
        scan, whitened = (
            Scan(line.whitened(line.columns, each), line.whitened(hinges, each)),
            line.whitened(responses, each),
        )
        errors = scan.errors(whitened)
        errors = np.array([errors, np.maximum(errors - scan.gains(whitened).max(axis=0), 1e-16 * errors)])
        deviances.append(errors if line.known else len(x) * np.log(errors) - np.log1p(-(each**2)))
    straight, bent = np.min(deviances, axis=0)
    return np.asarray(straight - bent)
