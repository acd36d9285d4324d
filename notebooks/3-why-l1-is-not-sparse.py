# %% [markdown]
# # 3. Why is $\ell_1$ not sparse here, and what is?
#
# A lasso is sparse when its features differ. Ours form a continuum, and $\ell_1$ charges the same for one neuron of
# weight $c$ as for two close neighbours of weight $c/2$. The two fit a smooth bend a little better, so $\ell_1$ takes
# them, and goes on splitting until the data runs out.
#
# Pieper and Petrosyan charge $\alpha\sum_n \varphi(|c_n|)$ instead, for a strictly concave $\varphi$ with
# $\varphi(0) = 0$ and $\varphi'(0) = 1$, such as the log penalty $\varphi(t) = \log(1 + \gamma t)/\gamma$ with
# $\gamma > 0$. Now $2\varphi(c/2) > \varphi(c)$, and a split has to earn its price.
#
# With `skip=True` the network also has a straight line, which is not penalised.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxrelu as cr

x = np.linspace(-1, 1, 120)
y, K, alpha = np.sin(4 * x), 120, 1e-4

convex = cr.fit(x, y, alpha, skip=True)
concave = cr.fit(x, y, alpha, skip=True, penalty="log", gamma=1)

figure, axes = plt.subplots(2, 2, figsize=(11, 7.5), layout="constrained", sharey="row")
for result, name, (top, bottom) in zip((convex, concave), ("l1", "log"), axes.T, strict=True):
    cr.plot.fit(result, top)
    cr.plot.measure(result, bottom).set_title(f"The measure under the {name} penalty")
plt.show()

# %% [markdown]
# The $\ell_1$ optimum has dense clusters, with a kink about every data point. The concave penalty needs less than
# a fifth of the neurons, and its error is within a factor of two.

# %%
assert np.median(np.diff(convex.network.kinks)) < 1.5 * (x[1] - x[0])
assert concave.network.width < convex.network.width / 5
assert concave.rmse < 2 * convex.rmse

# %% [markdown]
# ## The penalties
#
# All start like $\ell_1$, and bend away at sizes of about $1/\gamma$. `mixed_log` is the mean of $\ell_1$ and a log
# penalty, and `mcp` is $t - \gamma t^2/2$ until that turns flat. A concave function lies below its tangents:
#
# $$\varphi(t) \le \varphi(t_0) + \varphi'(t_0)\,(t - t_0).$$

# %%
t, phi = np.linspace(0, 5, 200), cr.penalties.Log(1)
tangent = phi.value(1.5) + phi.derivative(1.5) * (t - 1.5)
assert (phi.value(t) <= tangent).all()

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
penalties = cr.penalties.L1(), cr.penalties.MixedLog(1), phi, cr.penalties.MCP(1)
for penalty, dashes in zip(penalties, ("-", "--", "-.", ":"), strict=True):
    left.plot(t, penalty.value(t), dashes, label=penalty.name)
right.plot(t, phi.value(t), "k", label="log")
right.plot(t, tangent, "--", label="its tangent at 1.5")
for ax, title in ((left, "Penalties at gamma 1"), (right, "Majorisation")):
    ax.set(title=title, xlabel="size of the weight", ylabel="phi")
    ax.legend()
plt.show()

# %% [markdown]
# ## Majorisation, step by step
#
# Replace $\varphi$ by its tangent at the present weights. What is left is a lasso with the prices
# $\alpha\varphi'(|c_n|)$. Its objective lies above $J$ and touches it at the present network, so solving it cannot
# raise $J$. Large neurons become cheap, and absorb their small neighbours. We do that on the kinks of the
# $\ell_1$ optimum.

# %%
kinks = convex.network.kinks
A = np.maximum(x[:, None] - kinks, 0) / np.hypot(1, kinks)

c, slope, intercept = cp.Variable(len(kinks)), cp.Variable(), cp.Variable()
prices = cp.Parameter(len(kinks), nonneg=True)
loss = cp.sum_squares(A @ c + slope * x + intercept - y) / (2 * K)
problem = cp.Problem(cp.Minimize(loss / alpha + prices @ cp.abs(c)))

sizes, steps = np.zeros(len(kinks)), []
for _ in range(30):
    prices.value = phi.derivative(sizes)  # all 1 at first, which is l1
    problem.solve(solver="CLARABEL")
    sizes = np.abs(c.value)
    steps.append((loss.value + alpha * phi.value(sizes).sum(), np.sum(sizes > 1e-4), c.value))
objectives, widths, weights = zip(*steps, strict=True)

figure, axes = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained", sharey=True)
for step, ax in zip((0, 1, 2, 29), axes, strict=True):
    ax.vlines(kinks, 0, weights[step], "k")
    ax.axhline(0, color="gray", linewidth=0.5)
    ax.set(title=f"step {step}: width {widths[step]}\nJ = {objectives[step]:.4e}", xlabel="kink")
axes[0].set_ylabel("outer weight")
plt.show()

# %% [markdown]
# ## What to notice
#
# - $J$ never rises, and the clusters collapse.
# - `cr.fit` ends lower still. It also slides the kinks, merges and drops neurons, and tries other starts.

# %%
assert (np.diff(objectives) <= 1e-7 * objectives[0]).all()
assert widths[-1] < widths[0] / 3
assert concave.objective < objectives[-1]
print(f"reweighting alone {objectives[-1]:.4e}, cr.fit {concave.objective:.4e}")

# %% [markdown]
# ## The local certificate
#
# The problem is no longer convex, so the dual variable $p$ of [notebook 2](2-a-network-is-a-measure.ipynb) proves
# less. Call a network a *local minimum* if no small change of its weights $c_n$ lowers $J$, and neither do new neurons
# of small total weight, wherever they stand. By the paper's Theorem 4 it is one if $\varphi$ is strongly concave
# near 0, and
#
# 1. $p(\omega_n) = \alpha\varphi'(|c_n|)\operatorname{sign} c_n$ at each neuron;
# 2. the Hessian of $J$ in the outer weights is positive definite;
# 3. $|p| < \alpha$ **strictly** on the whole circle, so that no small new neuron pays.

# %%
figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained", sharey=True)
cr.plot.dual(convex, axes[0]).set_title("l1: p runs along the limit")
cr.plot.dual(concave, axes[1]).set_title("log: p keeps clear of it")
plt.show()

local = concave.certificate.local
assert concave.status == "locally_optimal"
assert local.holds
assert np.isclose(convex.certificate.peak, alpha, rtol=1e-4, atol=0)
assert local.slack > 0.1
assert concave.gap > 0.9
print(f"|p| is at most {1 - local.slack:.2f} alpha; the global gap is {concave.gap:.2f}")

# %% [markdown]
# The global bound is still valid, but here it is almost 0. "Locally optimal" does not say that nothing better exists.
#
# ## Exercises
#
# 1. How does the width change as $\gamma$ goes from 0 to 1?
# 2. Find a certified local minimum that is not global. `fit` takes a `start`.
# 3. Why must condition 3 be strict? Take the single point $(0, 1)$, $\alpha = 1$, $\gamma = 4$ and the empty network.
#
# ### Solution 1
#
# It falls, and a small $\gamma$ already removes half of the neurons.

# %%
fits = cr.path(x, y, alpha, gamma=[0, 0.01, 0.1, 1], penalty="log", skip=True)
assert (np.diff(fits.widths) < 0).all()
assert fits.widths[1] < fits.widths[0] / 2
fits.widths

# %% [markdown]
# ### Solution 2
#
# Start from the fits of other $\gamma$. All end as local minima, and not all at the same height.

# %%
ends = [cr.fit(x, y, alpha, skip=True, penalty="log", gamma=1, start=fit.network) for fit in fits]
heights = [end.objective for end in (*ends, concave)]
assert all(end.status == "locally_optimal" for end in ends)
assert max(heights) > 1.0001 * min(heights)
np.array(heights)

# %% [markdown]
# ### Solution 3
#
# There $\max|p| = 1 = \alpha$, at the node $(0, 1)$. A neuron of weight $c$ on it gives
# $J = \frac12(1 - c)^2 + \varphi(c) = \frac12 - \frac32 c^2 + O(c^3)$. The first order is flat, and the concavity
# pulls $J$ down.

# %%
small = np.geomspace(1e-6, 1e-1, 20)
assert ((1 - small) ** 2 / 2 + cr.penalties.Log(4).value(small) < 1 / 2).all()
