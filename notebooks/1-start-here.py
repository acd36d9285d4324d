# %% [markdown]
# # 1. Start here: what does a certified fit tell me?
#
# We fit a one-hidden-layer ReLU network to $K$ points $(x_k, y_k)$:
#
# $$\min_{N,\,a,\,b,\,c}\quad J = \frac{1}{2K}\sum_{k=1}^K \big(f(x_k) - y_k\big)^2 + \alpha \sum_{n=1}^N |c_n|,
# \qquad f(x) = \sum_{n=1}^N c_n \max(a_n x + b_n, 0), \qquad a_n^2 + b_n^2 = 1.$$
#
# The width $N$ is a variable too. For a fixed width the problem is not convex. With the width free it is, and
# so it has a dual, which gives a number that **no network of any width** can go below.
#
# What these notebooks say about a computation is checked by an `assert` in a cell beside it.
#
# ## The data
#
# The yearly flow of the Nile at Aswan, from 1871 to 1970.

# %%

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cvxrelu as cr

table = pd.read_csv("../data/nile.csv")
year, flow = table.iloc[:, 0], table.iloc[:, 1]
assert (year.min(), year.max()) == (1871, 1970)

# %% [markdown]
# ## The fit
#
# The penalty depends on the origin and the units of $x$, and years are far from 0. So we standardise: $\alpha$ and
# $J$ then belong to the data scaled to mean 0 and deviation 1. The network still takes years.

# %%
result = cr.fit(year, flow, alpha=1e-3, standardize=True)
result

# %% [markdown]
# | read | as |
# |---|---|
# | `objective` | the $J$ of the network that you got |
# | `lower_bound` | a proven floor under the $J$ of every network |
# | `gap` | their relative difference: the most that any other solver could gain |
# | `status` | `optimal` only if the gap is at most `tol`, which is $10^{-6}$ by default |

# %%
assert result.status == "optimal"
assert result.lower_bound <= result.objective <= result.lower_bound / (1 - 1e-6)
result.network([1880, 1950]).round()

# %%
cr.plot.summary(result)
plt.show()

# %% [markdown]
# ## What to notice
#
# - **Top left.** The network is a broken line. Nobody chose its width, yet it has about a dozen neurons for 100
#   points. Its steepest fall is around 1898, the year at which this series is known to change.
# - **Top right.** The *dual variable* $p$ says how much a new neuron would help, for every possible neuron. It
#   stays within $\pm\alpha$, the price of a neuron, so none is worth adding. And it touches $\pm\alpha$ at each of our
#   neurons, so none is worth resizing. The two together are the proof. [Notebook 2](2-a-network-is-a-measure.ipynb)
#   derives it.
# - **Bottom left.** The weights $c_n$, each at its neuron's kink. Two neurons that face opposite ways can share
#   one, so there are fewer kinks than neurons.
# - **Bottom right.** Every round of the solver has a valid gap, and not only the last.

# %%
steepest = result.segments().sort_values("slope").iloc[0]
assert 10 <= result.network.width <= 14
assert len(result.network.kinks) < result.network.width
assert steepest["from"] < 1898 < steepest["to"]
assert result.certificate.peak <= 1e-3 * (1 + 1e-5)  # a proven bound on |p|
x, y = ((table - table.mean()) / table.std(ddof=0)).to_numpy().T
solution = result.solution  # the network in standardised units
p = result.certificate.dual @ np.maximum(np.outer(x, solution.inner) + solution.bias, 0)
assert np.allclose(p / 1e-3, np.sign(solution.outer))
assert all(each.lower_bound <= result.objective for each in result.history)

# %% [markdown]
# ## What the proof does not say
#
# It is a proof about the optimisation. It does not say that $\alpha$ is a good one, or that those kinks are more
# than noise. To describe the data we change three things:
#
# - `"bic"` lets the Bayesian information criterion choose $\alpha$;
# - `penalty="log"` favours few neurons, the more so the larger `gamma` is
#   ([notebook 3](3-why-l1-is-not-sparse.ipynb)). The proof is then a local one, with a global bound beside it;
# - `skip=True` adds a straight line to $f$ free of charge, so that only bends are paid for.
#
# That leaves one kink: the flow fell until about 1910, and then levelled off. It is a close call, as the right plot
# shows: three kinks score almost as well.

# %%
chosen = cr.fit(year, flow, "bic", penalty="log", gamma=10, skip=True, standardize=True)
assert chosen.status == "locally_optimal"
(kink,), (before, after) = chosen.network.kinks, chosen.segments()["slope"]
assert 1905 < kink < 1915
scores, widths = np.array(chosen.selection.scores), np.array(chosen.selection.widths)
assert scores[widths == 3].min() < scores[widths == 1].min() + 2
assert before < -5 * abs(after)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
cr.plot.fit(chosen, left)
cr.plot.selection(chosen, right)
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Recompute `result.objective` with NumPy alone. `result.solution` is the network in standardised units.
# 2. Try to break the bound: perturb the weights at random a thousand times.
# 3. Stop the solver after one round. What is still true?
#
# The [solutions](solutions/1-start-here.ipynb) are in a notebook of their own.
