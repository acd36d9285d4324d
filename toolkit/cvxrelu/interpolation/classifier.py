"""`max_margin` finds the classifier of least norm that has a margin of at least 1 at every point."""

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Data, Scaling, Status
from cvxrelu.errors import ConflictingRows
from cvxrelu.interpolation import proof
from cvxrelu.interpolation.bounds import certify, holds_for_margins
from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.result import MarginResult, MarginSettings
from cvxrelu.interpolation.several import least_norm
from cvxrelu.interpolation.socp import Cones
from cvxrelu.interpolation.taut import taut_shares
from cvxrelu.io.frames import takes_frames
from cvxrelu.numerics import Clock, Floats, Ints, Mask, checks
from cvxrelu.problem import Options
from cvxrelu.solvers import gateway


@takes_frames
def max_margin(
    x: ArrayLike, labels: ArrayLike, *, standardize: bool = False, tol: float = 1e-6
) -> MarginResult:
    """Minimise the cost sum_n |c_n|, with a free affine term, subject to y_i f(x_i) >= 1.

    For one input and B blocks of equal labels the minimiser has max(0, B - 2) kinks, the fewest possible
    (Corollary 1).

    Parameters
    ----------
    x : (n,) array, or (n, d) for several inputs
    labels : (n,) array
        -1 and 1, or 0 and 1. The network is positive on the class labelled 1.
    standardize : bool
        Solve for x shifted to mean 0 and scaled to deviation 1.
    tol : float
        The relative gap at which the status is `optimal`.

    Returns
    -------
    MarginResult
        Every margin is at least 1 - `certificate.epsilon`, and no network with margins of 1 costs
        less than `lower_bound`.

    Examples
    --------
    >>> result = max_margin([-2, -1, 1, 2], [1, -1, -1, 1])
    >>> print(result.status, result.network.width, round(result.objective, 9))
    optimal 1 4.0
    """
    clock, data = Clock(), Data.checked(x, checks.labels(labels, "labels"))
    standardize, tol = checks.flag(standardize, "standardize"), checks.positive(tol, "tol")
    scaling = Scaling.of(data, standardize, labels=True)
    settings = MarginSettings(skip=True, standardize=standardize, tol=tol, solver="CLARABEL")
    try:
        if data.inputs.shape[1] > 1:
            options = Options(tol=tol, solver=settings.solver, clock=clock)
            return least_norm(MarginResult, settings, data, scaling, options)
        chords = Chords(data, scaling)
    except ConflictingRows as error:
        raise ConflictingRows(
            error.rows, "have the same x but different labels, so no margin is possible"
        ) from error

    # Inside a block of equal labels the minimiser bends away from 0, so only the margins at the ends of a
    # block can be tight.
    switches = np.diff(chords.y) != 0
    ends = np.append(switches, False) | np.append(False, switches)
    ends[0] |= not ends.any()
    points, signs, rows = chords.x[ends], chords.y[ends], chords.rows[ends]
    best = _candidate_through(points, signs, rows, np.ones(len(points), dtype=bool))
    if len(points) > 2:
        dual = _multipliers(points, signs)
        tight = signs * dual > 1e-7 * np.abs(dual).max()
        if tight.sum() > 2:
            found = _candidate_through(points, signs, rows, tight, dual[tight])
            feasible = (chords.y * found.measure.network()(chords.x)).min() >= 1 - 1e-9
            best = (found if feasible else found._replace(measure=best.measure)).joined(best)
    rounds = [(best, clock.elapsed)]
    result = proof.conclude(MarginResult, settings, "socp", rounds, data, scaling, Status.STALLED)
    result.warn()
    return result


def _multipliers(x: Floats, signs: Floats) -> Floats:
    """Solve the SOCP, and return q, which is the margins' multipliers times the labels, or 0 on failure."""
    cones, values, slopes = Cones(x), cp.Variable(len(x)), cp.Variable(len(x) - 1)
    gaps = np.diff(x)
    unit = np.median(gaps)
    margins = cp.multiply(signs, values) >= 1
    links = [cp.diff(values) == cp.multiply(gaps / unit, slopes), cp.diff(slopes) == cones.changes[1:-1]]
    problem = cp.Problem(cp.Minimize(cones.cost / np.hypot(1, np.abs(x).max())), [margins, *links])
    return signs * margins.dual_value if gateway.solve(problem, "CLARABEL") else np.zeros(len(x))


def _candidate_through(
    x: Floats, signs: Floats, rows: Ints, tight: Mask, dual: Floats | None = None
) -> proof.Candidate:
    """Return the least-norm interpolator of the points whose margins are `tight`, with a bound.

    The bound is the best valid one from the interpolator's own dual function and from the solver's `dual`.
    """
    chords = Chords.through(x[tight], signs[tight])
    shares, gaps = taut_shares(chords), np.diff(chords.x)
    etas = [np.zeros(len(chords.x)), chords.eta(shares)]
    if dual is not None:
        integral = np.append(0, np.cumsum(np.cumsum(dual[:-1]) * gaps))
        etas.append(np.append((integral - integral[-1] * (chords.x - chords.x[0]) / gaps.sum())[:-1], 0))
    certificates = [
        certify(chords.x, chords.y, eta) for eta in etas if holds_for_margins(chords.x, chords.y, eta)
    ]
    return proof.Candidate(
        chords.measure(shares), max(certificates, key=lambda each: each.lower_bound), rows[tight]
    )
