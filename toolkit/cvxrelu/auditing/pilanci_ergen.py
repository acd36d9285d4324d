"""The convex program of Pilanci and Ergen, in plain CVXPY. It shares no code with our solvers or oracles.

A *pattern* is the set of rows on which a neuron is active. Each pattern gets two vectors u and v, confined to the
cone of nodes that have it. The fit is the sum over the patterns of D Z (u - v), where D picks the active rows, and the
penalty is the sum of the vectors' norms. Over all patterns, its optimum is that of all networks.
"""

from itertools import combinations

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.auditing.table import Claim
from cvxrelu.core import Network
from cvxrelu.fitting.result import FitResult
from cvxrelu.numerics import Floats, Mask, checks
from cvxrelu.numerics.process import silenced

# All patterns are listed up to this many points. The key is the number of inputs in the group.
_MAX_POINTS_TO_ENUMERATE = {1: 3000, 2: 40}
# When patterns are sampled, their number times the number of points is about this large.
_SAMPLED_ENTRIES = 30_000


def solve(result: FitResult, seconds: float | None) -> Claim:
    """Solve the problem of `result` afresh. It must be an l1 fit with one output.

    Each group of inputs has its own patterns. If there are too many to list they are sampled, and then the
    network need not be optimal. The claim's remark says which of the two happened.
    """
    spec = result.spec()
    networks, sample, size = spec.networks, spec.sample, spec.sample.points.shape[1]
    needs = {
        "the l1 penalty": spec.penalty.linear,
        "one output": sample.outputs == 1,
        "a piecewise linear activation": networks.activation.degree == 1,
    }
    checks.refuse({f"it needs {need}": not met for need, met in needs.items()})
    groups, rng = (
        networks.groups(size - 1),
        np.random.default_rng(result.settings.seed),
    )
    free = np.append(
        [networks.skip] * (size - 1), networks.skip or networks.intercept or not networks.penalize_bias
    )
    affine, values = cp.Variable(size), cp.Variable(len(sample.rows))
    fitted, norm, constraints, unknowns, complete = sample.points * free @ affine, 0, [], [], True
    for group in groups:
        points, which = np.unique(sample.points[:, [*group, -1]], axis=0, return_inverse=True)
        enumerated = len(points) <= _MAX_POINTS_TO_ENUMERATE.get(len(group), 0) and (
            len(group) == 1 or len(groups) * len(points) ** 2 <= _MAX_POINTS_TO_ENUMERATE[2] ** 2
        )
        patterns = (
            _all_patterns(points)
            if enumerated
            else _sampled_patterns(points, _SAMPLED_ENTRIES // len(groups), rng)
        )
        u, v, lines = (
            cp.Variable((len(patterns), len(group) + 1)),
            cp.Variable((len(patterns), len(group) + 1)),
            cp.Variable(points.shape),
        )
        # The row of `lines` for a point is the sum of the lines that are active there. Few patterns change
        # from one point to the next, so the constraint is sparse when it is written in differences.
        slopes = np.where(patterns.T, 1, networks.activation.leak)
        constraints.append(
            cp.vstack([lines[:1], lines[1:] - lines[:-1]])
            == sparse.csr_array(np.diff(slopes, axis=0, prepend=0)) @ (u - v)
        )
        fitted += cp.sum(cp.multiply(points, lines), axis=1)[which.ravel()]
        owners, rows = np.nonzero(_facets(patterns, rng) if enumerated else np.ones(patterns.shape))
        normals = np.where(patterns[owners, rows, None], points[rows], -points[rows])
        for vectors in (u, v):
            constraints.append(cp.sum(cp.multiply(normals, vectors[owners]), axis=1) >= 0)
            norm += cp.sum(cp.norm(vectors[:, : len(group) + networks.penalize_bias], axis=1))
        unknowns += [(group, u, 1.0), (group, v, -1.0)]
        complete &= enumerated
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
    count = len(nodes) // 2
    remark = f"all {count} patterns" if complete else f"{count} sampled patterns, so only a network"
    return Claim(network, str(problem.status), float(spec.alpha * problem.value), remark, binding=False)


def _all_patterns(points: Floats) -> Mask:
    """Return every pattern of distinct points that have one input or two.

    In the plane, a dividing line can be moved until it meets two points. The points that then lie on the line
    are divided by a threshold along it.
    """
    if points.shape[1] == 2 or len(points) == 1:
        return _patterns_on_line(points[:, 0])
    found = []
    for first, second in combinations(points[:, :2], 2):
        direction, offsets = second - first, points[:, :2] - first
        across = offsets @ [direction[1], -direction[0]]
        on_line = np.abs(across) <= 1e-10 * (np.abs(offsets) @ np.abs(direction[::-1]))
        divided = _patterns_on_line(offsets[on_line] @ direction)
        patterns = np.tile(across > 0, (len(divided), 1))
        patterns[:, on_line] = divided
        found += [patterns, ~patterns]
    return np.asarray(np.unique(np.vstack(found), axis=0))


def _patterns_on_line(positions: Floats) -> Mask:
    """Return the patterns of points on a line: those on either side of each threshold."""
    above = positions >= np.sort(positions)[:, None]
    return np.vstack([above, ~above])


def _sampled_patterns(points: Floats, entries: int, rng: np.random.Generator) -> Mask:
    """Return the patterns of random nodes whose kinks pass between the points, and the all-active pattern."""
    count = int(np.clip(entries // len(points), 10, 300))
    inner = rng.normal(size=(count, points.shape[1] - 1)) / np.ptp(points[:, :-1], axis=0).clip(min=1e-100)
    heights = inner @ points[:, :-1].T
    kinks = np.take_along_axis(heights, rng.integers(len(points), size=(count, 2)), axis=1).mean(axis=1)
    return np.asarray(
        np.unique(np.vstack([heights > kinks[:, None], np.ones(len(points), dtype=bool)]), axis=0)
    )


def _facets(patterns: Mask, rng: np.random.Generator) -> Mask:
    """Mark the points whose constraints are facets of each pattern's cone.

    A point gives a facet if switching it on or off gives another of the patterns. Patterns are looked up by a
    hash, the XOR of a random key for each active point.
    """
    keys = rng.integers(2**63, size=patterns.shape[1])
    hashes = np.bitwise_xor.reduce(patterns * keys, axis=1)
    return np.isin(hashes[:, None] ^ keys, hashes)
