import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cvxrelu as cr
from cvxrelu.estimators import SparseReLUClassifier, SparseReLURegressor, SparseReLURegressorCV
from problems import read

# scikit-learn's checks use up to 30 inputs. A proof budget of 1 skips the proofs, which would otherwise be
# compiled once for each number of inputs.
QUICK = {"proof_budget": 1, "tol": 1e-2}


@parametrize_with_checks(
    [
        SparseReLURegressor(**QUICK),
        SparseReLURegressorCV(cv=2, max_width=1, **QUICK),
        SparseReLUClassifier(0.1, **QUICK),
    ]
)
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        check(estimator)


def test_the_regressor_is_a_standardised_fit():
    X, y = read("engel")
    model = SparseReLURegressor(1e-3, tol=1e-8).fit(X, y)
    assert model.result_.objective == pytest.approx(6.693393021e-2, rel=1e-8)
    np.testing.assert_allclose(
        model.predict(X), cr.fit(X, y, 1e-3, skip=True, standardize=True).network(X), rtol=1e-5
    )


def test_a_pipeline_in_a_grid_search_keeps_feature_names():
    table = pd.DataFrame({"dose": np.random.default_rng(0).uniform(0, 10, 60)})
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), SparseReLURegressor())
    search = GridSearchCV(pipeline, {"sparsereluregressor__alpha": [1, 1e-3]}, cv=3).fit(
        table, abs(table.dose - 4)
    )
    model = search.best_estimator_[-1]
    assert (model.alpha, list(model.feature_names_in_), model.result_.data.input_names) == (
        1e-3,
        ["dose"],
        ("dose",),
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table.rename(columns={"dose": "other"}))


def test_dates_count_in_days_whatever_their_unit():
    days = pd.date_range("2024-01-01", periods=20)
    model = SparseReLURegressor().fit(pd.DataFrame({"day": days.as_unit("s")}), np.arange(20))
    np.testing.assert_allclose(
        model.predict(pd.DataFrame({"day": days.as_unit("ns")})), np.arange(20), atol=1e-8
    )
    assert model.result_.segments()["from"][0] == days[0]


def test_cross_validation_with_groups():
    x = np.linspace(0, 1, 48)
    y = np.abs(x - 0.5) + 0.01 * np.random.default_rng(0).normal(size=48)
    model = SparseReLURegressorCV(cv=GroupKFold(3), refit=True).fit(x[:, None], y, groups=np.arange(48) % 6)
    assert model.alpha_ in model.result_.selection.alphas
    assert model.score(x[:, None], y) > 0.99


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_the_classifier_takes_any_two_labels(loss):
    x = np.linspace(-3, 3, 40)[:, None]
    labels = np.where(np.abs(x[:, 0]) < 1.2, "in", "out")
    model = SparseReLUClassifier(loss=loss).fit(x, labels)
    assert (model.predict(x).tolist(), hasattr(model, "predict_proba")) == (
        labels.tolist(),
        loss == "logistic",
    )


def test_a_loss_of_the_other_kind_is_refused():
    for model in (SparseReLURegressor(loss="hinge"), SparseReLUClassifier(loss="huber")):
        with pytest.raises(cr.InputError, match="loss"):
            model.fit([[0], [1]], [0, 1])


def test_durations_may_come_in_another_unit():
    seconds = np.arange(20).astype("m8[s]")[:, None]
    for form in (np.asarray, lambda column: pd.DataFrame({"t": column[:, 0]})):
        model = SparseReLURegressor().fit(form(seconds), np.arange(20.0))
        assert model.predict(form(seconds[7:8])) == pytest.approx([7])
        assert model.predict(form(seconds[7:8].astype("m8[ns]"))) == pytest.approx([7])
