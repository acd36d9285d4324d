# %% [markdown]
# # Solutions for notebook 2
#
# The exercises are at the end of [the notebook](../2-a-network-is-a-measure.ipynb). The first cell runs it, since the
# solutions use its names.

# %%
from contextlib import chdir

from IPython.utils.capture import capture_output

with chdir(".."), capture_output():
    get_ipython().run_line_magic("run", "-i 2-a-network-is-a-measure.py")

# %% [markdown]
# ## Solution 1
#
# It equals the optimum on the grid. It is therefore *above* the objective of a network that we hold, and so it is
# false.

# %%
false = bound(q, np.abs(p(grid, q)).max())
assert np.isclose(false, coarse.value)
assert false > result.objective

# %% [markdown]
# ## Solution 2
#
# The grid of 1000 nodes ends more than ten times further from the optimum than the Frank-Wolfe method did with
# fewer than 60.

# %%
grid_excess = lasso(circle(1000))[0].value / result.objective - 1
assert grid_excess > 10 * (objectives[-1] / result.objective - 1)
print(f"the grid is {grid_excess:.1e} above the optimum, in relative terms")

# %% [markdown]
# ## Solution 3
#
# The empty network has $q = y/K$. It is optimal as soon as $\alpha$ is at least the largest $|p|$ for that $q$.

# %%
largest = peak(y / K)[0]
assert cr.fit(x, y, 1.001 * largest).network.width == 0
assert cr.fit(x, y, 0.99 * largest).network.width > 0
