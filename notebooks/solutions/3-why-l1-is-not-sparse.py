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
# The width falls at every step, and even $\gamma = 0.01$ removes more than half of the neurons.

# %%
fits = cr.path(x, y, alpha, gamma=[0, 0.01, 0.1, 1], penalty="log", skip=True)
assert (np.diff(fits.widths) < 0).all()
assert fits.widths[1] < fits.widths[0] / 2
fits.widths

# %% [markdown]
# ## Solution 2
#
# Every start ends in a certified local minimum, but their objectives differ. None is below the global bound.

# %%
ends = [cr.fit(x, y, alpha, skip=True, penalty="log", gamma=1, start=fit.network) for fit in fits]
heights = np.array([end.objective for end in ends])
assert all(end.status == "locally_optimal" for end in ends)
assert heights.max() > 1.0001 * heights.min()
assert heights.min() >= concave.lower_bound
heights

# %% [markdown]
# ## Solution 3
#
# The largest $|p|$ is $1 = \alpha$, at the node $(0, 1)$. A neuron of weight $c > 0$ on that node gives
#
# $$J = \tfrac12(1 - c)^2 + \varphi(c) = \tfrac12 - \tfrac32 c^2 + O(c^3).$$
#
# The terms of first order cancel, and the concavity then pulls $J$ down. So the empty network is not a local
# minimum, although $|p| \le \alpha$.

# %%
small = np.geomspace(1e-6, 1e-1, 20)
assert ((1 - small) ** 2 / 2 + cr.penalties.Log(4).value(small) < 1 / 2).all()
