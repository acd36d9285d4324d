# %% [markdown]
# # 6. How do we compute the minimum-norm interpolator, and when is it the sparsest?
#
# [Notebook 5](5-penalising-the-biases.ipynb) led to this problem, for points $x_1 < \dots < x_n$:
#
# $$\min_f \int \sqrt{1 + x^2}\,|f''| \qquad\text{subject to}\qquad f(x_i) = y_i.$$
#
# We reduce it to finitely many unknowns, and then solve it in four ways. The unknowns are the slopes $s_i$ of $f$
# at the points $x_i$. Let $\delta_i$ be the slope of the *chord*, which is the straight line from point $i$ to
# point $i + 1$, and put $z_i = (x_i, 1)$.
#
# On the interval between those points, the slope must change by $u = \delta_i - s_i$ to reach the chord's, and then
# by $v = s_{i+1} - \delta_i$. If $u$ and $v$ have opposite signs, the cheapest way is a kink at each end of the
# interval. If they have the same sign, notebook 5 showed that a single kink is cheapest. It stands at
# $(ux_i + vx_{i+1})/(u + v)$, and it costs
#
# $$g_i(s_i, s_{i+1}) = \|u z_i + v z_{i+1}\|.$$
#
# In both cases the slopes determine $f$. By Lemma 3 of Boursier and Flammarion, each $s_i$ lies between the slopes
# of the chords on its two sides, and the first and last slopes are those of the first and last chords. Our six
# points lie on a convex curve, so $u$ and $v$ are never negative, and the cost is $\sum_i g_i$.

# %%
from itertools import pairwise

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxrelu as cr
from cvxrelu.experiments import problems

x, y = problems.six_points()
n, delta = len(x), np.diff(y) / np.diff(x)
low, high = np.append(delta[0], delta), np.append(delta, delta[-1])  # Each slope lies in this range.
assert (low <= high).all()

# %% [markdown]
# ## The dynamic program
#
# Allow $G$ evenly spaced values for each slope. Each $g_i$ links only two neighbouring slopes, so one sweep from
# right to left minimises the sum. For each value of the present slope, the array `to_go` holds the least cost of
# all the intervals to its right.

# %%
G = 5
slopes, edges = np.linspace(low, high, G).T, []
for i in range(n - 1):
    u, v = delta[i] - slopes[i][:, None], slopes[i + 1] - delta[i]
    edges.append(np.hypot(u * x[i] + v * x[i + 1], u + v))

to_go = np.zeros(G)
for edge in reversed(edges):
    to_go = (edge + to_go).min(axis=1)
by_dp = to_go.min()

# %% [markdown]
# ## The linear program
#
# The dynamic program finds a shortest path through a graph, which has a layer of $G$ vertices for each data point.
# A shortest path is also the cheapest way to send one unit of flow through the graph, and that is a linear program
# with the same optimum.

# %%
flows = [cp.Variable((G, G), nonneg=True) for _ in edges]
conserved = [cp.sum(before, axis=0) == cp.sum(after, axis=1) for before, after in pairwise(flows)]
cost = sum(cp.sum(cp.multiply(edge, flow)) for edge, flow in zip(edges, flows, strict=True))
by_lp = cp.Problem(cp.Minimize(cost), [cp.sum(flows[0]) == 1, *conserved]).solve(solver="HIGHS")
assert np.isclose(by_lp, by_dp, rtol=1e-9)

# %% [markdown]
# ## The second-order cone program
#
# Each $g_i$ is the norm of an affine function of the slopes. Minimising their sum is therefore a second-order cone
# program (SOCP), which needs no grid. Its optimum is slightly below that of our coarse grid.

# %%
s = cp.Variable(n)
u, v = delta - s[:-1], s[1:] - delta
vectors = cp.vstack([cp.multiply(x[:-1], u) + cp.multiply(x[1:], v), u + v])
problem = cp.Problem(cp.Minimize(cp.sum(cp.norm(vectors, axis=0))), [u >= 0, v >= 0])
by_socp = problem.solve(solver="CLARABEL")
assert by_socp < by_dp - 1e-5

# %% [markdown]
# ## The taut string
#
# The fourth way needs no solver. Let $d_i = \delta_i - \delta_{i-1}$ be the change in the chords' slope at point
# $i$, and lay the vectors $d_i z_i$ end to end as the links of a chain. Choosing the slope $s_i$ picks a point on
# link $i$, and $g_i$ is the distance from there to the point on the next link.
#
# So we seek the shortest path that touches every link in turn, like a billiard ball that bounces off each (bottom
# left). If we mirror the rest of the chain at each link, the bounces straighten out. The path becomes a string
# pulled taut through a zigzag (bottom right), which can be found in $O(n)$ operations. This is the method that
# `cr.interpolate` uses by default.

# %%
links = np.diff(delta)[:, None] * np.column_stack([x, np.ones(n)])[1:-1]
joints = np.vstack([[0, 0], np.cumsum(links, axis=0)])
shares = (s.value[1:-1] - delta[:-1]) / np.diff(delta)
path = np.vstack([joints[0], joints[:-1] + shares[:, None] * links, joints[-1]])
assert np.isclose(np.linalg.norm(np.diff(path, axis=0), axis=1).sum(), by_socp)

result = cr.interpolate(x, y)
assert "taut" in result.route

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
cr.plot.fit(result, axes[0, 0]).set_title("The minimum-norm interpolator")
cr.plot.dual(result, axes[0, 1]).set_title("The function eta that proves it optimal")
turned = np.column_stack([joints[-1], joints[-1, ::-1] * (1, -1)]) / np.linalg.norm(joints[-1])
axes[1, 0].plot(*(joints @ turned).T, "o-", color="lightsteelblue", linewidth=2.5, label="chain")
axes[1, 0].plot(*(path @ turned).T, "k--", linewidth=1.2, label="shortest path")
axes[1, 0].set(title="The chain before mirroring", xlabel="along the chain", ylabel="across (not to scale)")
axes[1, 0].legend()
cr.plot.taut_path(result, axes[1, 1]).set_title("After mirroring, the path is a taut string")
plt.show()

# %% [markdown]
# ## The proof
#
# The top right picture shows a function $\eta$ that is linear between the data points, is 0 at the first and the
# last, and stays within $\pm\sqrt{1 + x^2}$. Integrating by parts shows that every interpolator $f$ satisfies
#
# $$\sum_i d_i\,\eta(x_i) = \int \eta f'' \le \int \sqrt{1 + x^2}\,|f''|.$$
#
# The left side depends only on the data, so it is a lower bound. Our interpolator bends only where $\eta$ touches
# its limit, and so it costs exactly that much.
#
# The library has all four methods, and each returns such a proof. They agree to six digits, because the library
# refines the grids of the first two around the best path.

# %%
for method in ("dp", "lp", "socp", "taut"):
    found = cr.interpolate(x, y, method)
    assert found.status == "optimal"
    assert np.isclose(found.objective, by_socp, rtol=1e-6)
    print(f"{method:5} {found.objective:.9f}, gap {found.gap:.0e}")
assert np.isclose(np.diff(delta) @ result.certificate.eta[1:-1], result.objective)

# %% [markdown]
# ## When is it the sparsest?
#
# A *run* is a longest stretch of consecutive $d_i$ that have the same sign, so the data are convex or concave along
# it. One kink can serve two neighbouring points of a run, and a run of length $r$ therefore needs
# $\lceil r/2 \rceil$ kinks. Theorem 3 of Boursier and Flammarion says that the minimum-norm interpolator has
# exactly that many if no run is longer than 3. The paper calls this condition Assumption 1. For a run of length 4,
# the answer depends on an inequality between angles, which is the paper's condition (13).
#
# The eleven points in the picture have only short runs, which are shaded. Our six points have one run of length 4,
# and there the least norm takes one kink more than is necessary.

# %%
for points, kinks, fewest in ((problems.eleven_points(), 4, 4), ((x, y), 3, 2)):
    report = cr.interpolation.sparsity_report(*points)
    assert (report.kinks, report.fewest) == (kinks, fewest)
    print(report)

ax = plt.figure(figsize=(7, 4), layout="constrained").add_subplot()
cr.plot.interpolator(cr.interpolate(*problems.eleven_points()), ax).set_title("Short runs: the fewest kinks")
plt.show()

# %% [markdown]
# ## Where Lemma 3 fails
#
# The lemma says that $f$ follows the first chord. But a kink is cheapest near $x = 0$. If the first interval is so
# wide that $1 + x_1x_2 < 0$, it pays to leave the chord and to bend near 0. The slope then changes by more, but at
# a far lower price. The same holds for the last interval, and the library allows for both.

# %%
wide = [-10, 10, 11], [0, 0, 1]
true, lemma = cr.interpolate(*wide), cr.interpolation.piecewise_linear(*wide)
assert np.isclose(true.objective, 20 / np.sqrt(101))
assert np.isclose(cr.interpolation.representational_cost(lemma), np.sqrt(101))

ax = plt.figure(figsize=(7, 4), layout="constrained").add_subplot()
ax.plot(*wide, "--", label="by Lemma 3, at cost 10.05")
cr.plot.fit(true, ax).set_title("The true minimiser costs 1.99")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Our cone program leaves the two end slopes free. Run it on the three points of the last picture, and read off
#    the first slope.
# 2. Does Theorem 3 still hold when the first interval is that wide? Try $x = (-10, 10, 11, 12)$ and
#    $y = (0, 0, 1, 3)$.
# 3. The function `problems.convex_points` draws 35 random points on a convex curve, for which 17 kinks would be
#    enough. How often does the minimum-norm interpolator have so few?
#
# The [solutions](solutions/6-one-interpolator-four-ways.ipynb) are in a notebook of their own.
