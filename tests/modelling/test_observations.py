"""Derivatives, integrals and whole intervals, against closed forms, quadrature and feasible networks."""

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr

CLASSES = [{"skip": True}, {}, {"intercept": True}, {"penalize_bias": False}]


def solved(objective, constraints=(), **options):
    problem = cr.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(**options)
    assert problem.status == "optimal"
    return problem


def quadrature(f, a, b, count=150):
    x = np.linspace(a, b, 2 * count + 1)[1::2]
    return cp.multiply(b - a, cp.mean(cp.reshape(f(x.ravel()), x.shape, order="C"), axis=0))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_hermite_data_has_the_closed_form_norm(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(-3, 3, 8))
    y, slopes = rng.normal(size=(2, 8))
    # Each interval needs changes of slope u at its start and v at its end. Of one sign, they join into one kink.
    chords = np.diff(y) / np.diff(x)
    u, v = chords - slopes[:-1], slopes[1:] - chords
    apart = np.abs(u) * np.hypot(1, x[:-1]) + np.abs(v) * np.hypot(1, x[1:])
    least = np.where(u * v > 0, np.hypot(u + v, u * x[:-1] + v * x[1:]), apart).sum()
    f = cr.NetworkVariable(1, skip=True)
    problem = solved(f.norm(), [f(x) == y, f.derivative(x) == slopes], tol=1e-7)
    assert problem.value == pytest.approx(least, rel=1e-7)
    assert problem.bound <= least * (1 + 1e-10)
    for side in (-1e-13, 1e-13):
        assert f.value.gradient(x + side) == pytest.approx(slopes, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("options", CLASSES)
def test_bin_averages_agree_with_quadrature(options):
    edges = np.linspace(-1, 2, 7)
    a, b, areas = edges[:-1], edges[1:], np.array([1, 3, 2, 2, 5, 1]) / 2
    f, g = cr.NetworkVariable(1, **options), cr.NetworkVariable(1, **options)
    exact = solved(f.norm(), [f.integral(a, b) == areas])
    assert quadrature(f, a, b, 10_000).value == pytest.approx(
        areas, abs=exact.result.certificate.epsilon + 1e-8
    )
    assert exact.value == pytest.approx(
        solved(g.norm(), [quadrature(g, a, b) == areas], tol=1e-5).value, rel=2e-4
    )


@pytest.mark.slow
def test_a_density_integrates_to_one_and_is_never_negative():
    x, dense = np.random.default_rng(0).beta(2, 5, 60), np.linspace(0, 1, 1_000_000)
    f, g = cr.NetworkVariable(1, skip=True), cr.NetworkVariable(1, skip=True)
    exact = solved(0.003 * f.norm() - cp.mean(cp.log(f(x))), [f.integral(0, 1) == 1, f.on(0, 1) >= 0])
    assert np.trapezoid(f.value(dense), dense) == pytest.approx(1, abs=1e-7)
    assert -f.value(dense).min() <= exact.result.certificate.epsilon < 1e-7
    fine = [quadrature(g, np.zeros(1), np.ones(1), 1000) == 1, g(np.linspace(0, 1, 1001)) >= 0]
    assert exact.value == pytest.approx(
        solved(0.003 * g.norm() - cp.mean(cp.log(g(x))), fine).value, rel=1e-4
    )


@pytest.mark.slow
def test_quantile_curves_do_not_cross_anywhere():
    rng, dense = np.random.default_rng(0), np.linspace(-1, 1, 1_000_000)
    x = rng.uniform(-1, 1, 60)
    y = np.sin(3 * x) + 0.3 * rng.normal(size=60)
    low, high = cr.NetworkVariable(1, skip=True), cr.NetworkVariable(1, skip=True)
    objective = sum(
        cp.sum(cp.maximum(level * (y - g(x)), (level - 1) * (y - g(x)))) + 0.02 * g.norm()
        for g, level in ((low, 0.4), (high, 0.6))
    )
    solved(objective)
    assert (low.value(dense) - high.value(dense)).max() > 1e-3
    problem = solved(objective, [low.on(-1, 1) <= high.on(-1, 1)])
    assert (low.value(dense) - high.value(dense)).max() <= problem.result.certificate.epsilon < 1e-7
    assert cr.grid_problem(problem.result).solve(solver="CLARABEL") == pytest.approx(problem.value, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "shape"),
    list(
        zip(
            CLASSES,
            [
                "increasing",
                "concave",
                cr.Shape(slope=(-1, 1), value=(None, 0.7)),
                cr.Shape(convex=True, through=[(2, 1)]),
            ],
            strict=True,
        )
    ),
)
def test_a_shape_gives_what_fit_gives(options, shape):
    x = np.linspace(-1, 1, 30)
    y, f = np.sin(4 * x) + x, cr.NetworkVariable(1, **options)
    problem = solved(
        cp.sum_squares(f(x) - y) / 60 + 1e-3 * f.norm(),
        [f.on(-1, 2 if getattr(shape, "through", ()) else 1).has(shape)],
    )
    assert problem.value == pytest.approx(cr.fit(x, y, 1e-3, shape=shape, **options).objective, rel=2e-6)


def test_a_variable_can_bound_an_interval_and_the_dual_is_its_total():
    f, top = cr.NetworkVariable(1, skip=True), cp.Variable()
    limit = top >= 2 * f.on(0, 1)
    solved(3 * top + f.norm(), [limit, f.integral(0, 1) == 5])
    assert (top.value, limit.dual_value) == pytest.approx((10, 3))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_no_bound_exceeds_a_feasible_network(seed):
    """The constraints are made to suit a random network, some of whose kinks are all but on the points."""
    rng, outputs = np.random.default_rng(seed), [(), (), (2,)][seed % 3]
    x, (a, b) = rng.uniform(-2, 2, 4), rng.uniform(-2, 2, (2, 3))
    kinks = np.append(rng.uniform(-2, 2, 2), x[0] + 1e-12 * (seed % 2 - 0.5))
    signs = rng.choice([-1, 1], 3)
    known = cr.Network(signs, -signs * kinks, rng.normal(size=(3, *outputs)))
    f = cr.NetworkVariable(1, n_outputs=1 + len(outputs), **CLASSES[seed % 4])
    f.value, inside = known, np.append(kinks, [-1, 1]).clip(-1, 1)
    ceiling, observed = f.norm().value, (f(x[:2]), f.derivative(x), f.integral(a, b))
    constraints = [each == each.value for each in observed] + [
        f.on(-1, 1) >= known(inside).min(axis=0) - 1e-3
    ]
    constraints += [
        f.on(-2, 2).derivative() <= known.gradient(np.append(kinks - 1e-13, [2])).max(axis=0) + 1e-3
    ]
    problem = solved(f.norm(), constraints, tol=1e-4)
    assert max(step.lower_bound for step in problem.result.history) <= ceiling * (1 + 1e-9)


def test_contradictions_on_an_interval_are_infeasible():
    f = cr.NetworkVariable(1)
    for constraints in (
        [f.on(0, 1) >= 1, f(0.5) == 0],
        [f.on(0, 1).has("increasing"), f([0.2, 0.7]) == [1, 0]],
    ):
        problem = cr.Problem(cp.Minimize(f.norm()), constraints)
        assert (problem.solve(), problem.status) == (np.inf, "infeasible")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda f: cp.abs(f.on(0, 1)) >= 1, "not convex"),
        (lambda f: f.on(0, 1) <= f.on(0, 2), "mixes different intervals"),
        (lambda f: f.on(0, 1) <= f.on(0, 1).derivative(), "values with slopes"),
        (lambda f: cp.NonNeg(f.on(0, 1)), "written with <="),
        (lambda f: f.on(1, 0), "a < b"),
        (lambda f: f.on(0, np.inf), "finite|inf"),
        (lambda f: f.integral([0, 1], [1, 2, 3]), "must match"),
        (lambda f: f.derivative(cp.Variable()), "as numbers"),
        (lambda f: cr.NetworkVariable(2).derivative([0, 0]), "needs one input"),
        (lambda f: cr.Problem(cp.Minimize(f.on(0, 1) + f.norm())).solve(), "belongs in a constraint"),
        (lambda f: cp.Problem(cp.Minimize(0), [f.on(0, 1) >= 0]).solve(), "cvxrelu.Problem"),
    ],
)
def test_refusals(build, message):
    f = cr.NetworkVariable(1)
    with pytest.raises(cr.InputError, match=message):
        cr.Problem(cp.Minimize(f.norm()), [build(f)]).solve()


STEPS = np.array([0, 1, 0.3, 0.2, 1.5, 1])


@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
@pytest.mark.parametrize("length", [1e-6, 1e9, 3e10])
def test_a_slope_is_judged_in_its_own_units(length):
    x, f = length * np.linspace(0, 1, 6), cr.NetworkVariable(1, skip=True, penalize_bias=False)
    objective = cp.Minimize(cp.sum_squares(f(x) - STEPS) + 0.01 * length * f.norm())
    problem = cr.Problem(objective, [f.derivative((x[1:] + x[:-1]) / 2) >= 0])
    assert problem.solve(max_rounds=2) >= 0.32875 * (1 - 1e-5)  # the optimum for every length
    assert problem.bound <= 0.32875 * (1 + 1e-6)


@pytest.mark.parametrize("limit", [-10, -np.inf])
def test_a_loose_limit_on_an_interval_far_from_0_changes_nothing(limit):
    x, f = 1e6 + np.arange(6.0), cr.NetworkVariable(1, skip=True, penalize_bias=False)
    objective = cp.sum_squares(f(x) - STEPS) + 0.05 * f.norm()
    problem = cr.Problem(cp.Minimize(objective), [f.on(x[0], x[-1]) >= limit])
    assert problem.solve(tol=1e-7) == pytest.approx(solved(objective).value, rel=1e-6)


def test_a_very_short_integral_keeps_its_digits():
    f, width = cr.NetworkVariable(1, skip=True, penalize_bias=False), 2.0**-20
    problem = solved(f.norm(), [f([-1, 1]) == 0, f.integral(0, width) == width])
    # The kink is at the middle of the integral, to first order in its width.
    assert problem.value == pytest.approx(2 / (1 - width / 4), rel=1e-6)
    assert f.integral(0, width).value == pytest.approx(width, rel=1e-7)


@pytest.mark.slow
def test_a_limit_on_the_slope_may_end_where_the_derivative_is_fixed():
    f = cr.NetworkVariable(1, skip=True, penalize_bias=False)
    constraints = [
        f([0, 1]) == [1, 0],
        f.derivative(2) == 0,
        f.on(0, 2).derivative() <= 0,
        f.integral(1, 2) == 0,
    ]
    problem = solved(f.norm(), constraints, max_rounds=3)
    assert problem.value == pytest.approx(1, rel=1e-6)
    assert problem.bound <= 1 + 1e-9
