# %% [markdown]
# # 2. A network is a measure: why is training convex, and what proves an optimum?
#
# This notebook builds a small solver for the problem of [notebook 1](1-start-here.ipynb), together with its proof.
# The solver turns out to be a classical one, the Frank-Wolfe method.
#
# ## Weight decay is an l1 penalty
#
# Write a neuron as $c \max(\omega \cdot z, 0)$, with the node $\omega = (a, b)$ and $z = (x, 1)$. It computes the
# same function if we replace $(\omega, c)$ by $(t\omega, c/t)$ for any $t > 0$. *Weight decay* is the usual penalty
# in training, and charges half the sum of the squares of all weights. Training will settle on the cheapest $t$, at
# which the neuron costs
#
# $$\min_{t > 0}\ \tfrac12\big(t^2\|\omega\|^2 + c^2/t^2\big) = |c|\,\|\omega\|.$$
#
# So we may put every node on the unit circle and pay $\sum_n |c_n|$. The network is then a signed measure
# $\mu = \sum_n c_n \delta_{\omega_n}$, which puts the mass $c_n$ at the point $\omega_n$ of the circle. The
# network's values are *linear* in $\mu$, and the penalty is the total variation norm $\|\mu\|$. That makes the
# problem convex: it is a lasso with one feature for each point of the circle.
#
# The first cell makes 60 noisy samples of a sine wave, and checks the rescaling on a random network.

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
# If we allow only finitely many nodes, we have an ordinary lasso. Its features are the *activations*
# $A_{kn} = \max(\omega_n \cdot z_k, 0)$, and CVXPY can solve it. We try 20 evenly spaced nodes.


# %%
def circle(count):
    angles = np.linspace(-np.pi, np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def lasso(nodes):
    """Return the solved problem, and the vector q of the residuals divided by K."""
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
# The solver says `optimal`, and it is right about the problem that it was given. But what about the other nodes? To
# first order, a new neuron at $\omega$ with a small weight $c$ changes the objective $J$ by
# $-c\,p(\omega) + \alpha|c|$, where
#
# $$p(\omega) = \sum_k q_k \max(\omega \cdot z_k, 0), \qquad q_k = \big(y_k - f(x_k)\big)/K.$$
#
# The function $p$ is the *dual variable*. A network can be optimal only if $|p| \le \alpha$ on the **whole
# circle**. The picture shows that the solver has met this condition at our 20 nodes, and that it fails between
# them.


# %%
def p(nodes, q):
    return np.maximum(nodes @ Z.T, 0) @ q


def angle(nodes):
    return np.arctan2(nodes[..., 1], nodes[..., 0])


def draw(nodes, q, ax):
    fine = circle(2000)[1:]
    ax.plot(angle(fine), p(fine, q) / alpha, "k", linewidth=1, label="p")
    ax.plot(angle(nodes), p(nodes, q) / alpha, "D", markersize=4, label="allowed nodes")
    ax.hlines([-1, 1], -np.pi, np.pi, "gray", "--", label="the limits ±alpha")
    ax.set(xlabel="angle of the node", ylabel="p / alpha")


assert np.abs(p(grid, q)).max() <= alpha * (1 + 1e-6)
assert np.abs(p(circle(2000), q)).max() > 1.5 * alpha

figure, ax = plt.subplots(figsize=(8, 3.5), layout="constrained")
draw(grid, q, ax)
ax.set_title("The best network on 20 nodes is not the best network")
figure.legend(loc="outside right upper")
plt.show()

# %% [markdown]
# ## A bound for all networks
#
# Take any vector $q$, and a number $S$ that is at least $|p|$ everywhere on the circle. Then every network
# satisfies
#
# $$\sum_k q_k f(x_k) = \sum_n c_n\,p(\omega_n) \le S\sum_n|c_n|.$$
#
# Each residual $r_k = y_k - f(x_k)$ also satisfies $r_k^2/(2K) \ge tq_k r_k - Kt^2q_k^2/2$ for every $t$, because
# the difference is a square. Sum this over $k$ and add the penalty. If $tS \le \alpha$, the penalty outweighs the
# term that contains $f$, and what remains does not depend on the network:
#
# $$J \ \ge\ t\,q \cdot y - \tfrac{K}{2}\,t^2\|q\|^2 \qquad\text{for } 0 \le t \le \alpha/S.$$
#
# At an optimum we have $|p| \le \alpha$, so $t = 1$ is allowed. No weight is worth changing there, so
# $p(\omega_n) = \alpha\operatorname{sign} c_n$ at each neuron. Both inequalities are then equalities, and the bound
# meets $J$.
#
# It remains to find $S$. A finer grid cannot supply it, since every grid has gaps. But the nodes whose kink is on a
# data point cut the circle into arcs, and on each arc $p(\omega) = g \cdot \omega$ is linear. Here $g$ is the sum
# of the $q_k z_k$ on the active side of the kink. So $|p|$ peaks at the end of an arc or at $\pm g/\|g\|$, and we
# have only finitely many candidates to check.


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
# ## The Frank-Wolfe method
#
# The node at which $|p|$ peaks is also the most useful one to add. That gives an algorithm, which starts from the
# empty network and repeats two steps:
#
# 1. Add the node at which $|p|$ is largest.
# 2. Solve the lasso on all the nodes so far.
#
# This is the *Frank-Wolfe method*, also called the *conditional gradient method*. That method minimises a smooth
# function over a convex set by moving towards the point of the set that is best for the function's linearisation.
# Here the gradient of the loss is $-p$, and the set is a ball $\|\mu\| \le M$. The extreme points of that ball are
# single neurons, so the best point is one neuron at the peak of $|p|$. Because step 2 optimises all the weights
# again, ours is the *fully corrective* variant.

# %%
nodes, duals, objectives = np.empty((0, 2)), [y / K], [y @ y / (2 * K)]
bounds = []
for _ in range(100):
    S, node = peak(duals[-1])
    bounds.append(bound(duals[-1], S))
    if bounds[-1] >= objectives[-1] * (1 - 1e-6):
        break
    nodes = np.vstack([nodes, node])
    problem, dual = lasso(nodes)
    duals.append(dual)
    objectives.append(problem.value)
objectives, bounds = np.array(objectives), np.array(bounds)
assert bounds[-1] >= objectives[-1] * (1 - 1e-6)

figure, axes = plt.subplots(2, 4, figsize=(12, 6), layout="constrained", sharey="row")
axes[1, 0].set_yscale("symlog", linthresh=1)
for rounds, (top, bottom) in zip((1, 3, 6, len(nodes)), axes.T, strict=True):
    top.plot(x, y, ".", color="lightsteelblue")
    top.plot(x, y - K * duals[rounds], "k")
    top.set(title=f"Round {rounds}: J = {objectives[rounds]:.4f}", xlabel="x", ylabel="y")
    draw(nodes[:rounds], duals[rounds], bottom)
    following = nodes[rounds : rounds + 1]
    bottom.plot(angle(following), p(following, duals[rounds]) / alpha, "*", markersize=12, label="next node")
figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=4)
plt.show()

# %% [markdown]
# The top row shows the network after some of the rounds, and the bottom row shows its dual variable. The lower
# scale is logarithmic beyond $\pm 1$. Each round pulls the highest peak of $|p|$ down to $\alpha$, until no peak is
# left above it.
#
# ## How fast does it converge?
#
# Let $J^\star$ be the optimum and $M$ the norm of an optimal measure, and let $J_n$ be the objective after $n$
# rounds. The plain Frank-Wolfe step mixes the present network with the new neuron of weight $\pm M$, in the shares
# $1 - s$ and $s$. Suppose that those two functions differ by at most $D$ in root mean square on the data. The loss
# is a convex quadratic, and expanding it gives
#
# $$J_{n+1} - J^\star \ \le\ (1 - s)\,(J_n - J^\star) + \tfrac12 s^2 D^2.$$
#
# With the step $s = 2/(n + 2)$, induction on $n$ gives the **rate of the Frank-Wolfe method**:
#
# $$J_n - J^\star \ \le\ \frac{2D^2}{n + 2} \qquad\text{for } n \ge 1.$$
#
# Solving the lasso does at least as well as that step, so our variant has the same guarantee without knowing $M$.
# For both we can take $D = 2MR + Y$, where $R$ and $Y$ are the root mean squares of $\|z_k\|$ and $y_k$. That is
# because a network of norm $M$ has a root mean square of at most $MR$, and a lasso fit has one of at most $Y$. Each
# round adds one neuron, so $n$ neurons are enough to come within $O(1/n)$ of the optimum, whatever the number of
# data points.
#
# The next cell runs the plain steps too, and takes $J^\star$ and $M$ from `cr.fit`.

# %%
result = cr.fit(x, y, alpha, tol=1e-9)
M = np.abs(result.network.outer).sum()
D = 2 * M * np.sqrt(np.mean(x**2 + 1)) + np.sqrt(np.mean(y**2))
n = np.arange(1, 3001)
guarantee = 2 * D**2 / (n + 2)

values, plain = np.zeros(K), []
for s in 2 / (n + 1):
    residual = (y - values) / K
    node = peak(residual)[1]
    values = (1 - s) * values + s * M * np.sign(p(node, residual)) * np.maximum(Z @ node, 0)
    plain.append(np.mean((values - y) ** 2) / 2 + alpha * M)  # The norm of the mixture is at most M.
plain_excess, excess = np.array(plain) - result.lower_bound, objectives[1:] - result.lower_bound

assert (plain_excess <= guarantee).all()
assert (excess <= guarantee[: len(excess)]).all()
assert excess[-1] < plain_excess.min()
assert len(nodes) < 60

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
left.loglog(n, guarantee, "k--", label="the guarantee")
left.loglog(n, plain_excess, color="C2", linewidth=0.8, label="plain steps")
left.loglog(n[: len(excess)], excess, "o-", markersize=3, label="fully corrective")
left.set(title="The distance from the optimum", xlabel="round", ylabel="J minus the optimum")
left.legend(loc="lower left")
right.semilogy(objectives, "o-", markersize=3, label="objective")
right.semilogy(bounds, "s--", markersize=3, label="lower bound")
right.set(title="The fully corrective method meets its bound", xlabel="round", ylabel="J")
right.legend()
plt.show()

# %% [markdown]
# ## What to notice
#
# - The rate is a worst case. The fully corrective method gets closer in under 60 rounds than the plain steps do
#   in 3000. So we stop by the gap between the objective and the bound, and not by the rate.
# - The objective never rises, while the bound can fall back. Every one of the bounds is valid, so a solver should
#   keep the best.
# - The grid's `optimal` was more than 10% above the true optimum. A solver's status speaks only of the nodes that
#   it was given.
# - `cr.fit` reaches the same optimum by the same loop. It adds many nodes in a round, finds the peak in $O(K)$
#   operations, and allows for rounding errors in the bound.

# %%
assert (np.diff(objectives) < 1e-10).all()
assert (np.diff(bounds) < 0).any()
assert bounds.max() <= result.objective
assert coarse.value > 1.1 * result.objective
assert np.allclose(p(result.network.nodes, result.certificate.dual) / alpha, np.sign(result.network.outer))
assert np.isclose(objectives[-1], result.objective, rtol=1e-6, atol=0)
print(f"grid {coarse.value:.8f}, Frank-Wolfe {objectives[-1]:.8f}, cr.fit {result.objective:.8f}")

# %% [markdown]
# ## Exercises
#
# 1. Take for $S$ the largest $|p|$ on the 20 nodes of the grid. What does the "bound" say then?
# 2. How far from the optimum is the best network on an even grid of 1000 nodes?
# 3. What is the smallest $\alpha$ for which the best network is empty?
#
# The [solutions](solutions/2-a-network-is-a-measure.ipynb) are in a notebook of their own.
