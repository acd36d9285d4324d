# %% [markdown]
# # Solutions for notebook 9
#
# The exercises are at the end of [the notebook](../9-how-sparse-can-it-be.ipynb). The first cell runs it, since the
# solutions use its names.

# %%
from contextlib import chdir

from IPython.utils.capture import capture_output

with chdir(".."), capture_output():
    get_ipython().run_line_magic("run", "-i 9-how-sparse-can-it-be.py")

# %% [markdown]
# ## Solution 1
#
# Not always. It is a heuristic now. Its line is a real one, so its error can serve as the threshold of the pruned
# program, which then gives the true answer. Here are the relative excesses.

# %%
for _ in range(3):
    rest.append(np.array([(single[s, s:] + rest[-1][s:]).min() for s in range(K + 1)]))

excess = []
for lines in range(2, 7):
    greedy = lowest(program(lines, lambda some, m, t: some[[lowest(some).argmin()]])[lines][K - 1]).min()
    excess.append(greedy / lowest(pruned(greedy + 1e-9, lines)[lines][K - 1]).min() - 1)
assert max(excess) > 1e-4
np.round(excess, 4)

# %% [markdown]
# ## Solution 2
#
# It is right with any threshold that some line meets. A poor one only keeps more parabolas, here over ten times as
# many.

# %%
wasteful = pruned(caught.fun)
assert np.isclose(lowest(wasteful[3][K - 1]).min(), on_points)
assert count(wasteful) > 10 * count(above)
count(above), count(wasteful)

# %% [markdown]
# ## Solution 3
#
# About 95 times. A hundred draws can tell that only to within a few.

# %%
rng, held = np.random.default_rng(0), 0
for _ in range(100):
    again = cr.breakpoints(x, truth(x) + 0.15 * rng.normal(size=K), n_kinks=2)
    _, low, high = again.intervals().loc["kink 1"]
    held += int(low <= truth.kinks[0] <= high)
assert 90 <= held <= 99
held
