# %% [markdown]
# # 7. How do I fit a model of my own?
#
# A network's values are linear in its measure, and its norm $\|f\| = \sum_n|c_n|$ is convex. Suppose that a problem
# is convex in the values $f(x_1), \dots, f(x_K)$ and in $\|f\|$, and that it never rewards a larger norm. Then it
# is a convex problem over networks of all widths. `cr.NetworkVariable` is an unknown network that lets you write
# such a problem in CVXPY.
#
# We solve one model, derive its lower bound, and then try three models of other kinds. In all of them, `skip=True`
# gives the network a straight line that is not penalised.
#
# ## A rising curve with outliers
#
# We simulate a response that rises with a dose and then levels off, and we spoil five of the 81 measurements. Least
# squares follows them into a dip. If we know that the response never falls, we can say so with a constraint, in
# which `f.on(a, b)` stands for $f$ on the whole interval from $a$ to $b$. That removes the dip, but the outliers
# still pull the curve down. The Huber loss grows only linearly for large residuals, and with it the fit comes close
# to the truth.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxrelu as cr
from cvxrelu.experiments import gradient_descent, main_kinks

K, alpha = 81, 1e-3
x = np.linspace(-1, 1, K)
truth = np.tanh(4 * x)
y = truth + 0.1 * np.random.default_rng(0).normal(size=K)
y[[58, 60, 61, 64, 66]] -= 2


def solve(objective, constraints=()):
    problem = cr.Problem(cp.Minimize(objective), list(constraints))
    problem.solve()
    assert problem.status == "optimal"
    return problem


f, curves = cr.NetworkVariable(1, skip=True), {}
squares = cp.sum_squares(f(x) - y) / (2 * K)
huber = cp.sum(cp.huber(f(x) - y, 0.2)) / (2 * K)
rising = f.on(-1, 1).has("increasing")

solve(squares + alpha * f.norm())
curves["least squares"] = f.value(x)
monotone = solve(squares + alpha * f.norm(), [rising])
curves["rising, least squares"] = f.value(x)
solve(huber + alpha * f.norm(), [rising])
curves["rising, Huber"] = f.value(x)

errors = [np.sqrt(np.mean((values - truth) ** 2)) for values in curves.values()]
assert errors[0] > errors[1] > 3 * errors[2]
assert [np.diff(values).min() > -1e-6 for values in curves.values()] == [False, True, True]

ax = plt.figure(figsize=(8, 4.5), layout="constrained").add_subplot()
ax.plot(x, y, ".", color="gray", label="data")
ax.plot(x, truth, "k:", label="truth")
for (name, values), error, dashes in zip(curves.items(), errors, ("-.", "--", "-"), strict=True):
    ax.plot(x, values, dashes, label=f"{name}: error {error:.2f}")
ax.set(title="Three models, and their distance from the truth", xlabel="dose (scaled)", ylabel="response")
ax.legend()
plt.show()

# %% [markdown]
# ## Where the bound comes from
#
# The status `optimal` claims that no network of any width does better. [Notebook 2](2-a-network-is-a-measure.ipynb)
# proved that with a formula for the squared loss, but your own model has no such formula. We derive a bound that
# works for any model, using the rising least-squares fit as the example.
#
# Write the model as a convex function $F(v, t)$ of the values $v_k = f(x_k)$ and of a number $t \ge \|f\|$. Let $F$
# be infinite where a constraint fails. The hard part is to say which pairs $(v, t)$ belong to a network.
#
# **From above.** Allow only the nodes of a grid, with the activations $A$, and let $Z$ have the rows
# $z_k = (x_k, 1)$. This is an ordinary convex problem, in which $\beta$ is the free straight line:
#
# $$\text{minimise } F(v, t) \quad\text{subject to}\quad v = Ac + Z\beta, \quad \|c\|_1 \le t.$$
#
# Its solution is a network, so its optimum is at least the true one.
#
# **From below.** Take any vector $q$ with $Z^\top q = 0$, so that straight lines contribute nothing to $q \cdot v$.
# As before, put $p(\omega) = \sum_k q_k \max(\omega \cdot z_k, 0)$, and let $S$ be the largest $|p|$ on the whole
# circle. Then every network satisfies
#
# $$|q \cdot v| = \Big|\sum_n c_n\,p(\omega_n)\Big| \le S\,\|f\| \le S\,t.$$
#
# Now forget the network, and keep only this inequality, which is called a *cut*:
#
# $$\text{minimise } F(v, t) \quad\text{subject to}\quad |q \cdot v| \le S\,t.$$
#
# Every network is feasible here, so the optimum of this *relaxation* is a lower bound for all of them.
#
# **Why the two meet.** We take for $q$ the Lagrange multiplier of the equation $v = Ac + Z\beta$. By duality, the
# grid problem keeps its optimum if we replace its constraints by the cut, with the largest $|p|$ *on the grid* in
# place of $S$. So the two problems differ only in how far $|p|$ rises between the nodes of the grid. Adding the
# node at its peak is the Frank-Wolfe step of notebook 2.
#
# The next cell does this by hand, starting from three kinks. To keep it short, we demand only that the values rise
# from each data point to the next. Every rising function does that, so the lower bound also holds for the
# constraint on the whole interval.

# %%
Z, v, t = np.column_stack([x, np.ones(K)]), cp.Variable(K), cp.Variable()
F = cp.Minimize(cp.sum_squares(v - y) / (2 * K) + alpha * t)


def neurons(kinks):
    """Return the activations of neurons that face right. With a free line we need no others."""
    return np.maximum(x[:, None] - kinks, 0) / np.hypot(1, kinks)


def from_above(kinks):
    """Return the optimum on a grid of kinks, and the multiplier q."""
    c, line = cp.Variable(len(kinks)), cp.Variable(2)
    tie = v == neurons(kinks) @ c + Z @ line
    value = cp.Problem(F, [tie, cp.norm1(c) <= t, cp.diff(v) >= 0]).solve(solver="CLARABEL")
    return value, tie.dual_value - Z @ np.linalg.lstsq(Z, tie.dual_value)[0]


def peak(q):
    """Return the largest |p| and its kink, which is at a data point or at a stationary point of an arc."""
    sums = np.cumsum((q[:, None] * Z)[::-1], axis=0)[:-1]
    candidates = np.append(x, np.clip(-sums[:, 1] / sums[:, 0], -1, 1))
    heights = np.abs(q @ neurons(candidates))
    return heights.max(), candidates[heights.argmax()]


def from_below(q, S):
    return cp.Problem(F, [cp.abs(q @ v) / S <= t, cp.diff(v) >= 0]).solve(solver="CLARABEL")


kinks, rounds = np.array([-0.8, 0.0, 0.8]), []
for _ in range(20):
    above, q = from_above(kinks)
    S, kink = peak(q)
    rounds.append((above, from_below(q, S)))
    kinks = np.append(kinks, kink)
above, below = np.array(rounds).T

assert (below <= monotone.value * (1 + 1e-6)).all()
assert above[0] > 1.05 * monotone.value
assert np.allclose([above[-1], below[-1]], monotone.value, rtol=1e-4)

ax = plt.figure(figsize=(7, 4), layout="constrained").add_subplot()
ax.axhline(monotone.value, color="k", linewidth=0.8, label="the answer of cr.Problem")
ax.plot(above, "o-", label="on the grid")
ax.plot(below, "s--", label="with the cut")
ax.set(title="The grid and the cut enclose the optimum", xlabel="number of added kinks", ylabel="objective")
ax.set_xticks(range(0, 20, 2))
ax.legend()
plt.show()
print(f"by hand: {below.max():.7f} to {above[-1]:.7f}")
print(f"cr.Problem: {monotone.bound:.7f} to {monotone.value:.7f}")

# %% [markdown]
# `cr.Problem` runs this loop for you. The relaxation is solved by a numerical solver, so this bound is only as
# accurate as that solver, and the certificate says so. For the common losses and shapes, `cr.fit` has a formula for
# the bound that rests on no solver. The two agree on our model.

# %%
named = cr.fit(x, y, alpha, skip=True, shape="increasing")
assert np.isclose(named.objective, monotone.value, rtol=1e-5)
assert "solver" in monotone.result.certificate.basis
assert "solver" not in named.certificate.basis
print("cr.Problem:", monotone.result.certificate.basis)
print("cr.fit:", named.certificate.basis)

# %% [markdown]
# ## Quantiles of a seasonal cycle
#
# One problem may hold several networks. The data are 61 years of monthly sea temperatures off the coast of Peru,
# and we want the range that is usual at each time of the year. For a residual $r$, the *pinball loss*
# $\max(\tau r, (\tau - 1) r)$ is least when a share $\tau$ of the data lies below the curve. We fit the shares 0.1,
# 0.5 and 0.9 together, with two kinds of constraint. Each curve must end the year where it began, and the curves
# must not cross anywhere.
#
# We fit the even years only. In the odd years, the share of the months below each curve is within about 0.1 of its
# target, so the curves describe the seasons and not the noise. The upper curve lies further from the median than
# the lower one does, because El Niño brings some very warm years.

# %%
year, month, temperature = np.loadtxt("../data/elnino.csv", delimiter=",", skiprows=1).T
season, even = (month - 6.5) / 6, year % 2 == 0  # The year runs from -1 to 1.


def pinball(f, level, x, y):
    return cp.mean(cp.maximum(level * (y - f(x)), (level - 1) * (y - f(x))))


quantiles = {level: cr.NetworkVariable(1, skip=True) for level in (0.1, 0.5, 0.9)}
low, middle, high = quantiles.values()
losses = [
    pinball(g, level, season[even], temperature[even]) + 1e-3 * g.norm() for level, g in quantiles.items()
]
periodic = [g(-1) == g(1) for g in quantiles.values()]
solve(sum(losses), [*periodic, low.on(-1, 1) <= middle.on(-1, 1), middle.on(-1, 1) <= high.on(-1, 1)])

fine = np.linspace(-1, 1, 601)
lower_spread, upper_spread = np.diff([g.value(fine) for g in quantiles.values()], axis=0)
assert 0 < lower_spread.mean() < upper_spread.mean()
assert min(lower_spread.min(), upper_spread.min()) > -1e-6

figure, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
ax.plot(month[~even], temperature[~even], ".", color="lightsteelblue", label="the odd years")
for (level, g), dashes in zip(quantiles.items(), ("--", "-", "-."), strict=True):
    share = np.mean(temperature[~even] <= g.value(season[~even]))
    assert abs(share - level) < 0.11
    assert np.isclose(g.value(-1), g.value(1))
    ax.plot(6.5 + 6 * fine, g.value(fine), dashes, label=f"quantile {level}, above {share:.0%} of them")
ax.set(
    title="Quantiles fitted to the even years", xlabel="month", ylabel="temperature (°C)", xticks=range(1, 13)
)
ax.legend(loc="lower left")
plt.show()

# %% [markdown]
# ## A density from a table
#
# An integral of $f$ and a slope of $f$ are also linear in the measure, so a model need not observe any values at
# all. Engel recorded the incomes of 235 households. Suppose that we had only the share of the households in each of
# six classes of income, and wanted a density. We ask for the network of least norm that has the right area over
# each class, and whose slope is 0 at the right end.
#
# That first answer is negative in places, so it is not a density. We therefore also demand that $f \ge 0$ on the
# whole range, which costs some norm. The two answers differ mainly at the ends, which the smaller pictures enlarge.

# %%
households = np.loadtxt("../data/engel.csv", delimiter=",", skiprows=1)
income, food = ((households - households.mean(axis=0)) / households.std(axis=0)).T
edges = np.array([-1.5, -1, -0.5, 0, 1, 3, 8])
shares = np.histogram(income, edges)[0] / 235
assert np.isclose(shares.sum(), 1)

g = cr.NetworkVariable(1, skip=True)
known = [g.integral(edges[:-1], edges[1:]) == shares, g.derivative(8) == 0]
loose, first = solve(g.norm(), known).value, g.value
tight, density = solve(g.norm(), [*known, g.on(-1.5, 8) >= 0]).value, g.value

corners = np.union1d(edges, np.clip(density.kinks, -1.5, 8))  # The density is straight between these.
heights = density(corners)
areas = np.diff(corners) * (heights[:-1] + heights[1:]) / 2
assert np.allclose(np.add.reduceat(areas, np.searchsorted(corners, edges[:-1])), shares, atol=1e-6)
assert abs(g.derivative(8).value) < 1e-6
assert heights.min() > -1e-6
assert tight > loose

fine = np.linspace(-1.5, 8, 2000)
assert first(fine).min() < -0.01
figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained", width_ratios=(2, 1, 1))
for ax in axes:
    ax.stairs(shares / np.diff(edges), edges, fill=True, color="lightsteelblue", label="the table")
    ax.plot(fine, first(fine), "--", color="C1", label=f"first answer, of norm {loose:.2f}")
    ax.plot(fine, density(fine), "k", linewidth=1, label=f"never negative, of norm {tight:.2f}")
    ax.axhline(0, color="gray", linewidth=0.5)
    ax.set_xlabel("income (standardised)")
axes[0].set(title="A density from six areas", ylabel="density")
axes[0].legend()
axes[1].set(title="The left end", xlim=(-1.55, -1), ylim=(-0.1, 0.3))
axes[2].set(title="The right end", xlim=(2.5, 8), ylim=(-0.015, 0.045))
plt.show()

# %% [markdown]
# ## The max-margin classifier
#
# For labels $y_i = \pm 1$, the *max-margin classifier* minimises $\|f\|$ subject to $y_i f(x_i) \ge 1$. If the
# labels form $B$ blocks of equal sign along the line, any classifier needs at least $B - 2$ kinks. By Corollary 1
# of Boursier and Flammarion, the max-margin classifier has no more than that.

# %%
points = np.array([-2, -1.5, -0.7, -0.3, 0.5, 0.9, 1.6, 2])
labels = np.array([1, 1, -1, -1, 1, 1, -1, -1])
blocks = 1 + np.count_nonzero(np.diff(labels))

f = cr.NetworkVariable(1, skip=True)
margin = solve(f.norm(), [cp.multiply(labels, f(points)) >= 1])
exact = cr.interpolation.max_margin(points, labels)  # This solves the same problem by a special method.
assert np.isclose(margin.value, exact.objective, rtol=1e-5)
assert exact.network.width == blocks - 2

# %% [markdown]
# Ordinary training heads for the same classifier. We run gradient descent on 40 neurons, with the logistic loss and
# weight decay of strength $\alpha$. Then we divide the trained network by its *margin* $\min_i y_i f(x_i)$. The
# quotient meets our constraints, so its norm cannot be below our bound. As $\alpha$ falls, the norm comes within 3%
# of the bound, and the two kinks come within 0.02 of ours. The approach is slow, because the margin grows only like
# $\log(1/\alpha)$.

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
    left.plot(fine, trained[index](fine) / margins[index], dashes, label=f"trained at {decays[index]:g}")
cr.plot.fit(exact, left).set_title(f"{blocks} blocks of labels need {exact.network.width} kinks")
right.semilogx(decays, norms, "o-", label="gradient descent")
right.axhline(exact.lower_bound, color="k", linestyle="--", label="proven bound")
right.set(title="Towards the max margin", xlabel="alpha (falling)", ylabel="norm divided by margin")
right.invert_xaxis()
right.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Fit $y = (1, 0, 0, 1)$ at $x = (-2, -1, 1, 2)$, and demand $f \ge 0$ at those four points. Is $f \ge 0$ between
#    them?
# 2. For the dose and response data, minimise the squared loss subject to $\|f\| \le 3$, with no penalty. What does
#    the dual value of that constraint mean?
# 3. What happens if you demand $\|f\| \ge 1$?
# 4. Fit the quantiles 0.5 and 0.75 of Engel's `food` against `income`, with the very small $\alpha = 10^{-4}$. Do
#    the curves cross if nothing forbids it?
#
# The [solutions](solutions/7-your-own-model.ipynb) are in a notebook of their own.
