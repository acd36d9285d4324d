"""A signal with many kinks or jumps is followed, and is not explained away as correlated noise."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import cvxrelu as cr
from cvxrelu.segmented.inference.fitted import model_of
from cvxrelu.segmented.inference.pattern import has_pattern

X = np.linspace(0, 1, 1000)


def noise(seed, rows=1000):
    return np.random.default_rng(seed).normal(size=rows)


@pytest.mark.parametrize("rows", [50, 1000])
@pytest.mark.parametrize("rho", [0, 0.7, 0.95, 1])
def test_drifting_noise_is_no_pattern(rho, rows):
    for seed in range(50):
        drift = lfilter([1], [1, -rho], noise(seed, rows))
        assert not has_pattern(X[:rows], drift + seed % 3 * noise(seed + 50, rows)), seed


@pytest.mark.parametrize(
    "signal",
    [np.sin(190 * X), np.sin(400 * X**2), 40 * X % 1 * 3, np.interp(X, X[::20], noise(1, 50))],
    ids=["sine", "chirp", "sawtooth", "zigzag"],
)
def test_a_signal_is_a_pattern(signal):
    assert has_pattern(X, signal + 0.1 * noise(0))


def test_the_order_of_rows_with_equal_x_is_no_pattern():
    assert not has_pattern(X[::10].repeat(10), np.sort(noise(0).reshape(100, 10)).ravel())


@pytest.mark.slow
def test_a_sine_of_many_cycles_is_followed():
    x = np.linspace(0, 1, 400)
    result = cr.breakpoints(x, np.sin(34 * np.pi * x) + 0.1 * noise(0, 400))
    assert (result.status, result.network.width, result.rmse < 0.13) == ("optimal", 34, True)


@pytest.mark.slow
def test_more_than_thirty_steps_are_found():
    levels = np.tile([0.0, 2], 18) + np.random.default_rng(0).uniform(size=36)
    result = cr.breakpoints(X[:360], levels.repeat(10) + 0.1 * noise(0, 360), max_kinks=0)
    assert (result.settings.n_jumps, result.settings.flat) == (35, "all")


@pytest.mark.slow
def test_a_wave_in_labels_is_followed_though_their_own_noise_remains():
    x = X[:200]
    labels = np.random.default_rng(0).uniform(size=200) < (chances := expit(4 * np.sin(60 * x)))
    result = cr.breakpoints(x, labels, loss="logistic", max_kinks=4, max_jumps=0)
    assert np.abs(result.predict(x) - chances).mean() < 0.1


@pytest.mark.slow
def test_noise_of_unequal_size_is_no_pattern():
    x = np.linspace(0, 1, 100)
    for seed in range(100):
        assert not model_of(cr.breakpoints(x, noise(seed, 100) * (0.1 + 3 * x**3), 0)).leaves_pattern, seed


def test_a_pattern_that_the_line_may_not_follow_is_named():
    x = X[:200]
    result = cr.breakpoints(x, np.sin(500 * x) + 0.1 * noise(0, 200), max_kinks=1, max_jumps=0)
    assert (result.network.width, result.choice.leaves_pattern) == (0, True)
    assert all("hold a pattern" in text for text in (repr(result), str(result.choice)))
    assert not cr.breakpoints(x, x + noise(0, 200), max_kinks=1, max_jumps=0).choice.leaves_pattern


@pytest.mark.parametrize("seed", range(3))
def test_a_season_does_not_hide_the_bends_of_a_trend(seed, tmp_path):
    month = np.arange(84)
    y = np.interp(month, [0, 30, 60, 83], [20, 23, 38, 35]) + 2 * np.sin(month * np.pi / 6) + noise(seed, 84)
    result = cr.breakpoints(month / 12, y)
    assert result.network.kinks == pytest.approx([2.5, 5], abs=0.5)
    assert result.choice.season == pytest.approx(1, rel=0.03)
    assert "give the exact period as a season" in repr(result)
    result.save(tmp_path / "saved.json")
    assert cr.load(tmp_path / "saved.json").choice == result.choice


def test_a_season_on_a_straight_line_buys_no_kink():
    month = np.arange(84)
    result = cr.breakpoints(month, 0.2 * month + 2 * np.sin(month * np.pi / 6) + noise(0, 84))
    assert (result.network.width, result.choice.season) == (0, None)
