from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import cvxrelu as cr
from cvxrelu.experiments.problems import convex_points, five_points, smooth
from problems import plain_fit, read


def drawn(draw, result, label, **options):
    ax = Figure().add_subplot()
    assert draw(result, ax, **options) is ax
    return next(line for line in ax.lines if line.get_label() == label).get_data()


def test_the_fit_is_drawn_through_its_true_kinks():
    result = cr.fit(*five_points(), 5e-4, standardize=True)
    x, y = drawn(cr.plot.fit, result, "network")
    fine = np.linspace(-1.5, 2, 1001)
    np.testing.assert_allclose(np.interp(fine, x, y), result.network(fine), atol=1e-12)


@pytest.mark.parametrize("penalize_bias", [True, False])
def test_the_dual_variable_stays_within_alpha_and_touches_it_at_the_neurons(penalize_bias):
    result = plain_fit(*read("engel"), standardize=True, penalize_bias=penalize_bias, tol=1e-9)
    assert np.abs(drawn(cr.plot.dual, result, "p")[1]).max() == pytest.approx(1e-3)
    np.testing.assert_allclose(
        drawn(cr.plot.dual, result, "neurons")[1], 1e-3 * np.sign(result.solution.outer)
    )


def test_the_measure_and_the_gap_show_the_result():
    result = cr.fit(*five_points(), 5e-4, skip=True)
    kinks, weights = drawn(cr.plot.measure, result, "faces right")
    np.testing.assert_allclose(sorted(kinks), result.network.kinks)
    assert weights.tolist() == result.solution.outer.tolist()
    np.testing.assert_allclose(
        -np.tan(drawn(cr.plot.measure, result, "faces right", against="angle")[0]), kinks
    )
    assert drawn(cr.plot.gap, result, "l1")[1].tolist() == [entry.gap for entry in result.history]


def test_an_empty_network_is_drawn_on_new_figures():
    result = plain_fit([1], [0])
    assert len(cr.plot.summary(result).axes) == 4
    assert cr.plot.fit(result).get_title().startswith("Width 0")
    pyplot.close("all")


def test_column_names_stay_text():
    result = plain_fit(*five_points())
    named = replace(result, data=replace(result.data, input_names=(r"$\nope$",), target_name="<b>年"))
    cr.plot.save(named, "plot.svg")
    assert r"$\nope$" in Path("plot.svg").read_text()


def test_the_taut_path_is_as_long_as_the_cost_and_eta_touches_its_bound_at_the_kinks():
    result = cr.interpolate(*convex_points(np.random.default_rng(0), 12))
    assert np.hypot(*np.diff(drawn(cr.plot.taut_path, result, "taut path"))).sum() == pytest.approx(
        result.objective
    )
    kinks, heights = drawn(cr.plot.dual, result, "kinks")
    np.testing.assert_allclose(np.interp(kinks, *drawn(cr.plot.dual, result, "eta")), heights)


@pytest.mark.parametrize(
    "solve",
    [
        lambda: cr.interpolate([1], [1]),
        lambda: cr.interpolate([-10, 10, 11, 12], [0, 0, 1, 3]),
        lambda: cr.interpolate([0, 1, 2], [5, 9, 14], skip=False, standardize=True),
        lambda: cr.interpolate([0, 1, 2], [5, 9, 14], skip=False),
        lambda: cr.interpolation.max_margin([0, 1, 2, 3], [0, 1, 1, 0]),
    ],
)
def test_every_kind_of_interpolation_has_a_summary(solve):
    result = solve()
    assert all(ax.get_title() for ax in cr.plot.summary(result, Figure()).axes)
    assert cr.plot.dual(result, Figure().add_subplot()).get_ylabel() == "eta"


@pytest.mark.parametrize("name", cr.plot.__all__)
def test_a_plot_refuses_what_is_no_result(name):
    with pytest.raises(cr.InputError, match=f"plot.{name} takes .* not this Network"):
        getattr(cr.plot, name)(cr.Network([1], [0], [1]), None)


def test_the_partition_shades_each_run_behind_the_broken_line():
    x, y = [3, 0, 1, 2, 4, 5], [3, 0, 0, 1, 5, 0]
    result = cr.interpolate(x, y)
    assert np.array_equal(drawn(cr.plot.partition, result, "broken line"), [range(6), [0, 0, 1, 3, 5, 0]])
    spans = cr.plot.partition(result, Figure().add_subplot()).patches
    assert {
        span.get_label(): tuple(span.get_path().get_extents(span.get_patch_transform()).intervalx)
        for span in spans
    } == {
        "convex run": (0.5, 2.5),
        "concave run": (3.5, 4.5),
    }


def test_kink_lines_and_projected_nodes_are_the_networks():
    result = cr.fit(*smooth(30, 2), 1e-2, standardize=True)
    ax = cr.plot.surface(result, Figure().add_subplot())
    ends = np.array(ax.collections[-1].get_segments())
    assert len(ends) > 3
    assert np.abs(ends @ result.network.inner.T + result.network.bias).max(axis=1).min(axis=1).max() < 1e-9
    z = np.transpose(drawn(cr.plot.dual, result, "neurons"))
    squares = (z**2).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        np.hstack([2 * z, 1 - squares]) / (1 + squares), result.solution.nodes, atol=1e-12
    )


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [1, 2, 3])
@pytest.mark.parametrize(("outputs", "alpha"), [(1, 0.1), (2, 0.1), (1, 100)])
def test_every_shape_of_fit_has_a_summary(inputs, outputs, alpha):
    X, y = smooth(10, 3)
    result = cr.fit(X[:, :inputs], np.column_stack([y, y**2])[:, :outputs], alpha, tol=1e-2)
    cr.plot.save(result, "summary.png")
    assert Path("summary.png").stat().st_size > 10_000
    with pytest.raises(cr.InputError, match="this plot needs"):
        (cr.plot.surface if inputs == 1 else cr.plot.fit)(result, Figure().add_subplot())


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("loss", "names", "scale"),
    [
        ("logistic", ["no", "yes"], "probability of yes"),
        ("hinge", ["no", "yes"], "score, positive for yes"),
        ("softmax", ["a", "b", "c"], "probability of a"),
    ],
)
def test_a_classifier_is_drawn_with_its_classes_and_its_boundary(loss, names, scale):
    X = np.random.default_rng(0).uniform(-1, 1, (18, 2))
    labels = np.array(names)[((X[:, 0] + 1) / 2 * len(names)).astype(int)]
    result = cr.fit(X, labels, 0.01, loss=loss, penalize_bias=False, tol=1e-2)
    ax = cr.plot.surface(result, Figure().add_subplot())
    assert legend_of(ax) == ["kink lines", "decision boundary", *names]
    assert ax.figure.axes[1].get_ylabel() == scale
    for name, line in zip(names, ax.lines[-len(names) :], strict=True):
        np.testing.assert_array_equal(line.get_xydata(), X[labels == name])
    values = result.network(ax.collections[-1].get_paths()[0].vertices)
    leads = values if values.ndim == 1 else np.diff(np.sort(values)[:, -2:])
    assert np.abs(leads).max() < 0.02 * np.abs(result.network(X)).max()


def test_a_legend_lists_no_marks_that_are_not_drawn():
    ax = cr.plot.taut_path(cr.interpolate([0, 1, 2], [1, 0, 1]), Figure().add_subplot())
    assert legend_of(ax) == ["unfolded chain", "taut path"]


def test_an_audit_is_told_what_can_be_plotted():
    report = cr.audit(cr.Network([1], [0], [1]), *five_points(), 0.01)
    with pytest.raises(cr.InputError, match=r"result of fit.* not this Audit.* network or better"):
        cr.plot.save(report, "audit.png")
