"""The one-input problem as a single SOCP, with no grid and no oracle. It is dense and small."""

import warnings

import cvxpy as cp
import numpy as np


def network_values(x, skip=False, intercept=False, penalize_bias=True):
    """Return the values at x of any network, its norm, and the constraints that tie them.

    The neurons of one sign whose nodes lie on one arc between data points add up to one vector in
    the cone of that arc.
    """
    z = np.column_stack([x, np.ones(len(x))])
    points = np.unique(x)
    ends = np.column_stack([np.ones(len(points)), -points])
    starts = np.vstack([ends[:-1], -ends[:-1], -ends[-1], [0, 1]])
    stops = np.vstack([ends[1:], -ends[1:], [0, 1], ends[0]])
    if skip and len(points) > 1:  # facing right is then enough
        starts, stops = ends[:-1], ends[1:]
    fitted, norm = 0, 0
    for sign in (1, -1):
        u, v = cp.Variable(len(starts), nonneg=True), cp.Variable(len(starts), nonneg=True)
        fitted += sign * (np.maximum(z @ starts.T, 0) @ u + np.maximum(z @ stops.T, 0) @ v)
        vectors = [
            cp.multiply(starts[:, j], u) + cp.multiply(stops[:, j], v) for j in range(1 + penalize_bias)
        ]
        norm += cp.sum(cp.norm(cp.vstack(vectors), axis=0))
    if skip:
        fitted += z @ cp.Variable(2)
    elif intercept or not penalize_bias:
        fitted += cp.Variable()
    return fitted, norm


def solve(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # every caller compares to 1e-6
        return problem.solve(solver="CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)


def fit_optimum(x, y, alpha, sample_weight=None, **free):
    weights = np.ones(len(x)) if sample_weight is None else sample_weight
    fitted, norm = network_values(x, **free)
    return alpha * solve(weights / weights.sum() @ cp.square(fitted - y) / (2 * alpha) + norm)
