"""Without a number for alpha, every entry point makes the same fit, which predicts well in any units."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss

import cvxrelu as cr
from cvxrelu.cli import main
from cvxrelu.core.notices import quietly
from cvxrelu.estimators import SparseReLUClassifier, SparseReLURegressor, SparseReLURegressorCV
from cvxrelu.fitting import choosing, criterion
from cvxrelu.fitting.observations import observation_numbers, observations_of

rng = np.random.default_rng


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def additive(rows=150, seed=0):
    X = pd.DataFrame(rng(seed).uniform(size=(rows, 2)) * [1, 500] + [0, 9000], columns=["a", "b"])
    truth = np.sin(6 * X.a) + np.abs(X.b - 9200) / 200
    return X, truth, (truth + 0.2 * rng(seed + 1).normal(size=rows)).rename("y")


def test_the_default_fit_does_not_depend_on_the_units():
    x = np.linspace(0, 1, 80)
    y = np.abs(x - 0.4) + 0.02 * rng(0).normal(size=80)
    plain, moved = cr.fit(x, y), cr.fit(900 + 100 * x, 7e4 + 1e3 * y)
    assert (plain.selection.method, plain.settings.skip, plain.settings.standardize) == ("gcv", True, True)
    assert rms(plain.predict(x) - np.abs(x - 0.4)) < 0.01
    assert (moved.predict(900 + 100 * x) - 7e4) / 1e3 == pytest.approx(plain.predict(x), abs=1e-5)


def test_a_number_or_an_option_overrules_the_defaults_of_a_choice():
    x = np.linspace(0, 1, 30)
    for result in (cr.fit(x, x**2, 1e-3), cr.fit(x, np.sin(9 * x), "bic", skip=False, standardize=False)):
        assert (result.settings.skip, result.settings.standardize) == (False, False)


def test_the_score_is_generalised_cross_validation():
    X, _, y = additive()
    result = cr.fit(X, y, interactions=1)
    freedom = 3 + result.network.width
    expected = np.mean((result.predict(X) - y) ** 2) / y.var(ddof=0) / (1 - 1.4 * freedom / 150) ** 2
    score = result.selection.scores[result.selection.alphas.index(result.alpha)]
    assert 2 * np.exp(score / 150) == pytest.approx(expected, rel=0.03)


def test_the_library_the_command_and_the_estimator_predict_alike(capsys):
    X, truth, y = additive()
    X.assign(y=y).to_csv("table.csv", index=False)
    assert main(["fit", "table.csv", "--interactions", "1", "--out", "fit.json"]) == 0
    capsys.readouterr()
    assert main(["predict", "fit.json", "table.csv", "--json"]) == 0
    ours = cr.fit(X, y, interactions=1).predict(X)
    assert json.loads(capsys.readouterr().out)["predictions"] == pytest.approx(ours, abs=1e-5)
    assert SparseReLURegressor(interactions=1).fit(X, y).predict(X) == pytest.approx(ours, abs=1e-5)
    assert rms(ours - truth) < 0.09


@pytest.mark.slow
def test_copies_of_rows_do_not_pass_for_evidence():
    x = np.linspace(0, 1, 60)
    y = np.sin(5 * x) + 0.3 * rng(0).normal(size=60)
    for rule in ("gcv", "cv"):
        alpha = cr.fit(x, y, rule).alpha
        assert cr.fit(x.repeat(4), y.repeat(4), rule).alpha == pytest.approx(alpha)
    assert SparseReLURegressorCV().fit(x.repeat(4)[:, None], y.repeat(4)).alpha_ == pytest.approx(alpha)
    numbers = observation_numbers(np.array([[2.0], [1], [2], [1], [1]]), np.array([5.0, 3, 5, 3, 4]))
    assert numbers.tolist() == [3, 0, 3, 1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": "bic"},
        pytest.param({"alpha": "bic", "penalty": "log", "gamma": 10}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_no_choice_stops_before_a_signal_that_needs_many_neurons(options):
    x = np.linspace(0, 1, 600)
    assert cr.fit(x, np.sin(20 * np.pi * x) + 0.1 * rng(0).normal(size=600), **options).rmse < 0.13


def test_noise_gets_a_line_after_a_short_search():
    result = cr.fit(np.arange(500), rng(0).normal(size=500))
    assert (result.network.width, len(result.selection.alphas) < 8) == (0, True)


def test_a_search_that_ends_at_its_own_limit_says_so(monkeypatch):
    monkeypatch.setattr(choosing, "_MAX_WIDTH", 3)
    x = np.linspace(0, 1, 100)
    result = cr.fit(x, np.sin(12 * x))
    result.save("fit.json")
    assert "a wider fit would predict better" in str(cr.load("fit.json").selection)


def test_a_fit_of_a_given_width_does_not_claim_to_be_the_best_of_that_width():
    x = np.linspace(0, 1, 60)
    result = cr.fit(x, np.sin(9 * x), max_width=3)
    for text in (repr(result), str(result.selection), result._repr_html_()):
        assert "other networks of this width can fit better" in text


def test_a_far_row_does_not_decide_the_cross_validation_of_counts():
    x = np.append(np.linspace(-1, 1, 30), 500)
    means = np.exp(2 + np.minimum(x, 1))
    result = cr.fit(x, rng(0).poisson(means), "cv", loss="poisson", folds=3)
    assert np.isfinite(result.selection.scores).all()


def test_proportions_can_be_cross_validated():
    dose = np.linspace(-2, 2, 16)
    truth = expit(2 * np.abs(dose) - 2)
    options = {"loss": "logistic", "trials": np.full(16, 400), "tol": 1e-3}
    successes, even = rng(0).binomial(400, truth), np.arange(0, 16, 2)
    for rule, folds in (("gcv", None), ("cv", [(even, even + 1), (even + 1, even)])):
        assert rms(cr.fit(dose, successes, rule, folds=folds, **options).predict(dose) - truth) < 0.06


def test_the_score_of_labels_is_close_to_leaving_each_row_out():
    X = rng(0).normal(size=(40, 2))
    y = rng(1).random(40) < expit(X[:, 0])
    spec = (result := cr.fit(X, y, 10.0, loss="logistic", skip=True)).spec()
    held_out = [
        LogisticRegression(C=1e9).fit(np.delete(X, k, 0), np.delete(y, k)).predict_proba(X[[k]])[0, 1]
        for k in range(40)
    ]
    score = criterion._leave_one_out_loss(spec, result.solution, observations_of(spec))
    assert score == pytest.approx(log_loss(y, held_out), rel=0.01)
    assert score > 1.08 * result.objective


def test_slopes_are_free_only_if_the_data_determine_them():
    x = np.linspace(-1, 1, 60)
    noisy = cr.fit(x, rng(0).random(60) < expit(2 * x), loss="logistic", tol=1e-3)
    separable = cr.fit(x, x > 0.1, loss="logistic", tol=1e-3)
    assert (noisy.settings.skip, separable.settings.skip, separable.settings.intercept) == (True, False, True)
    assert separable.error_rate == 0
    X = rng(0).normal(size=(20, 15))
    assert not cr.fit(X, X[:, 0] + rng(1).normal(size=20), interactions=1).settings.skip


@pytest.mark.slow
def test_the_default_classifier_is_not_overconfident_on_separable_classes():
    X = rng(0).normal(size=(3000, 8))
    y = rng(1).random(3000) < expit(3 * X.sum(axis=1))
    free, ridge = (LogisticRegression(C=C).fit(X[:60], y[:60]) for C in (1e9, 1))
    ours = SparseReLUClassifier(tol=1e-3, proof_budget=1).fit(X[:60], y[:60])
    assert free.score(X[:60], y[:60]) == 1
    losses = [log_loss(y[60:], each.predict_proba(X[60:])) for each in (ours, ridge, free)]
    assert losses[0] < 1.05 * losses[1] < losses[2]


@pytest.mark.slow
def test_an_additive_fit_of_a_real_table_is_no_worse_than_a_linear_one():
    X, y = load_diabetes(return_X_y=True)
    test, train = np.split(rng(0).permutation(len(y)), [88])
    linear = rms(LinearRegression().fit(X[train], y[train]).predict(X[test]) - y[test])
    with quietly():
        for rule in ("gcv", "cv"):
            assert (
                rms(cr.fit(X[train], y[train], rule, interactions=1).predict(X[test]) - y[test])
                < 1.001 * linear
            )


@pytest.mark.slow
def test_predictions_and_bands_are_on_the_scale_of_y_and_come_from_the_refit():
    x = np.linspace(-1, 1, 200)
    for loss, link, y in (
        ("logistic", expit, rng(0).random(200) < expit(5 * np.abs(x) - 2)),
        ("poisson", np.exp, rng(0).poisson(np.exp(2 * np.abs(x)))),
    ):
        result = cr.fit(x, y, 5e-3, loss=loss, skip=True, refit=True)
        assert result.predict(x) == pytest.approx(link(result.refitted(x)))
        assert result.predict(x, refitted=False) == pytest.approx(link(result.network(x)))
        low, high = result.band(x)
        assert ((low > 0) & (low < result.predict(x)) & (result.predict(x) < high)).all()


def test_each_column_takes_the_shape_that_follows_it(capsys):
    table = pd.DataFrame(rng(0).uniform(-1, 1, (80, 2)), columns=["a", "b"])
    table.assign(y=np.abs(table.b) - np.abs(table.a)).to_csv("table.csv", index=False)
    command = ["fit", "table.csv", "--interactions", "1", "--alpha", "1e-4", "--skip", "--json"]
    assert (
        main([*command, *["--shape-of", "a", "--shape", "concave", "--shape-of", "b", "--shape", "convex"]])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["rmse"] < 0.01
    assert (
        main([*command, *["--shape", "concave", "--shape-of", "a", "--shape-of", "b", "--shape", "convex"]])
        == 2
    )
    assert "each must come before" in capsys.readouterr().err


@pytest.mark.parametrize(
    "repeated", ["--alpha 1 --alpha 2", "--y year --y volume", "--loss huber --loss absolute"]
)
def test_an_option_that_is_given_twice_is_refused(repeated, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "data/nile.csv", *repeated.split()])
    assert "was given twice" in capsys.readouterr().err
