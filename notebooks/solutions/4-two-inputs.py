# %% [markdown]
# # Solutions for notebook 4
#
# The exercises are at the end of [the notebook](../4-two-inputs.ipynb). The first cell runs it, since the
# solutions use its names.

# %%
from contextlib import chdir

from IPython.utils.capture import capture_output

with chdir(".."), capture_output():
    get_ipython().run_line_magic("run", "-i 4-two-inputs.py")

# %% [markdown]
# ## Solution 1
#
# It is not. The random nodes miss the peaks, where the neurons stand, and `prove` finds a higher value.

# %%
samples = unit(np.random.default_rng(0).normal(size=(10_000, 3)))
seen = np.abs(np.maximum(samples @ Z.T, 0) @ q).max()
assert seen < np.abs(np.maximum(small.solution.nodes @ Z.T, 0) @ q).max()
assert prove(seen) is None

# %% [markdown]
# ## Solution 2
#
# It needs only a few times as many, because only the triangles around the peaks are cut further. More accuracy is
# cheap, whereas more inputs are expensive.

# %%
tight = prove(small.certificate.peak * (1 + 1e-6))
assert len(tight) < 10 * len(triangles)
len(triangles), len(tight)

# %% [markdown]
# ## Solution 3
#
# It returns a network with the status `proof_limit`, and a bound that is weak but still valid. The `estimated_gap`
# is what the local search suggests, and it is not proved.

# %%
import warnings

with warnings.catch_warnings(record=True) as caught:
    hard = cr.fit(*cr.experiments.problems.smooth(100, 6), alpha=1e-2, proof_budget=1e3)
assert hard.status == "proof_limit"
assert hard.estimated_gap < 0.1 < hard.gap
print(caught[0].message)
