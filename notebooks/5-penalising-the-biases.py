# %% [markdown]
# # 5. What changes when weight decay includes the biases?
#
# In practice, weight decay often leaves out the biases $b$. This notebook shows that the choice matters. With one
# input, a neuron $c\max(ax + b, 0)$ changes the slope by $m = c|a|$ at its kink $\tau = -b/a$. As in
# [notebook 2](2-a-network-is-a-measure.ipynb), we rescale the neuron to make its weight decay as small as possible.
# If the bias is penalised, it then costs
#
# $$|c|\sqrt{a^2 + b^2} = |m|\sqrt{1 + \tau^2},$$
#
# and if the bias is free, it costs $|c|\,|a| = |m|$.
#
# Let the network also have a straight line that is not penalised. Adding up the kinks, a function $f$ costs
# $\int\sqrt{1 + x^2}\,|f''|$ in the first case and $\int|f''|$ in the second. This cost is also called the *norm*
# of $f$. We ask for the function of least norm that passes through given points, which is the *minimum-norm
# interpolator*. Boursier and Flammarion, in *Penalising the biases in norm regularisation enforces sparsity*, show
# that the factor $\sqrt{1 + x^2}$ makes it unique and sparse.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxrelu as cr
from cvxrelu.experiments import gradient_descent, main_kinks, problems

for kink in (0, 1, -3):
    hinge = cr.Network([1], [-kink], [1])
    assert np.isclose(cr.interpolation.representational_cost(hinge), np.sqrt(1 + kink**2))

# %% [markdown]
# ## Splitting a kink
#
# Take a kink between two data points, and split it into two kinks with the same total change of slope and the same
# mean position. The values at the data do not change, and neither does $\int|f''|$. With free biases, every such
# split is therefore another minimiser. But $\sqrt{1 + \tau^2}$ is **strictly convex**, so by Jensen's inequality
# the split raises the weighted cost. With penalised biases, no kink is ever split.

# %%
x, y = problems.five_points()
best = cr.interpolate(x, y)
fractions = np.linspace(0.01, 1, 30)
splits = [cr.interpolation.split_kinks(best.network, x, fraction) for fraction in fractions]
plain = np.array([np.abs(split.inner[:, 0] * split.outer).sum() for split in splits])
weighted = np.array([cr.interpolation.representational_cost(split) for split in splits])

assert all(np.allclose(split(x), y) for split in splits)
assert np.allclose(plain, np.abs(best.network.inner[:, 0] * best.network.outer).sum())
assert (np.diff([best.objective, *weighted]) > 0).all()

fine = np.linspace(-1.5, 2, 701)
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
left.plot(fine, splits[-1](fine), ":", label="split all the way")
left.plot(fine, splits[14](fine), "--", label="split half way")
cr.plot.fit(best, left).set_title("Three interpolators of the same five points")
right.plot(fractions, weighted / best.objective, "k", label="biases penalised")
right.plot(fractions, plain / plain[0], "--", label="biases free")
right.set(
    title="The price of splitting", xlabel="how far the kink is split", ylabel="cost, relative to no split"
)
right.legend()
plt.show()

# %% [markdown]
# The same difference appears if we allow a kink at every point of a fine grid. When there are many minimisers, an
# interior-point solver returns one from the middle of their set. With free biases, that one has more than 50 kinks.
# With penalised biases, the solver uses only the grid points next to the two true kinks.


# %%
def least_cost(weight):
    """Return the kinks of the cheapest interpolator on the grid, given the price of each grid point."""
    m, slope, intercept = cp.Variable(len(fine)), cp.Variable(), cp.Variable()
    fits = np.maximum(x[:, None] - fine, 0) @ m + slope * x + intercept == y
    cp.Problem(cp.Minimize(weight @ cp.abs(m)), [fits]).solve(solver="CLARABEL")
    return fine[np.abs(m.value) > 1e-3]


scattered, used = least_cost(np.ones(len(fine))), least_cost(np.sqrt(1 + fine**2))
assert len(scattered) > 50
assert np.abs(used[:, None] - best.network.kinks).min(axis=1).max() < 0.01
print(f"biases free: {len(scattered)} kinks")
print(f"biases penalised: kinks at {used.round(3)}, where the true ones are {best.network.kinks.round(3)}")

# %% [markdown]
# ## Uniqueness: how far can a prediction move?
#
# Theorem 2 of the paper says that with penalised biases there is exactly one minimum-norm interpolator. One answer
# from a solver cannot show that, so we ask a question about all answers. Among the interpolators whose norm is
# within a factor $1 + \varepsilon$ of the least, how low and how high can $f(x_0)$ be?
#
# $$\text{minimise or maximise } f(x_0) \quad\text{subject to}\quad
# f(x_i) = y_i, \quad \|f\| \le (1 + \varepsilon)\,\|f^\star\|.$$
#
# Here $f^\star$ is a minimiser. If it is the only one, the range must shrink to a point as $\varepsilon$ goes to 0.
# Both problems are convex, and `cr.Problem` solves them over networks of every width, as
# [notebook 7](7-your-own-model.ipynb) explains. We take $x_0 = -0.5$, which lies between two data points.


# %%
def extremes(penalize_bias, slack):
    """Return the near-optimal interpolators that are lowest and highest at -0.5."""
    least = cr.interpolate(x, y, penalize_bias=penalize_bias).objective
    f, networks = cr.NetworkVariable(1, skip=True, penalize_bias=penalize_bias), []
    for sense in (cp.Minimize, cp.Maximize):
        problem = cr.Problem(sense(f(-0.5)), [f(x) == y, f.norm() <= (1 + slack) * least])
        problem.solve()
        assert problem.status == "optimal"
        networks.append(f.value)
    return networks


slacks, ranges = [1e-2, 1e-3, 1e-4], {}
figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained", sharey=True)
for name, colour, ax in zip(("free", "penalised"), ("C0", "C1"), axes[:2], strict=True):
    pairs = [extremes(name == "penalised", slack) for slack in slacks]
    ranges[name] = np.array([[float(network(-0.5)) for network in pair] for pair in pairs])
    lowest, highest = pairs[-1]
    ax.plot(fine, lowest(fine), "k", linewidth=1, label="lowest at -0.5")
    ax.plot(fine, highest(fine), "--", color=colour, label="highest at -0.5")
    ax.plot(x, y, "ko", label="data")
    ax.axvline(-0.5, color="gray", linewidth=0.5)
    ax.set(title=f"Biases {name}, excess 0.01%", xlabel="x")
    ax.legend(loc="lower right")
    axes[2].fill_between(slacks, *ranges[name].T, color=colour, label=f"biases {name}")
    print(f"biases {name}: f(-0.5) lies between {ranges[name][-1, 0]:.3f} and {ranges[name][-1, 1]:.3f}")
axes[0].set_ylabel("y")
axes[2].set(title="The range of f(-0.5)", xlabel="allowed excess of the norm", xscale="log")
axes[2].legend(loc="upper left")
plt.show()

assert np.allclose(ranges["penalised"][-1], -1.3, atol=0.01)
assert np.allclose(ranges["free"][-1], (-1.3, -0.3), atol=0.001)
spreads = np.ptp(ranges["penalised"], axis=1)
assert (spreads[1:] < spreads[:-1] / 5).all()

# %% [markdown]
# The first two pictures show the lowest and the highest network for $\varepsilon = 10^{-4}$, and the third shows
# how the range depends on $\varepsilon$. With penalised biases the range closes in on $-1.3$, so the objective
# determines the prediction. With free biases the range stays at $[-1.3, -0.3]$ however small $\varepsilon$ is. The
# prediction is then decided by the algorithm and its starting point.
#
# ## Gradient descent
#
# Does ordinary training feel this difference? We run plain gradient descent with weight decay on 200 neurons, as
# the paper does. The top row shows the trained networks, and the bottom row has one marker for each neuron.

# %%
alpha = 5e-4
penalised = gradient_descent(x, y, alpha=alpha, steps=400_000)
free = gradient_descent(x, y, alpha=alpha, steps=800_000, penalize_bias=False)

figure, axes = plt.subplots(2, 2, figsize=(11, 6), layout="constrained", sharex=True, sharey="row")
for training, name, (top, bottom) in zip((penalised, free), ("penalised", "free"), axes.T, strict=True):
    network = training.network
    top.plot(fine, network(fine), "k", label="network")
    top.plot(x, y, "o", label="data")
    top.set(title=f"Biases {name}", ylabel="y")
    top.legend()
    bottom.plot(-network.bias / network.inner[:, 0], network.outer, "D", color="C1", markersize=3)
    bottom.set(xlim=(-1.6, 2.1), xlabel="kink of each neuron", ylabel="outer weight")
plt.show()

# %% [markdown]
# ## What to notice
#
# - With penalised biases, the neurons that matter gather at **two** kinks, which is the fewest that can fit these
#   points. The objective is within 0.1% of the proven global optimum.
# - With free biases, the kinks stay scattered and the corner is rounded, because nothing in the objective draws
#   them together.

# %%
assert len(main_kinks(penalised.network, -1.5, 2)) == 2 == cr.interpolation.fewest_kinks(x, y)
assert penalised.objectives[-1] < 1.001 * cr.fit(x, y, alpha).lower_bound
assert len(main_kinks(free.network, -1.5, 2)) > 4

# %% [markdown]
# ## Did notebook 3 not say the opposite?
#
# [Notebook 3](3-why-l1-is-not-sparse.ipynb) used the same penalty, with the biases penalised, and found that it is
# *not* sparse. The two findings agree, because "sparse" here is a comparison with the other networks that have
# **the same values** at the data. The least norm has at most one kink between two neighbouring points, where free
# biases allow any number. If the data never bend the same way at more than three points in a row, it even has the
# fewest kinks possible, with one exception that [notebook 6](6-one-interpolator-four-ways.ipynb) describes.
#
# Many samples of a smooth curve are the opposite case. Every interpolator of them needs about one kink for every
# two points, and the least norm takes nearly one for each point. The count grows with the data, as the next cell
# shows for the sine wave of notebook 3. To get a few kinks from many points, a fit has to give up some accuracy in
# exchange, and that is what a concave penalty does.

# %%
for count in (10, 100, 1000):
    points = np.linspace(-1, 1, count)
    report = cr.interpolation.sparsity_report(points, np.sin(4 * points))
    assert count / 2 - 1 <= report.fewest <= report.kinks < count
    print(
        f"{count:4} points: the least norm has {report.kinks} kinks, and the fewest possible is {report.fewest}"
    )

# %% [markdown]
# ## Exercises
#
# 1. The factor $\sqrt{1 + x^2}$ singles out the origin. What happens to the two costs if you move the data 10 to
#    the right?
# 2. The function $\sqrt{1 + x^2}$ is itself a smooth version of $|x|$. What does each of the two cost, with
#    penalised biases?
# 3. Train with free biases from very small initial weights, with `init_scale=1e-4`. Is the result sparser?
#
# The [solutions](solutions/5-penalising-the-biases.ipynb) are in a notebook of their own.
