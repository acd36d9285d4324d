"""Counts with an exposure, successes with trials, y on a log scale, and the proofs of their losses."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import cvxrelu as cr
from cvxrelu.cli import main
from cvxrelu.segmented.fixed_kinks import FixedKinks
from cvxrelu.segmented.inference.intervals import Intervals

YEARS = np.arange(1995.0, 2025)
TREND = np.log(1.1) * np.minimum(YEARS - 2010, 0) + np.log(0.95) * np.maximum(YEARS - 2010, 0)


def counts():
    rng = np.random.default_rng(0)
    people = np.round(np.geomspace(4e6, 5e5, 30))
    return rng.poisson(rng.gamma(people * 1e-3 * np.exp(TREND) / 4, 4)), people


def test_an_exposure_gives_the_trend_of_the_rate_whatever_it_is_given_per():
    events, people = counts()
    results = [cr.breakpoints(YEARS, events, 1, loss="poisson", exposure=people)]
    results += [
        cr.breakpoints(YEARS, per * events / people, 1, loss="poisson", sample_weight=people)
        for per in (1, 1e5)
    ]
    average = 100 * np.expm1((TREND[-1] - TREND[0]) / 29)
    for result in results:
        found = result.intervals().estimate[["kink 1", "percent 1", "percent 2", "average percent"]]
        assert found.tolist() == pytest.approx([2010, 10, -5, average], abs=0.7)
    means = results[0].predict(YEARS) * people
    pearson = np.sum((events - means) ** 2 / means) / 26
    assert [Intervals(each).model.dispersion for each in results] == pytest.approx([pearson] * 3, rel=1e-4)


def test_labels_may_be_text_as_in_fit():
    x = np.linspace(0, 10, 80)
    cured = np.random.default_rng(0).random(80) < expit(np.abs(x - 5) - 2)
    named = cr.breakpoints(x, pd.Series(np.where(cured, "yes", "no"), name="cured"), 1, loss="logistic")
    assert (named.data.target_name, named.data.classes) == ("cured=yes", ("no", "yes"))
    assert named.objective == cr.breakpoints(x, cured, 1, loss="logistic").objective


def test_successes_and_proportions_are_the_same_and_covariates_get_odds_ratios():
    trials, treated = np.full(30, 5000), np.arange(30) % 2
    successes = np.random.default_rng(0).binomial(trials, expit(TREND + np.log(2) * treated))
    options = {"loss": "logistic", "trials": trials, "covariates": pd.DataFrame({"treated": treated})}
    first, second = (cr.breakpoints(YEARS, y, 1, **options) for y in (successes, successes / trials))
    assert (first.status, first.objective) == ("optimal", pytest.approx(second.objective))
    _, low, high = first.intervals().loc["odds ratio of treated"]
    assert 1.85 < low < 2 < high < 2.15


def test_the_command_gives_percent_changes_on_a_log_scale_and_predicts_y_itself(capsys):
    y = np.exp(3 + TREND + 0.01 * np.random.default_rng(0).normal(size=30))
    pd.DataFrame({"year": YEARS, "sales": y}).to_csv("sales.csv", index=False)
    assert main(["breakpoints", "sales.csv", "--log", "--segments", "lines.csv", "--out", "fit.json"]) == 0
    lines = pd.read_csv("lines.csv")
    assert lines.percent.tolist() == pytest.approx([10, -5], abs=0.2)
    assert ((lines.percent_low < lines.percent) & (lines.percent < lines.percent_high)).all()
    assert (lines.average_percent_low < lines.average_percent).all()
    capsys.readouterr()
    assert main(["predict", "fit.json", "sales.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["predictions"] == pytest.approx(y, rel=0.04)
    assert cr.load("fit.json").predict(YEARS) == pytest.approx(y, rel=0.04)


def test_the_command_takes_an_exposure_and_exits_0(capsys):
    events, people = counts()
    pd.DataFrame({"year": YEARS, "events": events, "people": people}).to_csv("events.csv", index=False)
    assert main(["breakpoints", "events.csv", "--exposure", "people", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["status"], found["kinks"]) == ("optimal", pytest.approx([2010], abs=0.5))


@pytest.mark.parametrize("scale", ["rate", "probability", "log"])
def test_the_band_is_on_the_scale_of_y_and_holds_the_prediction(scale):
    events, people = counts()
    options = {
        "rate": {"loss": "poisson", "exposure": people},
        "probability": {"loss": "logistic", "trials": people},
        "log": {"log": True},
    }
    result = cr.breakpoints(YEARS, events / people if scale == "log" else events, 1, **options[scale])
    (low, high), predicted = result.band(YEARS, 0.999), result.predict(YEARS)
    assert ((low < predicted) & (predicted < high)).all()
    assert ((low < 1e-3 * np.exp(TREND)) & (high > 1e-3 * np.exp(TREND)) & (high < 2 * low)).all()
    assert np.shape(result.band(2000.0)) == (2,)


def least_deviance(x, labels, kink):
    """Return twice the least logistic loss with a given kink, by a general optimiser."""
    table = np.column_stack([x**0, x, np.maximum(x - kink, 0)]) * (2 * labels - 1)[:, None]

    def loss(coefficients):
        return np.logaddexp(0, -table @ coefficients).sum(), -expit(-table @ coefficients) @ table

    return 2 * minimize(loss, np.zeros(3), jac=True, options={"gtol": 1e-8}).fun


@pytest.mark.parametrize("seed", [0, *(pytest.param(each, marks=pytest.mark.slow) for each in (1, 2))])
def test_intervals_on_nearly_separable_labels_are_not_too_narrow(seed):
    x = np.linspace(-1, 1, 60)
    labels = 1.0 * (np.random.default_rng(seed).uniform(size=60) < expit(25 * (np.abs(x) - 0.5)))
    result = cr.breakpoints(x, labels, 1, loss="logistic")
    _, low, high = result.intervals().loc["kink 1"]
    least = 120 * result.objective
    likely = [kink for kink in x[1:-1:2] if least_deviance(x, labels, kink) < least + 3.8]
    assert low <= min(likely) < max(likely) <= high
    assert all(
        least_deviance(x, labels, end) > least + 3.8 for end in (low - 1e-3, high + 1e-3) if abs(end) < x[-3]
    )


@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
def test_a_solver_that_errs_cannot_make_a_bound_false(monkeypatch):
    x, rng = np.linspace(0, 1, 12), np.random.default_rng(0)
    y, solve = rng.poisson(5 + 20 * np.abs(x - 0.5)), FixedKinks.with_multipliers
    optima = {loss: cr.breakpoints(x, y, 1, loss=loss) for loss in ("poisson", "absolute", "huber")}

    def careless(*arguments):
        return tuple(part * rng.uniform(0.7, 1.6, len(part)) for part in solve(*arguments))

    monkeypatch.setattr(FixedKinks, "with_multipliers", careless)
    for loss, optimum in optima.items():
        assert optimum.status == "optimal"
        assert cr.breakpoints(x, y, 1, loss=loss).lower_bound <= optimum.objective


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": [1, 1, 1]}, 'goes with loss="poisson"'),
        ({"loss": "poisson", "exposure": [1, 0, 1]}, r"y\[1\] is 2"),
        ({"loss": "poisson", "exposure": [1, -1, 1]}, "must not be negative"),
        ({"loss": "logistic", "trials": [5, 5]}, "trials has 2 rows"),
        ({"loss": "logistic", "trials": [5, 5, 2]}, r"y\[2\] is 3"),
        ({"log": True}, "needs y above 0"),
        ({"log": True, "loss": "poisson"}, "scale of its own"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(cr.InputError, match=message):
        cr.breakpoints([0, 1, 2], [0, 2, 3], **options)
