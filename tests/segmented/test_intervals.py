"""Intervals, bands and the test of no kink, against brute force and in small simulations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import cvxrelu as cr
from cvxrelu.segmented.inference import grid, profile

X = np.linspace(0, 1, 100)
HINGE = np.maximum(X - 0.5, 0)


def noise(seed, rho=0.0, rows=100):
    shocks = np.random.default_rng(seed).normal(size=rows + 50)
    return 0.1 * np.sqrt(1 - rho**2) * lfilter([1], [1, -rho], shocks)[50:]


def squares(y, *columns):
    table = np.column_stack([np.ones(len(y)), *columns])
    return np.sum((y - table @ np.linalg.lstsq(table, y)[0]) ** 2)


def test_without_a_kink_they_are_those_of_linear_regression():
    y = 2 * X + noise(0)
    result, line = cr.breakpoints(X, y, 0), stats.linregress(X, y)
    t = stats.t.ppf(0.95, 98)
    expected = line.slope + t * line.stderr * np.array([0, -1, 1])
    assert result.intervals(0.9).loc["slope 1"].tolist() == pytest.approx(expected)
    expected = line.intercept + t * line.intercept_stderr * np.array([-1, 1])
    assert result.band(0.0, 0.9) == pytest.approx(expected)


def test_the_ends_of_a_kinks_interval_are_equally_likely():
    y = HINGE + noise(1)
    estimate, low, high = cr.breakpoints(X, y, 1).intervals().loc["kink 1"]
    least, *ends = (squares(y, X, np.maximum(X - kink, 0)) for kink in (estimate, low, high))
    ratios = (np.array(ends) / least - 1) * 96
    assert ratios[0] == pytest.approx(ratios[1], rel=1e-3)
    assert stats.f.ppf(0.95, 1, 96) * 0.999 <= ratios[0] < 5.5
    assert high - estimate != pytest.approx(estimate - low, rel=0.01)


def test_the_statistic_of_the_test_is_the_likelihood_ratio():
    y = 0.3 * HINGE + noise(2)
    ratio = 100 * np.log(squares(y, X) / (200 * cr.breakpoints(X, y, 1).objective))
    assert cr.breakpoints(X, y, 0).test_no_kink().statistic == pytest.approx(ratio, rel=0.01)
    assert cr.breakpoints(X, HINGE + noise(2), 1).test_no_kink(draws=999).p_value == 0.001


def draw(setting, seed):
    rng = np.random.default_rng(seed + 1000)
    if setting == "poisson":
        exposure = rng.uniform(0.5, 2, 100)
        counts = rng.poisson(rng.gamma(exposure * np.exp(4 + HINGE) / 2, 2))
        return counts / exposure, {"loss": "poisson", "sample_weight": exposure}
    z = X + 0.5 * rng.normal(size=100)
    return {
        "plain": (4 + HINGE + noise(seed), {}),
        "covariate": (4 + HINGE + 0.3 * (z - z.mean()) + noise(seed), {"covariates": z}),
        "ar1": (4 + HINGE + noise(seed, 0.6), {"noise": "ar1"}),
    }[setting]


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    ["plain", *(pytest.param(each, marks=pytest.mark.slow) for each in ("covariate", "ar1", "poisson"))],
)
def test_80_percent_intervals_cover_about_as_often(setting):
    covered = []
    for seed in range(60):
        y, options = draw(setting, seed)
        result = cr.breakpoints(X, y, 1, **options)
        table, (low, high) = result.intervals(0.8)[:3], result.band(X[::11], 0.8)
        truths = np.array([0.5, 0, 1]), result.response(4 + HINGE[::11])
        covered.append(
            [
                np.mean((table.low <= truths[0]) & (truths[0] <= table.high)),
                np.mean((low <= truths[1]) & (truths[1] <= high)),
            ]
        )
    assert np.mean(covered, axis=0) == pytest.approx([0.81, 0.81], abs=0.11)


@pytest.mark.parametrize("rho", [0, pytest.param(0.6, marks=pytest.mark.slow)])
def test_p_values_of_a_line_are_uniform(rho):
    options = {"noise": "ar1"} if rho else {}
    fits = (cr.breakpoints(X, X + noise(seed, rho), 0, **options) for seed in range(100))
    values = [fit.test_no_kink(draws=199, seed=seed).p_value for seed, fit in enumerate(fits)]
    assert stats.kstest(values, "uniform").pvalue > 0.02


def test_correlated_noise_makes_false_kinks_only_if_it_is_called_independent():
    x = np.arange(144.0)
    draws = [x / 300 + noise(seed, 0.8, 144) for seed in range(3)]
    assert not any(cr.breakpoints(x, y).network.width for y in draws)
    assert any(cr.breakpoints(x, y, noise="independent").network.width for y in draws)
    assert cr.breakpoints(X, 3 * HINGE + noise(0, 0.6), noise="ar1").network.width == 1


def test_they_follow_the_units_and_the_order_of_the_rows_does_not_matter():
    y, order = HINGE + noise(3, 0.5), np.random.default_rng(0).permutation(100)
    plain = cr.breakpoints(X, y, 1, noise="ar1").intervals().to_numpy()
    moved = cr.breakpoints(2000 + 50 * X[order], 1e6 * y[order], 1, noise="ar1").intervals().to_numpy()
    assert (moved[0] - 2000) / 50 == pytest.approx(plain[0], abs=1e-4)
    assert moved[1:] * 50 / 1e6 == pytest.approx(plain[1:], abs=1e-4)


def test_dates_come_out_as_dates_and_counts_as_yearly_percent():
    days = pd.date_range("2000-01-01", periods=100, freq="MS")
    years = (days - days[50]).days.to_numpy() / 365.25
    counts = np.random.default_rng(0).poisson(1e4 * np.where(years < 0, 1.2, 0.9) ** years)
    table = cr.breakpoints(days, counts, 1, loss="poisson").intervals()
    assert (
        table.low["kink 1"] - pd.Timedelta(days=10) < days[50] < table.high["kink 1"] + pd.Timedelta(days=10)
    )
    assert table.estimate[["percent 1", "percent 2"]].tolist() == pytest.approx([20, -10], abs=0.3)


def test_proportions_count_their_trials_and_are_never_surer_than_binomial():
    shares = 1 / (1 + np.exp(-X))  # without any noise
    result = cr.breakpoints(X, shares, 0, loss="logistic", sample_weight=np.full(100, 40))
    table = np.column_stack([X**0, X])
    error = np.sqrt(np.linalg.inv(table.T * 40 * shares * (1 - shares) @ table)[1, 1])
    assert result.intervals().loc["slope 1"].tolist() == pytest.approx(
        1 + 1.984 * error * np.array([0, -1, 1]), abs=1e-3
    )


def test_the_band_is_continuous_at_close_kinks():
    result = cr.breakpoints(X, np.clip(X, 0.45, 0.55) * 8 + noise(0), 2)
    low, high = result.band((result.network.kinks[:, None] + [-1e-9, 1e-9]).ravel())
    assert (low[::2], high[::2]) == (pytest.approx(low[1::2], abs=1e-6), pytest.approx(high[1::2], abs=1e-6))


def test_with_two_kinks_each_end_is_where_the_other_kink_refitted_meets_the_threshold():
    y = np.clip(X, 0.4, 0.55) * 4 + noise(4)
    result = cr.breakpoints(X, y, 2, noise="independent")
    for end in result.intervals().loc["kink 1"][1:]:
        others = np.linspace(end + 0.01, 0.9, 200)
        least = min(squares(y, X, np.maximum(X - end, 0), np.maximum(X - other, 0)) for other in others)
        assert 3.7 < (least / (200 * result.objective) - 1) * 94 < 5.5


@pytest.mark.parametrize("options", [{"n_kinks": 2}, {"n_jumps": 2}, {"n_kinks": 2, "noise": "ar1"}], ids=str)
def test_the_shortcuts_for_many_rows_give_the_same_intervals(options, monkeypatch):
    x = np.linspace(0, 1, 1500)
    y = np.interp(x, [0, 0.3, 0.7, 1], [0, 1, 0, 0.5]) + 0.1 * np.random.default_rng(0).normal(size=1500)
    result = cr.breakpoints(x, y, **options)
    monkeypatch.setattr(profile, "_MAX_ROWS_TO_SIMULATE", 0)
    exact = result.intervals()
    monkeypatch.setattr(profile, "_MAX_ROWS_TO_REFIT", 0)
    monkeypatch.setattr(grid, "_ENTRIES_PER_BLOCK", 0)
    assert ((result.intervals() - exact).abs().max(axis=1) <= 0.01 * (exact.high - exact.low)).all()


def test_a_flat_segment_has_no_doubt():
    table = cr.breakpoints(X, HINGE + noise(0), 1, flat="first").intervals()
    assert table.loc["slope 1"].tolist() == [0, 0, 0]
    assert table.low["slope 2"] < 1 < table.high["slope 2"]


@pytest.mark.slow
def test_processes_and_saving_change_nothing():
    result = cr.breakpoints(X, np.abs(X - 0.3) - 2 * HINGE + noise(0, 0.3), 2, noise="ar1")
    result.save("saved.json")
    assert cr.load("saved.json").intervals(n_jobs=2).equals(result.intervals())
    assert cr.load("saved.json").test_no_kink(n_jobs=2) == result.test_no_kink()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cr.breakpoints(X, X > 0.5, 0, loss="hinge").band(X), "the hinge loss lacks"),
        (lambda: cr.breakpoints(X, HINGE, 1, shape="convex").test_no_kink(), "without a shape"),
        (lambda: cr.breakpoints(X, HINGE, 1).intervals(95), "such as 0.95"),
        (lambda: cr.breakpoints([0, 1, 2, 3], [1, 0, 1, 3], 1).intervals(), "more rows than"),
        (lambda: cr.breakpoints(X.round(1), HINGE, noise="ar1"), "one row for each x"),
        (lambda: cr.breakpoints(X, X > 0.5, noise="ar1", loss="hinge"), "not hinge"),
        (lambda: cr.breakpoints(X, HINGE, noise="ar2"), "noise must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(cr.InputError, match=message):
        call()
