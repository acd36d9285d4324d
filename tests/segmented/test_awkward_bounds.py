"""What the bound of `breakpoints` covers in awkward cases: one allowed site, huge counts, outliers and rates."""

import numpy as np
import pytest

import cvxrelu as cr

pytestmark = pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")


@pytest.mark.parametrize("seed", range(3))
def test_a_kink_with_only_one_allowed_site_is_proved(seed):
    x = np.repeat(np.arange(5.0), 3)
    y = np.random.default_rng(seed).poisson(3 + 3 * np.abs(x - 2))
    result = cr.breakpoints(x, y, 1, min_points=3, loss="poisson", noise="independent")
    assert result.status == "optimal"
    assert result.network.kinks == pytest.approx([2])


def test_rare_failures_among_very_many_trials_keep_their_digits():
    failures, trials = np.array([1.0, 4, 2, 7, 3, 5]), np.full(6, 1e9)
    result = cr.breakpoints(
        np.arange(6), trials - failures, 0, trials=trials, loss="logistic", noise="independent"
    )
    weights = result.data.weights[result.data.targets < 0]
    assert weights == pytest.approx(failures / trials.sum(), rel=1e-14, abs=0)


def test_a_model_only_file_says_that_the_bound_leaves_an_outlier_out():
    x = np.arange(40.0)
    y = np.abs(x - 20) / 10 + 0.1 * np.random.default_rng(0).normal(size=40) + 30 * (x == 37)
    cr.breakpoints(x, y).save("model.json", data=False)
    assert "without 1 outlier" in cr.load("model.json").describe()


def test_rates_are_audited_on_their_own_problem():
    x, rng = np.arange(20.0), np.random.default_rng(0)
    counts, exposure, trials = rng.poisson(10 + x), rng.uniform(1, 3, 20), np.full(20, 60)
    rates = cr.breakpoints(x, counts, 1, loss="poisson", exposure=exposure)
    assert cr.audit(rates, x, counts, exposure=exposure).verdict == "within tolerance"
    with pytest.raises(cr.InputError, match="give the exposure"):
        cr.audit(rates, x, counts)
    shares = cr.fit(x / 20, counts, 1e-3, loss="logistic", trials=trials)
    assert cr.audit(shares, x / 20, counts, trials=trials).verdict == "within tolerance"
