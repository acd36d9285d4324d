# %% [markdown]
# # 7. How do I fit a model of my own?
#
# A network's values are linear in its measure, and its norm $\|f\| = \sum_n|c_n|$ is convex. So **any** problem that
# is convex in $f(x_1), \dots, f(x_K)$ and $\|f\|$, and never rewards a larger $\|f\|$, is a convex problem over
# networks of all widths.
# `cr.NetworkVariable` lets you write it in CVXPY. Behind it runs the loop of
# [notebook 2](2-a-network-is-a-measure.ipynb), with the dual of your problem in place of the residual.
#
# The data is Engel's: the income and the food spending of 235 households, here standardised. With `skip=True` each
# network has a straight line that is not penalised. We take a small $\alpha$, so that the fits need the constraints.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxrelu as cr
from cvxrelu.experiments import gradient_descent, main_kinks

table = np.loadtxt("../data/engel.csv", delimiter=",", skiprows=1)
x, y = ((table - table.mean(axis=0)) / table.std(axis=0)).T
K, alpha, grid = len(x), 1e-4, np.linspace(x.min(), x.max(), 200)
assert K == 235


def solve(objective, constraints=()):
    problem = cr.Problem(cp.Minimize(objective), list(constraints))
    problem.solve()
    assert problem.status == "optimal"
    return problem


def draw(title, curves):
    ax = plt.figure(figsize=(7, 4.2), layout="constrained").add_subplot()
    ax.plot(x, y, ".", color="lightsteelblue", label="data")
    for (name, network), dashes in zip(curves.items(), ("-", "--", "-.", ":"), strict=False):
        ax.plot(grid, network(grid), dashes, label=name)
    ax.set(title=title, xlabel="income (standardised)", ylabel="food (standardised)")
    ax.legend()
    plt.show()


# %% [markdown]
# ## Monotone and robust
#
# Among the few rich households least squares chases single points, and in places claims that spending on food falls
# with income. A constraint forbids that. The Huber loss grows only linearly for large residuals, so its fit stays
# further from the worst outlier.

# %%
f, curves = cr.NetworkVariable(1, skip=True), {}

solve(cp.sum_squares(f(x) - y) / (2 * K) + alpha * f.norm())
curves["least squares"] = f.value

rising = f.on(x.min(), x.max()).has("increasing")
solve(cp.sum_squares(f(x) - y) / (2 * K) + alpha * f.norm(), [rising])
curves["monotone"] = f.value

robust = solve(cp.sum(cp.huber(f(x) - y, 0.5)) / (2 * K) + alpha * f.norm(), [rising])
curves["monotone, Huber"] = f.value

falls = {name: -np.diff(network(np.sort(x))).min() for name, network in curves.items()}
assert falls["least squares"] > 0.5
assert max(falls["monotone"], falls["monotone, Huber"]) < 1e-6
assert np.abs(curves["monotone, Huber"](x) - y).max() > np.abs(curves["monotone"](x) - y).max()
draw("Three models", curves)
print(f"objective {robust.value:.9f}, and no network is below {robust.bound:.9f}")

# %% [markdown]
# ## Quantiles
#
# The pinball loss $\max(\tau r, (\tau - 1) r)$ of the residual $r$ puts a share $\tau$ of the data below the curve.
# Fitted one by one, the curves for 0.5 and 0.75 cross. One problem may hold several networks, so we can forbid that,
# on the whole range of the data. A constraint at the points of a grid would let them cross in between.


# %%
def pinball(f, level):
    r = y - f(x)
    return cp.sum(cp.maximum(level * r, (level - 1) * r)) / K + alpha * f.norm()


low, high = cr.NetworkVariable(1, skip=True), cr.NetworkVariable(1, skip=True)
dense = np.linspace(x.min(), x.max(), 100_000)
both, crossing = pinball(low, 0.5) + pinball(high, 0.75), cp.max(low(dense) - high(dense))
solve(both)
assert crossing.value > 0.01
solve(both, [low.on(x.min(), x.max()) <= high.on(x.min(), x.max())])
assert crossing.value < 1e-6

assert abs(np.mean(y <= high.value(x)) - 0.75) < 0.05
draw("Quantiles that do not cross", {"quantile 0.75": high.value, "quantile 0.5": low.value})

# %% [markdown]
# ## Integrals, derivatives and whole intervals
#
# An integral of $f$ and a slope of $f$ are linear in the measure too. Suppose that we had only a table of how many
# households fall in each of six classes of income, and wanted a density. We ask for the least norm with the right
# area over each class, and with a level tail: $f' = 0$ at the right end.
#
# The first answer is negative in places, so it is no density. `f.on(a, b)` stands for $f$ at every point from $a$ to
# $b$. With it we demand that $f \ge 0$ throughout, and that $f$ never rises beyond the commonest class.

# %%
edges = np.array([-1.5, -1, -0.5, 0, 1, 3, 8])
shares = np.histogram(x, edges)[0] / K
assert np.isclose(shares.sum(), 1)

g = cr.NetworkVariable(1, skip=True)
known = [g.integral(edges[:-1], edges[1:]) == shares, g.derivative(8) == 0]
loose, first = solve(g.norm(), known).value, g.value
tight, density = solve(g.norm(), [*known, g.on(-1.5, 8) >= 0, g.on(0, 8).derivative() <= 0]).value, g.value

corners = np.union1d(edges, np.clip(density.kinks, -1.5, 8))  # it is straight between these
heights = density(corners)
areas = np.diff(corners) * (heights[:-1] + heights[1:]) / 2
assert np.allclose(np.add.reduceat(areas, np.searchsorted(corners, edges[:-1])), shares, atol=1e-6)
assert abs(g.derivative(8).value) < 1e-6
assert heights.min() > -1e-6
assert np.diff(heights[corners >= 0]).max() < 1e-6
assert edges[1 + shares.argmax()] <= 0
assert tight > loose

fine = np.linspace(-1.5, 8, 1000)
assert first(fine).min() < -0.01
ax = plt.figure(figsize=(7, 4.2), layout="constrained").add_subplot()
ax.stairs(shares / np.diff(edges), edges, fill=True, color="lightsteelblue", label="the table")
ax.plot(fine, first(fine), "--", color="C1", label=f"areas and end slope: norm {loose:.3f}")
ax.plot(fine, density(fine), "k", linewidth=1, label=f"and the whole intervals: norm {tight:.3f}")
ax.set(title="A density from six areas", xlabel="income (standardised)", ylabel="density")
ax.legend()
plt.show()

# %% [markdown]
# ## The max-margin classifier
#
# Minimise $\|f\|$ subject to $y_i f(x_i) \ge 1$, for labels $y_i = \pm 1$. With $B$ blocks of equal labels a classifier
# needs $B - 2$ kinks, and by Corollary 1 of Boursier and Flammarion this one has no more.

# %%
points = np.array([-2, -1.5, -0.7, -0.3, 0.5, 0.9, 1.6, 2])
labels = np.array([1, 1, -1, -1, 1, 1, -1, -1])
blocks = 1 + np.count_nonzero(np.diff(labels))

f = cr.NetworkVariable(1, skip=True)
margin = solve(f.norm(), [cp.multiply(labels, f(points)) >= 1])
exact = cr.interpolation.max_margin(points, labels)  # the same problem, by a method of its own
assert np.isclose(margin.value, exact.objective, rtol=1e-5)
assert exact.network.width == blocks - 2

# %% [markdown]
# Ordinary training heads for the same classifier. We run gradient descent on 40 neurons, with the logistic loss and
# weight decay $\alpha$. Divide its network by its least margin $\min_i y_i f(x_i)$. Then it meets our constraints,
# so its norm cannot be below our bound. As $\alpha$ falls it comes within 3% of it, with the same two kinks to
# within 0.02. The approach is slow, since the margin grows only like $\log(1/\alpha)$.

# %%
decays, fine = np.array([1e-2, 1e-3, 1e-4, 1e-5]), np.linspace(-2, 2, 401)
options = {"loss": "logistic", "skip": True, "width": 40, "step_size": 0.2}
trained = [gradient_descent(points, labels, alpha=a, steps=round(20 / a), **options).network for a in decays]
margins = np.array([(labels * network(points)).min() for network in trained])
norms = np.array([np.abs(network.normalized().outer).sum() for network in trained]) / margins

assert margins.min() > 0
assert np.allclose(np.diff(margins), np.log(10), rtol=0.1)
assert (np.diff(norms) < 0).all()
assert exact.lower_bound <= norms[-1] < 1.03 * exact.lower_bound
assert np.allclose(main_kinks(trained[-1], -2, 2), exact.network.kinks, atol=0.02)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
left.axhline(0, color="gray", linewidth=0.5)
for index, dashes in ((0, ":"), (-1, "--")):
    left.plot(fine, trained[index](fine) / margins[index], dashes, label=f"alpha {decays[index]:g}")
cr.plot.fit(exact, left).set_title(f"{blocks} blocks, {exact.network.width} kinks")
right.semilogx(decays, norms, "o-", label="gradient descent")
right.axhline(exact.lower_bound, color="k", linestyle="--", label="proven bound")
right.set(title="Towards the max margin", xlabel="alpha", ylabel="norm over least margin")
right.invert_xaxis()
right.legend()
plt.show()

# %% [markdown]
# ## What to notice
#
# - The status is about all networks, and not about a grid of nodes. But this bound comes from a second conic solve, so
#   it is only as accurate as that solver. The certificate says so.
# - For the common losses and shapes, `cr.fit` has a bound that rests on no solver. The two agree.

# %%
named = cr.fit(x, y, alpha, loss=cr.losses.Quantile(0.9), skip=True)
own = solve(pinball(f, 0.9))
assert np.isclose(named.objective, own.value, rtol=1e-5)
assert "solver" in own.result.certificate.basis
assert "solver" not in named.certificate.basis
print(own.result.certificate.basis, named.certificate.basis, sep="\n")

# %% [markdown]
# ## Exercises
#
# 1. Demand $f \ge 0$ at $x = (-2, -1, 1, 2)$, with $y = (1, 0, 0, 1)$. Is $f \ge 0$ between those points?
# 2. Minimise the loss subject to $\|f\| \le 1$. What does the constraint's dual value mean?
# 3. What happens with the constraint $\|f\| \ge 1$?
#
# The [solutions](solutions/7-your-own-model.ipynb) are in a notebook of their own.
