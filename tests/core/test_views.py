import datetime
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cvxrelu as cr
from cvxrelu.core import rounded_down
from cvxrelu.experiments.problems import five_points
from problems import plain_fit, values

DAYS = np.datetime64("2024-01-01") + np.arange(0, 200, 5)
LEVELS = np.abs(np.arange(0, 200, 5) - 60.0)


def test_segments_are_the_lines_of_the_network():
    result = cr.interpolate([0, 1, 3, 4], [0, 2, 0, 0], penalize_bias=False)
    table = result.segments()
    assert list(table) == ["from", "to", "slope", "intercept"]
    np.testing.assert_allclose(table, [[0, 1, 2, 0], [1, 3, -1, 3], [3, 4, 0, 0]], atol=1e-12)
    result.save("model.json", data=False)
    assert cr.load("model.json").segments().iloc[0].tolist() == pytest.approx([-np.inf, 1, 2, 0])
    with pytest.raises(cr.InputError, match="not refitted"):
        result.segments(refitted=True)


@pytest.mark.parametrize(
    "x",
    [
        DAYS,
        DAYS.astype("M8[ns]")[:, None],
        DAYS.tolist(),
        pd.DatetimeIndex(DAYS),
        pd.Series(DAYS, name="when"),
        pd.DataFrame({"when": DAYS}),
        pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert(datetime.timezone(datetime.timedelta(hours=9))),
    ],
    ids=lambda x: type(x).__name__,
)
def test_dates_come_back_as_dates(x):
    result = cr.fit(x, LEVELS, 1e-3, skip=True, standardize=True, refit=True)
    table = result.segments(refitted=True)
    assert abs(table["to"][0] - pd.Timestamp("2024-03-01")) < pd.Timedelta("1min")
    assert table["slope"].tolist() == pytest.approx([-1, 1])
    np.testing.assert_allclose(result.refitted(x), LEVELS, atol=1e-4)


def test_a_missing_date_is_refused():
    with pytest.raises(cr.InputError, match=r"X\[1\] is nan"):
        plain_fit(np.array(["2024-01-01", "NaT"], dtype="M8[D]"), [0, 1])


def test_names_and_dates_are_saved_and_drawn_as_text():
    name = "<b>$x$</b>"
    result = plain_fit(pd.DataFrame({name: DAYS}), pd.Series(LEVELS, name="a&b"), standardize=True, skip=True)
    result.save("dated.json")
    loaded = cr.load("dated.json")
    page = loaded._repr_html_()
    assert "a&amp;b against &lt;b&gt;$x$&lt;/b&gt;" in page
    assert "<td>2024-03-01</td>" in page
    ax = cr.plot.fit(loaded)
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), "Mar" in [label.get_text() for label in ax.get_xticklabels()]) == (name, True)


def test_a_table_of_dates_and_numbers():
    table = pd.DataFrame({"n": np.arange(40) % 3, "when": DAYS})
    result = cr.fit(table, LEVELS, 10, standardize=True, skip=True)
    assert (result.data.dates, result.data.inputs[0, 1]) == ((1,), 19723)
    assert "<table" in result._repr_html_()


NETWORKS = [
    plain_fit(*five_points(), skip=True).network,
    cr.Network([], [], [], intercept=2),
    cr.Network([1, -2, 0], [0.5, 1, 3], [1, -1, 2], slope=[0.5], intercept=-1),
    cr.Network(
        [[1, 2], [0, -1]], [0, 1], [[1, 0, 2], [3, 1, 1]], slope=[[1, 0, 0], [2, 0, 1]], intercept=[1, 2, 3]
    ),
]


@pytest.mark.parametrize("network", NETWORKS, ids=repr)
def test_each_export_is_the_same_function(network):
    X = np.random.default_rng(0).normal(0, 5, (50, network.n_inputs))
    expected, state = values(network, X), cr.exports.to_torch(network)
    layered = np.maximum(X @ state["0.weight"].T + state["0.bias"], 0) @ state["2.weight"].T + state["2.bias"]
    np.testing.assert_allclose(layered.reshape(expected.shape), expected, atol=1e-10)
    np.testing.assert_allclose(cr.exports.to_mlp(network).predict(X), expected, atol=1e-10)
    if network.n_inputs == 1:
        np.testing.assert_allclose(cr.exports.to_ppoly(network)(X[:, 0]), expected, atol=1e-10)


@pytest.mark.parametrize("alpha", [0.01, 0.02, 0.03, 0.07])
def test_a_printed_bound_is_still_a_bound(alpha):
    result = cr.fit([-1, 0, 1, 3], [1, 0, 1, 0], alpha)
    for shown in (result, result.certificate):
        printed = float(repr(shown).split("lower_bound=")[1].split(",")[0])
        assert result.lower_bound * (1 - 1e-7) < printed <= result.lower_bound


def test_a_bound_is_printed_in_the_form_of_an_objective():
    printed = [rounded_down(bound, 8) for bound in (3.15611209e-5, -3.15611201e-5, 0.5, 0.0, -np.inf)]
    assert printed == ["3.156112e-05", "-3.1561121e-05", "0.5", "0", "-inf"]


def test_a_notebook_lists_the_segments_of_the_refitted_network():
    x = np.linspace(-1, 1, 21)
    page = cr.fit(x, 3 * np.abs(x), 0.05, skip=True, refit=True)._repr_html_()
    assert ("<td>-3</td>" in page, "<td>3</td>" in page) == (True, True)


def with_figures(result, objective, bound):
    return replace(result, objective=objective, certificate=replace(result.certificate, lower_bound=bound))


@pytest.mark.parametrize(
    ("objective", "bound", "text"),
    [
        (16.0, 16 - 8e-14, "objective=16, lower_bound=15.9999999999999, gap=5e-15"),
        (1 / 3, 1 / 3 - 1e-13, "objective=0.33333333, lower_bound=0.33333333, gap=3e-13"),
        (16.0, 15.9999991, "objective=16, lower_bound=15.999999, gap=5.6e-08"),
    ],
)
def test_the_printed_figures_show_no_gap_that_is_not_there(objective, bound, text):
    assert text in repr(with_figures(cr.interpolate([0, 1, 2], [1, 0, 1]), objective, bound))


def test_every_task_states_its_distance_to_the_optimum_plainly_and_rounded_up():
    x, y = five_points()
    for result in (plain_fit(x, y), cr.interpolate(x, y), cr.breakpoints(x, y, 1)):
        assert with_figures(result, 1.0, 1 - 9.71e-7).distance_to_optimum() == (
            "no such network has an objective more than 0.000098% below this one's"
        )
    assert "0 up to rounding" in with_figures(plain_fit(x, y), 1e-60, 0.0).distance_to_optimum()
