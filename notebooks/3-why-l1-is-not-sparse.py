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
# - `cr.fit` ends lower still. It also slides the kinks, and with one input searches over all of them at once.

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
assert concave.gap < 1e-2
print(f"|p| is at most {1 - local.slack:.2f} alpha; the global gap is {concave.gap:.1e}")

# %% [markdown]
# "Locally optimal" does not say that nothing better exists. The global gap says how much better it could be. With one
# input it comes from a dynamic program over all kinks, and is small. With several inputs it is valid but loose.
#
# ## Why is $p$ at the limit where there is no neuron?
#
# On the left, two of the four stretches along $\pm\alpha$ are empty. They are the other two, turned by $\pi$. Since
# $\max(-t, 0) = \max(t, 0) - t$, the nodes $\omega$ and $-\omega$ differ by a straight line, and here that is free. So
# $p(-\omega) = p(\omega)$, and any neuron could face the other way at the same cost. The fit lets all face right.
# In general $|p| = \alpha$ says where a neuron *may* stand, and not that one must.


# %%
def p(result, angles):
    q = (y - result.network(x)) / K
    return np.maximum(np.outer(np.cos(angles), x) + np.sin(angles)[:, None], 0) @ q


net, angles = convex.network, np.linspace(-np.pi, np.pi, 4000)
assert np.allclose(p(convex, angles + np.pi) / alpha, p(convex, angles) / alpha, atol=1e-6)

turned = cr.Network(-net.inner, -net.bias, net.outer)
assert np.allclose(np.diff(turned(x) - net(x), 2), 0)  # they differ by a straight line
assert (net.inner > 0).all()

at_limit = angles[np.abs(p(convex, angles)) > 0.9999 * alpha]
distances = np.abs(-np.tan(at_limit)[:, None] - kinks).min(axis=1)
assert distances.max() < 1.5 * (x[1] - x[0])  # each is beside a kink of ours
assert 0.49 < np.mean(np.cos(at_limit) < 0) < 0.51  # and half of them face left

# %% [markdown]
# ## Why do the log penalty's neurons sit in dips of $|p|$?
#
# Under $\ell_1$ a neuron has $|p| = \alpha$, the most that is allowed, so it stands on a peak. Now it has only
# $|p| = \alpha\varphi'(|c|)$, and nothing keeps its neighbours below that.
#
# They are in fact higher. The corner of a broken line sticks out beyond the smooth curve, so rounding it off would
# fit better. Split the neuron into two halves, a little to each side. To first order the loss falls by $|c|$ times
# the mean rise of $|p|$ from the old node to the new ones. So a dip marks a split that would help, and $\ell_1$ would
# make it. The log penalty charges $\alpha\,(2\varphi(|c|/2) - \varphi(|c|))$ however close the halves are, and here
# that is more than the gain.

# %%
net = concave.network
own, c = np.arctan2(net.bias, net.inner[:, 0]), net.outer
assert np.allclose(p(concave, own) / alpha, phi.derivative(np.abs(c)) * np.sign(c), atol=1e-5)

shift = 0.03
for angle, weight in zip(own, c, strict=True):
    three = angle + np.array([-shift, 0, shift])
    before, here, after = np.abs(p(concave, three))
    assert here < min(before, after)

    change = cr.Network(np.cos(three), np.sin(three), weight * np.array([0.5, -1, 0.5]))
    gain = np.mean((net(x) - y) ** 2 - (net(x) + change(x) - y) ** 2) / 2
    price = alpha * (2 * phi.value(abs(weight) / 2) - phi.value(abs(weight)))
    assert 0 < gain < price
    print(f"kink {-np.tan(angle):5.2f}: a split gains {gain:.1e} and costs {price:.1e}")

# %% [markdown]
# ## Exercises
#
# 1. How does the width change as $\gamma$ goes from 0 to 1?
# 2. Find a certified local minimum that is not global. `fit` takes a `start`.
# 3. Why must condition 3 be strict? Take the single point $(0, 1)$, $\alpha = 1$, $\gamma = 4$ and the empty network.
#
# The [solutions](solutions/3-why-l1-is-not-sparse.ipynb) are in a notebook of their own.
