# %% [markdown]
# # 3. Why is l1 not sparse here, and what is?
#
# A lasso is sparse when its features differ clearly from one another. Our features form a continuum, and $\ell_1$
# charges the same for one neuron of weight $c$ as for two close neighbours of weight $c/2$. The two fit a smooth
# bend a little better, so $\ell_1$ prefers them. It goes on splitting neurons until the data can no longer tell the
# difference.
#
# Pieper and Petrosyan, in *Nonconvex penalization for sparse neural networks*, change the penalty to
# $\alpha\sum_n \varphi(|c_n|)$ for a concave function $\varphi$. An example is the *log penalty*
# $\varphi(t) = \log(1 + \gamma t)/\gamma$, with $\gamma > 0$. Now $2\varphi(c/2) > \varphi(c)$, so a split has to
# improve the fit by enough to pay for itself.
#
# We fit 120 exact samples of a sine wave with both penalties. The option `skip=True` gives the network a straight
# line that is not penalised.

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
    cr.plot.fit(result, top).set_title(f"The {name} penalty takes {result.network.width} neurons")
    cr.plot.measure(result, bottom).set_title("Their outer weights")
plt.show()

# %% [markdown]
# Where the wave bends, the $\ell_1$ optimum has about one kink for each data point. The log penalty needs less than
# a fifth as many neurons, and its root mean square error is less than twice as large.

# %%
assert np.median(np.diff(convex.network.kinks)) < 1.5 * (x[1] - x[0])
assert concave.network.width < convex.network.width / 5
assert concave.rmse < 2 * convex.rmse

# %% [markdown]
# ## But is weight decay not said to be sparse?
#
# This $\ell_1$ penalty is weight decay on all weights and biases, and [notebook 5](5-penalising-the-biases.ipynb)
# will show that penalising the biases makes a network sparse. Both statements are true of this very fit, because
# they count against different things.
#
# - Notebook 5 holds the values at the data points **fixed**. Of the many networks with those values, the penalty
#   picks one that has at most one kink between two neighbouring points. That is sparse compared with the other
#   interpolators, which may have any number of kinks.
# - Here the values are **free to move**, and we would give up a little accuracy for far fewer neurons. The $\ell_1$
#   penalty makes no such trade. Its fitted values bend at every point of a long stretch, and any network through
#   them needs dozens of kinks.
#
# So penalised biases keep the width below the number of data points, and a concave penalty makes it level off as
# that number grows. The next cell confirms that our $\ell_1$ fit is the interpolator of notebook 5 for its own
# fitted values.

# %%
fitted = convex.network(x)
assert np.isclose(cr.interpolate(x, fitted).objective, np.abs(convex.network.outer).sum())
assert np.bincount(np.searchsorted(x, convex.network.kinks)).max() == 1
fewest = cr.interpolation.fewest_kinks(x, fitted)
assert fewest >= 24
print(f"no network with these fitted values has fewer than {fewest} kinks")

# %% [markdown]
# ## The penalties
#
# The paper makes two assumptions about $\varphi$.
#
# - **(A1)** The function is concave, never falls, and grows without bound. It starts like $\ell_1$, with
#   $\varphi(0) = 0$ and $\varphi'(0) = 1$, and its slope changes at a bounded rate.
# - **(A2)** It is strongly concave near 0, which means that its slope falls there at no less than some fixed
#   positive rate.
#
# The $\ell_1$ penalty meets only the first, and the log penalty meets both. So does `mixed_log`, which is the mean
# of $\ell_1$ and a log penalty. The penalty `mcp` is $t - \gamma t^2/2$ until that turns flat, so it does not grow
# without bound. The three concave penalties bend away from $\ell_1$ at sizes of about $1/\gamma$.
#
# The right picture shows the property that we use next, which is that a concave function lies below its tangents:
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
for ax, title in ((left, "The penalties at gamma = 1"), (right, "A tangent lies above the penalty")):
    ax.set(title=title, xlabel="size of the weight", ylabel="phi")
    ax.legend()
plt.show()

# %% [markdown]
# ## Reweighting, step by step
#
# Replace $\varphi$ by its tangent at each of the present weights. What is left is a lasso in which neuron $n$ has
# its own price $\alpha\varphi'(|c_n|)$. The objective of that lasso lies above $J$ and touches it at the present
# network, so solving it cannot raise $J$. This is called *majorisation-minimisation*, or *reweighted* $\ell_1$.
# Large neurons become cheap, and they absorb their small neighbours. We run 30 such steps on the kinks of the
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
    prices.value = phi.derivative(sizes)  # The prices start at 1, so the first step is the l1 problem.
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
# The objective never rises, and the clusters collapse into a few neurons. The result of `cr.fit` is lower still,
# because it also moves the kinks.

# %%
assert (np.diff(objectives) <= 1e-7 * objectives[0]).all()
assert widths[-1] < widths[0] / 3
assert concave.objective < objectives[-1]
print(f"reweighting alone {objectives[-1]:.4e}, cr.fit {concave.objective:.4e}")

# %% [markdown]
# ## The local certificate
#
# The problem is no longer convex, so the dual variable $p$ of [notebook 2](2-a-network-is-a-measure.ipynb) proves
# less than it did. Call a network a *local minimum* if no small change of its outer weights lowers $J$, and neither
# do new neurons of small total weight, wherever they stand. By Theorem 4 of the paper, under (A1) and (A2), these
# three conditions make a network a local minimum:
#
# 1. At each neuron, $p(\omega_n) = \alpha\varphi'(|c_n|)\operatorname{sign} c_n$.
# 2. The Hessian of $J$ in the outer weights is positive definite.
# 3. On the whole circle $|p|$ is **strictly** below $\alpha$, so that no small new neuron pays.
#
# `cr.fit` checks them, and reports the status `locally_optimal` if they hold.

# %%
figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained", sharey=True)
cr.plot.dual(convex, axes[0]).set_title("Under l1, p runs along the limit")
cr.plot.dual(concave, axes[1]).set_title("Under the log penalty, p keeps clear of it")
plt.show()

local = concave.certificate.local
assert concave.status == "locally_optimal"
assert local.holds
assert np.isclose(convex.certificate.peak, alpha, rtol=1e-4, atol=0)
assert local.slack > 0.1
print(f"|p| is at most {1 - local.slack:.2f} alpha")

# %% [markdown]
# ## The global proof
#
# A local minimum need not be the best network. If we give `fit` a `start`, it returns the local minimum that it
# reaches from there. From the $\ell_1$ optimum it reaches one that passes the local certificate, and that is
# nevertheless more than 1% above the fit that we already have. For that fit, the lower bound proves that no network
# of any width is better by more than 0.1%.

# %%
nearby = cr.fit(x, y, alpha, skip=True, penalty="log", gamma=1, start=convex.network)
assert nearby.status == "locally_optimal"
assert nearby.objective > 1.01 * concave.objective
assert concave.certificate.method == "dynamic program"
assert concave.gap <= 1e-3
least, most = (nearby.objective / value - 1 for value in (concave.objective, concave.lower_bound))
print(f"the local minimum is between {least:.2%} and {most:.2%} above the global one")

# %% [markdown]
# How can a nonconvex problem have such a bound? With one input the network is a broken line, and a kink at $\tau$
# that changes the slope by $m$ costs $\alpha\varphi(|m|\sqrt{1 + \tau^2})$. The proof has three steps.
#
# 1. **Lower the cost.** Tangents lie above a concave function, but *chords* lie below it. Replace $\varphi$ by a
#    few chords, and the square root by a slightly smaller function that is linear between the data points. No
#    network costs more than before, so the optimum of this relaxed problem is a lower bound.
# 2. **Solve the relaxed problem exactly.** Once we have chosen for each kink its sign, its chord, and the data
#    point or gap where it stands, the objective is a quadratic. There are far too many choices to list. But the
#    data to the right of a point sees the choices to its left only through the last line, which is two numbers. So
#    a *dynamic program* sweeps along $x$, and drops each partial fit for which another reaches the same last line
#    more cheaply. [Notebook 9](9-how-sparse-can-it-be.ipynb) writes out a simpler program of this kind.
# 3. **Refine.** The winner of the sweep is a real network, which we score with the true $\varphi$ and improve
#    locally. That is how `fit` escapes a local minimum. If the gap is still too wide, we sweep again with closer
#    chords. Halving their length divides their error by about four.


# %%
def chords(count):
    """Return the values at t of the broken line that joins count + 1 points of phi."""
    corners = np.geomspace(1, 1 + t[-1], count + 1) - 1
    return np.interp(t, corners, phi.value(corners))


errors = np.array([(phi.value(t) - chords(count)).max() for count in (2, 4, 8)])
assert (chords(2) <= phi.value(t) + 1e-12).all()
assert np.allclose(errors[:-1] / errors[1:], 4, rtol=0.05)

sweeps = [each for each in concave.history if each.stage == "global"]
numbers = np.arange(1, len(sweeps) + 1)
assert all(each.lower_bound <= concave.objective for each in sweeps)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
left.plot(t, phi.value(t), "k", label="the log penalty")
left.plot(t, chords(2), "--", label="2 chords")
left.plot(t, chords(4), ":", label="4 chords")
left.set(title="Chords lie below the penalty", xlabel="size of the weight", ylabel="phi")
left.legend()
right.axhline(nearby.objective, color="gray", linestyle=":", label="the local minimum from the l1 start")
right.plot(numbers, [each.objective for each in sweeps], "o-", label="the best network so far")
right.plot(numbers, [each.lower_bound for each in sweeps], "s--", label="the lower bound")
right.set(title="The sweeps close the gap", xlabel="sweep", ylabel="J", xticks=numbers)
right.legend(loc="lower right")
plt.show()

# %% [markdown]
# The sweep needs the data to lie along a line. With several inputs, a concave fit still has a valid global bound,
# but it is a loose one.
#
# ## Three theorems about every local minimum
#
# The paper does not look for the global minimum. It shows instead that *every* local minimum is sparse and fits
# well. Its networks have no free straight line, so we leave out `skip` in this section. We also pass
# `proof_budget=1`, which leaves out the global search and gives us ordinary local minima.
#
# ### Theorem 3: the width is finite, even with infinite data
#
# **Theorem 3.** Let the loss be the mean squared error over any distribution of inputs with a finite variance, such
# as the uniform one on an interval. Allow any measure as the network, even one with a density. If $\varphi$ meets
# (A1) and (A2), then each local minimum consists of finitely many neurons.
#
# The reason is that infinitely many neurons would have to crowd together somewhere on the circle, with small
# weights. Merging such neighbours saves more penalty than it adds error. We cannot compute with infinite data, but
# we can approach it. As the samples of the sine wave get denser, the $\ell_1$ width grows in proportion, while the
# width under the log penalty stays below ten.


# %%
def local_minimum(x, y, alpha, start=None):
    result = cr.fit(x, y, alpha, penalty="log", gamma=1, proof_budget=1, start=start)
    assert result.certificate.local.holds
    return result.network


counts = np.array([30, 120, 480, 1920])
samples = [np.linspace(-1, 1, count) for count in counts]
l1_widths = np.array([cr.fit(each, np.sin(4 * each), alpha, tol=1e-8).network.width for each in samples])
log_widths = np.array([local_minimum(each, np.sin(4 * each), alpha).width for each in samples])
assert (l1_widths > counts / 4).all()
assert (log_widths < 10).all()

ax = plt.figure(figsize=(7, 4), layout="constrained").add_subplot()
ax.loglog(counts, l1_widths, "o-", label="l1 penalty")
ax.loglog(counts, log_widths, "s-", label="log penalty")
ax.set(
    title="Theorem 3: under the log penalty the width levels off", xlabel="number of points K", ylabel="width"
)
ax.legend()
plt.show()

# %% [markdown]
# ### Theorem 5: a local minimum fits well
#
# **Theorem 5.** Suppose that the data are noisy values of a function $g$, and that some measure of norm $\|g\|$
# represents $g$. If $\varphi$ meets (A1), then each local minimum $f$ satisfies
#
# $$\frac1K\sum_k \big(f(x_k) - g(x_k)\big)^2 \ \le\ 2\alpha\|g\| + \frac1K\sum_k \big(y_k - g(x_k)\big)^2.$$
#
# So $f$ is no further from the truth than the data are, apart from a term that vanishes with $\alpha$. The proof
# needs only two facts about a local minimum. Since $|p| \le \alpha$, we have $\sum_k q_k g(x_k) \le \alpha\|g\|$.
# Since $p$ has the sign of $c_n$ at each neuron, we have $\sum_k q_k f(x_k) \ge 0$. Expanding the squares gives the
# rest.
#
# We take for $g$ a network of three neurons. The inequality holds at every $\alpha$. It is nearly an equality for
# the smallest, where the network follows the noise.

# %%
rng = np.random.default_rng(0)
g = cr.Network([1, 1, -1], [0.3, -0.4, -0.6], [1.5, -3, 1]).normalized()
inputs = np.linspace(-1, 1, 40)
noise = 0.05 * rng.normal(size=40)

alphas = np.geomspace(1e-6, 1e-1, 6)
minima = [local_minimum(inputs, g(inputs) + noise, each) for each in alphas]
distances = np.array([np.mean((f(inputs) - g(inputs)) ** 2) for f in minima])
allowed = 2 * alphas * np.abs(g.outer).sum() + np.mean(noise**2)
assert (distances <= allowed).all()
assert distances[0] > 0.9 * allowed[0]

ax = plt.figure(figsize=(7, 4), layout="constrained").add_subplot()
ax.loglog(alphas, allowed, "k--", label="what the theorem allows")
ax.loglog(alphas, distances, "o-", label="a local minimum")
ax.set(title="Theorem 5: the error is bounded", xlabel="alpha", ylabel="mean squared distance from g")
ax.legend()
plt.show()

# %% [markdown]
# ### Theorem 6: there are no more neurons than data points
#
# **Theorem 6.** If $\varphi$ meets (A1) and (A2), then on $K$ data points each local minimum has at most $K$
# neurons.
#
# With more neurons than points, some change of the outer weights leaves all $K$ fitted values as they are. The log
# penalty is strictly concave along that change, so it falls in one of the two directions. Under $\ell_1$ the
# penalty can be constant along it, and all we know is that *some* minimiser has at most $K$ neurons.
#
# We make the test hard. The data are pure noise, $\alpha$ is tiny, and the search starts from 50 random neurons.

# %%
for count in (4, 8, 16):
    wide = cr.Network(*rng.normal(size=(3, 50)))
    width = local_minimum(np.linspace(-1, 1, count), rng.normal(size=count), 1e-6, start=wide).width
    assert width <= count
    print(f"{count:2} points: {width:2} neurons")

# %% [markdown]
# ## A closer look at the dual variable
#
# Two things in the pictures of $p$, in the section on the local certificate, may have puzzled you.
#
# ### Why is p at the limit where there is no neuron?
#
# Under $\ell_1$, two of the four stretches along $\pm\alpha$ hold no neuron. They are the other two stretches,
# turned by the angle $\pi$. Since $\max(-t, 0) = \max(t, 0) - t$, the neurons at $\omega$ and $-\omega$ differ by a
# straight line, and with `skip` that line is free. So $p(-\omega) = p(\omega)$, and any neuron could face the other
# way at the same cost. The fit lets all of them face right. In general, $|p| = \alpha$ marks where a neuron *may*
# stand, and does not say that one must.


# %%
def p(result, angles):
    q = (y - result.network(x)) / K
    return np.maximum(np.outer(np.cos(angles), x) + np.sin(angles)[:, None], 0) @ q


net, angles = convex.network, np.linspace(-np.pi, np.pi, 4000)
assert np.allclose(p(convex, angles + np.pi) / alpha, p(convex, angles) / alpha, atol=1e-6)

turned = cr.Network(-net.inner, -net.bias, net.outer)
assert np.allclose(np.diff(turned(x) - net(x), 2), 0)  # They differ by a straight line.
assert (net.inner > 0).all()

at_limit = angles[np.abs(p(convex, angles)) > 0.9999 * alpha]
distances = np.abs(-np.tan(at_limit)[:, None] - kinks).min(axis=1)
assert distances.max() < 1.5 * (x[1] - x[0])  # Each such node is beside one of our kinks.
assert 0.49 < np.mean(np.cos(at_limit) < 0) < 0.51  # Half of them face left.

# %% [markdown]
# ### Why do the neurons of the log penalty sit in dips?
#
# Under $\ell_1$ a neuron has $|p| = \alpha$, which is the most that is allowed, so it stands on a peak of $|p|$.
# Under the log penalty it has only $|p| = \alpha\varphi'(|c|)$, and nothing keeps the neighbouring nodes below
# that.
#
# They are in fact higher. The corner of a broken line sticks out beyond the smooth curve, so rounding it off would
# fit better. Suppose that we split the neuron into two halves, one a little to each side. To first order, the loss
# falls by $|c|$ times the mean rise of $|p|$ from the old node to the new ones. A dip therefore marks a split that
# would help the fit, and $\ell_1$ would make it. The log penalty charges $\alpha\,(2\varphi(|c|/2) - \varphi(|c|))$
# for the split, however close the halves are, and here that is more than the gain.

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
# 1. How does the width change as $\gamma$ goes from 0 to 1? `cr.path` fits a list of values.
# 2. Start from each network of that path. Do all the local minima have the same objective, and is any below the
#    global bound?
# 3. Why must condition 3 of the local certificate be strict? Consider the empty network for the single point
#    $(0, 1)$, with $\alpha = 1$ and $\gamma = 4$.
#
# The [solutions](solutions/3-why-l1-is-not-sparse.ipynb) are in a notebook of their own.
