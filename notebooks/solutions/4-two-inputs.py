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
# No. It misses the peaks, where the neurons stand, and `prove` refutes it.

# %%
samples = unit(np.random.default_rng(0).normal(size=(10_000, 3)))
seen = np.abs(np.maximum(samples @ Z.T, 0) @ q).max()
assert seen < np.abs(np.maximum(small.solution.nodes @ Z.T, 0) @ q).max()
assert prove(seen) is None

# %% [markdown]
# ## Solution 2
#
# Only a few times as many, since only the triangles round the peaks are cut further. It is the dimension that is
# costly, and not the accuracy.

# %%
tight = prove(small.certificate.peak * (1 + 1e-6))
assert len(tight) < 10 * len(triangles)
len(triangles), len(tight)

# %% [markdown]
# ## Solution 3
#
# A network with a weak bound that is still valid, and the status `proof_limit`. Its `estimated_gap` is what the
# search suggests, which is no proof.

# %%
import warnings

with warnings.catch_warnings(record=True) as caught:
    hard = cr.fit(*cr.experiments.problems.smooth(100, 6), alpha=1e-2, proof_budget=1e3)
assert hard.status == "proof_limit"
assert hard.estimated_gap < 0.1 < hard.gap
print(caught[0].message)
