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
# It does not always, because the program is now a heuristic. Its answer is still a real broken line, so its error
# can serve as the threshold of the pruned program, which then gives the true optimum. The output is the heuristic's
# relative excess for one to five kinks.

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
# The answer is right for any threshold that some broken line meets. A poor threshold only keeps more parabolas,
# here over ten times as many.

# %%
wasteful = pruned(caught.fun)
assert np.isclose(lowest(wasteful[3][K - 1]).min(), on_points)
assert count(wasteful) > 10 * count(above)
count(above), count(wasteful)

# %% [markdown]
# ## Solution 3
#
# The interval contains the true kink about 95 times. A hundred draws can measure that rate only to within a few
# percent.

# %%
rng, held = np.random.default_rng(0), 0
for _ in range(100):
    again = cr.breakpoints(x, truth(x) + 0.15 * rng.normal(size=K), n_kinks=2)
    _, low, high = again.intervals().loc["kink 1"]
    held += int(low <= truth.kinks[0] <= high)
assert 90 <= held <= 99
held
