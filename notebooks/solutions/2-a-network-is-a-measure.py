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
# It equals the grid's optimum, and so it is *above* the objective of a network that we hold. It is false.

# %%
false = bound(q, np.abs(p(grid, q)).max())
assert np.isclose(false, coarse.value)
assert false > result.objective

# %% [markdown]
# ## Solution 2
#
# Further than refinement got with fewer than 80 nodes.

# %%
excess = lasso(circle(1000))[0].value / result.objective - 1
assert len(nodes) < 80
assert excess > 10 * (objectives[-1] / result.objective - 1)
print(f"{excess:.1e}")

# %% [markdown]
# ## Solution 3
#
# For $f = 0$ we have $q = y/K$, and it is optimal once $\alpha \ge \max|p|$.

# %%
largest = peak(y / K)[0]
assert cr.fit(x, y, 1.001 * largest).network.width == 0
assert cr.fit(x, y, 0.99 * largest).network.width > 0
