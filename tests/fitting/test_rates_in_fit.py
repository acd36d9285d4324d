"""`fit` takes counts with an exposure, successes with trials, and y on a log scale."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cvxrelu as cr
from cvxrelu.cli import main

X = np.linspace(-1, 1, 15)
SIZES = np.arange(300, 600, 20)
SUCCESSES = np.random.default_rng(0).binomial(SIZES, expit(2 * np.abs(X) - 1))


def test_an_exposure_is_a_weight_on_the_rate():
    given = cr.fit(X, SUCCESSES, 1e-3, loss="poisson", exposure=SIZES)
    assert (
        given.objective == cr.fit(X, SUCCESSES / SIZES, 1e-3, loss="poisson", sample_weight=SIZES).objective
    )


def test_successes_and_proportions_are_weighted_labels():
    weights = np.append(SUCCESSES, SIZES - SUCCESSES)
    labels = cr.fit(np.tile(X, 2), np.repeat([1, 0], 15), 1e-3, loss="logistic", sample_weight=weights)
    for y in (SUCCESSES, SUCCESSES / SIZES):
        assert cr.fit(X, y, 1e-3, loss="logistic", trials=SIZES).objective == pytest.approx(labels.objective)


def test_the_commands_bic_counts_the_trials(capsys):
    pd.DataFrame({"x": X, "cases": SUCCESSES, "n": SIZES}).to_csv("cases.csv", index=False)
    assert main(["fit", "cases.csv", "--trials", "n", "--json"]) == 0
    assert np.abs(json.loads(capsys.readouterr().out)["kinks"]).min() < 0.2


def test_a_log_scale_predicts_y_itself_and_is_saved_and_audited():
    y = np.exp(3 * np.abs(X))
    cr.fit(X, y, 1e-5, log=True, skip=True).save("fit.json")
    assert cr.load("fit.json").predict(X) == pytest.approx(y, rel=1e-2)
    assert cr.audit("fit.json", X, y).verdict == "within tolerance"
    cr.verify("fit.json")
