# %% [markdown]
# # Solutions for notebook 1
#
# The exercises are at the end of [the notebook](../1-start-here.ipynb). The first cell runs it, since the
# solutions use its names.

# %%
from contextlib import chdir

from IPython.utils.capture import capture_output

with chdir(".."), capture_output():
    get_ipython().run_line_magic("run", "-i 1-start-here.py")

# %% [markdown]
# ## Solution 1
#
# A neuron whose node is not of length 1 pays $|c|\sqrt{a^2 + b^2}$. We include that factor, because the next
# exercise moves the nodes off the circle.


# %%
def objective(a, b, c):
    values = np.maximum(np.outer(x, a) + b, 0) @ c
    return np.mean((values - y) ** 2) / 2 + 1e-3 * np.abs(c) @ np.hypot(a, b)


weights = np.array([solution.inner[:, 0], solution.bias, solution.outer])
assert np.isclose(objective(*weights), result.objective, rtol=1e-12, atol=0)

# %% [markdown]
# ## Solution 2
#
# No trial goes below the bound. A thousand failures prove nothing about the next trial, which is why we want a
# bound.

# %%
rng = np.random.default_rng(0)
sizes = np.geomspace(1e-8, 1e-1, 1000)
least = min(objective(*(weights + size * rng.normal(size=weights.shape))) for size in sizes)
assert least >= result.lower_bound
print(f"best trial {least:.12f}, bound {result.lower_bound:.12f}")

# %% [markdown]
# ## Solution 3
#
# The solver warns, and the status is no longer `optimal`. The true optimum still lies between the bound and the
# objective.

# %%
import warnings

with warnings.catch_warnings(record=True) as caught:
    early = cr.fit(year, flow, alpha=1e-3, standardize=True, method="grid", max_rounds=1)
assert early.status == "iteration_limit"
assert early.lower_bound < result.objective < early.objective
print(caught[0].message)
