"""Data that must simply work, and data that must be refused by name."""

import subprocess
import sys
import warnings

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.experiments.problems import cusp, five_points
from problems import objective, plain_fit

X, Y = (column[::100] for column in cusp())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": [0, np.nan, 1]}, r"X\[1\] is nan"),
        ({"y": [0, 1, np.inf]}, r"y\[2\] is inf"),
        ({"y": [0, None, 1]}, r"y\[1\] is nan"),
        ({"y": np.ma.array([0, 1, 2], mask=[0, 1, 0])}, "masked"),
        ({"y": [0, 1]}, "X has 3 rows but y has 2"),
        ({"X": [], "y": []}, "empty"),
        ({"X": ["a", "b", "c"]}, "real numbers"),
        ({"X": [1j, 2, 3]}, "real numbers"),
        ({"X": [[1], [2, 3], [4]]}, "rectangular"),
        ({"y": [1e200, 0, 0]}, "rescale"),
        ({"penalty": "log", "gamma": 1e250}, "between 1e-100 and 1e100"),
        ({"start": cr.Network([1], [0], [1e160])}, "start has a weight"),
        ({"sample_weight": [1, 1e-320, 1]}, "orders of magnitude"),
        ({"alpha": 0}, "alpha must be .* above 0, got 0"),
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": np.nan}, "alpha must be"),
        ({"sample_weight": [1, -2, 1]}, r"sample_weight\[1\] is -2"),
        ({"sample_weight": [0, 0, 0]}, "every sample_weight is 0"),
        ({"sample_weight": [1]}, "sample_weight has 1 rows"),
        ({"penalty": "lasso"}, "one of l1, log"),
        ({"gamma": 1}, "no effect on the l1"),
        ({"penalty": "log", "gamma": -1}, "gamma must be"),
        ({"penalty": cr.penalties.Log(1), "gamma": 1}, "set it on the object"),
        ({"skip": "False"}, "True or False"),
        ({"tol": 0}, "tol must be"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"solver": "NOPE"}, "solver must be one of"),
        ({"solver": "SCIPY"}, "SCIPY cannot take"),
        ({"start": [1, 2]}, "start must be a Network"),
        ({"seed": 0.5}, "seed must be an integer"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(cr.InputError, match=message) as caught:
        cr.fit(**{"X": [0, 1, 2], "y": [0, 1, 0], "alpha": 1e-3, **changes})
    assert isinstance(caught.value, ValueError)
    assert isinstance(caught.value, cr.CvxreluError)


def test_containers_types_and_order_do_not_matter():
    x, y = np.array([3, -1, 0, 7, 3, 2]), np.array([1, 0, 2, -3, 2, 5])
    expected = plain_fit(x.astype(float), y.astype(float)).objective
    forms = [
        (x.tolist(), tuple(y)),
        (x.astype(np.int8), y.astype(np.float32)),
        (x[:, None], y[:, None]),
        (x[::-1], y[::-1]),
    ]
    assert [plain_fit(*form).objective for form in forms] == pytest.approx([expected] * 4, rel=1e-9)


def test_nearly_repeated_x_gives_the_answer_for_repeated_x():
    y = np.append(Y, Y + 0.1)
    near, same = (cr.fit(np.append(X, X + gap), y, 1e-4, tol=1e-8) for gap in (1e-12, 0))
    assert near.status == same.status == "optimal"
    assert near.objective == pytest.approx(same.objective, rel=1e-8)


@pytest.mark.parametrize("penalty", ["l1", "mixed_log"])
@pytest.mark.parametrize("options", [{}, {"skip": True}, {"intercept": True}, {"standardize": True}])
@pytest.mark.parametrize(
    ("x", "y"),
    [([2], [3]), ([0, 1], [1, -1]), ([1, 1], [2, 2]), (X, 0 * X), (X, 0 * X + 0.7), (X, 0.1 * X + 0.3)],
)
def test_trivial_data(x, y, options, penalty):
    result = cr.fit(x, y, 1e-6, penalty=penalty, **options)
    assert result.status.proved
    np.testing.assert_allclose(result.network(x), y, atol=1e-3)
    assert result.network.width == 0 or not options.get("skip")


def test_the_network_is_empty_exactly_above_alpha_max():
    angles = np.linspace(-np.pi, np.pi, 100_001)
    alpha_max = np.abs(np.maximum(np.outer(np.cos(angles), X) + np.sin(angles)[:, None], 0) @ Y).max() / len(
        X
    )
    above, below = (cr.fit(X, Y, factor * alpha_max) for factor in (1.001, 0.99))
    assert (above.status, above.network.width, below.network.width) == ("optimal", 0, 1)
    assert above.objective == pytest.approx(np.mean(Y**2) / 2)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("gamma", [0, 1])
def test_scaling_y_scales_the_network(scale, gamma):
    plain, scaled = (
        cr.fit(X, s * Y, s * 1e-3, penalty="mixed_log", gamma=gamma / s, tol=1e-9) for s in (1, scale)
    )
    assert scaled.status == plain.status
    assert scaled.objective == pytest.approx(scale**2 * plain.objective, rel=1e-9)
    np.testing.assert_allclose(scaled.network.nodes, plain.network.nodes, atol=1e-6)
    np.testing.assert_allclose(scaled.network.outer / scale, plain.network.outer, atol=1e-6)


def test_defaults_follow_the_scale_of_y():
    settings = cr.path([0, 1], [0, 2000], gamma=[1.0], penalty="log")[0].settings
    assert settings.alpha == 1
    settings = cr.fit([0, 1], [0, 2000], 1.0, penalty="log").settings
    assert (settings.alpha, settings.gamma) == (1, 1e-3)


def test_unix_nanoseconds():
    stamps = 1_700_000_000_000_000_000 + np.arange(len(Y)) * 60_000_000_000
    result, plain = (plain_fit(x, Y, standardize=True) for x in (stamps, X))
    assert result.status == "optimal"
    assert result.objective == pytest.approx(plain.objective, rel=1e-6)
    np.testing.assert_allclose(result.network(stamps), plain.network(X), atol=1e-6)


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("x", [X * 1e9, X * 1e-9, X + 2000, X * 1e12 + 1.7e18])
def test_far_from_unit_scale_the_answer_is_honest_and_comes_with_a_hint(x, skip):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = cr.fit(x, Y, 1e-3, skip=skip)
    assert ["standardize=True" in str(warning.message) for warning in caught] == [True]
    assert (result.status == "optimal") == (result.gap <= 1e-6)
    assert result.objective == pytest.approx(objective(result.network, x, Y, 1e-3), rel=1e-6)
    assert result.lower_bound <= result.objective <= np.mean(Y**2) / 2


def test_the_callers_arrays_are_left_alone_and_the_result_is_frozen():
    x, y = five_points()
    result = plain_fit(x, y)
    x[:] = 0
    assert result.data.inputs[0, 0] == -1.5
    with pytest.raises(AttributeError):
        result.objective = 0
    assert "\n" not in repr(result)


def test_importing_loads_nothing_heavy():
    heavy = "{'cvxpy', 'numba', 'matplotlib', 'sklearn', 'scipy'}"
    code = f"import sys, cvxrelu, cvxrelu.cli; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
