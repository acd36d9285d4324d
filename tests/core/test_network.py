import numpy as np
import pytest

import cvxrelu as cr
from problems import values


@pytest.mark.parametrize("inputs", [1, 3])
def test_values_and_gradient(inputs):
    rng = np.random.default_rng(inputs)
    inner = rng.normal(size=(20, inputs)) * (rng.random((20, 1)) < 0.8)
    net = cr.Network(
        inner, rng.normal(size=20), rng.normal(size=20), slope=rng.normal(size=inputs), intercept=2
    )
    X = rng.normal(size=(50, inputs))
    np.testing.assert_allclose(net(X), values(net, X), atol=1e-12)
    differences = [(values(net, X + 1e-7 * e) - values(net, X - 1e-7 * e)) / 2e-7 for e in np.eye(inputs)]
    np.testing.assert_allclose(net.gradient(X), np.transpose(differences), atol=1e-6)
    assert net(X[0].squeeze()) == pytest.approx(net(X)[0])
    assert net(X[:0]).shape == (0,)


def test_kinks_count_a_shared_kink_once():
    assert cr.Network([2, -3, 0, 1], [-1, 1.5, 1, 4], [1, 1, 1, 1]).kinks.tolist() == [-4, 0.5]


def test_a_network_cannot_be_changed():
    outer = np.ones(1)
    net = cr.Network([1], [0], outer)
    outer[0] = 5
    assert net(2) == 2
    with pytest.raises(ValueError, match="read-only"):
        net.outer[0] = 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cr.Network([1, 2], [0], [1, 1]), r"bias has shape \(1,\)"),
        (lambda: cr.Network([1], [0], [np.nan]), r"outer\[0\] is nan"),
        (lambda: cr.Network([[1, 2]], [0], [1])(np.ones((4, 3))), r"takes \(K, 2\)"),
        (lambda: cr.Network([[1, 2]], [0], [1]).kinks, "only for one input"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(cr.InputError, match=message):
        make()
