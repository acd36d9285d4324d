# %% [markdown]
# # 4. Two inputs: how do we prove a bound over a whole sphere?
#
# With two inputs, a node $\omega = (a_1, a_2, b)$ lies on a sphere, and a neuron's kink is the line
# $a \cdot x + b = 0$ in the plane of the inputs. Everything in [notebook 2](2-a-network-is-a-measure.ipynb) carries
# over, except the quick way to find the largest value of the dual variable $|p|$. We first look at a fit, and then
# build the missing part of its proof.
#
# ## The cone and its great circle
#
# The distance from a point $\hat x$ is a function whose graph is a cone. It is an integral of ReLU neurons over the
# unit vectors $u$:
#
# $$\|x - \hat x\| = \tfrac12 \int \max\big(u \cdot (x - \hat x), 0\big)\,du.$$
#
# Every one of those kinks passes through the apex $\hat x$, so their nodes form the great circle
# $a \cdot \hat x + b = 0$ of the sphere. Does a fit find that circle from samples of the cone on a 21 by 21 grid?
# The first time that you fit two inputs, the library compiles some code, which can take half a minute.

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
cr.plot.surface(result, figure.add_subplot(1, 2, 2)).set(
    title="From above, with its kink lines", aspect="equal"
)
plt.show()

# %% [markdown]
# The thin straight lines in the right picture are the kinks of the neurons, and they meet at the apex.
#
# ## A map of the sphere
#
# To see the nodes, we flatten the sphere by *stereographic projection*. Draw the line from the south pole
# $(0, 0, -1)$ through the node $(a, b)$, and mark where it meets the plane $b = 0$. That point is $a/(1 + b)$.
#
# | place on the map | node | neuron |
# |---|---|---|
# | the centre | the north pole | It is the constant 1. |
# | inside the unit circle | $b > 0$ | It is positive at $x = 0$. |
# | on the unit circle | the equator, $b = 0$ | Its kink passes through $x = 0$. |
# | far outside | near the south pole | It is 0 on all the data. |
#
# A neuron rises in the direction in which its point lies from the centre. The map stretches the southern half, but
# it turns circles into circles. The cone's great circle becomes the circle around $\hat x$ of radius
# $\sqrt{1 + \|\hat x\|^2}$.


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
# Each triangle on the right is a neuron, and a larger triangle has a larger weight. The fit does find the great
# circle. Over 99% of the weight is on kinks that pass within 0.03 of the apex, which is about a third of the
# spacing of the data.

# %%
distances = np.abs(network.inner @ apex + network.bias) / np.linalg.norm(network.inner, axis=1)
assert np.average(distances < 0.03, weights=np.abs(network.outer)) > 0.99

# %% [markdown]
# ## Branch and bound
#
# The lower bound needs a number $S$ with $|p(\omega)| \le S$ for **all** nodes $\omega$, where
# $p(\omega) = \sum_k q_k \max(\omega \cdot z_k, 0)$ and $z_k = (x_k, 1)$. Finding the least such $S$ is NP-hard
# when the number of inputs grows. A local search finds high values of $|p|$, but it cannot show that there are no
# higher ones.
#
# So we cover the sphere with triangles, and treat each one separately. Both $p(\omega)$ and $\|\omega\|$ double
# when $\omega$ doubles. It is therefore enough to show $p(\omega) \le S\|\omega\|$ on the *flat* triangle with the
# same vertices. On that triangle we bound each part of $p(\omega) - S\|\omega\|$ from above by a convex function:
#
# - A term with $q_k > 0$ is convex already, so we keep it.
# - A term with $q_k < 0$ is at most the linear function $q_k \lambda_k\,\omega \cdot z_k$, for any $\lambda_k$
#   between 0 and 1. If $\omega \cdot z_k$ has one sign on the whole triangle, then $\lambda_k = 0$ or
#   $\lambda_k = 1$ makes this exact.
# - The length $\|\omega\|$ is at least $m \cdot \omega$, where $m$ is the unit vector through the middle of the
#   triangle.
#
# A convex function on a triangle is largest at a vertex. So if our upper bound is at most 0 **at the three
# vertices**, then $p \le S$ on the whole triangle. Otherwise we halve the longest edge, and test both halves. The
# same test for $-q$ shows $-p \le S$. We take only 25 data points, to keep the picture readable.

# %%
X, y = cr.experiments.problems.cone(side=5)
alpha, Z = 1e-2, np.column_stack([X, np.ones(len(X))])
small = cr.fit(X, y, alpha)
q = small.certificate.dual


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def settled(triangle, q, S):
    """Return whether the test at the vertices shows p <= S on the triangle."""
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
shown = triangles[triangles[:, :, 2].min(axis=1) > -0.9]  # The others are far outside the picture.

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
# - The neurons stand on the peaks of $p$. The colours are in uneven steps, because $p$ is close to $\alpha$ on much
#   of the map.
# - The smallest triangles are where $|p|$ is close to $\alpha$. Elsewhere a crude bound is enough.
# - The triangles prove that $S = 1.001\alpha$ is valid, which gives a gap of about 0.1%. If we ask for an $S$ below
#   the true maximum, the search finds a vertex that refutes it.
# - The library does the same in compiled code, and reaches a gap of $10^{-6}$. It chooses the $\lambda_k$ better,
#   and it allows for rounding errors. [Notebook 10](10-many-inputs.ipynb) shows how many inputs this can handle.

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
# 1. Take for $S$ the largest $|p|$ at 10,000 random nodes. Is that a valid $S$?
# 2. How many more triangles does a proof to $10^{-6}$ need than one to $10^{-3}$?
# 3. What does `fit` return when the proof is out of reach? Try six inputs and a small `proof_budget`.
#
# The [solutions](solutions/4-two-inputs.ipynb) are in a notebook of their own.
