# %% [markdown]
# # Solutions for notebook 6
#
# The exercises are at the end of [the notebook](../6-one-interpolator-four-ways.ipynb). The first cell runs it,
# since the solutions use its names.

# %%
from contextlib import chdir

from IPython.utils.capture import capture_output

with chdir(".."), capture_output():
    get_ipython().run_line_magic("run", "-i 6-one-interpolator-four-ways.py")

# %% [markdown]
# ## Solution 1
#
# The first slope is about $-1$, whereas the first chord has the slope 0.

# %%
t, chords, s = np.array(wide[0]), np.array([0, 1]), cp.Variable(3)
u, v = chords - s[:-1], s[1:] - chords
vectors = cp.vstack([cp.multiply(t[:-1], u) + cp.multiply(t[1:], v), u + v])
value = cp.Problem(cp.Minimize(cp.sum(cp.norm(vectors, axis=0))), [u >= 0, v >= 0]).solve(solver="CLARABEL")
assert np.isclose(value, true.objective)
assert np.isclose(s.value[0], -99 / 101, atol=1e-3)

# %% [markdown]
# ## Solution 2
#
# It does not. The only run has length 2, yet the minimiser has two kinks where one would be enough.

# %%
report = cr.interpolation.sparsity_report([-10, 10, 11, 12], [0, 0, 1, 3])
assert report.assumption_1
assert (report.kinks, report.fewest) == (2, 1)

# %% [markdown]
# ## Solution 3
#
# That happens in fewer than 1% of the draws, and the median is 21 kinks. The output counts the draws for each
# number of kinks.

# %%
rng = np.random.default_rng(0)
counts = np.array([cr.interpolation.sparsity_report(*problems.convex_points(rng)).kinks for _ in range(1000)])
assert counts.min() >= 17
assert np.mean(counts == 17) < 0.01
assert np.median(counts) == 21
dict(zip(range(17, 27), np.bincount(counts, minlength=27)[17:].tolist(), strict=False))
