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
# ## The max-margin classifier
#
# Minimise $\|f\|$ subject to $y_i f(x_i) \ge 1$, for labels $y_i = \pm 1$. With $B$ blocks of equal labels a classifier
# needs $B - 2$ kinks, and by Corollary 1 of Boursier and Flammarion this one has no more.

# %%
points = np.sort(np.random.default_rng(0).uniform(-2, 2, 30))
labels = np.sign(np.sin(2.5 * points + 1))
blocks = 1 + np.count_nonzero(np.diff(labels))

f = cr.NetworkVariable(1, skip=True)
margin = solve(f.norm(), [cp.multiply(labels, f(points)) >= 1])
exact = cr.interpolation.max_margin(points, labels)  # the same problem, by a method of its own
assert np.isclose(margin.value, exact.objective, rtol=1e-5)
assert exact.network.width == blocks - 2

ax = cr.plot.fit(exact, plt.figure(figsize=(7, 4.2), layout="constrained").add_subplot())
ax.axhline(0, color="gray", linewidth=0.5)
ax.set_title(f"{blocks} blocks, {exact.network.width} kinks")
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
# ### Solution 1
#
# No: one kink at 0 is cheaper than two at $\pm 1$. A constraint holds where you state it. For a whole interval,
# use `f.on`, or give `fit` a shape.

# %%
t, values = np.array([-2, -1, 1, 2]), np.array([1, 0, 0, 1])
pointwise = solve(cp.sum_squares(f(t) - values) / 8 + alpha * f.norm(), [f(t) >= 0])
assert f.value(0) < -0.9

shaped = cr.fit(t, values, alpha, skip=True, shape=cr.Shape(value=(0, None)))
assert shaped.network(np.linspace(-2, 2, 401)).min() > -1e-7
assert shaped.lower_bound > 1.3 * pointwise.value

whole = solve(cp.sum_squares(f(t) - values) / 8 + alpha * f.norm(), [f.on(-2, 2) >= 0])
assert np.isclose(whole.value, shaped.objective, rtol=1e-5)

# %% [markdown]
# ### Solution 2
#
# It is the $\alpha$ at which the penalised fit has norm 1.

# %%
budget = f.norm() <= 1
solve(cp.sum_squares(f(x) - y) / (2 * K), [budget])
penalised = cr.fit(x, y, float(budget.dual_value), skip=True)
assert np.isclose(np.abs(penalised.solution.outer).sum(), 1, rtol=1e-2)

# %% [markdown]
# ### Solution 3
#
# That set is not convex, and the problem is refused.

# %%
message = ""
try:
    solve(cp.sum_squares(f(x) - y), [f.norm() >= 1])
except cr.InputError as error:
    message = str(error)
assert "not convex" in message
print(message.split(":")[0])
