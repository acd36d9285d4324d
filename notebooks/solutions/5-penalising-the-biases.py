# %% [markdown]
# # Solutions for notebook 5
#
# The exercises are at the end of [the notebook](../5-penalising-the-biases.ipynb). The first cell runs it, since the
# solutions use its names.

# %%
from contextlib import chdir

from IPython.utils.capture import capture_output

with chdir(".."), capture_output():
    get_ipython().run_line_magic("run", "-i 5-penalising-the-biases.py")

# %% [markdown]
# ## Solution 1
#
# The cost with free biases stays the same, and the cost with penalised biases grows about tenfold. That is why
# standardising the data changes the answer.

# %%
here, there = (cr.interpolate(x + shift, y, penalize_bias=False).objective for shift in (0, 10))
assert np.isclose(here, there)
assert 8 < cr.interpolate(x + 10, y).objective / best.objective < 12

# %% [markdown]
# ## Solution 2
#
# The smooth function has $f'' = (1 + x^2)^{-3/2}$, so it costs $\int dx/(1 + x^2) = \pi$. The absolute value has
# one kink at 0 that changes the slope by 2, so it costs 2.

# %%
assert np.isclose(cr.interpolation.weighted_variation(lambda x: (1 + x**2) ** -1.5), np.pi)
assert np.isclose(cr.interpolation.representational_cost(cr.Network([1, -1], [0, 0], [1, 1])), 2)

# %% [markdown]
# ## Solution 3
#
# It is sparser. But that is a preference of the algorithm and its starting point, and the objective has no part in
# it.

# %%
tiny = gradient_descent(x, y, alpha=alpha, steps=800_000, penalize_bias=False, init_scale=1e-4)
counts = [len(main_kinks(training.network, -1.5, 2)) for training in (free, tiny)]
assert counts[1] < counts[0]
counts
