# %% [markdown]
# # 5. What changes when weight decay includes the biases?
#
# With one input, a neuron $c\max(ax + b, 0)$ changes the slope by $m = c|a|$ at its kink $\tau = -b/a$. Its cheapest
# scaling costs
#
# $$|c|\sqrt{a^2 + b^2} = |m|\sqrt{1 + \tau^2} \quad\text{if the bias is penalised,}\qquad |c|\,|a| = |m|
# \quad\text{if it is not.}$$
#
# So with a free affine term, a function costs $\int\sqrt{1 + x^2}\,|f''|$ in the first case and $\int|f''|$ in the
# second. Boursier and Flammarion show that this small weight decides whether the network is sparse.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxrelu as cr
from cvxrelu.experiments import gradient_descent, main_kinks, problems

for kink in (0, 1, -3):
    hinge = cr.Network([1], [-kink], [1])
    assert np.isclose(cr.interpolation.representational_cost(hinge), np.sqrt(1 + kink**2))

# %% [markdown]
# ## Uniqueness
#
# Take a kink between two data points, and split it into two that keep its total $m$ and its mean position. The values
# at the data do not change, and neither does $\int|f''|$. But $\sqrt{1 + \tau^2}$ is **strictly convex**, so by
# Jensen's inequality the weighted cost rises. So without the weight there is a continuum of minimisers, while with
# it no kink is split. The paper goes on to show that the minimiser is then unique.

# %%
x, y = problems.five_points()
best = cr.interpolate(x, y)
fractions = np.linspace(0.01, 1, 30)
splits = [cr.interpolation.split_kinks(best.network, x, fraction) for fraction in fractions]
plain = np.array([np.abs(split.inner[:, 0] * split.outer).sum() for split in splits])
weighted = np.array([cr.interpolation.representational_cost(split) for split in splits])

assert all(np.allclose(split(x), y) for split in splits)
assert np.allclose(plain, np.abs(best.network.inner[:, 0] * best.network.outer).sum())
assert (np.diff([best.objective, *weighted]) > 0).all()

fine = np.linspace(-1.5, 2, 701)
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
left.plot(fine, splits[-1](fine), ":", label="split all the way")
left.plot(fine, splits[14](fine), "--", label="split half way")
cr.plot.fit(best, left)
right.plot(fractions, weighted / best.objective, "k", label="biases penalised")
right.plot(fractions, plain / plain[0], "--", label="biases free")
right.set(title="The price of splitting", xlabel="how far", ylabel="cost, relative to no split")
right.legend()
plt.show()

# %% [markdown]
# The same shows in a model with a kink allowed at every point of a fine grid. An interior-point solver returns the
# *centre* of the set of minimisers. Without the weight that has mass on many kinks. With it, the mass gathers at the
# two true kinks, each shared by its neighbours on the grid.


# %%
def least_cost(weight):
    m, slope, intercept = cp.Variable(len(fine)), cp.Variable(), cp.Variable()
    fits = np.maximum(x[:, None] - fine, 0) @ m + slope * x + intercept == y
    cp.Problem(cp.Minimize(weight @ cp.abs(m)), [fits]).solve(solver="CLARABEL")
    return fine[np.abs(m.value) > 1e-3]


assert len(least_cost(np.ones(len(fine)))) > 50
used = least_cost(np.sqrt(1 + fine**2))
assert np.abs(used[:, None] - best.network.kinks).min(axis=1).max() < 0.01
used.round(3), best.network.kinks.round(3)

# %% [markdown]
# ## Gradient descent
#
# Does training feel this? We run plain gradient descent with weight decay on 200 neurons, as the paper does.

# %%
alpha = 5e-4
penalised = gradient_descent(x, y, alpha=alpha, steps=400_000)
free = gradient_descent(x, y, alpha=alpha, steps=800_000, penalize_bias=False)

figure, axes = plt.subplots(2, 2, figsize=(11, 6), layout="constrained", sharex=True, sharey="row")
for training, name, (top, bottom) in zip((penalised, free), ("penalised", "free"), axes.T, strict=True):
    network = training.network
    top.plot(fine, network(fine), "k", label="network")
    top.plot(x, y, "o", label="data")
    top.set(title=f"Biases {name}", ylabel="y")
    top.legend()
    bottom.plot(-network.bias / network.inner[:, 0], network.outer, "D", color="C1", markersize=3)
    bottom.set(xlim=(-1.6, 2.1), xlabel="kink of each neuron", ylabel="outer weight")
plt.show()

# %% [markdown]
# ## What to notice
#
# - With the biases penalised, every neuron either dies or joins one of **two** kinks, the fewest that can fit these
#   points. The objective is within 0.1% of the proven global optimum.
# - With the biases free, the kinks stay scattered and the fit is rounded. Nothing in the objective draws them together.

# %%
assert len(main_kinks(penalised.network, -1.5, 2)) == 2 == cr.interpolation.fewest_kinks(x, y)
assert penalised.objectives[-1] < 1.001 * cr.fit(x, y, alpha).lower_bound
assert len(main_kinks(free.network, -1.5, 2)) > 4

# %% [markdown]
# ## Exercises
#
# 1. The weight singles out the origin. Move the data 10 to the right: what happens to the two costs?
# 2. What does $\sqrt{1 + x^2}$, a smooth $|x|$, cost beside $|x|$ itself?
# 3. Train with free biases from a tiny start. Is the result sparser?
#
# The [solutions](solutions/5-penalising-the-biases.ipynb) are in a notebook of their own.
