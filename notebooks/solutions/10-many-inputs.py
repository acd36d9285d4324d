# %% [markdown]
# # Solutions for notebook 10
#
# The exercises are at the end of [the notebook](../10-many-inputs.ipynb). The first cell runs it, since the
# solutions use its names.

# %%
from contextlib import chdir

from IPython.utils.capture import capture_output

with chdir(".."), capture_output():
    get_ipython().run_line_magic("run", "-i 10-many-inputs.py")

# %% [markdown]
# ## Solution 1
#
# Its test error is within 2% of that of all 28 pairs, and it has fewer than half as many neurons. Its $J$ is
# higher, because its class of networks is smaller.

# %%
chosen = fit(X, interactions=[["selfLR", "ClinLR"], ["selfLR", "DoleLR"]])
assert chosen.status == "optimal"
assert chosen.lower_bound > pairwise.objective
assert chosen.network.width < pairwise.network.width / 2
assert abs(test_error(chosen) / test_error(pairwise) - 1) < 0.02
print(f"width {chosen.network.width}, RMSE on the test rows {test_error(chosen):.4f}")

# %% [markdown]
# ## Solution 2
#
# Random nodes on `selfLR` and `DoleLR` reach several times $\alpha$. Sampling cannot prove a bound, but a single
# node is enough to refute one.

# %%
pair = X[["selfLR", "DoleLR"]]
Z = np.column_stack([(pair - pair.mean()) / pair.std(ddof=0), np.ones(len(X))])
nodes = np.random.default_rng(0).normal(size=(1000, 3))
p = np.maximum(nodes @ Z.T, 0) @ additive.certificate.dual / np.linalg.norm(nodes, axis=1)
assert np.abs(p).max() > 3 * alpha
print(f"|p| reaches {np.abs(p).max() / alpha:.1f} alpha")

# %% [markdown]
# ## Solution 3
#
# The fit is proved optimal, and it predicts worse. The proof is about the optimisation, and says nothing about the
# choice of $\alpha$.

# %%
wide = fit(X, alpha=2e-3, interactions=2)
assert wide.status == "optimal"
assert wide.rmse < pairwise.rmse
assert test_error(wide) > test_error(pairwise)
print(
    f"width {wide.network.width}, RMSE {wide.rmse:.3f} on the fitted rows, {test_error(wide):.3f} on the test rows"
)
