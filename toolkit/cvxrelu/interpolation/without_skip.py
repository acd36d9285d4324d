"""Interpolation without a skip connection, so that neurons must make up the affine part at a cost."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from cvxrelu.core import Data, NetworkClass, Scaling
from cvxrelu.interpolation.bounds import certify_dual
from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.cost import piecewise_linear
from cvxrelu.interpolation.proof import Candidate
from cvxrelu.interpolation.socp import Cones
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats
from cvxrelu.oracles import Dual
from cvxrelu.problem import CircleAtoms, LossSpec, Measure, Options
from cvxrelu.solvers import gateway, orientations


def solve(chords: Chords, with_skip: Candidate, solver: str) -> Candidate:
    """Return the cheapest interpolator without a free affine term, given the cheapest with one."""
    data = Data.checked(chords.x, chords.y)
    spec = LossSpec.of(
        data, Scaling.of(data, standardize=False), NetworkClass(penalize_bias=chords.penalize_bias)
    )
    atoms, paid = spec.atoms, ~spec.free.columns
    assert isinstance(atoms, CircleAtoms)

    # Often the neurons can be oriented so that they make up the affine term at no extra cost, which is
    # optimal.
    reoriented = orientations.absorb(with_skip.measure, paid)
    if reoriented is not None:
        free = with_skip._replace(measure=_completed(spec, reoriented))
        if free.gap <= with_skip.gap + 1e-10:
            return free
    best = with_skip._replace(measure=spec.merged(spec.as_measure(with_skip.measure.network())))
    if not best.measure.width:
        return best
    solved, dual = _solve_one_point(spec) if len(chords.x) == 1 else _solve_socp(chords, spec, solver)
    certificate = certify_dual(spec, dual, atoms.oracle(Options())(Dual(dual), np.inf).peak)
    # By complementary slackness, either a neuron's weight or its slack in |p| <= 1 is 0 at the optimum, and
    # the smaller of the two is taken to be that one. On dense data this can drop neurons that are needed, so
    # the solver's whole network is a candidate too.
    slack = 1 - np.sign(solved.weights) * atoms.correlations(spec.sample, solved.nodes, spec.free, dual)
    support = solved.take(solved.sizes > solved.sizes.max(initial=0) * np.maximum(slack, 1e-9))
    sparse, whole = (
        Candidate(
            _completed(spec, spec.merged(orientations.unshare(measure, paid))), certificate, chords.rows
        )
        for measure in (spec.with_best_free_term(support), spec.with_best_free_term(solved))
    )
    return (sparse if sparse.gap < 1e-7 else sparse.joined(whole)).joined(best)


def _completed(spec: LossSpec, measure: Measure) -> Measure:
    """Make a measure interpolate, by correcting its neurons and then adding neurons for any residual left."""
    sample, measure = spec.sample, _corrected(spec, measure)
    residual = spec.residual(measure)
    if np.abs(residual).max() <= 1e-12 * np.ptp(sample.targets) + 16 * UNIT_ROUNDOFF * sample.target_size:
        return measure
    rest = spec.as_measure(piecewise_linear(sample.points[:, 0], residual))
    whole = measure.extended(rest.nodes, rest.weights)._replace(affine=measure.affine + rest.affine)
    return spec.merged(whole)


def _solve_one_point(spec: LossSpec) -> tuple[Measure, Floats]:
    """Return the solution for a single point, which is one neuron whose node is along it, and its q."""
    point, target = spec.sample.points, spec.sample.targets
    return spec.atoms.measure(point, target / (point**2).sum(), np.zeros(2)), np.sign(target)


def _solve_socp(chords: Chords, spec: LossSpec, solver: str) -> tuple[Measure, Floats]:
    """Solve the SOCP over neurons of both orientations and those that are active on all the data.

    Return its network and its dual vector q.
    """
    x, paid, signs = chords.x, ~spec.free.columns, (1, -1)
    # The network must match the first chord in its slope and in its value at x_1. Unlike a slope and an
    # intercept, these two stay well conditioned when the data is far from the origin.
    span = x[-1] - x[0]
    first_chord = np.array([[-1 / (x[1] - x[0]), 1 / (x[1] - x[0])], [1 / span, 0]])
    coordinates = np.array([[1, 0], [x[0] / span, 1 / span]])
    size = max(np.abs(chords.changes).max(), np.abs(first_chord @ chords.y[:2])[paid].max())
    right, left = Cones(x, chords.penalize_bias), Cones(x, chords.penalize_bias)
    # Each row is a line that is nonnegative on the data. One has a positive weight, and the other a negative.
    always_active = cp.Variable((2, 2))
    changes = right.changes + left.changes
    # A neuron that is active to the left of its kink equals the one active to the right, minus its line.
    lines: cp.Expression = sum(
        sign * (always_active[s] - cp.sum(left.vectors(s), axis=1)) for s, sign in enumerate(signs)
    )
    links = [
        changes[1:-1] == chords.changes[1:-1] / size,
        (coordinates @ lines + changes[0] * np.array([1, 0]))[paid]
        == (first_chord @ chords.y[:2])[paid] / size,
    ]
    cost = right.cost + left.cost + cp.sum(cp.norm(always_active @ np.diag(spec.atoms.metric), axis=1))
    problem = cp.Problem(
        cp.Minimize(cost), [*links[len(x) < 3 :], always_active @ spec.sample.points[[0, -1]].T >= 0]
    )
    if not gateway.solve(problem, solver):
        return spec.baseline, np.zeros(len(x))

    eta = np.pad(-links[0].dual_value, 1) if len(x) > 2 else np.zeros(2)
    dual = np.diff(np.diff(eta) / np.diff(x), prepend=0, append=0)
    dual[:2] -= links[1].dual_value @ first_chord[paid]
    vectors = [
        [right.vectors(s).value.T, -left.vectors(s).value.T, always_active.value[[s]]] for s in range(2)
    ]
    positive, negative = (np.vstack(part) for part in vectors)
    measure = spec.atoms.measure(
        np.vstack([positive, negative]), size * np.repeat(signs, len(positive)), np.zeros(2)
    )
    return measure, dual


def _corrected(spec: LossSpec, measure: Measure) -> Measure:
    """Adjust the weights and kinks slightly, by Gauss-Newton steps, to interpolate up to rounding."""
    sample, atoms = spec.sample, spec.atoms
    assert isinstance(atoms, CircleAtoms)
    for _ in range(8):
        residual = spec.residual(measure)
        if not measure.width or np.abs(residual).max() <= 8 * UNIT_ROUNDOFF * np.abs(sample.targets).max():
            break
        places = atoms.arcs.locate(measure.nodes)
        inside = places % 2 == 1
        tangents = atoms.arcs.tangents(measure.nodes[inside])
        arcs = np.append(places, places[inside]) // 2
        lines = np.vstack([measure.nodes, tangents])
        loss = atoms.least_squares(replace(sample, targets=residual), lines, spec.free, arcs)
        size = len(lines) + len(spec.free)
        # A little damping selects the shortest of all the corrections that fit.
        damping = np.full(size, 1e-13 * spec.atoms.reach**2)
        step = loss.newton_step(damping, loss.correlations(np.zeros(size)))
        if step is None:
            break
        radial, sideways, free = np.split(step, [measure.width, len(lines)])
        vectors = (measure.weights + radial)[:, None] * measure.nodes
        vectors[inside] += sideways[:, None] * tangents
        signs = np.sign(measure.weights)
        moved = spec.atoms.measure(signs[:, None] * vectors, signs, measure.affine + free @ spec.free.basis)
        if sample.rms(spec.residual(moved)) >= sample.rms(residual):
            break
        measure = moved
    return measure
