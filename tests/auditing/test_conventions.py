"""Each tool is trained to convergence, and must be stationary for the problem that the audit names."""

import warnings

import numpy as np
import pwlf
import pytest
from sklearn.neural_network import MLPClassifier, MLPRegressor

import cvxrelu as cr
from cvxrelu.experiments.problems import few_terms, five_points
from enumeration import least_error


def trained(model, x, y, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.set_params(random_state=0).fit(x[:, None], y, **options)


def by_sgd(x, y, steps, **options):
    patient = {"max_iter": steps, "tol": 0, "n_iter_no_change": steps}
    return trained(MLPRegressor(hidden_layer_sizes=(12,), solver="sgd", **patient, **options), x, y)


@pytest.mark.slow
def test_several_outputs_are_summed():
    x = np.linspace(-1, 1, 50)
    y = np.outer(np.maximum(x + 2, 0), [1, -2, 0.5]) + np.array([0, 1, 2])
    report = cr.audit(by_sgd(x, y, 3000, alpha=1, learning_rate_init=0.03), x, y)
    assert report.settings.alpha == pytest.approx(0.02)
    assert report.verdict == "within tolerance"


@pytest.mark.slow
def test_a_small_last_batch_raises_alpha():
    x = np.random.default_rng(0).permutation(np.linspace(-1, 1, 205))
    y = np.maximum(x - 0.2, 0)
    model = by_sgd(x, y, 4000, alpha=0.02, learning_rate_init=0.1, shuffle=False)
    # The model is far from optimal for the alpha that its reported loss suggests.
    assert cr.audit(model, x, y, 2 * 0.02 / 205).suboptimality[0] > 0.1
    # The tolerance is loose because gradient steps of a fixed size come no closer to the optimum.
    report = cr.audit(model, x, y, tol=1e-3)
    assert report.settings.alpha == pytest.approx(2.05e-3)
    assert report.verdict == "within tolerance"


@pytest.mark.parametrize("classes", [2, 3])
def test_a_converged_classifier_is_close_and_one_stopped_early_is_not(classes):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 100)
    labels = np.array(["b", "a", "c"])[
        np.digitize(np.abs(x) + 0.3 * rng.normal(size=100), [0.8, 1.4][: classes - 1])
    ]
    weights = {"sample_weight": 1.0 + np.arange(100) % 2}
    good, bad = (
        trained(
            MLPClassifier((100,), solver="lbfgs", alpha=1, max_iter=steps, tol=1e-9), x, labels, **weights
        )
        for steps in (3000, 3)
    )
    report = cr.audit(good, x, labels, **weights)
    assert report.own_objective == pytest.approx(good.loss_, rel=1e-6)
    assert report.gap < 0.01
    assert report.summary.startswith(("optimal", "very slightly above", "close to optimal"))
    hasty = cr.audit(bad, x, labels, **weights)
    assert (hasty.suboptimality[0] > 0.1, hasty.summary[:16]) == (True, "far from optimal")
    assert 0 < hasty.insertion.gain <= hasty.objective - hasty.lower_bound


def test_a_poisson_perceptron():
    x = np.linspace(-1, 1, 60)
    y = np.random.default_rng(0).poisson(np.exp(3 * np.abs(x)))
    model = trained(MLPRegressor("poisson", (50,), solver="lbfgs", alpha=2, max_iter=2000, tol=1e-9), x, y)
    report = cr.audit(model, x, y)
    assert (report.own_objective, report.gap < 0.01) == (pytest.approx(model.loss_, rel=1e-6), True)


def test_a_broken_line_against_the_best_with_as_many_kinks():
    x = np.linspace(-1, 1, 12)
    y, model = np.sin(4 * x), pwlf.PiecewiseLinFit(x, np.sin(4 * x))
    squares, best = model.fit_with_breaks([-1, -0.7, 0.1, 1]), least_error(x, y, np.ones(12), 2)
    for report in (
        cr.audit(model, x, y),
        cr.audit((model.fit_breaks, model.predict(model.fit_breaks)), x, y, n_kinks=2),
    ):
        assert report.suboptimality == pytest.approx([1 - 24 * best / squares] * 2, rel=1e-6)
    assert cr.audit(model, x, y).own_objective == pytest.approx(squares)
    assert cr.audit(model, x, y, n_kinks=3).gap > report.gap


class Muggeo:
    """A stand-in that has the part of piecewise-regression's Fit that an audit uses."""

    best_muggeo, n_breakpoints = True, 1

    def get_params(self):
        return {"const": 0.2, "alpha1": -1.0, "beta1": 2.0, "breakpoint1": 0.2}


def test_a_piecewise_regression_fit():
    x = np.linspace(-1, 1, 12)
    assert cr.audit(Muggeo(), x, np.abs(x - 0.2) + 0.01 * np.sin(9 * x)).objective < 5e-5


X, Y = five_points()
TABLE = few_terms(20, 5)


@pytest.mark.parametrize(
    ("solve", "data"),
    [
        (lambda x, y: cr.fit(x, y, 0.01, loss="quantile", shape="convex", standardize=True), (X, Y)),
        (lambda x, y: cr.fit(x, y, 0.01, activation="squared", skip=True), (X, Y)),
        (lambda x, y: cr.fit(x, y, 0.01, loss="softmax"), (X, [0, 1, 2, 2, 0])),
        (lambda x, y: cr.fit(x, y, 0.01, interactions=1, loss="huber"), TABLE),
        (lambda x, y: cr.breakpoints(x, y, 1, flat="last", min_points=3), (X, Y)),
        (lambda x, y: cr.interpolate(x, y, standardize=True), (X, Y)),
        (cr.interpolation.max_margin, (X, Y > 0)),
    ],
)
def test_our_own_results_of_every_kind(solve, data):
    result = solve(*data)
    result.save("result.json")
    report = cr.audit("result.json", *data, tol=1e-5)
    assert (report.verdict, report.objective) == ("within tolerance", pytest.approx(result.objective))
    assert report.problem.startswith(result.describe())


def test_an_interpolant_of_other_data_is_refused():
    with pytest.raises(cr.InputError, match="misses this data"):
        cr.audit(cr.interpolate(X, Y), X, 2 * Y)


def test_with_many_inputs_the_report_has_an_estimate():
    X, y = few_terms(40, 12)
    with pytest.warns(cr.ConvergenceWarning):
        result = cr.fit(X, y, 0.05, proof_budget=1e7)
    report = cr.audit(result, X, y, proof_budget=1e7)
    assert report.suboptimality[0] <= report.estimated_gap < 0.01 < report.gap
    assert (report.summary[:8], "an estimate without proof" in str(report)) == ("probably", True)
