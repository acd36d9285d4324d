# %% [markdown]
# # 6. How do we compute the minimum-norm interpolator, and when is it the sparsest?
#
# $$\min_f \int \sqrt{1 + x^2}\,|f''| \qquad\text{subject to}\qquad f(x_i) = y_i.$$
#
# Let $s_i$ be the slope of $f$ at $x_i$, let $\delta_i$ be the slope of the chord from $x_i$ to $x_{i+1}$, and put
# $z_i = (x_i, 1)$. Interval $i$ must turn by $u = \delta_i - s_i$ and by $v = s_{i+1} - \delta_i$. If these have
# opposite signs, the cheapest way is a kink at each end. If they have one sign, then by
# [notebook 5](5-penalising-the-biases.ipynb) it is a single kink, at $(ux_i + vx_{i+1})/(u + v)$, which costs
#
# $$g_i(s_i, s_{i+1}) = \|u z_i + v z_{i+1}\|.$$
#
# Either way the slopes fix $f$. By Lemma 3 of Boursier and Flammarion, each $s_i$ lies between its two chords, and
# the end slopes are those of the end chords. Our six points are convex, so that gives $u, v \ge 0$ throughout.

# %%
from itertools import pairwise

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxrelu as cr
from cvxrelu.experiments import problems

x, y = problems.six_points()
n, delta = len(x), np.diff(y) / np.diff(x)
low, high = np.append(delta[0], delta), np.append(delta, delta[-1])  # the range of each slope
assert (low <= high).all()

# %% [markdown]
# ## The dynamic program
#
# Put $G$ slopes in each range. The costs form a chain, so one sweep minimises their sum.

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
# That is a shortest path through layers of slopes, and so also the cheapest flow of one unit.

# %%
flows = [cp.Variable((G, G), nonneg=True) for _ in edges]
conserved = [cp.sum(before, axis=0) == cp.sum(after, axis=1) for before, after in pairwise(flows)]
cost = sum(cp.sum(cp.multiply(edge, flow)) for edge, flow in zip(edges, flows, strict=True))
by_lp = cp.Problem(cp.Minimize(cost), [cp.sum(flows[0]) == 1, *conserved]).solve(solver="HIGHS")
assert np.isclose(by_lp, by_dp, rtol=1e-9)

# %% [markdown]
# ## The second-order cone program
#
# Each $g_i$ is the norm of an affine function of the slopes, so no grid is needed at all.

# %%
s = cp.Variable(n)
u, v = delta - s[:-1], s[1:] - delta
vectors = cp.vstack([cp.multiply(x[:-1], u) + cp.multiply(x[1:], v), u + v])
problem = cp.Problem(cp.Minimize(cp.sum(cp.norm(vectors, axis=0))), [u >= 0, v >= 0])
by_socp = problem.solve(solver="CLARABEL")
assert by_socp < by_dp - 1e-5

# %% [markdown]
# ## The billiard path
#
# Lay the vectors $d_i z_i$ end to end, where $d_i = \delta_i - \delta_{i-1}$. The slope $s_i$ picks a point on link
# $i$, and $g_i$ is the distance from there to the point on the next link. So we seek the shortest path that touches
# every link in turn, like a billiard ball. Mirror the chain at each link, and the path becomes a taut string, which
# takes $O(n)$ to find.

# %%
links = np.diff(delta)[:, None] * np.column_stack([x, np.ones(n)])[1:-1]
joints = np.vstack([[0, 0], np.cumsum(links, axis=0)])
shares = (s.value[1:-1] - delta[:-1]) / np.diff(delta)
path = np.vstack([joints[0], joints[:-1] + shares[:, None] * links, joints[-1]])
assert np.isclose(np.linalg.norm(np.diff(path, axis=0), axis=1).sum(), by_socp)

result = cr.interpolate(x, y, "taut")
figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
cr.plot.interpolator(result, axes[0, 0])
cr.plot.dual(result, axes[0, 1])
turned = np.column_stack([joints[-1], joints[-1, ::-1] * (1, -1)]) / np.linalg.norm(joints[-1])
axes[1, 0].plot(*(joints @ turned).T, "o-", color="lightsteelblue", linewidth=2.5, label="chain")
axes[1, 0].plot(*(path @ turned).T, "k--", linewidth=1.2, label="shortest path")
axes[1, 0].set(title="Before unfolding", xlabel="along the chain", ylabel="across (not to scale)")
axes[1, 0].legend()
cr.plot.taut_path(result, axes[1, 1])
plt.show()

# %% [markdown]
# ## What to notice
#
# - All four agree, once the library has narrowed the grids round their paths.
# - Each comes with a proof: a function $\eta$ (top right) that is linear between the points, 0 at both ends, and
#   within $\pm\sqrt{1 + x^2}$. Integrating by parts, every interpolant has
#   $\sum_i d_i\,\eta(x_i) = \int \eta f'' \le \int \sqrt{1 + x^2}\,|f''|$. Ours costs just that sum.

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
# A *run* is a stretch of $d_i$ of one sign. One kink can serve two neighbours, so a run of length $r$ needs
# $\lceil r/2 \rceil$ kinks. Theorem 3 says that the minimum-norm interpolator has just that many if every $r \le 3$,
# which the paper calls Assumption 1. For $r = 4$ its condition (13), an inequality between angles, decides.
#
# The eleven points below have short runs. Our six have one run of four, and the least norm takes a kink more than it
# must.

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
# The lemma says that $f$ follows the first chord. But a kink is cheapest near 0. If the first interval is so wide
# that $1 + x_1x_2 < 0$, it pays to dip below the chord and bend there: more turning, at a far lower price. The
# library allows for this.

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
# 1. Our SOCP leaves the two end slopes free. Run it on the three wide points, and read off the first slope.
# 2. Does Theorem 3 survive a wide end? Try $x = (-10, 10, 11, 12)$ and $y = (0, 0, 1, 3)$.
# 3. On 35 random convex points 17 kinks would do. How often does the least norm have that few?
#
# The [solutions](solutions/6-one-interpolator-four-ways.ipynb) are in a notebook of their own.
