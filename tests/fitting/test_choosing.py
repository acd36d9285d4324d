import json
import warnings
from dataclasses import replace

import joblib
import numpy as np
import pytest
from scipy import stats

import cvxrelu as cr
import one_shot
from cvxrelu.cli import main
from cvxrelu.experiments.problems import five_points, ripple, square
from problems import read, values

SPARSE = {"penalty": "log", "gamma": 10, "skip": True, "standardize": True}


def broken_line(knots, heights, seed=0, size=200, noise=0.02):
    x = np.linspace(0, 1, size)
    return x, np.interp(x, knots, heights) + noise * np.random.default_rng(seed).normal(size=size)


def tent(seed=0):
    return broken_line([0, 0.4, 1], [0, 1, 0.2], seed, size=40, noise=0.05)


def test_each_point_of_a_path_is_the_certified_optimum():
    x, y = five_points()
    fits = cr.path(x, y, n_alphas=6)
    assert (fits.widths[0], cr.fit(x, y, 0.9 * fits.values[0]).network.width) == (0, 1)
    assert [result.objective for result in fits] == pytest.approx(
        [one_shot.fit_optimum(x, y, a) for a in fits.values], rel=2e-6
    )
    assert all(result.status == "optimal" for result in fits)
    assert (np.diff(fits.errors) < 0).all()


def test_a_path_over_gamma():
    x = np.linspace(-1, 1, 40)
    fits = cr.path(x, x**2, 1e-4, gamma=[0, 0.1, 10], penalty="mixed_log", skip=True)
    assert [result.status for result in fits] == ["optimal", "locally_optimal", "locally_optimal"]
    assert (fits.values.tolist(), fits.widths[0] > fits.widths[1] > fits.widths[2]) == ([0, 0.1, 10], True)
    assert cr.plot.path(fits).lines[0].get_xdata().tolist() == fits.widths.tolist()


def test_a_path_warns_once():
    with pytest.warns(cr.ConvergenceWarning) as caught:
        cr.path(*five_points(), [1e-2, 1e-3], max_rounds=0)
    assert len(caught) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("knots", "heights"),
    [
        ([0, 0.25, 0.5, 0.75, 1], [0, 1, 0, 1, 0]),
        ([0, 1], [0, 1]),
        ([0, 0.45, 0.55, 1], [0, 0, 1, 1]),
        ([0, 0.6, 0.65, 0.7, 1], [0, 0.6, 1.1, 0.7, 1]),
    ],
)
def test_the_commands_default_finds_the_kinks(knots, heights, capsys):
    np.savetxt("in.csv", np.column_stack(broken_line(knots, heights, size=500)), delimiter=",")
    assert main(["fit", "in.csv", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["kinks"], summary["selected_by"]) == (pytest.approx(knots[1:-1], abs=0.01), "bic")


def test_the_bic_is_that_of_the_manual():
    x, y = tent()
    result = cr.fit(x, y, "bic", **SPARSE)

    def deviance(residuals):
        return -2 * stats.t.logpdf(residuals, *stats.t.fit(residuals, fdf=4, floc=0)).sum()

    gain = deviance(y - np.polyval(np.polyfit(x, y, 1), x)) - deviance(y - result.network(x))
    scores = result.selection.scores
    assert (
        result.network.width,
        scores[0] - scores[result.selection.alphas.index(result.settings.alpha)],
    ) == (1, pytest.approx(gain - 3 * np.log(41), abs=0.1))
    assert result.objective == pytest.approx(cr.fit(x, y, result.settings.alpha, **SPARSE).objective)


def test_an_outlier_buys_no_spike():
    assert cr.fit(*read("engel"), "bic", **SPARSE).network.width <= 2


def test_cross_validation_against_plain_fits_and_the_one_standard_error_rule():
    (x, y), rows = tent(), np.arange(40)
    folds = [(rows[rows % 3 != k], rows[rows % 3 == k]) for k in range(3)]
    result = cr.fit(x, y, "cv", folds=folds, standardize=False)
    alphas, scores, errors = map(
        np.array, (result.selection.alphas, result.selection.scores, result.selection.errors)
    )
    held_out = [
        np.mean((cr.fit(x[a], y[a], alphas[3], skip=True).network(x[b]) - y[b]) ** 2) / 2 for a, b in folds
    ]
    assert (scores[3], errors[3]) == pytest.approx(
        (np.mean(held_out), np.std(held_out, ddof=1) / 3**0.5), rel=0.02
    )
    assert (
        result.settings.alpha
        == alphas[scores <= scores.min() + errors[scores.argmin()]].max()
        > alphas[scores.argmin()]
    )
    assert result.status == "optimal"


def parallel_work(n_jobs):
    chosen = cr.fit(*tent(), "cv", folds=3, skip=True, solver="newton", n_jobs=n_jobs)
    sized = cr.fit(*tent(), max_width=3, refit=True, skip=True, solver="newton", n_jobs=n_jobs)
    pairs = cr.fit(*cr.experiments.problems.few_terms(60, 5), 0.02, interactions=2, n_jobs=n_jobs)
    return (
        chosen.selection,
        chosen.objective,
        pairs.objective,
        pairs.lower_bound,
        sized.refitted.nodes.tolist(),
    )


@pytest.mark.slow
def test_results_do_not_depend_on_the_workers():
    alone = parallel_work(None)
    assert parallel_work(2) == alone
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from distributed import Client, get_task_stream

        options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
        with Client(**options), get_task_stream() as stream, joblib.parallel_config(backend="dask"):
            assert parallel_work(2) == alone
    assert stream.data  # the cluster did the work


@pytest.mark.parametrize(("width", "theirs"), [(7, 1.0794e-2), (15, 2.721e-3)])
@pytest.mark.slow
def test_a_refit_of_a_given_size_matches_pwlf(width, theirs):
    x, y = ripple()
    result = cr.fit(x, y, max_width=width, skip=True, refit=True)
    assert max(result.network.width, result.refitted.width) <= width
    assert np.sqrt(np.mean((values(result.refitted, x) - y) ** 2)) <= 1.01 * theirs
    assert result.status == "optimal"


@pytest.mark.slow
@pytest.mark.parametrize("width", [0, 1, 4])
@pytest.mark.parametrize("options", [{}, {"penalty": "log"}, {"loss": "absolute", "skip": True}], ids=str)
def test_max_width_is_never_passed(width, options):
    result = cr.fit(*tent(), max_width=width, refit=True, **options)
    assert max(result.network.width, result.refitted.width) <= width
    assert width < 4 or result.rmse < 0.2


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "absolute"}, {"loss": "huber", "shape": "concave"}, {"standardize": True}],
    ids=str,
)
def test_a_refit_removes_the_shrinkage(options):
    x, y = broken_line([0, 0.437, 1], [0, 1, 0.2], size=30, noise=0)
    result = cr.fit(x, y, 3e-4, skip=True, refit=True, **options)
    assert result.objective == cr.fit(x, y, 3e-4, skip=True, **options).objective
    np.testing.assert_allclose(result.refitted(x), y, atol=1e-3 if "loss" in options else 1e-7)
    assert result.refitted.width <= result.network.width


def test_a_refit_with_two_inputs():
    X = square(6)
    y = np.maximum(X @ [1, 0.5] - 0.1, 0)
    result = cr.fit(X, y, 1e-2, refit=True, penalty="log")
    assert np.abs(result.refitted(X) - y).max() < 1e-4 < result.rmse


def test_many_rows_are_thinned_for_the_choice_only():
    x, y = broken_line([0, 0.3, 1], [0, 1, 0], size=12_000, noise=0.2)
    result = cr.fit(x, y, "bic", **SPARSE)
    assert (result.status, len(result.data.weights)) == ("locally_optimal", 12_000)
    assert result.network.kinks == pytest.approx([0.3], abs=0.01)


@pytest.mark.parametrize(
    "y", [[1.0], [1, 2], [1, 3, 2], [5] * 9, [0] * 9, np.arange(9), np.abs(np.arange(9) - 4)]
)
def test_a_choice_on_degenerate_data(y):
    result = cr.fit(np.arange(len(y)), y, "bic", **SPARSE)
    assert result.status.proved
    assert result.network.width == (len(y) == 9 and y[0] == 4)


def test_the_choice_and_the_refit_are_saved_and_drawn():
    result = cr.fit(*tent(), "bic", refit=True, skip=True)
    result.save("chosen.json")
    loaded = cr.load("chosen.json")
    assert (loaded.selection, loaded.refitted.outer.tolist()) == (
        result.selection,
        result.refitted.outer.tolist(),
    )
    assert cr.plot.summary(loaded).axes[3].get_ylabel() == "BIC"
    with pytest.raises(cr.InputError, match="not chosen"):
        cr.plot.selection(replace(result, selection=None))


def test_a_choice_that_is_cut_short_says_so():
    with pytest.warns(cr.ConvergenceWarning, match="before the choice of alpha was complete"):
        result = cr.fit(*ripple(), "bic", penalty="log", time_limit=1e-9)
    assert (len(result.selection.alphas), result.selection.cut_short) == (1, True)


@pytest.mark.slow
def test_uneven_weights_and_shapes_still_find_a_kink():
    x = np.arange(40.0)
    y = np.abs(x - 15) + 1
    assert cr.fit(x, y, "bic", sample_weight=1 / y**2, **SPARSE).network.kinks == pytest.approx(
        [15], abs=0.01
    )
    for shape in ("convex", "increasing"):
        assert cr.fit(x, y, max_width=1, shape=shape, skip=True, standardize=True).network.width == 1


def test_labels_that_a_line_separates():
    result = cr.fit(np.arange(40), np.arange(40) > 20, "bic", loss="logistic", skip=True, standardize=True)
    assert (result.status, result.error_rate) == ("optimal", 0)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (cr.fit, {"alpha": "auto"}, "one of gcv, bic, cv"),
        (cr.fit, {"alpha": 1, "max_width": 3}, "only one of the two"),
        (cr.fit, {"penalty": None}, "penalty must be"),
        (cr.fit, {"activation": None}, "activation"),
        (cr.fit, {"alpha": 1, "penalize_bias": None}, "penalize_bias must be"),
        (cr.fit, {"max_width": -1}, "max_width must be"),
        (cr.fit, {"folds": 3}, "folds goes with"),
        (cr.fit, {"alpha": "cv", "folds": 6}, "6 folds need"),
        (cr.fit, {"alpha": "cv", "folds": [([0], [99])]}, "row numbers"),
        (cr.fit, {"alpha": "cv", "n_jobs": 0}, "n_jobs"),
        (cr.fit, {"alpha": "bic", "start": cr.Network([], [], [])}, "start needs"),
        (
            cr.fit,
            {"max_width": 0, "skip": True, "shape": cr.Shape(through=[(0, 0), (1, 1), (2, 0)])},
            "no fit of width 0",
        ),
        (cr.path, {"alpha": [1], "gamma": [1]}, "exactly one"),
        (cr.path, {"alpha": []}, "empty"),
        (cr.path, {"max_width": 3}, "belongs to fit"),
    ],
)
def test_bad_options_are_named(call, options, message):
    with pytest.raises(cr.InputError, match=message):
        call(*five_points(), **options)
