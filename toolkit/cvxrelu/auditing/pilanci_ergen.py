"""The convex program of Pilanci and Ergen, in plain CVXPY. It shares no code with our solvers or oracles.

A *pattern* is the set of rows on which a neuron is active. Each pattern gets two vectors u and v, confined to the
cone of nodes that have it. The fit is the sum over the patterns of D Z (u - v), where D picks the active rows, and the
penalty is the sum of the vectors' norms. Over all patterns, its optimum is that of all networks.
"""

from itertools import combinations
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.core import Network
from cvxrelu.numerics import Floats, Mask, checks
from cvxrelu.numerics.process import silenced
from cvxrelu.problem import Spec

_MAX_POINTS = {1: 3000, 2: 40}  # by the number of inputs, for all patterns
_SAMPLED_ENTRIES = 30_000  # patterns times points


class Reformulated(NamedTuple):
    """A network, the solver's status and objective, the number of patterns, and whether those were all."""

    network: Network
    status: str
    objective: float
    patterns: int
    complete: bool


def solve(spec: Spec, seconds: float | None, seed: int) -> Reformulated:
    """Solve an l1 fit with one output. Each group of inputs has patterns of its own."""
    networks, sample, size = spec.networks, spec.sample, spec.sample.points.shape[1]
    needs = {
        "the l1 penalty": spec.penalty.linear,
        "one output": sample.outputs == 1,
        "a piecewise linear activation": networks.activation.degree == 1,
    }
    checks.refuse({f"it needs {need}": not met for need, met in needs.items()})
    groups, rng = networks.interactions or (tuple(range(size - 1)),), np.random.default_rng(seed)
    free = np.append(
        [networks.skip] * (size - 1), networks.skip or networks.intercept or not networks.penalize_bias
    )
    affine, values = cp.Variable(size), cp.Variable(len(sample.rows))
    fitted, norm, constraints, unknowns, complete = sample.points * free @ affine, 0, [], [], True
    for group in groups:
        points, which = np.unique(sample.points[:, [*group, -1]], axis=0, return_inverse=True)
        whole = len(points) <= _MAX_POINTS.get(len(group), 0) and (
            len(group) == 1 or len(groups) * len(points) ** 2 <= _MAX_POINTS[2] ** 2
        )
        patterns = _all_patterns(points) if whole else _sampled(points, _SAMPLED_ENTRIES // len(groups), rng)
        u, v, lines = (
            cp.Variable((len(patterns), len(group) + 1)),
            cp.Variable((len(patterns), len(group) + 1)),
            cp.Variable(points.shape),
        )
        # Each point lies on the sum of the active lines. That changes little from one point to the next.
        slopes = np.where(patterns.T, 1, networks.activation.leak)
        constraints.append(
            cp.vstack([lines[:1], lines[1:] - lines[:-1]])
            == sparse.csr_array(np.diff(slopes, axis=0, prepend=0)) @ (u - v)
        )
        fitted += cp.sum(cp.multiply(points, lines), axis=1)[which.ravel()]
        owners, rows = np.nonzero(_facets(patterns, rng) if whole else np.ones(patterns.shape))
        normals = np.where(patterns[owners, rows, None], points[rows], -points[rows])
        for vectors in (u, v):
            constraints.append(cp.sum(cp.multiply(normals, vectors[owners]), axis=1) >= 0)
            norm += cp.sum(cp.norm(vectors[:, : len(group) + networks.penalize_bias], axis=1))
        unknowns += [(group, u, 1.0), (group, v, -1.0)]
        complete &= whole
    misfit = sample.weights @ spec.loss.expression(cp, values, sample.targets)
    problem = cp.Problem(cp.Minimize(misfit / spec.alpha + norm), [values == fitted, *constraints])
    with silenced():
        problem.solve(
            "CLARABEL", canon_backend="SCIPY", time_limit=seconds or np.inf, tol_gap_rel=1e-9, tol_feas=1e-10
        )
    checks.refuse({f"it returned no point, with the status {problem.status}": values.value is None})

    nodes = np.vstack([each.value @ np.eye(size)[[*group, -1]] for group, each, _ in unknowns])
    signs = np.concatenate([np.full(each.shape[0], sign) for _, each, sign in unknowns])
    kept, line = np.abs(nodes).max(axis=1) > 1e-12 * np.abs(nodes).max(), affine.value * free
    network = Network(
        nodes[kept, :-1],
        nodes[kept, -1],
        signs[kept],
        slope=line[:-1],
        intercept=line[-1],
        activation=networks.activation,
    )
    return Reformulated(network, problem.status, spec.alpha * problem.value, len(nodes) // 2, complete)


def _all_patterns(points: Floats) -> Mask:
    """Return those of distinct points with one input or two.

    In the plane, a dividing line can be moved until it meets two points. The points on it are then divided along it.
    """
    if points.shape[1] == 2 or len(points) == 1:
        return _along(points[:, 0])
    found = []
    for first, second in combinations(points[:, :2], 2):
        direction, offsets = second - first, points[:, :2] - first
        across = offsets @ [direction[1], -direction[0]]
        on_line = np.abs(across) <= 1e-10 * (np.abs(offsets) @ np.abs(direction[::-1]))
        divided = _along(offsets[on_line] @ direction)
        patterns = np.tile(across > 0, (len(divided), 1))
        patterns[:, on_line] = divided
        found += [patterns, ~patterns]
    return np.asarray(np.unique(np.vstack(found), axis=0))


def _along(positions: Floats) -> Mask:
    above = positions >= np.sort(positions)[:, None]
    return np.vstack([above, ~above])


def _sampled(points: Floats, entries: int, rng: np.random.Generator) -> Mask:
    """Return the patterns of random nodes whose kinks pass between the points, and that of all points."""
    count = int(np.clip(entries // len(points), 10, 300))
    inner = rng.normal(size=(count, points.shape[1] - 1)) / np.ptp(points[:, :-1], axis=0).clip(min=1e-100)
    heights = inner @ points[:, :-1].T
    kinks = np.take_along_axis(heights, rng.integers(len(points), size=(count, 2)), axis=1).mean(axis=1)
    return np.asarray(
        np.unique(np.vstack([heights > kinks[:, None], np.ones(len(points), dtype=bool)]), axis=0)
    )


def _facets(patterns: Mask, rng: np.random.Generator) -> Mask:
    """Mark the points that bound each pattern's cone: those whose switch gives another pattern, found by a hash."""
    keys = rng.integers(2**63, size=patterns.shape[1])
    hashes = np.bitwise_xor.reduce(patterns * keys, axis=1)
    return np.isin(hashes[:, None] ^ keys, hashes)
