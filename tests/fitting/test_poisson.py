"""The Poisson loss, against decimal arithmetic, a model by hand and closed forms."""

import json
from decimal import Decimal, localcontext
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu.cli import main
from cvxrelu.estimators import SparseReLURegressor
from cvxrelu.losses import Poisson


def counts(size, level=1.0, seed=0):
    x = np.linspace(-1, 1, size)
    return x, np.random.default_rng(seed).poisson(level * np.exp(2 * np.abs(x - 0.3))).astype(float)


def test_the_dual_is_never_above_its_exact_value():
    rng = np.random.default_rng(0)
    y = 10 ** rng.uniform(-8, 12, 600) * (rng.random(600) < 0.9)
    s = np.minimum(y, rng.choice([-1, 1], 600) * (y + (y == 0)) * 10 ** rng.uniform(-12, 2, 600))
    with localcontext(prec=60):
        for slope, count, found in zip(*(map(Decimal, a) for a in (s, y, Poisson().dual(s, y))), strict=True):
            # The least of exp(f) - (y - s) f lies at exp(f) = y - s.
            least, shift = (m - m * m.ln() if m else 0 for m in (count - slope, count))
            assert 0 <= least - shift - found <= Decimal("1e-12") * (abs(slope) + abs(least - shift))


@pytest.mark.parametrize("free", [{}, {"skip": True}, {"intercept": True}, {"penalize_bias": False}])
@pytest.mark.parametrize("level", [0.3, 20])
def test_against_one_cone_program(free, level):
    x, y = counts(15, level)
    f, norm = one_shot.network_values(x, **free)
    least = np.mean(y - y * np.log(y + (y == 0)))
    optimum = one_shot.solve(cp.sum(cp.exp(f) - cp.multiply(y, f)) / 15 + 0.02 * norm) - least
    result = cr.fit(x, y, 0.02, loss="poisson", **free)
    accuracy = 1e-6 * optimum + 1e-8 * abs(
        least
    )  # of the cone program, whose terms are far larger than its value
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, abs=2 * accuracy))
    assert result.lower_bound <= optimum + accuracy


@pytest.mark.parametrize("level", [1e-9, 1, 1e9])
@pytest.mark.parametrize("size", [40, 2000])
def test_scaling_the_rates_scales_the_objective(level, size):
    x, y = counts(size)
    plain, scaled = (cr.fit(x, s * y, s * 0.01, loss="poisson", skip=True) for s in (1, level))
    assert (scaled.status, scaled.objective) == ("optimal", pytest.approx(level * plain.objective, rel=2e-6))


def test_an_exposure_is_a_weight_on_the_rate():
    x, y = counts(30)
    exposure = np.random.default_rng(1).uniform(1, 100, 30)
    result = cr.fit(
        x, y / exposure, 100, loss="poisson", intercept=True, sample_weight=exposure, standardize=True
    )
    assert result.response(result.network(x)) == pytest.approx(y.sum() / exposure.sum(), rel=1e-3)


@pytest.mark.parametrize("level", [1, 1e4])
def test_the_kink_is_chosen_and_found(level):
    x, y = counts(200, level)
    assert cr.breakpoints(x, y, loss="poisson").network.kinks == pytest.approx([0.3], abs=0.08)


def test_what_is_compared_with_y_is_the_mean_count(capsys):
    x, y = counts(60, 1e4)
    np.savetxt("counts.csv", np.column_stack([x, y]), delimiter=",")
    outputs = ["--json", "--out", "fit.json", "--plot", "fit.png"]
    assert main(["fit", "counts.csv", "--loss", "poisson", *outputs]) == 0
    assert json.loads(capsys.readouterr().out)["rmse"] == pytest.approx(cr.load("fit.json").rmse)
    assert cr.load("fit.json").rmse < 2 * np.sqrt(y.mean())
    assert Path("fit.png").exists()
    assert main(["predict", "fit.json", "counts.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["predictions"] == pytest.approx(y, rel=0.05)
    assert SparseReLURegressor(loss="poisson").fit(x[:, None], y).predict(x[:, None]) == pytest.approx(
        y, rel=0.05
    )
    assert cr.plot.fit(cr.load("fit.json")).lines[-2].get_ydata().max() == pytest.approx(y.max(), rel=0.05)


@pytest.mark.parametrize(
    ("y", "words"), [([1, -2, 0], "must not be negative"), ([0, 0, 0], "a count above 0")]
)
@pytest.mark.parametrize("solve", [cr.fit, cr.breakpoints])
def test_what_is_no_count_is_refused(solve, y, words):
    with pytest.raises(cr.InputError, match=words):
        solve([0, 1, 2], y, loss="poisson")
