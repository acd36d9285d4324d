# %% [markdown]
# # Solutions for notebook 3
#
# The exercises are at the end of [the notebook](../3-why-l1-is-not-sparse.ipynb). The first cell runs it, since the
# solutions use its names.

# %%
from contextlib import chdir

from IPython.utils.capture import capture_output

with chdir(".."), capture_output():
    get_ipython().run_line_magic("run", "-i 3-why-l1-is-not-sparse.py")

# %% [markdown]
# ## Solution 1
#
# It falls, and a small $\gamma$ already removes half of the neurons.

# %%
fits = cr.path(x, y, alpha, gamma=[0, 0.01, 0.1, 1], penalty="log", skip=True)
assert (np.diff(fits.widths) < 0).all()
assert fits.widths[1] < fits.widths[0] / 2
fits.widths

# %% [markdown]
# ## Solution 2
#
# Start from the fits of other $\gamma$. All end as local minima, and not all at the same height.

# %%
ends = [cr.fit(x, y, alpha, skip=True, penalty="log", gamma=1, start=fit.network) for fit in fits]
heights = [end.objective for end in (*ends, concave)]
assert all(end.status == "locally_optimal" for end in ends)
assert max(heights) > 1.0001 * min(heights)
np.array(heights)

# %% [markdown]
# ## Solution 3
#
# There $\max|p| = 1 = \alpha$, at the node $(0, 1)$. A neuron of weight $c$ on it gives
# $J = \frac12(1 - c)^2 + \varphi(c) = \frac12 - \frac32 c^2 + O(c^3)$. The first order is flat, and the concavity
# pulls $J$ down.

# %%
small = np.geomspace(1e-6, 1e-1, 20)
assert ((1 - small) ** 2 / 2 + cr.penalties.Log(4).value(small) < 1 / 2).all()
