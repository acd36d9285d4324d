"""Interpolation in which the affine part has to be paid for in neurons."""

import cvxpy as cp
import numpy as np

from cvxrelu.arrays import Floats
from cvxrelu.certificate import Certificate
from cvxrelu.data import Data
from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.cost import piecewise_linear
from cvxrelu.interpolation.proof import Candidate
from cvxrelu.interpolation.socp import Cones
from cvxrelu.rounding import UNIT
from cvxrelu.solvers import conic, duality, facings
from cvxrelu.solvers.line.arcs import tidy
from cvxrelu.solvers.line.geometry import Line
from cvxrelu.solvers.line.segments import BandedLeastSquares
from cvxrelu.solvers.line.trends import Rows
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.sample import Sample


def solve(chords: Chords, with_skip: Candidate, solver: str) -> Candidate:
    """Return the cheapest interpolator without a free affine term, given the cheapest with one."""
    data = Data.checked(chords.x, chords.y)
    line = Line(Sample(data, skip=False, intercept=False, penalize_bias=chords.penalize_bias))
    sample, paid = line.sample, ~line.sample.free_columns

    # Often the neurons can face so that they make up the affine term at no cost. Then that is optimal.
    faced = facings.absorb(with_skip.measure, paid)
    if (
        faced is not None
        and (free := with_skip._replace(measure=_completed(line, faced))).gap <= with_skip.gap + 1e-10
    ):
        return free
    best = with_skip._replace(measure=tidy(line.oracle, sample, sample.admit(with_skip.measure.network())))
    if not best.measure.width:
        return best
    solved, dual = _one_point(sample) if len(chords.x) == 1 else _four_cones(chords, sample, solver)
    value, peak = duality.projected(sample, dual, line.oracle(dual, np.inf).peak)
    certificate = Certificate(
        max(value / peak * (1 - 8 * UNIT), 0.0), dual, peak, threshold=1.0, gap_floor=0.0
    )
    # Of a weight and its slack in |p| <= 1, one is 0 at the optimum: the larger tells which. On dense
    # data that can take true neurons for 0, so the solver's whole network is a candidate too.
    slack = 1 - np.sign(solved.weights) * line.correlations(solved.nodes, dual)
    support = solved.take(solved.sizes > solved.sizes.max(initial=0) * np.maximum(slack, 1e-9))
    sparse, whole = (
        Candidate(
            _completed(line, tidy(line.oracle, sample, facings.unshare(measure, paid))),
            certificate,
            chords.rows,
        )
        for measure in (sample.with_best_free_term(support), sample.with_best_free_term(solved))
    )
    return (sparse if sparse.gap < 1e-7 else sparse.joined(whole)).joined(best)


def _completed(line: Line, measure: Measure) -> Measure:
    """Return a network that interpolates: corrected, and if that falls short with neurons for the rest."""
    sample, measure = line.sample, _corrected(line, measure)
    residual = sample.residual(measure)
    if np.abs(residual).max() <= 1e-12 * np.ptp(sample.targets) + 16 * UNIT * sample.target_size:
        return measure
    rest = sample.admit(piecewise_linear(line.oracle.x, residual))
    whole = measure.extended(rest.nodes, rest.weights)._replace(affine=measure.affine + rest.affine)
    return tidy(line.oracle, sample, whole)


def _one_point(sample: Sample) -> tuple[Measure, Floats]:
    """One neuron that points straight at the point."""
    point = sample.points
    return sample.measure(point, sample.targets / (point**2).sum(), np.zeros(2)), np.sign(sample.targets)


def _four_cones(chords: Chords, sample: Sample, solver: str) -> tuple[Measure, Floats]:
    """Solve the SOCP with both facings and the always-active neurons; return its network and its q."""
    x, paid, signs = chords.x, ~sample.free_columns, (1, -1)
    # The first chord is matched in its slope and its value at x_1, which stay apart far from the origin too.
    span = x[-1] - x[0]
    first_chord = np.array([[-1 / (x[1] - x[0]), 1 / (x[1] - x[0])], [1 / span, 0]])
    coordinates = np.array([[1, 0], [x[0] / span, 1 / span]])
    size = max(np.abs(chords.changes).max(), np.abs(first_chord @ chords.y[:2])[paid].max())
    right, left = Cones(x, chords.penalize_bias), Cones(x, chords.penalize_bias)
    always = cp.Variable((2, 2))  # a line of each sign, nonnegative on the data
    changes = right.changes + left.changes
    # A left-facing neuron is the right-facing one less its own line.
    lines: cp.Expression = sum(
        sign * (always[s] - cp.sum(left.vectors(s), axis=1)) for s, sign in enumerate(signs)
    )
    links = [
        changes[1:-1] == chords.changes[1:-1] / size,
        (coordinates @ lines + changes[0] * np.array([1, 0]))[paid]
        == (first_chord @ chords.y[:2])[paid] / size,
    ]
    cost = right.cost + left.cost + cp.sum(cp.norm(always @ np.diag(sample.metric), axis=1))
    problem = cp.Problem(cp.Minimize(cost), [*links[len(x) < 3 :], always @ sample.points[[0, -1]].T >= 0])
    if not conic.solve(problem, solver):
        return sample.baseline, np.zeros(len(x))

    eta = np.pad(-links[0].dual_value, 1) if len(x) > 2 else np.zeros(2)
    dual = np.diff(np.diff(eta) / np.diff(x), prepend=0, append=0)
    dual[:2] -= links[1].dual_value @ first_chord[paid]
    vectors = [[right.vectors(s).value.T, -left.vectors(s).value.T, always.value[[s]]] for s in range(2)]
    positive, negative = (np.vstack(part) for part in vectors)
    measure = sample.measure(
        np.vstack([positive, negative]), size * np.repeat(signs, len(positive)), np.zeros(2)
    )
    return measure, dual


def _corrected(line: Line, measure: Measure) -> Measure:
    """Move weights and kinks by the little that it takes to interpolate to rounding."""
    sample, circle = line.sample, line.oracle
    for _ in range(8):
        residual = sample.residual(measure)
        if not measure.width or np.abs(residual).max() <= 8 * UNIT * np.abs(sample.targets).max():
            break
        places = circle.locate(measure.nodes)
        inside = places % 2 == 1
        tangents = circle.tangents(measure.nodes[inside])
        arcs = np.append(places, places[inside]) // 2
        lines = np.vstack([measure.nodes, tangents, sample.free])
        loss = BandedLeastSquares.on_arcs(circle, Rows(circle.x, sample.weights, residual), arcs, lines)
        damping = np.full(len(lines), 1e-13 * sample.reach**2)  # of all corrections, the shortest
        step = loss.newton_step(damping, loss.correlations(np.zeros(len(lines))))
        if step is None:
            break
        radial, sideways, free = np.split(step, [measure.width, len(lines) - len(sample.free)])
        vectors = (measure.weights + radial)[:, None] * measure.nodes
        vectors[inside] += sideways[:, None] * tangents
        signs = np.sign(measure.weights)
        moved = sample.measure(signs[:, None] * vectors, signs, measure.affine + free @ sample.free)
        if sample.rms(sample.residual(moved)) >= sample.rms(residual):
            break
        measure = moved
    return measure
