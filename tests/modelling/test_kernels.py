"""Integrals against piecewise polynomials, checked by fine quadrature."""

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.integrate import quad
from scipy.interpolate import BPoly, BSpline, CubicSpline, PPoly

import cvxrelu as cr
from cvxrelu.activations import RELU, Leaky
from cvxrelu.oracles import Dual
from cvxrelu.oracles.pieces import Pieces
from cvxrelu.problem.observations import Observations

BUMP = BSpline.basis_element([-0.1, -0.05, 0, 0.05, 0.1])
KINKS = np.array([-0.62, -0.3, 0.05, 0.33, 0.71])
KNOWN = cr.Network(np.ones(5), -KINKS, [1, -2, 1.5, -1, 2], slope=0.3, intercept=1)


def by_quadrature(function, start, end, breaks):
    return quad(function, start, end, points=[each for each in breaks if start < each < end], epsabs=1e-13)[0]


@pytest.mark.parametrize("activation", ["relu", "squared"])
@pytest.mark.parametrize(
    ("kernel", "breaks"),
    [
        (BUMP, np.linspace(-0.1, 0.1, 5)),
        (CubicSpline([-1, -0.2, 0.1, 0.5], [1, -2, 0, 3]), [-1, -0.2, 0.1, 0.5]),
        (PPoly([[2.0, -1.0]], [0.4, 0, -0.7]), [-0.7, 0, 0.4]),
        (BPoly(np.cos(np.arange(8.0))[:, None], [-0.5, 0.9]), [-0.5, 0.9]),
    ],
)
def test_a_kernel_integral_agrees_with_quadrature(kernel, breaks, activation):
    f = cr.NetworkVariable(1, activation=activation)
    f.value = net = cr.Network(
        [1, -1, 1, -1, 1], [0.62, -0.3, -0.05, 0.33, 2], KNOWN.outer, activation=activation
    )
    start, end = max(-0.45, breaks[0]), breaks[-1]
    expected = by_quadrature(lambda t: kernel(t) * net(t), start, end, [*breaks, *net.kinks])
    assert f.integral([-0.45, 5], [5, -0.45], kernel).value == pytest.approx([expected, -expected], abs=1e-12)
    ends = 0.1 - np.array(breaks)
    expected = by_quadrature(lambda t: kernel(0.1 - t) * net(t), ends[-1], ends[0], [*ends, *net.kinks])
    assert f.convolution(kernel, 0.1).value == pytest.approx(expected, abs=1e-12)


def test_several_kernels_and_outputs():
    f, basis = cr.NetworkVariable(1, n_outputs=2), BSpline(np.r_[0, 0, 0, 0.5, 1, 1, 1], np.eye(4), 2)
    f.value = cr.Network([1, -1], [-0.3, 0.6], [[1, 2], [3, -1]])
    parts = f.integral(0, 1, basis).value
    assert parts.shape == (4, 2)
    assert parts.sum(axis=0) == pytest.approx(f.integral(0, 1).value)
    assert f.convolution([BUMP, BUMP], [0, 1]).value == pytest.approx(f.convolution(BUMP, [0, 1]).value)


@pytest.mark.parametrize("seed", range(12))
def test_the_peak_of_moments_is_the_largest_p(seed):
    rng, penalize_bias = np.random.default_rng(seed), seed % 2 == 0
    activation = [RELU, Leaky(0.3), cr.activations.resolve("squared")][seed % 3]
    (x, ends), orders = np.sort(rng.normal(size=(2, 6)), axis=0) + 5 * (seed % 4 == 1), -rng.integers(1, 8, 6)
    q, start, end = rng.normal(size=(6, 1)), x.min(), ends.max()
    masses = Observations(np.column_stack([x, ends, orders])).masses(q)
    pricing = Pieces(start, end, penalize_bias, activation)(Dual.of_masses(masses), 0.0)

    def p(nodes):
        u = (np.arange(500) + 0.5) / 500
        values = activation(np.multiply.outer(x[:, None] + np.outer(ends - x, u), nodes[:, 0]) + nodes[:, 1])
        return np.einsum("k,ku,kun->n", q[:, 0] * (ends - x), u ** (-1 - orders[:, None]), values) / 500

    kinks = np.append(np.linspace(start, end, 100), np.tan(np.linspace(-1.57, 1.57, 150 * penalize_bias)))
    nodes = np.column_stack([np.ones(len(kinks)), -kinks]) / np.hypot(1, kinks * penalize_bias)[:, None]
    assert np.abs(p(np.vstack([nodes, -nodes]))).max() <= pricing.peak * (1 + 1e-4)
    assert p(pricing.nodes) == pytest.approx(pricing.values[:, 0], abs=1e-4 * pricing.peak)
    assert abs(pricing.values[0, 0]) == pytest.approx(pricing.peak, rel=1e-8)


@pytest.mark.slow
def test_a_deconvolution_finds_five_kinks():
    f, x = cr.NetworkVariable(1, skip=True), np.linspace(-0.9, 0.9, 40)
    breaks = np.linspace(-0.1, 0.1, 5)
    y = [
        by_quadrature(lambda t, a=a: BUMP(a - t) * KNOWN(t), a - 0.1, a + 0.1, [*a + breaks, *KINKS])
        for a in x
    ]
    problem = cr.Problem(cp.Minimize(f.norm()), [f.convolution(BUMP, x) == y])
    least = np.abs(KNOWN.outer) @ np.hypot(1, KINKS)
    assert (problem.solve(), problem.status) == (pytest.approx(least, rel=1e-6), "optimal")
    assert max(step.lower_bound for step in problem.result.history) <= least * (1 + 1e-9)
    assert f.value.kinks == pytest.approx(KINKS, abs=1e-4)
    curve = cr.plot.summary(problem.result, Figure()).axes[1].lines[0].get_ydata()
    assert np.abs(curve).max() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("activation", ["relu", pytest.param("absolute", marks=pytest.mark.slow)])
def test_the_bound_holds_where_a_quadrature_would_not(activation):
    """Of all neurons with free biases, the one with its kink at 0.5 gives most against this kernel: 1 / 64."""
    f = cr.NetworkVariable(1, skip=True, penalize_bias=False, activation=activation)
    legendre = PPoly([[3.0], [-3.0], [0.5]], [0, 1])
    problem = cr.Problem(cp.Minimize(f.norm()), [f.integral(0, 1, legendre) == 1])
    least = 64 if activation == "relu" else 32
    assert (problem.solve(), problem.status) == (pytest.approx(least, rel=1e-6), "optimal")
    assert problem.bound <= least * (1 + 1e-10)


@pytest.mark.slow
def test_a_positive_kernel_cannot_see_a_negative_mean():
    f = cr.NetworkVariable(1, skip=True)
    problem = cr.Problem(cp.Minimize(f.norm()), [f.on(-1, 1) >= 0, f.convolution(BUMP, 0.2) == -0.01])
    assert (problem.solve(), problem.status) == (np.inf, "infeasible")


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda f: f.integral(0, 1, np.sin), "must be a PPoly"),
        (lambda f: f.integral(1, 2, BUMP), "kernel is 0"),
        (lambda f: f.integral(0, 1, PPoly(np.ones((9, 1)), [0, 1])), "degree at most 7"),
        (lambda f: f.integral(0, 1, PPoly([[np.nan]], [0, 1])), "finite"),
        (lambda f: f.convolution([BUMP] * 2, [0, 1, 2]), "must match"),
        (lambda f: cr.NetworkVariable(2).convolution(BUMP, 0), "needs one input"),
    ],
)
def test_refusals(use, message):
    with pytest.raises(cr.InputError, match=message):
        use(cr.NetworkVariable(1))
