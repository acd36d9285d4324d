"""The choice of a size, other losses and shapes, and what a result can do."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import cvxrelu as cr
import one_shot
from cvxrelu.cli import main
from cvxrelu.experiments.problems import five
from cvxrelu.losses import Absolute, Hinge, Huber, Logistic, Quantile, Squared
from problems import read


def test_as_a_continuous_line_the_nile_has_one_kink_and_two_are_nearly_tied():
    result = cr.breakpoints(*read("nile"), max_jumps=0, noise="independent")
    assert result.network.kinks == pytest.approx([1913])
    assert (result.choice.nearly_tied, result.choice.kinks) == ((2,), tuple(range(5)))
    assert 200 * result.choice.objectives[1] == pytest.approx(1833664.259)
    assert max(result.choice.gaps) < 1e-6


@pytest.mark.slow
def test_ten_noisy_points_on_a_line_rarely_earn_a_kink_but_a_hinge_does():
    x, noises = np.linspace(0, 1, 10), np.random.default_rng(0).normal(size=(60, 10))
    assert sum(cr.breakpoints(x, x + 0.1 * noise).network.width > 0 for noise in noises) <= 4
    assert sum(cr.breakpoints(x, abs(x - 0.45) + 0.02 * noise).network.width == 1 for noise in noises) >= 55


@pytest.mark.parametrize("size", [10, 30])
def test_an_outlier_buys_no_spike(size):
    x, rng = np.linspace(0, 1, 100), np.random.default_rng(0)
    draws = (x + 0.02 * (rng.normal(size=100) + size * (np.arange(100) == row)) for row in range(10, 100, 10))
    assert sum(cr.breakpoints(x, y).network.width > 0 for y in draws) <= 1


def test_max_kinks_tries_every_size_and_finds_what_pays_only_at_once():
    x = np.linspace(0, 1, 200)
    y = np.abs((10 * x) % 2 - 1) + 0.05 * np.random.default_rng(0).normal(size=200)
    result = cr.breakpoints(x, y, max_kinks=11)
    assert (result.choice.kinks, result.network.width) == (tuple(range(12)), 9)


def test_a_choice_that_time_cuts_short_says_so():
    with pytest.warns(cr.ConvergenceWarning, match="before the choice of the kinks was complete"):
        assert cr.breakpoints(*five(), time_limit=1e-9).choice.cut_short


def best_single_kink(x, y, loss, constraints):
    """One convex problem for each gap and each sign of the change of slope."""
    points, values = np.unique(x), []
    for ends in pairwise(points):
        for sign in (1, -1):
            line, changes = cp.Variable(2), sign * cp.Variable(2, nonneg=True)
            f = line[0] * x + line[1] + np.maximum(x[:, None] - ends, 0) @ changes
            slopes = cp.hstack([line[0], line[0] + cp.sum(changes)])
            values.append(one_shot.solve(cp.mean(loss.expression(cp, f, y)), constraints(slopes)))
    return min(values)


@pytest.mark.parametrize(
    ("loss", "options", "constraints"),
    [
        *((loss, {}, lambda _: []) for loss in (Huber(0.2), Absolute(), Quantile(0.8), Hinge(), Logistic())),
        (Squared(), {"shape": "increasing"}, lambda slopes: [slopes >= 0]),
        (Absolute(), {"shape": "concave"}, lambda slopes: [cp.diff(slopes) <= 0]),
        (Huber(0.2), {"shape": cr.Shape(slope=(-0.3, 0.4))}, lambda slopes: [slopes >= -0.3, slopes <= 0.4]),
    ],
    ids=lambda value: "" if callable(value) else str(value),
)
def test_one_kink_is_the_best_of_every_site(loss, options, constraints):
    rng = np.random.default_rng(3)
    x = rng.permutation(np.repeat(np.sort(rng.normal(size=10)), 3))
    y = np.abs(x - 0.2) + 0.4 * rng.normal(size=30)
    y = np.sign(y - np.median(y) + rng.normal(size=30)) if loss.classifies else y
    result = cr.breakpoints(x, y, 1, loss=loss, **options)
    best = best_single_kink(x, y, loss, constraints)
    assert result.objective == pytest.approx(best, rel=2e-6)
    assert (result.status, result.lower_bound <= best * (1 + 1e-7)) == (
        "best_found" if options else "optimal",
        True,
    )


@pytest.mark.parametrize("loss", ["huber", "absolute", Quantile(0.25)], ids=str)
def test_a_robust_loss_sees_through_outliers(loss):
    x, rng = np.linspace(0, 1, 120), np.random.default_rng(0)
    y = (
        np.interp(x, [0, 0.3, 0.7, 1], [0, 1, 0.2, 0.9])
        + 0.02 * rng.normal(size=120)
        + 3 * (np.arange(120) % 17 == 8)
    )
    assert cr.breakpoints(x, y, 2, loss=loss).network.kinks == pytest.approx([0.3, 0.7], abs=0.02)


@pytest.mark.parametrize("options", [{"flat": "last"}, {"flat": "both"}, {"min_points": 12}], ids=str)
def test_the_local_search_keeps_the_rules_and_finds_what_the_proof_does(options):
    """With a huge delta the Huber loss is least squares, but takes the other route."""
    x, y = five(60)
    exact, searched = (cr.breakpoints(x, y, 3, loss=loss, **options) for loss in ("squared", Huber(1e3)))
    assert searched.objective == pytest.approx(exact.objective, rel=1e-6)


def test_a_shape_that_the_best_fit_has_is_proved():
    x = np.linspace(0, 1, 40)
    y = np.minimum(x, 0.3 + 0.2 * x) + 0.01 * np.random.default_rng(0).normal(size=40)
    free, shaped = (cr.breakpoints(x, y, shape=shape) for shape in (None, ["increasing", "concave"]))
    assert (shaped.status, shaped.objective, shaped.network.width) == ("optimal", free.objective, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape", ["decreasing", "convex", cr.Shape(value=(0, 0.7), through=[(0, 0), (1.2, 0.5)])], ids=str
)
def test_any_other_is_kept_and_bounded_by_the_free_fit(shape):
    x, y = five(80)
    result = cr.breakpoints(x, y, 3, shape=shape)
    assert (result.status, result.certificate.epsilon < 1e-7) == ("best_found", True)
    assert result.lower_bound == pytest.approx(cr.breakpoints(x, y, 3).objective)
    assert result.objective < cr.breakpoints(x, y, 1, shape=shape).objective * (1 + 1e-9)


def test_counts_of_trials_and_proportions():
    age = np.arange(20.0, 46, 2)
    events = np.round(20_000 / (1 + np.exp(6.5 - 0.3 * np.maximum(age - 32, 0))))
    counts = np.append(events, 20_000 - events)
    labels = cr.breakpoints(np.tile(age, 2), np.repeat([1, 0], 13), loss="logistic", sample_weight=counts)
    shares = cr.breakpoints(age, events / 20_000, loss="logistic", sample_weight=np.full(13, 20_000))
    for result in (labels, shares):
        assert result.network.kinks == pytest.approx([32], abs=0.05)
    assert shares.objective == pytest.approx(labels.objective)
    assert cr.breakpoints(age, events / 20_000, loss="logistic").network.width == 0
    observed, fitted = cr.plot.summary(labels, Figure()).axes[0].lines[:2]
    assert observed.get_ydata() == pytest.approx(events / 20_000)
    assert fitted.get_ydata()[-1] == pytest.approx(events[-1] / 20_000, rel=0.01)


def test_the_starts_do_not_depend_on_the_workers():
    with joblib.parallel_config(backend="threading"):
        first, second = (cr.breakpoints(*five(60), 2, loss="absolute", n_jobs=jobs) for jobs in (1, 2))
    assert first.objective == second.objective


def test_a_result_saves_loads_predicts_and_exports():
    days = pd.Series(pd.date_range("2024-01-01", periods=30), name="day")
    y = np.abs(np.arange(30) - 9.0) + 0.01 * np.cos(np.arange(30) ** 2)
    result = cr.breakpoints(days, y)
    assert str(result.segments()["to"][0].round("D").date()) == "2024-01-10"
    result.save("fit.json")
    loaded = cr.load("fit.json")
    assert (loaded.choice, loaded.settings, loaded.status) == (result.choice, result.settings, "optimal")
    assert loaded.network(days) == pytest.approx(y, abs=0.02)
    assert cr.exports.to_ppoly(loaded.network)(19_732) == pytest.approx(0, abs=0.02)
    assert "at most 1 kink" in loaded._repr_html_()
    for refused in (cr.grid_problem, cr.plot.dual):
        with pytest.raises(cr.InputError):
            refused(loaded)
    with pytest.raises(cr.CannotCheckError, match="rests on a search"):
        cr.verify("fit.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_kinks": -1}, "n_kinks must be"),
        ({"n_kinks": 5000}, "at most 1000"),
        ({"n_kinks": 1, "max_kinks": 2}, "leave n_kinks out"),
        ({"min_points": 1}, "at least 2"),
        ({"flat": "left"}, "first, last, both"),
        ({"x": np.eye(4)}, "one column for x"),
        ({"x": [0, 1e-200, 1, 2]}, "make them equal"),
        ({"loss": "logistic"}, "labels or proportions"),
        ({"n_kinks": 0, "shape": cr.Shape(through=[(0, 0), (1, 1), (2, 0)])}, "may need more kinks"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(cr.InputError, match=message):
        cr.breakpoints(**{"x": [0, 1, 2, 3], "y": [0, 0.5, 2, 1]} | options)


def test_the_command(capsys):
    assert (
        main(
            [
                "breakpoints",
                "data/nile.csv",
                "--json",
                "--out",
                "fit.json",
                "--plot",
                "fit.png",
                "--segments",
                "lines.csv",
            ]
        )
        == 0
    )
    summary = json.loads(capsys.readouterr().out)
    assert (summary["kinks"], summary["jumps"], len(summary["segments"])) == ([], [1898.5], 2)
    assert pd.read_csv("lines.csv").to_dict("records") == [
        pytest.approx(each) for each in summary["segments"]
    ]
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    assert main(["predict", "fit.json", "data/nile.csv"]) == 0
    capsys.readouterr()
    assert main(["breakpoints", "data/nile.csv", "--kinks", "1", "--flat", "last", "--no-intervals"]) == 0
    assert capsys.readouterr().out.split()[-2] == "0"
    assert main(["breakpoints", "data/nile.csv", "--kinks", "2", "--loss", "absolute"]) == 0
    assert "the best found from several starts" in capsys.readouterr().out
    assert main(["breakpoints", "data/elnino.csv"]) == 2


def test_a_refit_with_one_input_is_the_best_of_its_size():
    x, y = five(200)
    refitted = cr.fit(x, y, max_width=7, refit=True, skip=True, standardize=True).refitted
    assert np.mean((refitted(x) - y) ** 2) / 2 == pytest.approx(cr.breakpoints(x, y, 7).objective, rel=1e-8)


@pytest.mark.parametrize(
    ("kinks", "options", "route"),
    [
        (2, {}, "dynamic-program"),
        (0, {"loss": "huber"}, "linear-fit"),
        (1, {"loss": "huber"}, "branch-and-bound"),
        (2, {"loss": "huber"}, "local-search"),
        (1, {"season": 0.25}, "branch-and-bound"),
        (1, {"season": 0.25, "loss": "huber"}, "branch-and-bound"),
        (2, {"season": 0.25}, "local-search"),
    ],
)
def test_the_route_names_what_ran(kinks, options, route):
    assert cr.breakpoints(*five(40), kinks, **options).route == route


def test_loading_and_predicting_import_neither_numba_nor_scipy():
    cr.breakpoints(*five(40), 1).save("fit.json")
    code = "import sys, cvxrelu; cvxrelu.load('fit.json').predict([0.5]); print(*sys.modules)"
    environment = os.environ | {"PYTHONPATH": str(Path(cr.__file__).parents[1])}
    loaded = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()
    assert not {"numba", "scipy"} & set(loaded)
