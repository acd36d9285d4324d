# %% [markdown]
# # 9. How sparse can it be?
#
# A penalty asks for few kinks in a roundabout way. Here we ask outright: which broken line with $k$ kinks has the
# least squared error $E = \sum_i (f(x_i) - y_i)^2$ on our $K$ points? That problem is not convex, and yet we can
# find its optimum and prove it.
#
# ## From penalising to counting
#
# The data are a broken line with kinks at 0.4 and 0.6, plus noise. The $\ell_1$ penalty takes one kink too many,
# and it shrinks the bends so much that it still fits worst. The log penalty of
# [notebook 3](3-why-l1-is-not-sparse.ipynb) finds two kinks and shrinks them less. `cr.breakpoints` fixes the
# number of kinks and does not charge for their size. Its picture also has confidence intervals, to which we return
# at the end.

# %%
from itertools import combinations, product

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize, nnls

import cvxrelu as cr

K, truth = 60, cr.Network([1, 1], [-0.4, -0.6], [6, -7], slope=[-1])
x = np.linspace(-1, 1, K)
y = truth(x) + 0.15 * np.random.default_rng(1).normal(size=K)

fits = {
    "l1": cr.fit(x, y, 1e-3, skip=True),
    "log": cr.fit(x, y, 1e-3, skip=True, penalty="log", gamma=1),
    "best two kinks": cr.breakpoints(x, y, n_kinks=2),
}
best, errors = fits["best two kinks"], [np.sum((fit.network(x) - y) ** 2) for fit in fits.values()]
bends = [np.abs(np.diff(fit.segments()["slope"])).sum() for fit in fits.values()]
assert [len(fit.network.kinks) for fit in fits.values()] == [3, 2, 2]
assert [fit.status for fit in fits.values()] == ["optimal", "locally_optimal", "optimal"]
assert errors[0] > errors[1] > errors[2]
assert bends[0] < bends[1] < bends[2]
optimum = errors[2]

figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained", sharey=True)
for (name, fit), value, ax in zip(fits.items(), errors, axes, strict=True):
    cr.plot.fit(fit, ax).set_title(f"{name}: E = {value:.3f}")
plt.show()

# %% [markdown]
# ## A local search can fail
#
# Once the kinks are placed, the rest is linear least squares. So $E$ is a function of two numbers, and we can hand
# it to a local search. From evenly spaced kinks, the search converges to more than three times the least error, and
# nothing in its answer warns us. More than half of our random starts miss the optimum too.
#
# The black curves on the map mark a level just above the error at which the search ended. The small loop around the
# cross shows that it is a shallow local minimum.


# %%
def line(kinks):
    """Return the values of the best broken line with these kinks."""
    A = np.column_stack([np.ones(K), x, np.maximum(x[:, None] - kinks, 0)])
    return A @ np.linalg.lstsq(A, y)[0]


def error(kinks):
    return np.sum((line(kinks) - y) ** 2)


start = np.array([-1 / 3, 1 / 3])
caught = minimize(error, start, method="Nelder-Mead")
starts = np.random.default_rng(0).uniform(-1, 1, (40, 2))
ends = np.array([minimize(error, each, method="Nelder-Mead").fun for each in starts])
assert caught.success
assert caught.fun > 3 * optimum
assert all(error(caught.x + 0.01 * np.array(step)) >= caught.fun for step in product((-1, 0, 1), repeat=2))
assert np.mean(ends > 1.01 * optimum) > 0.5

landscape = np.full((K, K), np.nan)
for i, j in combinations(range(K), 2):
    landscape[j, i] = error(x[[i, j]])

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
figure.colorbar(left.contourf(x, x, landscape, 30, cmap="Blues_r"), label="E")
left.contour(x, x, landscape, [1.005 * caught.fun], colors="k", linewidths=0.6)
left.plot(*start, "ko", label="start")
left.plot(*caught.x, "X", color="C3", markersize=8, label="where the search ends")
left.plot(*best.network.kinks, "*", color="C1", markersize=12, label="optimum")
left.set(title="The error, by the places of the kinks", xlabel="first kink", ylabel="second kink")
left.legend(loc="lower right")
right.plot(x, y, ".", color="lightsteelblue", label="data")
right.plot(x, line(caught.x), "--", color="C3", label=f"local search, E = {caught.fun:.3f}")
corners = np.union1d(x, best.network.kinks)
right.plot(corners, best.network(corners), "k", label=f"optimum, E = {optimum:.3f}")
right.set(title="The two answers", xlabel="x", ylabel="y")
right.legend()
plt.show()

# %% [markdown]
# ## The dynamic program
#
# Trying all places for the kinks takes about $K^k$ fits. We can do better, because the part of a broken line to the
# right of a kink depends on the part to its left through only one number, the value $v$ at the kink. For now, let
# the kinks stand on data points. Let $F_m(t, v)$ be the least error on the points up to $x_t$ that $m$ connected
# lines can have, if they end at the value $v$. Then
#
# $$F_m(t, v) = \min_{s < t}\ \min_u\ \big(F_{m-1}(s, u) + e(s, u, t, v)\big),$$
#
# where $e(s, u, t, v)$ is the error of the line from $(x_s, u)$ to $(x_t, v)$ on the points after $x_s$, up to
# $x_t$.
#
# For one choice of the earlier kinks this is a parabola in $v$, because a quadratic in $(u, v)$ stays quadratic
# when we minimise over $u$. So $F_m(t, \cdot)$ is the *lower envelope*, or pointwise minimum, of some parabolas.
# The code stores the parabola $av^2 - 2bv + c$ as the row $(a, b, c)$.


# %%
def extend(parabolas, s, t):
    """Add a line from point s to point t, and minimise over its value at s."""
    w, seen = (x[s + 1 : t + 1] - x[s]) / (x[t] - x[s]), y[s + 1 : t + 1]
    a, b, c = (parabolas + np.array([(1 - w) @ (1 - w), (1 - w) @ seen, seen @ seen])).T
    both = w @ (1 - w)
    return np.column_stack([w @ w - both**2 / a, w @ seen - both * b / a, c - b**2 / a])


def lowest(parabolas):
    a, b, c = parabolas.T
    return c - b**2 / a


def program(lines, keep=lambda parabolas, m, t: parabolas):
    """Return F, where F[m][t] holds the parabolas of m lines that end at point t."""
    F = [{0: np.array([[1, y[0], y[0] ** 2]])}]
    for m in range(1, lines + 1):
        F.append({})
        for t in range(m, K) if m < lines else [K - 1]:
            F[m][t] = keep(np.vstack([extend(F[m - 1][s], s, t) for s in F[m - 1] if s < t]), m, t)
    return F


F = program(3)
on_points = lowest(F[3][K - 1]).min()
assert np.isclose(on_points, np.nanmin(landscape))
assert optimum < on_points < 1.02 * optimum

figure, axes = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
for (m, t), ax in zip(((2, 30), (2, 52)), axes, strict=True):
    v = y[t] + np.linspace(-1.5, 1.5, 400)
    curves = F[m][t] @ np.array([v**2, -2 * v, v**0])
    assert len(set(curves.argmin(axis=0))) > 3  # No single parabola is lowest throughout.
    ax.plot(v, curves.T, color="lightsteelblue", linewidth=0.7)
    ax.plot(v, curves.min(axis=0), "k", label="the lower envelope")
    ax.set(xlabel="the value v at the end", ylabel="least error so far", ylim=(0, curves.min() + 4))
    ax.set_title(f"Two lines up to x = {x[t]:.2f}: {len(curves)} parabolas")
    ax.legend(loc="lower right")
plt.show()

# %% [markdown]
# Each pale parabola belongs to one place of the first kink. Which of them is best depends on $v$, and so on data
# that the sweep has not yet reached. That is why we cannot keep only the one with the lowest minimum.
#
# ## Why pruning is a proof
#
# Suppose that the lines did not have to meet. Unconnected lines can only fit better, and their least error is easy
# to find, since nothing links one line to the next. So however we finish a partial fit, its final error is at least
#
# $$\text{the minimum of its parabola} \ +\ \text{the least error of unconnected lines on the remaining points}.$$
#
# Choose a threshold. If this sum exceeds it, then so does *every* way to finish the partial fit, and we drop that
# parabola. This is a proof, and not a guess about what looks promising. If some fits reach the last point, the best
# fit is among them. If none does, the threshold is a lower bound on the error.

# %%
# single[s, t] is the least error of one line on the points s to t - 1.
single = np.zeros((K + 1, K + 1))
for s, t in combinations(range(K + 1), 2):
    if t - s > 2:
        single[s, t] = np.polyfit(x[s:t], y[s:t], 1, full=True)[1][0]

# rest[m][s] is the least error of m unconnected lines on the points from s on.
rest = [np.append(np.full(K, np.inf), 0)]
for _ in range(3):
    rest.append(np.array([(single[s, s:] + rest[-1][s:]).min() for s in range(K + 1)]))


def pruned(threshold, lines=3):
    return program(lines, lambda some, m, t: some[lowest(some) + rest[lines - m][t + 1] <= threshold])


def count(F):
    return sum(len(parabolas) for layer in F[1:] for parabolas in layer.values())


above, below = pruned(1.05 * on_points), pruned(0.99 * on_points)
assert np.isclose(lowest(above[3][K - 1]).min(), on_points)
assert len(below[3][K - 1]) == 0
assert count(above) < count(F) / 50
print(f"{count(above)} parabolas in place of {count(F)}")

# %% [markdown]
# ## Kinks between the points
#
# So far the proof covers only kinks on data points, and the best such line is a little worse than the optimum.
# Unconnected lines also deal with the gaps between the points. Wherever two kinks stand in the gaps $i$ and $j$,
# the error is at least that of three unconnected lines that are cut at those gaps. That rules out all but a few
# pairs of gaps.
#
# We solve the remaining pairs exactly. On the data, a kink inside a gap has the same effect as two kinks of the
# same sign at the ends of the gap, as [notebook 5](5-penalising-the-biases.ipynb) showed. So for each choice of the
# two signs we have least squares with nonnegative weights, which is convex. We need not consider two kinks in one
# gap, since they do no better than one at each of its ends.


# %%
def exact(i, j):
    """Return the least error with one kink anywhere in gap i, and one anywhere in gap j."""
    hinges, free = np.maximum(x[:, None] - x[[i, i + 1, j, j + 1]], 0), np.column_stack([np.ones(K), x])
    off = np.eye(K) - free @ np.linalg.pinv(free)  # This projects out the straight line.
    return (
        min(nnls(off @ hinges * np.repeat(signs, 2), off @ y)[1] for signs in product((1, -1), repeat=2)) ** 2
    )


pairs = combinations(range(K - 1), 2)
floors = {(i, j): single[0, i + 1] + single[i + 1, j + 1] + single[j + 1, K] for i, j in pairs}
remaining = [pair for pair, floor in floors.items() if floor <= on_points]
proved = min(exact(*pair) for pair in remaining)
assert len(remaining) < len(floors) / 50
assert np.isclose(proved, optimum, rtol=1e-9)
assert np.isclose(proved, 2 * K * best.lower_bound, rtol=1e-8)  # The library's objective is E / 2K.
print(f"{len(remaining)} of {len(floors)} pairs remain; E = {proved:.9f}, cr.breakpoints {optimum:.9f}")

# %% [markdown]
# `cr.breakpoints` handles points and gaps in one dynamic program, for any number of kinks, and it allows for
# rounding errors.
#
# ## An interval for a kink
#
# The proof says where the best kinks are for *this* noise. To see how far they could be from the true ones, we hold
# the first kink at $\tau$ and fit everything else again. The resulting error $E(\tau)$ is called the *profile*. A
# 95% confidence interval consists of the places $\tau$ that a test at the 5% level would not reject. The usual $F$
# test allows $E(\tau)$ to exceed the optimum by about four times the variance of the noise, and the interval from
# `intervals()` comes close to that. The right picture shows the corresponding confidence band for the values of the
# line.

# %%
table = best.intervals()
_, low, high = table.loc["kink 1"]

places, seconds = np.linspace(0.32, 0.49, 69), np.linspace(0.5, 0.8, 121)
profile = np.array([min(error([first, second]) for second in seconds) for first in places])
allowed = optimum * (1 + 4 / (K - 6))  # The fit has six parameters.
assert np.allclose(places[profile <= allowed][[0, -1]], (low, high), atol=0.01)
assert low < truth.kinks[0] < high

fine = np.linspace(-1, 1, 201)
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
left.axvspan(low, high, color="lightsteelblue", alpha=0.5, label="95% interval")
left.plot(places, profile, "k", label="profile, on a grid")
left.axhline(allowed, color="gray", linestyle="--", label="what the test allows")
left.axvline(truth.kinks[0], color="C1", linestyle=":", label="true kink")
left.set(title="The profile of the first kink", xlabel="place of the first kink", ylabel="E")
left.legend(loc="upper center")
right.fill_between(fine, *best.band(fine), color="gray", alpha=0.25, linewidth=0, label="95% band")
right.plot(fine, truth(fine), ":", color="C1", label="truth")
right.plot(fine, best.network(fine), "k", linewidth=1, label="fit")
right.set(title="The band for the line's values", xlabel="x", ylabel="y")
right.legend()
plt.show()
table.round(3)

# %% [markdown]
# ## What to notice
#
# - There are two kinds of certainty here. The least error is proved to nine digits. The place of the kink is known
#   to about one digit, and that is a statistical statement, which assumes two kinks and a model of the noise.
# - The proof does not say that two is the right number of kinks. If we leave out `n_kinks`, the Bayesian
#   information criterion chooses two here. A test also rejects a straight line.

# %%
assert best.gap < 1e-9
assert 0.05 < high - low < 0.15
assert len(cr.breakpoints(x, y).network.kinks) == 2
assert best.test_no_kink().p_value < 0.01

# %% [markdown]
# ## Exercises
#
# 1. Keep only the parabola with the lowest minimum at each point. Does the program still find the best line with
#    its kinks on data points? Try one to five kinks.
# 2. Prune with the error of the failed local search as the threshold. Is the answer still right, and how much more
#    work does it take?
# 3. Draw new noise 100 times. How often does the interval contain the true first kink?
#
# The [solutions](solutions/9-how-sparse-can-it-be.ipynb) are in a notebook of their own.
