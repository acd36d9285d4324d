# %% [markdown]
# # Solutions for notebook 8
#
# The exercises are at the end of [the notebook](../8-checking-another-solver.ipynb). The first cell runs it, since the
# solutions use its names.

# %%
from contextlib import chdir

from IPython.utils.capture import capture_output

with chdir(".."), capture_output():
    get_ipython().run_line_magic("run", "-i 8-checking-another-solver.py")

# %% [markdown]
# ## Solution 1
#
# The checker notices, and rejects the file.

# %%
message = ""
with chdir(folder.name):
    Path("forged.json").write_text(json.dumps(saved | {"objective": saved["objective"] * (1 - 1e-12)}))
    try:
        cr.verify("forged.json")
    except cr.ProofError as error:
        message = str(error)
folder.cleanup()
assert "is rejected" in message
print(message)

# %% [markdown]
# ## Solution 2
#
# The table is no longer consistent, because the recomputed objective differs from the claimed one.


# %%
def boastful(X, y, alpha):
    network, value = fixed_grid(X, y, alpha)
    return network, 0.99 * value


table = cr.crosscheck(x, y, alpha, routes={"boastful": boastful})
assert not table.consistent
table.rows[-1].remark

# %% [markdown]
# ## Solution 3
#
# The fit has the objective and the kinks that were planted.

# %%
planted = cr.experiments.planted_problem(80, width=5)
found = cr.fit(planted.X, planted.y, planted.alpha, skip=True, tol=1e-9)
assert np.isclose(found.objective, planted.objective, rtol=1e-8, atol=0)
assert np.allclose(found.network.kinks, planted.network.kinks, atol=1e-4)

# %% [markdown]
# ## Solution 4
#
# It is not. It is the objective of one particular network, so it lies above the true optimum, here by more than 1%.

# %%
sampled = pilanci_ergen(np.random.default_rng(0).choice(patterns, 20, replace=False, axis=1))
assert sampled > 1.01 * result.objective
print(f"{sampled / result.objective - 1:.1%} above")
