"""A shift or a scale of x, y or the objective changes only the units of the answer, and excuses no violation."""

import importlib
from fractions import Fraction
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu.modelling.expressions import value_at
from cvxrelu.modelling.plain_problem import PlainProblem

# These are multiples of 1/64, so that adding an offset to them is exact.
X = np.linspace(-1, 1, 9)
Y = np.array([64, 40, 37, 10, 3, 21, 30, 55, 57]) / 64


def solved(objective, constraints=(), **options):
    problem = cr.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(**options)
    assert problem.status == "optimal"
    return problem


def agrees(problem, optimum):
    assert problem.value == pytest.approx(optimum, rel=1.2e-6)
    assert problem.bound <= optimum + 1e-8 * abs(optimum)


@pytest.mark.parametrize(("offset", "trend"), [(1e6, 0), (-1e11, 0), (1e11, 1e11)])
def test_an_offset_hides_no_constraint(offset, trend):
    f = cr.NetworkVariable(1, skip=True)
    agrees(solved(f.norm(), [f([-1, 1]) == [offset - trend, offset + trend], f(0) >= offset + 1]), 2)
    assert f.value(0) == pytest.approx(offset + 1, abs=1e-4)


@pytest.mark.parametrize("factor", [1, 3])
def test_an_offset_is_subtracted_without_rounding(factor):
    """In floating point, the offset times the width of the integral would be off by 1e-5 of what remains."""
    f, offset, end = cr.NetworkVariable(1, skip=True, penalize_bias=False), 1e11 + 0.1, 0.7
    area = factor * (offset * end + 1)
    height = float((Fraction(area) / factor - Fraction(offset) * Fraction(end)) * 2 / Fraction(end))
    problem = solved(f.norm(), [f([0, end]) == offset, factor * f.integral(0, end) == area])
    agrees(problem, 4 * height / end)


def test_a_variable_takes_the_offset_and_the_duals_keep_their_units():
    f, top, scale = cr.NetworkVariable(1, skip=True, penalize_bias=False), cp.Variable(), 2.0**-10
    limit, area = f.on(0, 1024) <= top, f.integral(0, 1024) == 1024 * (1e9 + 5 * scale)
    problem = solved(
        3 * (top - 1e9) + f.norm(), [limit, area, f(0) == 1e9 + 5 * scale, f(1024) == 1e9 + 5 * scale]
    )
    agrees(problem, 15 * scale)
    assert top.value == pytest.approx(1e9 + 5 * scale, abs=1e-6)
    assert limit.dual_value == pytest.approx(3, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("length", "scale", "offset"), [(2.0**-13, 2.0**20, 2.0**45), (2.0**20, 2.0**-13, -(2.0**16))]
)
@pytest.mark.parametrize(
    "model",
    [
        lambda r, norm, s: (cp.sum(cp.huber(r, 0.05 * s)) / s + 0.05 * norm, []),
        lambda r, norm, s: (norm, [cp.sum_squares(r) <= 0.02 * s**2]),
        lambda r, norm, s: (cp.sum(cp.power(r, 4)) / s**3 + 0.001 * norm, []),
        lambda r, norm, s: (
            cp.norm1(r) + 0.1 * norm,
            [cp.SOC(cp.Constant(0.01 * s), r[:3]), cp.abs(r[4]) <= 0.001 * s],
        ),
    ],
)
def test_every_atom_is_solved_in_any_units(model, length, scale, offset):
    fitted, norm = one_shot.network_values(X, skip=True, penalize_bias=False)
    optimum = one_shot.solve(*model(fitted - Y, norm, 1))
    f = cr.NetworkVariable(1, skip=True, penalize_bias=False)
    objective, constraints = model(f(length * X) - (offset + scale * Y), length * f.norm(), scale)
    problem = solved(objective, constraints)
    assert problem.value == pytest.approx(scale * optimum, rel=2e-6)
    assert problem.bound <= scale * optimum * (1 + 2e-7)


@pytest.mark.parametrize("scale", [1e-5, 1e7])
def test_rescaling_keeps_the_value_of_every_atom(scale):
    f, u = cr.NetworkVariable(1, skip=True), cp.Variable(9, nonneg=True)
    v, r = f(X), f(X) - scale * (500 + Y)
    atoms = [
        *(
            cp.sum(each)
            for each in (-cp.log(v), -cp.entr(v), cp.inv_pos(v), -cp.sqrt(v), cp.kl_div(v, 2 * u))
        ),
        *(cp.sum(each) for each in (cp.huber(r, 0.3 * scale), cp.maximum(r, u), cp.power(cp.abs(r), 1.3))),
        *(cp.norm(r), cp.sum_largest(r, 2), cp.quad_over_lin(r, u[0]), cp.quad_form(r, np.diag(1 + Y))),
        *(-cp.geo_mean(v), cp.log_sum_exp(r / scale), cp.sum(cp.log1p(r / scale)) * -1),
    ]
    f.value = network = cr.Network([1], [0], [scale], intercept=500.3 * scale)
    u.value = scale * (1 + Y)
    for atom in atoms:
        expected = atom.value
        plain = PlainProblem(
            cp.Problem(cp.Minimize(atom + 1e-300 * f.norm()), [r <= 0, r == u - scale * Y]), rescaled=True
        )
        ((proxy,), (other,)) = plain.proxies, plain.others
        assert proxy.unit != 1 != other.unit
        plain.assign([proxy.moved(network, -1)], [u.value / other.unit])
        assert value_at(
            plain.objective, {id(each): each.value for each in plain.objective.variables()}
        ) + plain.constant == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
def test_a_density_of_heights_in_centimetres():
    heights, values = 170 + 10 * np.random.default_rng(0).normal(size=60), []
    for unit, centre in ((1, 0), (10, 170)):
        f, x = cr.NetworkVariable(1, skip=True, penalize_bias=False), (heights - centre) / unit
        ends = (np.array([130, 210]) - centre) / unit
        objective = -cp.sum(cp.log(f(x) / unit)) + 300 * f.norm() / unit**2
        values.append(solved(objective, [f.on(*ends) >= 0, f.integral(*ends) == 1]))
    assert values[0].value == pytest.approx(values[1].value, rel=1e-6)
    assert max(each.bound for each in values) <= min(each.value for each in values) * (1 + 1e-9)
    f = cr.NetworkVariable(1, skip=True)
    solved(-cp.sum(cp.log(f(heights))) + f.norm(), [f.on(130, 210) >= 0, f.integral(130, 210) == 1])


@pytest.mark.parametrize("constant", [1e9, pytest.param(None, marks=pytest.mark.slow)])
def test_a_constant_in_the_objective_does_not_change_the_network(constant):
    fitted, norm = one_shot.network_values(X, skip=True)
    optimum, f = one_shot.solve(cp.norm(fitted - Y) + 0.1 * norm), cr.NetworkVariable(1, skip=True)
    own, constant = cp.norm(f(X) - Y) + 0.1 * f.norm(), constant or -0.99 * optimum
    problem = solved(own + constant)
    assert own.value == pytest.approx(optimum, rel=1.1e-6)
    assert problem.bound <= optimum * (1 + 1e-8) + constant
    assert problem.result.history[-1].objective == pytest.approx(problem.value)


def test_a_violation_that_pays_is_not_optimal(monkeypatch):
    """The network is made to miss a limit by 3e-8, which is feasible enough but gains 3e-4 of the objective."""
    f, verdicts = cr.NetworkVariable(1, skip=True), []
    problem = cr.Problem(cp.Minimize(f.norm() + 1e4 * (f(0) - 1)), [f([-1, 1]) <= 0, f(0) >= 1])
    true = cr.modelling.solving.UserModel.verdict

    def with_a_miss(model, iterate, pricing, gap):
        (measure,) = iterate.point.measures
        point = model.score([measure._replace(affine=measure.affine - [0, 3e-8])])
        assert point.objective < iterate.objective
        verdicts.append(true(model, type(iterate).of(point, iterate.duals, iterate.grids), pricing, 0.0))
        return true(model, iterate, pricing, gap)

    monkeypatch.setattr(cr.modelling.solving.UserModel, "verdict", with_a_miss)
    assert problem.solve() == pytest.approx(2, rel=1e-6)
    assert set(verdicts) == {None}


def test_an_offset_that_no_network_can_hold_is_named():
    f = cr.NetworkVariable(1, intercept=True, activation="absolute")
    problem = cr.Problem(cp.Minimize(cp.abs(3 * f(0) - (3e15 + 1)) + f.norm() + cp.abs(f(1) - f(0) - 1)))
    with pytest.warns(cr.ConvergenceWarning, match="subtract the offset"):
        problem.solve()
    assert problem.status == "stalled"
    assert problem.bound <= 1 + 1e-9 < problem.value


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 3, 10, 16, 22, 32])
def test_planted_models_in_awkward_units(seed, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    assert importlib.import_module("benchmarks.planted_models").findings([seed]) == [
        ("optimal", False, False)
    ]
