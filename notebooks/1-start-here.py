# %% [markdown]
# # 1. Start here: what does a certified fit tell me?
#
# We fit a ReLU network with one hidden layer to $K$ points $(x_k, y_k)$. The network is a sum of $N$ *neurons*:
#
# $$f(x) = \sum_{n=1}^N c_n \max(a_n x + b_n, 0), \qquad a_n^2 + b_n^2 = 1.$$
#
# The pair $(a_n, b_n)$ is the neuron's *node*, and $c_n$ is its *outer weight*. A neuron is zero on one side of its
# *kink* at $x = -b_n/a_n$ and linear on the other side, so $f$ is a broken line. We minimise the squared error plus
# an $\ell_1$ penalty on the outer weights, whose strength is a number $\alpha > 0$:
#
# $$J = \frac{1}{2K}\sum_{k=1}^K \big(f(x_k) - y_k\big)^2 + \alpha \sum_{n=1}^N |c_n|.$$
#
# The *width* $N$ is one of the unknowns. For a fixed width the problem is not convex, but with the width free it
# is. It therefore has a dual problem, which gives a value of $J$ that **no network of any width** can go below. A
# fit that comes with such a lower bound is *certified*.
#
# Throughout these notebooks, what the text says about a computation is checked by an `assert` in a cell beside it.
#
# ## The data
#
# The table holds the yearly flow of the Nile at Aswan, from 1871 to 1970.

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
# The penalty depends on the origin and the units of $x$, and years are far from 0. We therefore ask `fit` to
# standardise. Then $\alpha$ and $J$ refer to the data scaled to mean 0 and standard deviation 1, while the network
# that we get still takes years and returns flows.

# %%
result = cr.fit(year, flow, alpha=1e-3, standardize=True)
result

# %% [markdown]
# | field | meaning |
# |---|---|
# | `objective` | This is the value of $J$ for the network that you got. |
# | `lower_bound` | It is proved that no network has a lower $J$ than this. |
# | `gap` | This is the relative difference between the two, and so the most that any other solver could gain. |
# | `status` | It is `optimal` only if the gap is at most `tol`, which is $10^{-6}$ by default. |
#
# The next cell checks those statements, and evaluates the network for two years.

# %%
assert result.status == "optimal"
assert result.lower_bound <= result.objective <= result.lower_bound / (1 - 1e-6)
result.predict([1880, 1950]).round()

# %%
cr.plot.summary(result)
plt.show()

# %% [markdown]
# ## What to notice
#
# - **Top left.** Nobody chose the width, yet the network has only about a dozen neurons for 100 points. Its
#   steepest fall is around 1898, the year in which this series is known to change.
# - **Top right.** The nodes lie on a circle, so an angle identifies each possible neuron. The *dual variable* $p$
#   is the rate at which a new neuron at that angle would lower the error, while $\alpha$ is the rate at which it
#   would raise the penalty. Since $p$ stays within $\pm\alpha$, no neuron is worth adding. Since $p$ touches
#   $\pm\alpha$ at each of our neurons, none is worth resizing. These two facts are the proof of optimality, which
#   [notebook 2](2-a-network-is-a-measure.ipynb) derives.
# - **Bottom left.** Each stem is an outer weight $c_n$, drawn at its neuron's kink. A neuron *faces right* if it is
#   nonzero to the right of its kink. Two neurons that face opposite ways can share a kink, so there are fewer kinks
#   than neurons.
# - **Bottom right.** The solver works in rounds. Every round has a valid bound, so you could stop at any of them.

# %%
steepest = result.segments().sort_values("slope").iloc[0]
assert 10 <= result.network.width <= 14
assert len(result.network.kinks) < result.network.width
assert steepest["from"] < 1898 < steepest["to"]
assert result.certificate.peak <= 1e-3 * (1 + 1e-5)  # This is a proven bound on |p|.
x, y = ((table - table.mean()) / table.std(ddof=0)).to_numpy().T
solution = result.solution  # This is the network in standardised units.
p = result.certificate.dual @ np.maximum(np.outer(x, solution.inner) + solution.bias, 0)
assert np.allclose(p / 1e-3, np.sign(solution.outer))
assert all(each.lower_bound <= result.objective for each in result.history)

# %% [markdown]
# ## What the proof does not say
#
# The proof is about the optimisation. It does not say that our $\alpha$ is a good one, or that the kinks are more
# than noise. Those are statistical questions, and the answer depends on what you want the fit for.
#
# - **To predict,** leave $\alpha$ out. Then `fit` chooses it by generalised cross-validation, which estimates the
#   error on new data. It also standardises, and it adds a straight line to $f$ that is not penalised, so that only
#   bends are paid for. With a number for $\alpha$, you ask for those two by `standardize=True` and `skip=True`.
# - **To describe the data by a few kinks,** let the Bayesian information criterion (BIC) choose $\alpha$, and use
#   the log penalty of [notebook 3](3-why-l1-is-not-sparse.ipynb). That penalty favours few neurons, and does so
#   more strongly for a larger `gamma`.
# - **To ask when something changed,** call `cr.breakpoints`, the subject of
#   [notebook 9](9-how-sparse-can-it-be.ipynb). It considers jumps as well as kinks.

# %%
default = cr.fit(year, flow)
chosen = cr.fit(year, flow, "bic", penalty="log", gamma=10)
changed = cr.breakpoints(year, flow)

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
cr.plot.fit(default, axes[0, 0]).set_title("The default fit")
cr.plot.fit(changed, axes[0, 1]).set_title("The answer of breakpoints")
cr.plot.fit(chosen, axes[1, 0]).set_title("The log penalty, with alpha chosen by the BIC")
cr.plot.selection(chosen, axes[1, 1]).set_title("The BIC of each alpha, labelled with the width")
plt.show()

# %% [markdown]
# The three answers differ, although each solves its own problem. The default fit also follows swings that last only
# a few years. The BIC keeps a single kink, which says that the flow fell until about 1910 and then levelled off.
# That is a close call, because three kinks score almost as well (bottom right, where lower is better).
# `breakpoints` finds one jump between 1898 and 1899, which fits better than the single kink does.

# %%
assert default.status == "optimal"
assert default.settings.skip
assert np.diff(default.network.kinks).min() < 5

(kink,), (before, after) = chosen.network.kinks, chosen.segments()["slope"]
assert 1905 < kink < 1915
assert before < -5 * abs(after)
scores, widths = np.array(chosen.selection.scores), np.array(chosen.selection.widths)
assert scores[widths == 3].min() < scores[widths == 1].min() + 2

assert list(changed.jumps) == [1898.5]
assert changed.rmse < chosen.rmse

# %% [markdown]
# ## Exercises
#
# 1. Recompute `result.objective` with NumPy alone. You will need `result.solution`, which is the network in
#    standardised units.
# 2. Try to break the bound by perturbing the weights at random a thousand times.
# 3. The first paper's method, `method="grid"`, takes several rounds. Stop it after one, with `max_rounds=1`. What is
#    still true of the result?
#
# The [solutions](solutions/1-start-here.ipynb) are in a notebook of their own.
