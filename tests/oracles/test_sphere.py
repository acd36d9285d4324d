"""The branch and bound, against exhaustive enumeration of activation patterns."""

import os
import signal
import threading
from fractions import Fraction

import numpy as np
import pytest

from cvxrelu.checker.peak import squared_peak
from cvxrelu.numerics import Clock
from cvxrelu.oracles import Dual
from cvxrelu.oracles.arcs import Arcs
from cvxrelu.oracles.branch_and_bound import BranchAndBound
from cvxrelu.oracles.circle import Circle
from cvxrelu.oracles.sphere import Sphere
from enumeration import enumerated

KINDS = ["generic", "gridded", "repeated", "collinear", "constant", "few"]


def never():
    return False


def case(kind, inputs, seed, outputs=None):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(inputs - 1 if kind == "few" else 8, inputs))
    if kind == "gridded":
        X = rng.integers(-1, 2, X.shape).astype(float)
    elif kind == "repeated":
        X[4:] = X[:4]
    elif kind in ("collinear", "constant"):
        X[:, 1] = 0.3 * X[:, 0] * (kind == "collinear") - 0.7
    points = np.column_stack([X, np.ones(len(X))])
    q = rng.normal(size=(len(X), outputs) if outputs else len(X))
    return points, q - (seed % 2) * 0.9 * q.mean(axis=0)


def check(points, q, penalize_bias=True):
    true, metric = (
        enumerated(points, q, penalize_bias),
        np.append(np.ones(points.shape[1] - 1), penalize_bias),
    )
    prover = BranchAndBound(points, metric)
    assert prover.closed_form(q) >= true
    assert prover.attempt(q, true * (1 + 1e-6), 1e9, never).proved
    for shortfall in (1e-12, 1e-6, 0.1):
        assert not prover.attempt(q, true * (1 - shortfall), 1e6, never).proved
    peaks = []
    for budget in (1, 1e2, 1e3, 1e4, 1e5, 1e8):
        oracle = Sphere(points, metric, 0, budget, Clock())
        pricing = oracle.prove(Dual(q), 0, oracle(Dual(q), 0), true * (1 + 1e-4))
        assert pricing.largest_seen * (1 - 1e-12) <= true <= pricing.peak
        assert pricing.exhausted == (pricing.peak > true * (1 + 1e-4))
        peaks.append(pricing.peak)
    assert peaks[-1] <= true * (1 + 1e-4)
    assert pricing.largest_seen == pytest.approx(true, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("inputs", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_one_output(kind, inputs, seed):
    check(*case(kind, inputs, seed))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_several_outputs(kind, seed):
    check(*case(kind, 2, seed, outputs=3))


@pytest.mark.parametrize("inputs", [2, 3])
@pytest.mark.parametrize("kind", KINDS[:5])
def test_biases_not_penalised(kind, inputs):
    points, q = case(kind, inputs, 0)
    check(points, q - q.mean(), penalize_bias=False)


def test_on_the_circle_it_agrees_with_the_exact_oracle():
    rng = np.random.default_rng(0)
    x, q = np.sort(rng.normal(size=500)), rng.normal(size=500)
    true, prover = Circle(Arcs(x))(Dual(q), 0).peak, BranchAndBound(np.column_stack([x, x**0]), np.ones(2))
    assert [prover.attempt(q, true * (1 + e), 1e8, never).proved for e in (1e-8, -1e-8)] == [True, False]


@pytest.mark.parametrize("inputs", [4, 5])
@pytest.mark.slow
def test_higher_dimensions(inputs):
    check(*case("generic", inputs, 0))


@pytest.mark.slow
def test_a_larger_budget_buys_a_tighter_bound_where_the_goal_is_out_of_reach():
    rng = np.random.default_rng(0)
    points, q = np.column_stack([rng.normal(size=(400, 4)), np.ones(400)]), rng.normal(size=400)
    q -= points @ np.linalg.lstsq(points, q)[0]
    peaks = []
    for budget in (1, 1e7, 1e8):
        oracle = Sphere(points, np.ones(5), 0, budget, Clock())
        found = oracle(Dual(q), 0)
        peaks.append(oracle.prove(Dual(q), 0, found, 1.2 * found.largest_seen).peak)
    assert peaks[0] > peaks[1] > peaks[2] > found.largest_seen


def test_a_narrow_peak_that_the_search_misses_is_found_by_the_proof():
    """Three close points make a spike of p that is 0 outside a thin sliver of the sphere."""
    points = np.array([[0.3 + shift, 0.2, 1] for shift in (-1e-7, 0, 1e-7)])
    q = np.array([1.0, -2, 1])
    oracle = Sphere(points, np.ones(3), 0, 1e8, Clock())
    refuted = oracle.prove(Dual(q), 0, oracle._climb(q, 0, np.array([[0.0, 0, -1]]), 10.0), 5e-8)
    assert refuted.peak >= refuted.largest_seen > 5e-8
    assert len(refuted.nodes)


def test_ctrl_c_stops_a_proof_that_would_not_end(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    rng = np.random.default_rng(0)
    points, q = np.column_stack([rng.normal(size=(20_000, 3)), np.ones(20_000)]), rng.normal(size=20_000)
    prover, level = (
        BranchAndBound(points, np.ones(4)),
        Sphere(points, np.ones(4), 0, 1, Clock())(Dual(q), 0).largest_seen * 1.2,
    )
    batches = []

    def interrupt_in_the_second_batch():
        batches.append(threading.Timer(0.001, os.kill, (os.getpid(), signal.SIGINT)))
        if len(batches) == 2:
            batches[-1].start()
        return False

    with pytest.raises(KeyboardInterrupt):
        prover.attempt(q, level, np.inf, interrupt_in_the_second_batch)
    assert len(batches) <= 4


@pytest.mark.parametrize("inputs", [1, 2])
def test_the_float_just_below_the_peak_is_not_proved(inputs):
    """Without the margin for rounding, about a third of these would be."""
    for seed in range(20):
        rng = np.random.default_rng(seed)
        points = np.column_stack([rng.permutation(9)[:3] - 4, rng.integers(-4, 5, (3, inputs - 1)), [1] * 3])
        q = rng.integers(1, 10, 3) * rng.choice([-1, 1], 3)
        square = Fraction(*squared_peak([tuple(z) for z in points.tolist()], q.tolist(), True))
        level = float(square) ** 0.5
        while Fraction(level) ** 2 >= square:
            level = float(np.nextafter(level, 0))
        prover = BranchAndBound(points.astype(float), np.ones(inputs + 1))
        assert not prover.attempt(q.astype(float), level, 1e6, never).proved


@pytest.mark.parametrize("scale", [1e-280, 1e-170, 1, 1e170, 7.5e306])
def test_the_bounds_hold_where_squares_of_q_leave_the_floats(scale):
    points, q = [(1, 0, 1), (0, 1, 1), (-1, -1, 1)], [2, -4, 3]
    peak = float(Fraction(*squared_peak(points, q, True))) ** 0.5 * scale
    prover, dual = BranchAndBound(np.array(points, dtype=float), np.ones(3)), scale * np.array(q, dtype=float)
    assert peak <= prover.closed_form(dual) < np.inf
    assert not prover.attempt(dual, peak / 100, 1e6, never).proved
