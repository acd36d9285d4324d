"""Problems whose units, origin or shape make the plain approach stall."""

import numpy as np
import pytest

import cvxrelu as cr
from problems import plain_fit

pytestmark = pytest.mark.filterwarnings("ignore::cvxrelu.ScaleWarning")


@pytest.mark.parametrize("size", [1e-5, 1e-9, 1e-14])
@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_a_tiny_input_is_as_good_as_none(size, loss):
    rng = np.random.default_rng(0)
    for x, y in (([-2, 0], [-1, 3]), rng.normal(size=(2, 7))):
        result = cr.fit(np.column_stack([size * rng.uniform(size=len(x)), x]), y, 0.1, loss=loss)
        assert (result.status, result.objective) == (
            "optimal",
            pytest.approx(cr.fit(x, y, 0.1, loss=loss).objective, rel=1e-4),
        )


@pytest.mark.parametrize(
    "shape", [["decreasing", "convex"], "concave", cr.Shape(value=(-20, 5), through=[(1, 1)])], ids=str
)
@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
def test_a_line_that_has_the_shape_needs_no_neuron(shape, loss):
    x = np.arange(10.0)
    result = plain_fit(x, 3 - 2 * x, shape=shape, loss=loss, skip=True, standardize=True)
    assert (result.status, result.network.width) == ("optimal", 0)


@pytest.mark.parametrize(
    ("shift", "options"), [(2000, {}), ([-1e5, 0], {"skip": True}), (2000, {"loss": "huber"})]
)
def test_a_shift_changes_nothing_where_biases_are_free(shift, options):
    rng = np.random.default_rng(1)
    X, y = rng.integers(0, 10, (12, 2)), rng.normal(size=12)
    near, far = (cr.fit(X + each, y, 3e-3, penalize_bias=False, **options) for each in (0, np.array(shift)))
    assert (far.status, far.objective) == ("optimal", pytest.approx(near.objective, rel=2e-6))


def test_width_0_through_a_point_that_the_datas_line_misses():
    x = np.linspace(0, 1, 11)
    y = 1 + 2 * x
    network = cr.fit(x, y, shape=cr.Shape(through=[(0, 0)]), skip=True, max_width=0).network
    assert (network.width, network.slope[0], network.intercept) == pytest.approx(
        (0, x @ y / (x @ x), 0), abs=1e-7
    )
