"""The concave fit: its quality, its local certificate, and the first paper's theorems."""

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.bounds import local
from cvxrelu.experiments.problems import cusp, ripple
from cvxrelu.oracles import Dual
from cvxrelu.penalties import NAMES, Log, MixedLog, resolve
from cvxrelu.problem import Options, Spec
from cvxrelu.problem.measure import Measure
from cvxrelu.solvers.squares.grid_model import solve_on_grid
from problems import objective, random_problem, values


@pytest.mark.parametrize(
    ("gamma", "authors", "paper_width"),
    [
        (1e-4, 2.5641549e-4, 130),
        (1e-3, 2.5603184e-4, 71),
        (1e-2, 2.5183847e-4, 37),
        (0.1, 2.2722365e-4, 20),
        (1, 1.8233536e-4, 18),
    ],
)
def test_ripple_is_as_good_as_the_authors(gamma, authors, paper_width):
    x, y = ripple()
    result = cr.fit(x, y, 1e-5, penalty="mixed_log", gamma=gamma)
    assert result.status == "locally_optimal"
    assert objective(result.network, x, y, 1e-5, MixedLog(gamma).value) <= 1.0002 * authors
    assert result.network.width <= 1.2 * paper_width
    assert 0.7 * result.objective < result.lower_bound < result.objective
    later = [entry.objective for entry in result.history if entry.stage != "l1"]
    assert (np.diff(later) <= 1e-12 * later[0]).all()
    assert later[-1] == pytest.approx(result.objective, rel=1e-11)


@pytest.mark.parametrize("name", NAMES[1:])
def test_j_never_rises_in_bare_reweighting_steps(name):
    """The steps are taken as CVXPY returns them: no polish, and no test of whether to accept."""
    x, y = (column[::50] for column in cusp())
    penalty = resolve(name, 0.5, 1.0)
    problem = Spec.checked(x, y, 1e-4, penalty=penalty)
    measure, seen = problem.baseline, []
    for _ in range(7):
        violators = problem.atoms.oracle(Options())(problem.dual_of(problem.residual(measure)), 1e-4).nodes
        half = problem.atoms.candidates(measure, violators)
        measure = solve_on_grid(problem, measure, np.vstack([half, -half]), Options())
        seen.append(objective(measure.network(), x, y, 1e-4, penalty.value))
    assert (np.diff(seen) <= 1e-7 * seen[0]).all()
    assert seen[-1] < 0.99 * seen[0]  # the steps did move


@pytest.mark.parametrize("seed", range(18))
def test_a_certified_local_minimum_is_one_and_has_at_most_k_neurons(seed):
    x, y, alpha, options = random_problem(seed)
    penalty = resolve(NAMES[1 + seed % 6], 1.0, 1.0)
    result = cr.fit(x, y, alpha, penalty=penalty, **options)
    assert result.status in ("optimal", "locally_optimal" if penalty.meets_a2 else "stationary")
    net, rng = result.network, np.random.default_rng(seed)
    assert net.width <= len(set(x)) or not penalty.meets_a2  # Theorem 6

    def score(network):
        return objective(
            network, x, y, alpha, penalty.value, options["sample_weight"], options["penalize_bias"]
        )

    assert score(net) == pytest.approx(result.objective, rel=1e-9, abs=1e-20)
    for _ in range(50):
        extra = rng.normal(size=(3, 2))
        outer = np.append(net.outer * (1 + 1e-4 * rng.normal(size=net.width)), 1e-6 * extra[2])
        nearby = cr.Network(
            np.append(net.inner, extra[0]),
            np.append(net.bias, extra[1]),
            outer,
            slope=net.slope,
            intercept=net.intercept,
        )
        assert score(nearby) >= result.objective * (1 - 1e-9)


@pytest.mark.parametrize("penalty", ["l1", "log", "mixed_mcp"])
@pytest.mark.parametrize(("alpha", "noise"), [(1e-4, 0), (1e-2, 0), (1e-3, 0.05)])
def test_theorem_5_bounds_the_error(penalty, alpha, noise):
    rng = np.random.default_rng(5)
    truth, x = cr.Network(*rng.normal(size=(3, 4))), rng.uniform(-2, 2, 40)
    clean = values(truth, x)
    y = clean + noise * rng.normal(size=40)
    fitted = cr.fit(x, y, alpha, penalty=penalty).network(x)
    norm = np.abs(truth.outer) @ np.hypot(truth.inner[:, 0], truth.bias)
    assert np.mean((fitted - clean) ** 2) <= 2 * alpha * norm + np.mean((y - clean) ** 2)


def local_certificate(problem, measure):
    dual = problem.dual_of(problem.residual(measure)).q
    return local.local_certificate(
        problem, measure, dual, problem.atoms.oracle(Options())(Dual(dual), 0).peak, 1e-6
    )


def test_a_dual_variable_that_only_touches_alpha_certifies_nothing():
    problem = Spec.checked([0.0], [1.0], 1.0, penalty=Log(4))
    assert local_certificate(problem, problem.baseline).failures == (
        "the dual variable is not strictly below alpha",
    )
    result = cr.fit([0], [1], 1, penalty="log", gamma=4)
    assert result.objective == pytest.approx(1 / 32 + np.log(4) / 4)  # at c = 3/4; the empty network has 1/2


def test_a_stationary_maximum_and_a_point_that_is_not_stationary_are_told_apart():
    problem = Spec.checked(
        [0.0], [1.0], 1.2, penalty=Log(4)
    )  # (1 - c)(1 + 4c) = 1.2 at both stationary points
    top, bottom = sorted(np.roots([4, -3, 0.2]))

    def failures(c):
        return local_certificate(
            problem, Measure(np.array([[0.0, 1.0]]), np.array([c]), np.zeros(2))
        ).failures

    assert failures(bottom) == ()
    assert failures(top) == ("the Hessian in the outer weights is not positive definite",)
    assert failures(bottom + 0.01) == ("the outer weights are not stationary",)


def test_a_start_replaces_the_warm_start_and_is_never_made_worse():
    x, y = (column[::100] for column in cusp())
    first = cr.fit(x, y, 1e-3, penalty="log", gamma=0.5)
    second = cr.fit(x, y, 1e-3, penalty="log", gamma=2, start=first.network)
    assert "l1" not in {entry.stage for entry in second.history}
    assert second.objective <= objective(first.network, x, y, 1e-3, Log(2).value)
