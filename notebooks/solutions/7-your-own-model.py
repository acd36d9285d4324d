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
# It is not, because one kink at 0 is cheaper than two at $\pm 1$. A constraint holds only where you state it. For a
# whole interval, use `f.on`, or give `fit` a shape.

# %%
places, values = np.array([-2, -1, 1, 2]), np.array([1, 0, 0, 1])
objective = cp.sum_squares(f(places) - values) / 8 + alpha * f.norm()
pointwise = solve(objective, [f(places) >= 0])
assert f.value(0) < -0.9

shaped = cr.fit(places, values, alpha, skip=True, shape=cr.Shape(value=(0, None)))
assert shaped.network(np.linspace(-2, 2, 401)).min() > -1e-7
assert shaped.lower_bound > 1.3 * pointwise.value

whole = solve(objective, [f.on(-2, 2) >= 0])
assert np.isclose(whole.value, shaped.objective, rtol=1e-5)

# %% [markdown]
# ## Solution 2
#
# The dual value is the $\alpha$ at which the penalised fit has the norm 3.

# %%
budget = f.norm() <= 3
solve(cp.sum_squares(f(x) - y) / (2 * K), [budget])
penalised = cr.fit(x, y, float(budget.dual_value), skip=True)
assert np.isclose(np.abs(penalised.solution.outer).sum(), 3, rtol=1e-2)

# %% [markdown]
# ## Solution 3
#
# The networks with $\|f\| \ge 1$ do not form a convex set, so the problem is refused.

# %%
message = ""
try:
    solve(cp.sum_squares(f(x) - y), [f.norm() >= 1])
except cr.InputError as error:
    message = str(error)
assert "not convex" in message
print(message.split(":")[0])

# %% [markdown]
# ## Solution 4
#
# They cross, because with so small a penalty each curve follows single households. The constraint on the whole
# interval prevents it.

# %%
both = pinball(low, 0.5, income, food) + pinball(high, 0.75, income, food) + 1e-4 * (low.norm() + high.norm())
ends = income.min(), income.max()
dense = np.linspace(*ends, 100_000)

solve(both)
assert (low.value(dense) - high.value(dense)).max() > 0.01
solve(both, [low.on(*ends) <= high.on(*ends)])
assert (low.value(dense) - high.value(dense)).max() < 1e-6
