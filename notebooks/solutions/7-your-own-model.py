# %% [markdown]
# # Solutions for notebook 7
#
# The exercises are at the end of [the notebook](../7-your-own-model.ipynb). The first cell runs it, since the
# solutions use its names.

# %%
from contextlib import chdir

from IPython.utils.capture import capture_output

with chdir(".."), capture_output():
    get_ipython().run_line_magic("run", "-i 7-your-own-model.py")

# %% [markdown]
# ## Solution 1
#
# No: one kink at 0 is cheaper than two at $\pm 1$. A constraint holds where you state it. For a whole interval,
# use `f.on`, or give `fit` a shape.

# %%
t, values = np.array([-2, -1, 1, 2]), np.array([1, 0, 0, 1])
pointwise = solve(cp.sum_squares(f(t) - values) / 8 + alpha * f.norm(), [f(t) >= 0])
assert f.value(0) < -0.9

shaped = cr.fit(t, values, alpha, skip=True, shape=cr.Shape(value=(0, None)))
assert shaped.network(np.linspace(-2, 2, 401)).min() > -1e-7
assert shaped.lower_bound > 1.3 * pointwise.value

whole = solve(cp.sum_squares(f(t) - values) / 8 + alpha * f.norm(), [f.on(-2, 2) >= 0])
assert np.isclose(whole.value, shaped.objective, rtol=1e-5)

# %% [markdown]
# ## Solution 2
#
# It is the $\alpha$ at which the penalised fit has norm 1.

# %%
budget = f.norm() <= 1
solve(cp.sum_squares(f(x) - y) / (2 * K), [budget])
penalised = cr.fit(x, y, float(budget.dual_value), skip=True)
assert np.isclose(np.abs(penalised.solution.outer).sum(), 1, rtol=1e-2)

# %% [markdown]
# ## Solution 3
#
# That set is not convex, and the problem is refused.

# %%
message = ""
try:
    solve(cp.sum_squares(f(x) - y), [f.norm() >= 1])
except cr.InputError as error:
    message = str(error)
assert "not convex" in message
print(message.split(":")[0])
