# %% [markdown]
# # 4. Two inputs: how do we prove a bound over a whole sphere?
#
# With two inputs a node $\omega = (a_1, a_2, b)$ lies on a sphere, and a neuron's kink is the line $a \cdot x + b = 0$.
# All of [notebook 2](2-a-network-is-a-measure.ipynb) carries over, except the quick way to find $\max|p|$.
#
# ## The cone and its great circle
#
# The cone is an integral of ReLUs over the unit vectors $u$:
#
# $$\|x - \hat x\| = \tfrac12 \int \max\big(u \cdot (x - \hat x), 0\big)\,du.$$
#
# Every one of those kinks passes through the apex $\hat x$. Their nodes form the great circle
# $a \cdot \hat x + b = 0$. Does a fit to samples find it? (The first fit with two inputs compiles some kernels, which
# takes up to half a minute.)

# %%
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import PolyCollection

import cvxrelu as cr

apex = np.array([0.1, 0.1])
X, y = cr.experiments.problems.cone()
exact = cr.functions.cone_measure(apex)
assert np.allclose(exact(X), np.linalg.norm(X - apex, axis=1), rtol=1e-4)

result = cr.fit(X, y, alpha=1e-5)
assert result.status == "optimal"
result

# %%
network, ends = result.network, np.linspace(-1, 1, 61)
first, second = np.meshgrid(ends, ends)
values = network(np.column_stack([first.ravel(), second.ravel()])).reshape(first.shape)

figure = plt.figure(figsize=(11, 5), layout="constrained")
left = figure.add_subplot(1, 2, 1, projection="3d")
left.plot_surface(first, second, values, cmap="viridis", rcount=61, ccount=61)
left.set(title="The network", xlabel="x1", ylabel="x2", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
cr.plot.surface(result, figure.add_subplot(1, 2, 2)).set_title("From above, with its kink lines")
plt.show()

# %% [markdown]
# ## A map of the sphere
#
# To see the nodes we flatten the sphere by *stereographic projection*. Draw the line from the south pole
# $(0, 0, -1)$ through the node $(a, b)$, and mark where it meets the plane $b = 0$. That is at $a/(1 + b)$.
#
# | on the map | the node | its neuron |
# |---|---|---|
# | the centre | the north pole | the constant 1 |
# | inside the unit circle | $b > 0$ | is active at $x = 0$ |
# | the unit circle | the equator, $b = 0$ | has its kink through $x = 0$ |
# | far outside | near the south pole | is 0 on all the data |
#
# The direction from the centre is the one in which the neuron rises. The map stretches the south, but circles stay
# circles. The cone's great circle becomes one round $\hat x$, of radius $\sqrt{1 + \|\hat x\|^2}$.


# %%
def projected(nodes):
    return nodes[..., :2] / (1 + nodes[..., 2:])


assert np.allclose(np.linalg.norm(projected(exact.nodes) - apex, axis=1), np.sqrt(1 + apex @ apex))

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
turn = np.linspace(0, 2 * np.pi, 200)
left.plot(np.cos(turn), np.sin(turn), "k", linewidth=1)
left.axhline(0, color="gray", linewidth=0.8)
for a, b in ((-0.6, 0.8), (0.96, -0.28)):
    image = projected(np.array([a, 0, b]))[0]
    left.plot([0, a, image], [-1, b, 0], ":", color="gray")
    (node,), (place,) = left.plot(a, b, "o", color="C0"), left.plot(image, 0, "^", color="C1")
left.annotate("south pole", (0, -1), (0, -1.15), ha="center")
left.set(title="The projection, from the side", xlabel="a1", ylabel="b", aspect="equal", ylim=(-1.3, 1.3))
left.legend([node, place], ["node", "on the map"], loc="upper right")
right.plot(*projected(exact.nodes).T, color="lightgray", linewidth=3, zorder=0, label="great circle")
cr.plot.nodes(result, right)
plt.show()

# %% [markdown]
# The fit does find the great circle. Over 99% of the weight is on kinks that pass within 0.03 of the apex, a third of
# the spacing of the data.

# %%
distances = np.abs(network.inner @ apex + network.bias) / np.linalg.norm(network.inner, axis=1)
assert np.average(distances < 0.03, weights=np.abs(network.outer)) > 0.99

# %% [markdown]
# ## Branch and bound
#
# The bound needs an $S \ge |p(\omega)|$ for **all** $\omega$, where $p(\omega) = \sum_k q_k \max(\omega \cdot z_k, 0)$.
# That is NP-hard in general. A search finds high points, but proves nothing.
#
# Cover the sphere with triangles. Both $p$ and $\|\omega\|$ scale in proportion to $\omega$, so it is enough to show
# $p(\omega) \le S\|\omega\|$ on each *flat* triangle. There:
#
# - a term with $q_k > 0$ is convex, and we keep it;
# - a term with $q_k < 0$ is at most the linear $q_k \lambda_k\,\omega \cdot z_k$, for any $\lambda_k \in [0, 1]$. If
#   its kink misses the triangle, $\lambda_k = 0$ or $1$ is exact;
# - $\|\omega\| \ge m \cdot \omega$, where the unit vector $m$ is the triangle's middle.
#
# So we have a convex function above $p(\omega) - S\|\omega\|$. If it is at most 0 **at the three vertices**, then
# $p \le S$ on the whole triangle. If not, we halve the longest edge and try again.
# We take only 25 data points, to keep the picture readable.

# %%
X, y = cr.experiments.problems.cone(side=5)
alpha, Z = 1e-2, np.column_stack([X, np.ones(len(X))])
small = cr.fit(X, y, alpha)
q = small.certificate.dual


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def settled(triangle, q, S):
    """Whether the test at the vertices shows p <= S on the triangle."""
    t = triangle @ Z.T
    high, low = np.maximum(t.max(axis=0), 0), np.minimum(t.min(axis=0), 0)
    above = np.where(q > 0, np.maximum(t, 0), t * high / (high - low + 1e-300)) @ q
    return (above <= S * triangle @ unit(triangle.sum(axis=0))).all()


def prove(S):
    """Return triangles that cover the sphere with |p| <= S on each, or None if a vertex refutes that."""
    waiting, done = [np.diag(signs) for signs in product((1.0, -1.0), repeat=3)], []
    while waiting:
        triangle = waiting.pop()
        if np.abs(np.maximum(triangle @ Z.T, 0) @ q).max() > S:
            return None
        if settled(triangle, q, S) and settled(triangle, -q, S):
            done.append(triangle)
            continue
        edges = np.linalg.norm(triangle - np.roll(triangle, -1, axis=0), axis=1)
        a, b, c = np.roll(triangle, -edges.argmax(), axis=0)
        waiting += [np.array([a, unit(a + b), c]), np.array([unit(a + b), b, c])]
    return np.array(done)


S = 1.001 * alpha
triangles = prove(S)
shown = triangles[triangles[:, :, 2].min(axis=1) > -0.9]  # the rest is far outside the picture

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
cr.plot.dual(small, left)
right.add_collection(PolyCollection(projected(shown), facecolors="none", edgecolors="gray", linewidths=0.4))
right.plot(*projected(small.solution.nodes).T, "D", markersize=4, color="C1", label="neurons")
right.set(xlim=left.get_xlim(), ylim=left.get_ylim(), xlabel=left.get_xlabel(), ylabel=left.get_ylabel())
right.set(aspect="equal", title=f"A proof in {len(triangles)} triangles")
right.legend(loc="lower left")
plt.show()

# %% [markdown]
# ## What to notice
#
# - The colours are in uneven steps, since $p$ is close to $\alpha$ on much of the map. The neurons stand on its peaks.
# - The triangles are small only where $|p|$ is close to $\alpha$.
# - They prove $S = 1.001\alpha$, and so a gap of about 0.1%. A level below the true maximum is refuted.
# - The library does the same in compiled code, with better $\lambda_k$ and margins for rounding, to a gap of $10^{-6}$.
#   [Notebook 10](10-many-inputs.ipynb) shows where that ends.

# %%
sizes = np.linalg.norm(triangles[:, 0] - triangles[:, 1], axis=1)
heights = np.abs(np.maximum(triangles[:, 0] @ Z.T, 0) @ q)
assert heights[np.argsort(sizes)[:100]].min() > 0.9 * alpha
assert np.allclose(np.maximum(small.solution.nodes @ Z.T, 0) @ q, alpha, rtol=1e-4)

t = alpha / S
bound = t * q @ y - len(y) * t**2 * q @ q / 2
assert 0 < 1 - bound / small.objective < 1.1e-3
assert prove(0.99 * alpha) is None
assert small.gap <= 1e-6

# %% [markdown]
# ## Exercises
#
# 1. Take for $S$ the largest $|p|$ at 10,000 random nodes. Is it a bound?
# 2. How many more triangles does a proof to $10^{-6}$ need than one to $10^{-3}$?
# 3. What does `fit` return when the proof is out of reach? Try six inputs and a small `proof_budget`.
#
# The [solutions](solutions/4-two-inputs.ipynb) are in a notebook of their own.
