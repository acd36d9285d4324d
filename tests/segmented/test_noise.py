"""The noise is chosen with the line, and outliers are named."""

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from scipy.special import expit

import cvxrelu as cr
from cvxrelu.cli import main
from cvxrelu.segmented.inference.intervals import Intervals
from cvxrelu.segmented.inference.kinds import Noise
from problems import read

X = np.linspace(0, 1, 120)


def drifting(rng):
    return lfilter([1], [1, -0.7], rng.normal(size=170))[50:]


# Each entry draws y about a straight line, and has the options and the kind of noise that suit it.
LINES = {
    "correlated": (lambda rng: X + drifting(rng), {}, "ar1"),
    "unequal": (lambda rng: X + rng.normal(size=120) * (0.05 + X**2), {}, "unequal"),
    "heavy tails": (lambda rng: X + rng.standard_t(3, 120), {}, "independent"),
    "sparse counts": (lambda rng: rng.poisson(0.08, 120), {"loss": "poisson"}, "independent"),
    "correlated counts": (
        lambda rng: rng.poisson(np.exp(4 + 0.2 * drifting(rng))),
        {"loss": "poisson"},
        "ar1",
    ),
    "overdispersed proportions": (
        lambda rng: rng.binomial(50_000, expit(X - 2 + 0.05 * rng.normal(size=120))),
        {"loss": "logistic", "trials": np.full(120, 50_000)},
        "independent",
    ),
}


@pytest.mark.parametrize("name", LINES)
def test_a_line_gets_no_kink_and_its_noise_is_recognised(name):
    draw, options, kind = LINES[name]
    result = cr.breakpoints(X, draw(np.random.default_rng(0)), **options)
    assert result.network.width == 0
    if name == "overdispersed proportions":
        # Noise in the log odds is a drift without correlation, so either kind describes it.
        assert abs(Intervals(result).model.noise.rho) < 0.2
    else:
        assert result.settings.noise == kind


@pytest.mark.slow
@pytest.mark.parametrize("name", LINES)
def test_false_alarms_are_rare_with_the_size_chosen_or_given(name):
    draw, options, _ = LINES[name]
    draws = [draw(np.random.default_rng(seed)) for seed in range(30)]
    assert sum(cr.breakpoints(X, y, **options).network.width > 0 for y in draws[:10]) <= 1
    assert sum(cr.breakpoints(X, y, 0, **options).test_no_kink(draws=199).p_value <= 0.05 for y in draws) <= 4


def test_a_given_size_keeps_its_fit_and_still_has_its_noise_chosen():
    y = 30 * np.abs(X - 0.4) + drifting(np.random.default_rng(1))
    chosen, plain = (cr.breakpoints(X, y, 1, noise=noise) for noise in ("auto", "independent"))
    assert (chosen.objective, chosen.describe()) == (plain.objective, "at most 1 kink, AR(1) noise")
    assert np.ptp(chosen.intervals().loc["kink 1"]) > 1.5 * np.ptp(plain.intervals().loc["kink 1"])


@pytest.mark.parametrize("counting", [0, 0.6])
def test_whitening_undoes_the_covariance_of_a_drift_with_counting_on_top(counting):
    rho, noise = 0.8, Noise(0.8, counting=counting)
    # This is the variance of the drift's own shocks for which those of the sum have variance 1.
    own = 1 + (rho * counting) ** 2 - counting * (1 + rho**2)
    covariance = own / (1 - rho**2) * toeplitz(rho ** np.arange(30)) + counting * np.eye(30)
    assert noise.whitened(noise.whitened(covariance).T) == pytest.approx(np.eye(30))
    assert noise.series(noise.whitened(covariance)) == pytest.approx(covariance)
    assert noise.log_determinant(30) == pytest.approx(np.linalg.slogdet(covariance)[1])


def test_the_noise_of_counting_does_not_dilute_the_correlation_of_the_rate():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(3 + 0.13 * lfilter([1], [1, -0.8], rng.normal(size=3000))))
    model = Intervals(cr.breakpoints(np.arange(3000), counts, 0, loss="poisson")).model
    assert np.corrcoef(counts[1:], counts[:-1])[0, 1] < 0.5
    assert model.noise.rho == pytest.approx(0.8, abs=0.05)


def test_a_drifting_rate_explains_why_large_counts_scatter_more():
    rng = np.random.default_rng(0)
    result = cr.breakpoints(X, rng.poisson(np.exp(3 + 5 * X + 0.2 * drifting(rng))), 0, loss="poisson")
    model = Intervals(result).model
    early, late = np.split(model.whitened(model.targets - model.values), 2)
    assert (result.settings.noise, late.std() / early.std()) == ("ar1", pytest.approx(1, abs=0.3))


def test_engel_has_no_kink():
    result = cr.breakpoints(*read("engel"))
    assert (result.network.width, result.settings.noise) == (0, "unequal")


def test_the_command_explains_an_estimate_at_the_end_of_its_interval_and_a_bend_without_a_kink(capsys):
    assert main(["breakpoints", "data/engel.csv"]) == 0
    printed = capsys.readouterr().out
    assert ("does not allow for this noise: slope 1" in printed, "some sign of a bend" in printed) == (
        True,
        True,
    )


def test_correlation_does_not_hide_a_kink_in_small_proportions():
    rng, age = np.random.default_rng(0), np.arange(28.0)
    trials = rng.integers(20_000, 90_000, 28)
    cases = rng.binomial(trials, expit(-7.3 + 0.25 * np.maximum(age - 12, 0)))
    result = cr.breakpoints(age, cases, loss="logistic", trials=trials)
    assert result.network.kinks == pytest.approx([12], abs=1)
    assert cr.plot.summary(result).axes[0].get_yscale() == "log"


def with_outlier(row):
    y = 8 * np.maximum(X - 0.6, 0) + 0.2 * np.random.default_rng(2).normal(size=120)
    return X[::-1], (y + 40 * (np.arange(120) == row))[::-1]


def test_an_outlier_does_not_capture_a_chosen_kink():
    x, y = with_outlier(0)
    result = cr.breakpoints(x, y)
    assert (result.outliers, result.network.kinks) == ((119,), pytest.approx([0.6], abs=0.03))
    assert result.objective == pytest.approx(cr.breakpoints(x[:-1], y[:-1], 1).objective)
    assert ("without 1 outlier" in result.describe(), "outlying rows 119" in repr(result)) == (True, True)


def test_a_given_kink_is_that_of_all_rows_but_its_interval_does_not_rest_on_the_outlier():
    result = cr.breakpoints(*with_outlier(0), 1)
    estimate, _, high = result.intervals().loc["kink 1"]
    assert (result.outliers, result.omits_outliers, estimate < 0.02, high > 0.6) == (
        (119,),
        False,
        True,
        True,
    )


def test_an_outlier_that_captures_nothing_stays_in_the_fit():
    y = X + 0.1 * np.random.default_rng(3).normal(size=120) + 5 * (np.arange(120) == 50)
    result = cr.breakpoints(X, y)
    assert (result.outliers, result.predict(X)) == ((50,), pytest.approx(np.polyval(np.polyfit(X, y, 1), X)))


@pytest.mark.parametrize("y", [np.abs(X - 0.5), 1.0 * (X > 0.3) + X, np.maximum(X, X[-3]), np.exp(9 * X)])
def test_corners_and_edges_are_no_outliers(y):
    assert cr.breakpoints(X, y + 1e-5 * np.random.default_rng(0).normal(size=120), 0).outliers == ()


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["huber", cr.losses.Quantile(0.75)], ids=str)
def test_robust_losses_have_intervals_that_wild_rows_do_not_widen(loss):
    rng = np.random.default_rng(0)
    y = 2 * np.abs(X - 0.5) + 0.1 * rng.normal(size=120) - 3 * (rng.uniform(size=120) < 0.15)
    result = cr.breakpoints(X, y, 1, loss=loss)
    table = result.intervals()
    assert ((table.low < [0.5, -2, 2]) & (table.high > [0.5, -2, 2])).all()
    assert table.high["kink 1"] - table.low["kink 1"] < 0.12
    assert result.test_no_kink(draws=99).p_value == 0.01
