import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.penalties import NAMES, resolve

GAMMA = 2.0
FORMULAS = {
    "l1": (lambda t: t, True, False),
    "log": (lambda t: np.log(1 + 2 * t) / 2, True, True),
    "mixed_log": (lambda t: (t + np.log(1 + 4 * t) / 4) / 2, True, True),
    "mcp": (lambda t: np.where(t < 0.5, t - t**2, 0.25), False, True),
    "mixed_mcp": (lambda t: (t + np.where(t < 0.25, t - 2 * t**2, 0.125)) / 2, True, True),
    "scad": (
        lambda t: np.select([t < 0.5, t < 1.85], [t, (3.7 * t - t**2 - 0.25) / 2.7], 1.175),
        False,
        False,
    ),
    "rational": (lambda t: t / (1 + 2 * t), False, True),
}


def make(name):
    return resolve(name, None if name == "l1" else GAMMA, 1.0)


@pytest.mark.parametrize("name", NAMES)
def test_value_derivatives_and_assumptions(name):
    penalty, (formula, a1, a2) = make(name), FORMULAS[name]
    t, h = np.linspace(0.013, 4, 57), 1e-6
    np.testing.assert_allclose(penalty.value(t), formula(t), rtol=1e-13)
    np.testing.assert_allclose(penalty.derivative(t), (formula(t + h) - formula(t - h)) / (2 * h), atol=1e-8)
    bend = (penalty.derivative(t + h) - penalty.derivative(t - h)) / (2 * h)
    np.testing.assert_allclose(penalty.second_derivative(t), bend, atol=1e-7)
    assert (penalty.meets_a1, penalty.meets_a2) == (a1, a2)
    assert resolve(penalty, None, 1.0) is penalty


@pytest.mark.parametrize("step", [0.05, 0.5, 1.35, 4.0])
@pytest.mark.parametrize("name", NAMES)
def test_prox_is_the_global_minimiser(name, step):
    penalty, v = make(name), np.linspace(-6, 6, 121)

    def cost(c):
        return (c - v) ** 2 / 2 + step * FORMULAS[name][0](np.abs(c))

    assert (
        cost(penalty.prox(v, step)) <= cost(np.linspace(-6, 6, 12_001)[:, None]).min(axis=0) + 1e-12
    ).all()


class Arctan(cr.penalties.Penalty):
    def value(self, t):
        return np.arctan(t)

    def derivative(self, t):
        return 1 / (1 + t**2)

    def second_derivative(self, t):
        return -2 * t / (1 + t**2) ** 2


def test_own_penalty_fits_and_saves():
    x = np.linspace(-1, 1, 30)
    result = cr.fit(x, np.abs(x), 1e-3, penalty=Arctan())
    assert result.status == "stationary"  # it does not claim (A2)
    assert result.certificate.local.failures == ("the penalty does not meet (A2)",)
    result.save("own.json")
    assert cr.load("own.json").settings.penalty == "custom"


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("value", lambda _, t: t + 1, r"phi\(0\) = 0"),
        ("value", lambda _, t: t + t**2, "matches its value"),
        ("derivative", lambda _, t: 2 / (1 + t**2), r"phi'\(0\) = 1"),
        ("second_derivative", lambda _, t: t, "phi'' <= 0"),
        ("second_derivative", lambda _, t: 0.0, "one number for each"),
    ],
)
def test_a_penalty_that_would_make_the_bound_false_is_refused(method, wrong, message):
    with pytest.raises(cr.InputError, match=message):
        cr.fit([0, 1], [0, 1], penalty=type("Wrong", (Arctan,), {method: wrong})())
