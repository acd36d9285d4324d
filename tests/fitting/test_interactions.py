"""Additive and pairwise networks, against one-shot cone programs, enumeration and `Problem`."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu.core import NetworkClass
from cvxrelu.estimators import SparseReLUClassifier, SparseReLURegressor
from cvxrelu.experiments.problems import few_terms
from cvxrelu.numerics import with_ones
from cvxrelu.oracles import Dual
from cvxrelu.problem import Options, Spec, atoms_for
from enumeration import enumerated
from problems import objective

KINDS = ["generic", "constant", "repeated", "collinear", "binary"]
FREE = [
    {},
    {"skip": True},
    {"intercept": True},
    {"penalize_bias": False},
    {"skip": True, "penalize_bias": False},
]


def table(kind, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3)).round(2)
    X[:, 2] = {"constant": 1.5, "repeated": X[:, 0], "collinear": 1 - 2 * X[:, 1], "binary": X[:, 2] > 0}.get(
        kind, X[:, 2]
    )
    X[-1] = X[0]
    return X, np.abs(X[:, 0]) + np.sin(2 * X[:, 1]) + X[:, 0] * X[:, 2] + 0.1 * rng.normal(size=rows)


def additive(X, **free):
    fitted, norms = zip(*(one_shot.network_values(x, **free) for x in X.T), strict=True)
    return sum(fitted), sum(norms)


def seen(network):
    return {tuple(np.flatnonzero(inner)) for inner in network.inner}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("size", "outputs", "penalize_bias"), [(1, 1, True), (1, 2, False), (2, 1, True), (2, 1, False)]
)
def test_the_peak_is_that_of_enumeration(kind, size, outputs, penalize_bias):
    points, groups = with_ones(table(kind, 8, size)[0]), tuple(combinations(range(3), size))
    q = np.random.default_rng(outputs).normal(size=(8, outputs)).squeeze()
    q -= q.mean(axis=0) * (not penalize_bias)
    varying = [group for group in groups if penalize_bias or np.ptp(points[:, group], axis=0).any()]
    true = max(enumerated(points[:, [*group, -1]], q, penalize_bias) for group in varying)
    networks = NetworkClass(penalize_bias=penalize_bias, interactions=groups)
    oracle = atoms_for(points, np.full(8, 1 / 8), outputs, networks).oracle(Options())
    pricing = oracle(Dual(q), 0.0)
    assert (
        true * (1 - 1e-12) <= oracle.prove(Dual(q), 0.0, pricing, true * (1 + 1e-6)).peak <= true * (1 + 1e-6)
    )
    assert oracle.prove(Dual(q), 0.0, pricing, true * (1 - 1e-6)).peak >= true * (1 - 1e-12)
    np.testing.assert_allclose(np.maximum(pricing.nodes @ points.T, 0) @ q, pricing.values, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("free", FREE, ids=str)
def test_the_additive_optimum_is_that_of_one_cone_program(kind, free):
    X, y = table(kind, 14, len(free))
    weights = np.arange(14) % 3 + 1.0
    fitted, norm = additive(X, **free)
    optimum = one_shot.solve(weights / weights.sum() @ cp.square(fitted - y) / 2 + 0.01 * norm)
    result = cr.fit(X, y, 0.01, interactions=1, sample_weight=weights, **free)
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, rel=2e-6))
    assert result.lower_bound <= optimum * (1 + 1e-7)
    assert max(map(len, seen(result.network))) == 1
    own = objective(
        result.network, X, y, 0.01, weights=weights, penalize_bias=free.get("penalize_bias", True)
    )
    assert own == pytest.approx(result.objective)


@pytest.mark.parametrize("loss", ["huber", "absolute", "logistic", "hinge", "poisson"])
@pytest.mark.parametrize("solver", ["CLARABEL", "grid"])
def test_every_loss(loss, solver):
    X, y = table("binary", 20, 0)
    y = {"logistic": np.sign(y - 0.7), "hinge": np.sign(y - 0.7), "poisson": np.abs(y).round()}.get(loss, y)
    result = cr.fit(
        X, y, 0.02, interactions=1, intercept=True, loss=loss, method="grid" if solver == "grid" else "auto"
    )
    fitted, norm = additive(X, intercept=True)
    optimum = one_shot.solve(cp.mean(result.settings.loss_function.expression(cp, fitted, y)) + 0.02 * norm)
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, rel=3e-6))
    assert result.lower_bound <= optimum * (1 + 1e-6)


def test_all_inputs_together_are_the_plain_fit():
    X, y = table("generic", 20, 0)
    plain, whole = (cr.fit(X[:, :2], y, 0.01, interactions=each) for each in (None, 2))
    assert (whole.objective, whole.settings) == (plain.objective, plain.settings)


@pytest.mark.slow
def test_groups_equal_a_problem_with_a_network_for_each():
    X, y = table("generic", 25, 1)
    for groups in ([[0], [1], [2]], [[0, 2], [1]]):
        parts = [cr.NetworkVariable(len(group), skip=True) for group in groups]
        total = sum(f(X[:, group]) for f, group in zip(parts, groups, strict=True))
        apart = cr.Problem(cp.Minimize(cp.sum_squares(total - y) / 50 + 0.01 * sum(f.norm() for f in parts)))
        f = cr.NetworkVariable(3, skip=True, interactions=groups)
        joint = cr.Problem(cp.Minimize(cp.sum_squares(f(X) - y) / 50 + 0.01 * f.norm()), [f.norm() <= 100])
        result = cr.fit(X, y, 0.01, skip=True, interactions=groups)
        assert [apart.solve(), joint.solve()] == pytest.approx([result.objective] * 2, rel=3e-6)
        assert joint.result.settings.interactions == result.settings.interactions
        assert cr.grid_problem(result).solve(solver="CLARABEL") == pytest.approx(result.objective, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "log", "gamma": 3},
        {"penalty": "log", "loss": "huber", "skip": True, "alpha": 0.003},
        {"solver": "newton"},
        {"solver": "proximal", "tol": 0.3},
        {"alpha": "bic", "skip": True, "refit": True},
        {"start": cr.Network([[1, 2, 3]], [0], [1], slope=[1, 1, 1])},
    ],
    ids=str,
)
def test_no_route_leaves_the_groups(options):
    X, y = table("generic", 80, 2)
    result = cr.fit(X, y, **{"alpha": 0.02, "interactions": [[0, 2], [1]], "tol": 1e-4} | options)
    assert result.status in ("optimal", "locally_optimal", "stationary")
    for network in filter(None, (result.network, result.refitted)):
        assert {(0, 2)} <= seen(network) <= {(0, 2), (0,), (1,), (2,), ()}


def test_several_outputs_and_classes():
    X, y = table("generic", 30, 3)
    both = cr.fit(X, np.column_stack([y, 0 * y]), 0.01, interactions=1)
    assert (both.status, both.objective) == (
        "optimal",
        pytest.approx(cr.fit(X, y, 0.01, interactions=1).objective, 2e-6),
    )
    classes = cr.fit(X, np.digitize(y, [0, 1]), 0.02, interactions=1, loss="softmax", intercept=True)
    assert classes.status == "optimal"
    np.testing.assert_allclose(
        classes.contributions(X, output=2).sum(axis=1), classes.network(X)[:, 2], atol=1e-12
    )


@pytest.mark.parametrize("method", ["auto", "grid"])
def test_shapes_of_terms(method):
    X, y = table("generic", 20, 4)
    terms = [one_shot.network_values(x, skip=True) for x in X.T]
    constraints = []
    for index, sign in ((0, 1), (1, -1)):
        x, rows = np.unique(X[:, index], return_index=True)
        slopes = cp.diff(terms[index][0][rows]) / np.diff(x)
        constraints += [slopes >= 0.1] if sign > 0 else [cp.diff(slopes) <= 0]
    fitted, norm = map(sum, zip(*terms, strict=True))
    optimum = one_shot.solve(cp.sum_squares(fitted - y) / 40 + 0.01 * norm, constraints)
    shapes = {0: cr.Shape(slope=(0.1, None)), 1: "concave"}
    result = cr.fit(X, y, 0.01, skip=True, interactions=1, shape=shapes, method=method)
    assert result.status == "optimal"
    assert optimum * (1 - 1e-6) <= result.objective <= optimum * 1.02  # it binds between the points too
    assert result.objective > 1.1 * cr.fit(X, y, 0.01, skip=True, interactions=1).objective
    assert result.segments(input=0).slope.min() >= 0.1 - 1e-6
    assert np.diff(result.segments(input=1).slope).max(initial=0) <= 1e-6
    assert "slope >= 0.1 in x0, concave in x1" in result.describe()


def test_the_shape_of_a_term_is_that_of_one_input_where_the_others_are_idle():
    X, y = table("constant", 30, 5)
    alone = cr.fit(X[:, 1], y, 0.01, skip=True, shape="increasing", penalize_bias=False)
    beside = cr.fit(
        X[:, :0:-1], y, 0.01, skip=True, shape={1: "increasing"}, interactions=1, penalize_bias=False
    )
    assert max(alone.lower_bound, beside.lower_bound) <= min(alone.objective, beside.objective) * (1 + 1e-7)
    assert beside.status == "optimal"


def frame(rows=120):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "dose": rng.uniform(0, 10, rows),
            "site": rng.choice(["b", "=a", "c"], rows),
            "age": rng.uniform(20, 60, rows),
        }
    )
    return X, np.abs(X.dose - 4) + X.site.map({"=a": 0, "b": 2, "c": -1}) + 0.1 * X.age


def test_a_table_with_labels_and_a_covariate():
    X, y = frame()
    result = cr.fit(X, y, 1e-6, skip=True, standardize=True, interactions=[["dose"]])
    assert repr(result).endswith("; additive in dose)")
    assert result.coefficients().to_dict() == pytest.approx({"site=b": 2, "site=c": -1, "age": 0.1}, abs=1e-4)
    np.testing.assert_allclose(result.segments(input="dose").slope.iloc[[0, -1]], [-1, 1], atol=1e-3)
    assert result.terms().loc["dose", "neurons"] == result.network.width
    result.save("fit.json")
    loaded, new = cr.load("fit.json"), X[X.site == "c"][["age", "site", "dose"]]
    assert (loaded.settings, loaded.data.categories) == (result.settings, result.data.categories)
    np.testing.assert_allclose(loaded.predict(new), y[new.index], atol=1e-3)
    with pytest.raises(cr.InputError, match="label 'd', which the fit did not see"):
        loaded.predict(new.assign(site="d"))


def test_a_categorical_of_numbers_is_a_category_only_with_interactions():
    X, y = frame()
    X["site"] = X.site.map({"=a": 1, "b": 2, "c": 3}).astype("category")
    assert cr.fit(X, y, 1, skip=True, interactions=1).data.input_names == ("dose", "site=2", "site=3", "age")
    assert cr.fit(X[["site"]], y, 1, skip=True).data.input_names == ("site",)


def test_estimators_take_names_and_labels():
    X, y = frame()
    model = SparseReLURegressor(1e-4, interactions=[["dose"], ["age"]], shape={"age": "increasing"}).fit(X, y)
    np.testing.assert_allclose(model.predict(X[:3]), y[:3], atol=0.01)
    assert (model.n_features_in_, model.result_.terms().index[0]) == (3, "dose")
    assert SparseReLUClassifier(1e-3, interactions=2).fit(X, y > 7).score(X, y > 7) > 0.95


@pytest.mark.parametrize("interactions", [1, 2, 3])
def test_the_terms_sum_to_the_prediction(interactions):
    X, y = few_terms(60, 8, pairs=True)
    X = 10 + X[:, :4] * [1, 10, 100, 1000]
    result = cr.fit(X, y, 0.02, skip=True, standardize=True, interactions=interactions, tol=0.1)
    parts, terms = result.contributions(X), result.terms()
    np.testing.assert_allclose(result.contributions(2 * X).sum(axis=1), result.predict(2 * X), atol=1e-9)
    np.testing.assert_allclose(parts[terms.index].var() / parts.var().sum(), terms.share, atol=1e-9)
    np.testing.assert_allclose(parts[terms.index].mean(), 0, atol=1e-9)
    assert (terms.neurons.sum(), terms.inputs.map(len).max()) == (result.network.width, interactions)


def test_a_pairwise_fit_of_an_additive_function_has_small_pair_terms():
    X, y = few_terms(400, 5)
    terms = cr.fit(X, y, 3e-3, skip=True, interactions=2, tol=1e-2).terms()
    assert terms.index[0] == "x0"
    assert terms.share[terms.inputs.map(len) == 2].sum() < 0.05


def test_a_path():
    fits = cr.path(*table("generic", 30, 0), n_alphas=4, skip=True, interactions=1)
    assert (fits.widths[0], fits.widths[-1] > 5, {each.status for each in fits}) == (0, True, {"optimal"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interactions": 0}, "at least 1"),
        ({"interactions": True}, "at least 1"),
        ({"interactions": "dose"}, "groups of columns such as"),
        ({"interactions": [0, 1]}, "groups of columns such as"),
        ({"interactions": [["dose", "weight"]]}, "no column 'weight'"),
        ({"interactions": [[-1]]}, "no column -1"),
        ({"interactions": [["dose"], ["site"]]}, "'age' is in no group"),
        ({"interactions": 1, "shape": "convex"}, "name the column"),
        ({"interactions": 2, "shape": {"dose": "convex"}}, "interactions=1"),
        ({"shape": {"dose": "convex"}}, "interactions=1"),
        ({"interactions": 1, "shape": {"site": "convex"}}, "is a category"),
        ({"interactions": 1, "shape": {"dose": cr.Shape(value=(0, 1))}}, "only up to a constant"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(cr.InputError, match=message):
        cr.fit(*frame(20), 1e-3, **options)


def test_limits():
    with pytest.raises(cr.InputError, match="166,167,000 groups"):
        cr.fit(np.eye(2, 1000), [0, 1], interactions=3)
    with pytest.raises(cr.InputError, match="101 different labels"):
        cr.fit(pd.DataFrame({"id": [f"n{n}" for n in range(101)]}), np.arange(101))


@pytest.mark.slow
def test_without_a_proof_the_search_goes_on_and_beats_a_trained_network():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))
    y = np.sin(2 * X[:, 0]) + np.abs(X[:, -1]) + 0.1 * rng.normal(size=200)
    with pytest.warns(cr.ConvergenceWarning, match="interactions=2"):
        result = cr.fit(X, y, 1e-2, penalize_bias=False)
    assert result.status == "proof_limit"
    assert result.objective < 0.082539  # that of an MLPRegressor with 300 neurons
    assert result.estimated_gap < 1e-5


@pytest.mark.parametrize("order", [["dose", "arm"], ["arm", "dose"]])
def test_a_slope_that_the_data_do_not_tell_has_no_shape(order):
    X = pd.DataFrame(
        {"dose": np.repeat([0.0, 1, 3], 4), "arm": np.repeat(list("abc"), 4), "t": np.arange(12) % 4}
    )
    options = {"skip": True, "interactions": [["dose"], ["t"]]}
    with pytest.raises(cr.InputError, match="'dose' is a linear function of the others"):
        cr.fit(X[[*order, "t"]], -X.dose, 0.01, shape={"dose": "increasing"}, **options)
    assert cr.fit(X[[*order, "t"]], X.t**2, 0.01, shape={"t": "increasing"}, **options).status == "optimal"


def test_a_subset_keeps_the_range_of_a_shape_and_a_fold_may_lose_it():
    X = np.column_stack([np.random.default_rng(0).normal(size=40), np.arange(40) == 3])
    options = {"interactions": 1, "shape": {1: "increasing"}, "skip": True}
    assert Spec.checked(X, X[:, 0], **options).subset(3).data.inputs[:, 1].max() == 1
    assert cr.fit(X, X[:, 0] ** 2, "cv", folds=2, max_width=3, **options).status == "optimal"
