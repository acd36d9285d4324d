# %% [markdown]
# # 2. A network is a measure: why is training convex, and what proves an optimum?
#
# ## Weight decay is $\ell_1$
#
# A neuron $c \max(\omega \cdot z, 0)$, with *node* $\omega = (a, b)$ and $z = (x, 1)$, is unchanged by
# $(\omega, c) \to (t\omega, c/t)$ for $t > 0$. Weight decay chooses the cheapest $t$:
#
# $$\min_{t > 0}\ \tfrac12\big(t^2\|\omega\|^2 + c^2/t^2\big) = |c|\,\|\omega\|.$$
#
# So we may put every node on the unit circle and pay $\sum_n |c_n|$. The network is then a signed measure
# $\mu = \sum_n c_n \delta_{\omega_n}$, its values are *linear* in $\mu$, and the penalty is the total variation of
# $\mu$. This is a lasso with one feature for each point of the circle.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxrelu as cr

rng = np.random.default_rng(0)
x = np.linspace(-1, 1, 60)
y = np.sin(4 * x) + 0.1 * rng.normal(size=60)
Z, K, alpha = np.column_stack([x, np.ones(60)]), 60, 1e-3


def decay(network):
    return (np.sum(network.nodes**2) + np.sum(network.outer**2)) / 2


network = cr.Network(*rng.normal(size=(3, 8)))
assert np.allclose(network.balanced()(x), network(x))
assert np.isclose(decay(network.balanced()), np.abs(network.normalized().outer).sum())
assert decay(network.balanced()) < decay(network)

# %% [markdown]
# ## On a grid
#
# Keep finitely many nodes, and it is an ordinary lasso in the activations $A_{kn} = \max(\omega_n \cdot z_k, 0)$.


# %%
def circle(count):
    angles = np.linspace(-np.pi, np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def lasso(nodes):
    """Return the solved problem, and q: the residual over K."""
    A, c = np.maximum(Z @ nodes.T, 0), cp.Variable(len(nodes))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ c - y) / (2 * K) + alpha * cp.norm1(c)))
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    return problem, (y - A @ c.value) / K


grid = circle(20)
coarse, q = lasso(grid)
assert coarse.status == "optimal"
print(coarse.status, f"{coarse.value:.8f}")

# %% [markdown]
# ## The dual variable
#
# The solver says `optimal`, and it is right about the problem that it was given. Adding a neuron at $\omega$ with a
# small weight $c$ changes $J$ by $-c\,p(\omega) + \alpha|c|$, where
#
# $$p(\omega) = \sum_k q_k \max(\omega \cdot z_k, 0), \qquad q_k = \big(y_k - f(x_k)\big)/K.$$
#
# So a network is optimal only if $|p| \le \alpha$ on the **whole circle**. The solver has seen to that at 20 nodes.


# %%
def p(nodes, q):
    return np.maximum(nodes @ Z.T, 0) @ q


def draw(nodes, q, ax, title):
    fine = circle(2000)
    ax.plot(np.arctan2(fine[:, 1], fine[:, 0]), p(fine, q) / alpha, "k", linewidth=1, label="p")
    ax.plot(np.arctan2(nodes[:, 1], nodes[:, 0]), p(nodes, q) / alpha, "D", markersize=4, label="grid")
    ax.hlines([-1, 1], -np.pi, np.pi, "gray", "--", label="limit")
    ax.set(title=title, xlabel="angle of the node", ylabel="p / alpha")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


assert np.abs(p(grid, q)).max() <= alpha * (1 + 1e-6)
assert np.abs(p(circle(2000), q)).max() > 1.5 * alpha
draw(grid, q, plt.figure(figsize=(7, 3.5), layout="constrained").add_subplot(), "Optimal on 20 nodes")
plt.show()

# %% [markdown]
# ## A bound for all networks
#
# Let $S \ge \max|p|$ over the circle, for any vector $q$. Every network has $q \cdot f(x) = \sum_n c_n p(\omega_n)
# \le S\sum_n|c_n|$. Together with $r^2/(2K) \ge tq_k r - Kt^2q_k^2/2$ for each residual $r$, that gives
#
# $$J \ \ge\ t\,q \cdot y - \tfrac{K}{2}\,t^2\|q\|^2 \qquad\text{for } 0 \le t \le \alpha/S.$$
#
# At an optimum $|p| \le \alpha$, so $t = 1$ is allowed. And no weight is worth changing, so
# $p(\omega_n) = \alpha\operatorname{sign} c_n$ at each neuron. Both inequalities are then equalities: the bound
# meets $J$.
#
# A finer grid cannot supply $S$, since it too has gaps. But the data cuts the circle into arcs on which
# $p(\omega) = g \cdot \omega$ is linear, with $g$ a sum of the $q_k z_k$ left or right of the kink. So $|p|$ peaks
# at the end of an arc or at $\pm g/\|g\|$: finitely many candidates.


# %%
def peak(q):
    """Return the largest |p| on the circle, and its node."""
    terms = q[:, None] * Z
    vectors = np.vstack([Z[:, ::-1] * (1, -1), np.cumsum(terms, axis=0), np.cumsum(terms[::-1], axis=0)])
    nodes = np.vstack([vectors, -vectors])
    nodes /= np.linalg.norm(nodes, axis=1, keepdims=True)
    heights = np.abs(p(nodes, q))
    return heights.max(), nodes[heights.argmax()]


def bound(q, S):
    t = np.clip(q @ y / (K * q @ q), 0, alpha / S)
    return t * q @ y - K * t**2 * q @ q / 2


assert peak(q)[0] >= np.abs(p(circle(100_000), q)).max()

# %% [markdown]
# ## Refinement
#
# The peak is also the most useful node to add. That is the whole algorithm.

# %%
nodes, history = grid, []
for _ in range(60):
    problem, dual = lasso(nodes)
    S, node = peak(dual)
    history.append((problem.value, bound(dual, S)))
    if history[-1][1] >= problem.value * (1 - 1e-6):
        break
    nodes = np.vstack([nodes, node])
objectives, bounds = np.array(history).T

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
left.plot(objectives, "o-", markersize=3, label="objective")
left.plot(bounds, "s--", markersize=3, label="bound")
left.set(title="The two meet", xlabel="round", ylabel="J")
left.legend()
draw(nodes, dual, right, f"After adding {len(nodes) - len(grid)} nodes")
plt.show()

# %% [markdown]
# ## What to notice
#
# - The first `optimal` was more than 10% above the true optimum. A solver's status is about its grid.
# - The objective falls steadily, while the bound can fall back. Every one of them is valid, so keep the best.
# - `cr.fit` runs this loop, with many nodes a round, a pass of $O(K)$ for the peak, and margins for rounding. It
#   reaches the same optimum.

# %%
result = cr.fit(x, y, alpha, tol=1e-9)
assert coarse.value > 1.1 * result.objective
assert (np.diff(objectives) < 1e-10).all()
assert (np.diff(bounds) < 0).any()
assert bounds.max() <= result.objective
assert np.allclose(p(result.network.nodes, result.certificate.dual) / alpha, np.sign(result.network.outer))
assert np.isclose(objectives[-1], result.objective, rtol=1e-6, atol=0)
print(f"grid {coarse.value:.8f}, refined {objectives[-1]:.8f}, cr.fit {result.objective:.8f}")

# %% [markdown]
# ## Exercises
#
# 1. Take for $S$ the largest $|p|$ on the 20 nodes. What does the "bound" say?
# 2. How far from the optimum is an even grid of 1000 nodes?
# 3. From which $\alpha$ on is the best network empty?
#
# The [solutions](solutions/2-a-network-is-a-measure.ipynb) are in a notebook of their own.
