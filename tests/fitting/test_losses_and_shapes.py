import itertools
import json
import warnings
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu.cli import main
from cvxrelu.experiments.problems import five_points, square
from cvxrelu.losses import Absolute, Hinge, Huber, Logistic, Quantile, Squared
from problems import ONE_OUTPUT_LOSSES, plain_fit, random_problem, read, values

MODELS = {
    Squared(): lambda f, y: cp.square(f - y) / 2,
    Huber(0.2): lambda f, y: cp.huber(f - y, 0.2) / 2,
    Absolute(): lambda f, y: cp.abs(f - y),
    Quantile(0.8): lambda f, y: cp.abs(f - y) / 2 + 0.3 * (y - f),
    Logistic(): lambda f, y: cp.logistic(-cp.multiply(y, f)),
    Hinge(): lambda f, y: cp.pos(1 - cp.multiply(y, f)),
}
SHAPES = [
    cr.Shape(increasing=True),
    cr.Shape(decreasing=True),
    cr.Shape(convex=True),
    cr.Shape(concave=True),
    cr.Shape(slope=(-0.5, 0.8)),
    cr.Shape(value=(0.1, 0.6)),
    cr.Shape(through=[(0.1, 0.3), (2.5, -1)]),
    cr.Shape(increasing=True, concave=True, value=(None, 0.5), through=[(-0.2, 0.1)]),
    cr.Shape(convex=True, concave=True),
    cr.Shape(value=(0, None), slope=(None, 1)),
    cr.Shape(increasing=True, decreasing=True),
]


def targets(loss, y):
    """Labels that no line separates, rates, or y as it is."""
    if loss.name == "poisson":
        return np.abs(y)
    return np.where(np.arange(len(y)) % 3 == 1, -1.0, 1.0) if loss.classifies else y


def demands(shape, grid, f):
    """The shape at the points of a grid, which holds those that it passes through."""
    slopes = cp.diff(f) / np.diff(grid)
    constraints = [f[int(np.searchsorted(grid, x))] == y for x, y in shape.through]
    constraints += [slopes >= 0] * shape.increasing + [slopes <= 0] * shape.decreasing
    constraints += [cp.diff(slopes) >= 0] * shape.convex + [cp.diff(slopes) <= 0] * shape.concave
    for quantity, (low, high) in ((slopes, shape.slope), (f, shape.value)):
        constraints += [] if low is None else [quantity >= low]
        constraints += [] if high is None else [quantity <= high]
    return constraints


def assert_has_shape(network, shape, x):
    ends = np.append(x, [point[0] for point in shape.through])
    fine = np.linspace(ends.min(), ends.max(), 1001)
    for constraint in demands(
        shape.__class__(**{**vars(shape), "through": ()}), fine, cp.Constant(values(network, fine))
    ):
        assert np.max(constraint.violation()) < 1e-6
    for point, height in shape.through:
        assert values(network, [point]) == pytest.approx(height, abs=1e-7)


@pytest.mark.parametrize("loss", MODELS, ids=repr)
def test_each_dual_is_the_least_value_by_brute_force(loss):
    f = np.linspace(-30, 30, 60001)
    for y in np.array([[-1.0], [1.0]]):
        np.testing.assert_allclose(
            loss.value(f, y), MODELS[loss](cp.Constant(f), y + 0 * f).value, atol=1e-12
        )
        low, high = (np.clip(side, -3, 3).item() for side in loss.limits(y))
        for s in np.linspace(low, high, 7):
            assert loss.dual(np.array([s]), y) == pytest.approx((loss.value(f, y) + s * f).min(), abs=1e-6)
        if loss != Squared():  # beyond the limits it falls without end
            assert all(
                np.argmin(loss.value(f, y) + s * f) in (0, len(f) - 1) for s in (low - 0.01, high + 0.01)
            )


def test_the_engel_references():
    options = {"alpha": 1e-3, "skip": True, "standardize": True}
    for extra, optimum in (
        ({"loss": Quantile(0.9)}, 5.22577815e-2),
        ({"loss": Huber(0.5), "shape": "increasing"}, 5.49305687e-2),
    ):
        result = plain_fit(*read("engel"), **options, **extra)
        assert result.status == "optimal"
        assert result.objective == pytest.approx(optimum, rel=1e-6)
        assert result.lower_bound <= optimum * (1 + 1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_random_losses_against_the_one_shot_socp(seed):
    x, y, alpha, options = random_problem(100 + seed)
    loss, x, alpha = list(MODELS)[1 + seed % 5], x.round(3), 10 * alpha
    y, weights = targets(loss, y), options.pop("sample_weight")
    result = cr.fit(x, y, alpha, loss=loss, sample_weight=weights, **options)
    fitted, norm = one_shot.network_values(x, **options)
    optimum = one_shot.solve(result.data.weights @ MODELS[loss](fitted, y) + alpha * norm)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, rel=2e-6, abs=2e-8)
    assert result.lower_bound <= optimum * (1 + 1e-7) + 1e-8


@pytest.mark.parametrize("seed", range(33))
def test_a_shape_holds_between_the_points_and_is_optimal(seed):
    rng = np.random.default_rng(seed)
    shape, loss, x = (
        SHAPES[seed % 11],
        list(MODELS)[seed % 6],
        np.sort(rng.choice(np.arange(-20, 21) / 10, 9)),
    )
    y = targets(loss, np.sin(2 * x) + 0.3 * rng.normal(size=9))
    free = [{}, {"skip": True}, {"intercept": True}, {"skip": True, "penalize_bias": False}][seed % 4]
    result = cr.fit(x, y, 1e-2, loss=loss, shape=shape, **free)
    assert result.status == "optimal"
    assert_has_shape(result.network, shape, x)
    assert result.network.width <= 16

    # With the shape at the points of a fine grid only, the optimum is a little lower. Joining that
    # solution's values by lines gives a network with the shape, whose cost is higher by O(h^2).
    ends = np.append(x, [point[0] for point in shape.through])
    grid = np.arange(round(20 * ends.min()), round(20 * ends.max()) + 1) / 20
    fitted, norm = one_shot.network_values(grid, **free)
    misfit = cp.mean(MODELS[loss](fitted[np.searchsorted(grid, x)], y))
    relaxed = one_shot.solve(misfit + 1e-2 * norm, demands(shape, grid, fitted))
    assert (
        relaxed * (1 - 1e-6) - 1e-8 <= result.objective <= relaxed + 4e-4 * 1e-2 * norm.value + 2e-6 * relaxed
    )


def test_a_shape_at_the_data_alone_would_be_too_cheap():
    x, y, f = np.array([-2.0, -1, 1, 2]), np.array([1.0, 0, 0, 1]), cr.NetworkVariable(1, skip=True)
    at_the_data = cr.Problem(cp.Minimize(cp.sum_squares(f(x) - y) / 8 + 1e-3 * f.norm()), [f(x) >= 0]).solve()
    result = cr.fit(x, y, 1e-3, skip=True, shape=cr.Shape(value=(0, None)))
    assert f.value(0) < -0.9
    assert result.network(np.linspace(-2, 2, 401)).min() > -1e-9
    assert (result.status, round(1 - at_the_data / result.lower_bound, 2)) == ("optimal", 0.29)


def test_a_shape_is_in_the_callers_units():
    x, y = read("engel")
    shape = cr.Shape(slope=(0.1, 0.5), value=(None, 1500), through=[(0, 100)])
    result = plain_fit(x, y, shape=shape, standardize=True)
    assert result.status == "optimal"
    assert result.certificate.epsilon < 1e-6
    fine = np.linspace(0, x.max(), 500)
    slopes = np.diff(result.network(fine)) / np.diff(fine)
    assert (slopes.min(), slopes.max(), result.network(0)) == pytest.approx((0.1, 0.5, 100))


def test_the_miss_of_a_shape_is_measured():
    hat = cr.Network([1, 1], [0, -1], [1, -3])  # 0, 0, 1, -1 at -1, 0, 1, 2
    for options, miss in (
        ({"increasing": True}, 2),
        ({"decreasing": True}, 1),
        ({"convex": True}, 3),
        ({"concave": True}, 1),
        ({"value": (-0.25, 2)}, 0.75),
        ({"through": [(0.5, 0)]}, 0.5),
        ({"slope": (-2, 1)}, 0),
    ):
        assert cr.Shape(**options).violation(hat, -1, 2) == pytest.approx(miss)


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_is_below_an_optimum_known_exactly(seed):
    """With alpha large, the absolute loss is least at the median, far from the origin too."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=8), rng.normal(size=8) + 10.0**seed
    result = cr.fit(x, y, 10, loss="absolute", intercept=True)
    middle = Fraction(np.sort(y)[4])
    optimum = sum(abs(Fraction(value) - middle) for value in y) / 8
    assert optimum * Fraction(1 - 1e-6) < Fraction(result.lower_bound) <= optimum


@pytest.mark.slow
@pytest.mark.parametrize("loss", list(MODELS)[1:], ids=repr)
def test_losses_with_two_inputs(loss):
    X, f = np.random.default_rng(0).normal(size=(10, 2)), cr.NetworkVariable(2, intercept=True)
    y = targets(loss, np.abs(X).sum(axis=1))
    result = cr.fit(X, y, 2e-2, loss=loss, intercept=True)
    other = cr.Problem(cp.Minimize(cp.mean(MODELS[loss](f(X), y)) + 2e-2 * f.norm())).solve(tol=1e-4)
    assert result.status == "optimal"
    assert other * (1 - 1.1e-4) <= result.lower_bound <= other


@pytest.mark.slow
def test_a_concave_penalty_is_sparser_and_keeps_the_shape():
    x = np.linspace(-1, 1, 50)
    options = {"alpha": 1e-4, "skip": True, "loss": Huber(0.01), "shape": "increasing"}
    convex, sparse = plain_fit(x, x**3, **options), plain_fit(x, x**3, penalty="log", gamma=2, **options)
    assert (sparse.status, sparse.network.width < convex.network.width / 3) == ("stationary", True)
    assert_has_shape(sparse.network, cr.Shape(increasing=True), x)
    misfit = Huber(0.01).value(values(sparse.network, x), x**3).mean()
    assert sparse.objective == pytest.approx(
        misfit + 1e-4 * np.log1p(2 * np.abs(sparse.network.outer)).sum() / 2
    )
    assert 0 < sparse.lower_bound < sparse.objective < convex.objective


def test_the_concave_bound_is_below_every_single_neuron():
    """On one point the best network is one neuron, found here by brute force."""
    c = np.linspace(0, 3, 300001)
    optimum = (np.abs(c * 5**0.5 - 4) + 0.5 * np.log1p(c)).min()
    result = cr.fit([2], [4], 0.5, loss="absolute", penalty="log", gamma=1)
    assert 0.99 * optimum < result.lower_bound <= optimum
    assert result.objective == pytest.approx(optimum, rel=1e-4)


def test_labels_are_kept_and_not_standardised():
    x = np.linspace(100, 200, 41)
    inside = np.abs(x - 150) < 21
    result = plain_fit(x, inside, loss="logistic", standardize=True, intercept=True)
    assert (result.status, result.error_rate) == ("optimal", 0)
    assert ((result.network(x) > 0) == inside).all()


CHOICES = {
    "loss": ONE_OUTPUT_LOSSES,  # the softmax has tests of its own
    "shape": [None, "increasing", cr.Shape(convex=True, value=(-2, 2), through=[(0, 0.1)])],
    "penalty": ["l1", "mixed_log", "mcp"],
    "free": [{}, {"skip": True}, {"intercept": True}, {"penalize_bias": False}],
    "standardize": [False, True],
    "sample_weight": [None, [1, 2, 0, 1, 3, 1]],
    "solver": ["CLARABEL", "newton", "proximal", "HIGHS", "SCS"],
    "alpha": ["given", "start", "bic", "cv", "max_width"],
    "refit": [False, True],
    "inputs": [1, 2],
    "outputs": [1, 2],
}


def refusal(case):
    """The words by which `fit` must refuse a case, as the manual lists them."""
    if case["loss"] == "squared" and case["shape"] is None:
        return "HIGHS" if case["solver"] == "HIGHS" and case["outputs"] > 1 else None
    reasons = {
        "y, for the .* loss|needs one output": case["outputs"] > 1,
        "solver (newton|proximal) cannot take": case["solver"] in ("newton", "proximal"),
        "shape needs one input": case["shape"] is not None and case["inputs"] > 1,
        "solver HIGHS cannot take": case["solver"] == "HIGHS" and case["loss"] in ("logistic", "poisson"),
    }
    return "|".join(words for words, applies in reasons.items() if applies) or None


def covering():
    """Choose greedily among random cases that work, until they cover every pair of choices that occurs."""
    rng, chosen = np.random.default_rng(0), []
    cases = [{name: each[rng.integers(len(each))] for name, each in CHOICES.items()} for _ in range(12_000)]
    cases = [case for case in cases if not refusal(case)]
    pairs = [set(itertools.combinations(map(str, case.items()), 2)) for case in cases]
    left = set().union(*pairs)
    while left:
        some = min(left)
        best = max((n for n, own in enumerate(pairs) if some in own), key=lambda n: len(pairs[n] & left))
        chosen.append(cases[best])
        left -= pairs[best]
    return chosen


def run(case):
    options = {name: case[name] for name in CHOICES if name not in ("free", "alpha", "inputs", "outputs")}
    X = np.column_stack([[-1.5, -1, 0, 0.25, 1, 2], [1, -1, 0.5, 2, 0, -0.5]])[:, : case["inputs"]]
    y = targets(cr.losses.kind_of(case["loss"]), np.array([0.7, -0.3, -0.3, 0.4, 0.9, 0.2]))
    y = np.column_stack([y, y[::-1]])[:, : case["outputs"]]
    start = cr.Network(np.ones((1, case["inputs"])), [0.3], np.ones((1, case["outputs"])))
    options |= (
        {"skip": False}
        | case["free"]
        | {"tol": 1e-3, "max_rounds": 2 if case["solver"] in ("proximal", "SCS") else 30}
    )
    options |= {
        "given": {"alpha": 0.03},
        "start": {"alpha": 0.03, "start": start},
        "bic": {"alpha": "bic"},
        "cv": {"alpha": "cv", "folds": 2, "max_width": 2},
        "max_width": {"max_width": 2},
    }[case["alpha"]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cr.ConvergenceWarning)
        return X, y, plain_fit(X, y, **options)


@pytest.mark.slow
def test_every_combination_that_cannot_work_is_refused_by_name():
    first, names = (
        {name: each[0] for name, each in CHOICES.items()},
        ("loss", "shape", "solver", "inputs", "outputs"),
    )
    for choice in itertools.product(*(CHOICES[name] for name in names)):
        if words := refusal(case := first | dict(zip(names, choice, strict=True))):
            with pytest.raises(cr.InputError, match=words):
                run(case)


@pytest.mark.parametrize("case", covering())
@pytest.mark.slow
def test_every_pair_of_the_other_options_is_honoured(case, monkeypatch):
    monkeypatch.setattr("cvxrelu.fitting.choosing._MAX_ALPHAS", 2)  # the options matter here, not the choice
    X, y, result = run(case)
    net, settings, scaling = result.solution, result.settings, result.scaling
    scaled = (
        (X - scaling.input_shift) / scaling.input_scale,
        (y - scaling.target_shift) / scaling.target_scale,
    )
    loss = {"huber": Huber(settings.delta or 1), "quantile": Quantile(0.5)}.get(case["loss"])
    loss = loss or cr.losses.kind_of(case["loss"])()
    misfit = loss.value(values(net, scaled[0]).reshape(y.shape), scaled[1]).sum(axis=1)
    norms = np.sqrt((net.inner**2).sum(axis=1) + settings.penalize_bias * net.bias**2)
    sizes = norms * np.linalg.norm(net.outer.reshape(net.width, y.shape[1]), axis=1)
    cost = cr.penalties.resolve(case["penalty"], settings.gamma, 1).value(sizes).sum()
    assert result.objective == pytest.approx(
        np.average(misfit, weights=case["sample_weight"]) + settings.alpha * cost
    )
    assert result.lower_bound <= result.objective
    assert (result.selection is None) == (case["alpha"] in ("given", "start"))
    assert (result.refitted is not None) == case["refit"]
    assert "skip" in case["free"] or not net.slope.any()
    assert case["free"] or not np.any(net.intercept)
    if case["shape"]:
        assert_has_shape(result.network, settings.shape, X)
        assert_has_shape(result.refitted or result.network, settings.shape, X)
    if case["solver"] == "CLARABEL":
        assert result.status in ("optimal", "locally_optimal", "stationary")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"loss": "l2"}, "loss must be one of squared"),
        (lambda: {"loss": Huber}, "such as Huber"),
        (lambda: {"loss": type("Mine", (Absolute,), {})()}, r"cvxrelu\.Problem"),
        (lambda: {"loss": Quantile(90)}, "between 0 and 1"),
        (lambda: {"loss": Huber(0)}, "delta"),
        (lambda: {"loss": "hinge"}, "for the hinge loss, must be -1 and 1"),
        (lambda: {"shape": "monotone"}, "one of increasing"),
        (lambda: {"shape": cr.Shape(slope=1)}, "slope must be a pair"),
        (lambda: {"shape": cr.Shape(value=(1, 0))}, "above its greatest"),
        (lambda: {"shape": cr.Shape(value=(np.nan, 0))}, "NaN"),
        (lambda: {"shape": cr.Shape(through=[1, 2, 3])}, "through must list points"),
        (lambda: {"shape": cr.Shape(increasing=True, through=[(0, 1), (1, 0)])}, "contradict"),
        (lambda: {"shape": cr.Shape(increasing=True, slope=(None, -1))}, "contradict"),
        (lambda: {"shape": cr.Shape(slope=(1, None), value=(0, 1))}, "contradict"),
        (lambda: {"shape": cr.Shape(through=[(0, 1), (0, 2)])}, "contradict"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(cr.InputError, match=message):
        plain_fit(*five_points(), **options())


def test_a_limit_still_returns_the_shape():
    x, y = read("engel")
    with pytest.warns(cr.ConvergenceWarning):
        result = cr.fit(
            x, y, 1e-5, loss="absolute", shape="increasing", standardize=True, max_rounds=0, tol=1e-12
        )
    assert_has_shape(result.network, cr.Shape(increasing=True), x)


@pytest.mark.slow
def test_the_command(capsys):
    arguments = [
        "fit",
        "data/engel.csv",
        "--alpha",
        "1e-3",
        "--skip",
        "--json",
        "--out",
        "out.json",
        "--plot",
        "out.png",
    ]
    assert main([*arguments, "--delta", "0.5", "--shape", "increasing"]) == 0
    assert json.loads(capsys.readouterr().out)["objective"] == pytest.approx(5.49305687e-2, rel=1e-6)
    assert main([*arguments, "--quantile", "0.9", "--max-value", "2000", "--through", "0", "-5"]) == 0
    loaded = cr.load("out.json")
    assert loaded.settings.shape == cr.Shape(value=(None, 2000), through=[(0, -5)])
    assert (loaded.settings.quantile, loaded.network(0)) == (0.9, pytest.approx(-5))
    assert main([*arguments, "--loss", "huber", "--quantile", "0.9"]) == 2
    assert "--quantile belongs to the quantile loss" in capsys.readouterr().err


def test_the_command_takes_weights_and_labels(capsys):
    table = np.column_stack([square(3), square(3).prod(axis=1) > 0, 1 + np.arange(9)])
    np.savetxt("in.csv", table, delimiter=",", header="a,b,label,w", comments="")
    assert (
        main(
            [
                "fit",
                "in.csv",
                "--alpha",
                "1e-3",
                "--weights",
                "w",
                "--loss",
                "hinge",
                "--json",
                "--tol",
                "1e-3",
                "--plot",
                "a.png",
            ]
        )
        == 0
    )
    direct = plain_fit(
        table[:, :2], table[:, 2], loss="hinge", sample_weight=table[:, 3], standardize=True, tol=1e-3
    )
    summary = json.loads(capsys.readouterr().out)
    assert (summary["objective"], summary["error_rate"]) == (direct.objective, 0)


@pytest.mark.parametrize("loss", ["squared", "hinge"])
def test_a_loose_bound_on_the_value_changes_nothing(loss):
    x = np.linspace(-1, 1, 20)
    y = np.abs(x) > 0.5
    tight, loose = (
        plain_fit(x, y, loss=loss, shape=cr.Shape(convex=True, value=(0, top))) for top in (None, 1e10)
    )
    assert (loose.status, loose.objective) == ("optimal", pytest.approx(tight.objective, rel=2e-6))


@pytest.mark.filterwarnings("ignore::cvxrelu.ScaleWarning")
@pytest.mark.parametrize("options", [{"shape": "increasing"}, {"loss": "absolute"}])
def test_trend_filtering_does_not_mind_calendar_years(options):
    x = np.arange(20.0)
    near, far = (
        plain_fit(x + shift, np.sin(x / 3), skip=True, penalize_bias=False, **options) for shift in (0, 1990)
    )
    assert (far.status, far.objective) == ("optimal", pytest.approx(near.objective, rel=2e-6))


@pytest.mark.slow
def test_no_more_neurons_than_points():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (25, 2))
    result = plain_fit(
        X, np.abs(X[:, 0]) + np.sin(3 * X[:, 1]) + 0.2 * rng.normal(size=25), loss="absolute", tol=1e-4
    )
    assert max(entry.width for entry in result.history) <= 26


@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
@pytest.mark.parametrize("weight", [1, 1e-12])
def test_one_huge_outlier_excuses_neither_a_gap_nor_a_miss(weight):
    x = np.linspace(-1, 1, 30)
    y, weights = np.sin(3 * x), np.ones(30)
    y[10], weights[10] = 1e13, weight
    shape = cr.Shape(increasing=True, value=(None, 1), through=[(0, 0.5)])
    result = cr.fit(x, y, 1e-3, loss=Huber(0.1), shape=shape, intercept=True, sample_weight=weights)
    assert result.network(0) == pytest.approx(0.5, abs=1e-3)
    assert result.status != "optimal" or result.lower_bound > 0.999 * result.objective


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_a_tiny_alpha_does_not_sink_a_classifier_below_the_floor(loss):
    x = np.linspace(-1, 1, 30)
    result = cr.fit(x, np.sin(7 * x) > 0, 1e-13, loss=loss)
    assert result.gap == pytest.approx(1 - result.lower_bound / result.objective)


def test_a_miss_is_seen_far_from_the_origin():
    hat = cr.Network([1, 1], [-1.7e12 - 10, -1.7e12 - 11], [1, -3])
    assert cr.Shape(convex=True).violation(hat, 1.7e12, 1.7e12 + 12) == pytest.approx(3)


@pytest.mark.parametrize(
    ("seed", "rows", "solver"), [(41, 50, None), (47, 50, None), (77, 50, None), (7, 20, "CLARABEL")]
)
def test_a_near_interpolant_without_skip_is_sparse(seed, rows, solver):
    """By Caratheodory's theorem an optimum needs at most one neuron for each row. The grids have hundreds."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, rows)
    y = np.sin(3 * x) + x + 0.2 * rng.normal(size=rows)
    result = cr.fit(x, y, 1e-5 if rows == 50 else 1e-4, loss="absolute", solver=solver)
    assert result.status == "optimal"
    assert result.network.width <= rows
