# %% [markdown]
# # 8. How good is another solver's network, and why should I believe you?
#
# Any network has an objective $J$, which we can recompute from its weights. Our solve gives a network of objective
# $J_\text{best}$ and a bound $L$, with $L \le J^* \le J_\text{best}$. So the other network's excess is enclosed:
#
# $$\frac{J - J_\text{best}}{J} \ \le\ \frac{J - J^*}{J} \ \le\ \frac{J - L}{J}.$$
#
# ## Audit
#
# We train scikit-learn's `MLPRegressor`. `cr.audit` knows its conventions: the biases are not penalised, and its
# `alpha` is $K$ times ours.

# %%
import json
import tempfile
from contextlib import chdir
from pathlib import Path

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from sklearn.neural_network import MLPRegressor

import cvxrelu as cr

x = np.linspace(-1, 1, 60)
X, y, K, alpha = x[:, None], np.sin(4 * x) + 0.1 * np.random.default_rng(0).normal(size=60), 60, 1e-3

mlp = MLPRegressor(hidden_layer_sizes=(20,), solver="lbfgs", alpha=alpha * K, max_iter=5000, random_state=0)
report = cr.audit(mlp.fit(X, y), X, y)
print(report)

# %%
fine = np.linspace(-1, 1, 400)
ax = plt.figure(figsize=(7, 4), layout="constrained").add_subplot()
ax.plot(x, y, ".", color="lightsteelblue", label="data")
ax.plot(fine, mlp.predict(fine[:, None]), "--", color="C1", label=f"MLPRegressor, J = {report.objective:.5f}")
ax.plot(fine, report.better(fine), "k", linewidth=1, label=f"the optimum, J = {report.best_objective:.5f}")
ax.set(title="Converged, but not optimal", xlabel="x", ylabel="y")
ax.legend(loc="upper left", bbox_to_anchor=(0.05, 1))
plt.show()

# %% [markdown]
# ## What to notice
#
# - L-BFGS stopped of its own accord, well before its limit. Yet its network is not optimal, and we hold a better one.
# - The curves are hard to tell apart, so a picture would not have shown it.
# - The tool's own count is a little above the objective. Its weights are not quite in their cheapest scaling.
# - The two ends of the interval agree, so we know the excess, and do not merely bound it.

# %%
least, most = report.suboptimality
assert mlp.n_iter_ < 2500
assert report.verdict == "better point found"
assert least > 1e-3
assert report.own_objective > report.objective
assert np.abs(mlp.predict(X) - report.better(X)).max() < 0.1 * np.ptp(y)
assert most - least < 1e-6

# %% [markdown]
# ## Cross-check
#
# `cr.crosscheck` solves one problem by every installed route, and rescores each network with one formula. A solver of
# your own joins as a function. Ours is the lasso on a fixed grid, and it also states its objective.


# %%
def fixed_grid(X, y, alpha):
    angles = np.linspace(-np.pi, np.pi, 100, endpoint=False)
    a, b, c = np.cos(angles), np.sin(angles), cp.Variable(100)
    loss = cp.sum_squares(np.maximum(X * a + b, 0) @ c - y) / (2 * len(y))
    value = cp.Problem(cp.Minimize(loss + alpha * cp.norm1(c))).solve(solver="CLARABEL")
    return cr.Network(a, b, c.value), value


table = cr.crosscheck(x, y, alpha, routes={"fixed grid": fixed_grid})
print(table)

# %% [markdown]
# The first rows are our loop with each conic solver, and then our route without one. A row marked `alone` is that
# solver by itself on our final nodes. Its status is the solver's own word, and the proven gap shows what that is worth.
#
# The grid's claim is honest, so the table is consistent. But it is more than a thousand times further from the optimum
# than our first route.

# %%
assert table.consistent
assert table.rows[0].gap <= 1e-6 < 1e-3 < table.rows[-1].gap

# %% [markdown]
# ## The exact checker
#
# All that rests on our bound, which was computed in floating point. `cr.verify` reads a saved result and proves its
# claims again in rational arithmetic. It is a few hundred lines that share no code with the solver.

# %%
result, folder = cr.fit(x, y, alpha), tempfile.TemporaryDirectory()
with chdir(folder.name):
    result.save("fit.json")
    proof = cr.verify("fit.json")
    saved = json.loads(Path("fit.json").read_text())
assert proof.gap <= 1e-6
print(proof)

# %% [markdown]
# ## Exercises
#
# 1. Edit the saved file to claim an objective lower by one part in $10^{12}$. Does the checker notice?
# 2. Give the cross-check a solver that understates its objective by 1%.
# 3. Test our solver without trusting its bound: `cr.experiments.planted_problem` builds data whose optimum is known.
#
# ### Solution 1
#
# It does.

# %%
message = ""
with chdir(folder.name):
    Path("forged.json").write_text(json.dumps(saved | {"objective": saved["objective"] * (1 - 1e-12)}))
    try:
        cr.verify("forged.json")
    except cr.ProofError as error:
        message = str(error)
folder.cleanup()
assert "is not proved" in message
print(message)

# %% [markdown]
# ### Solution 2
#
# The rescoring exposes it.


# %%
def boastful(X, y, alpha):
    network, value = fixed_grid(X, y, alpha)
    return network, 0.99 * value


table = cr.crosscheck(x, y, alpha, routes={"boastful": boastful})
assert not table.consistent
table.rows[-1].remark

# %% [markdown]
# ### Solution 3
#
# The fit has the planted objective, and the planted kinks.

# %%
planted = cr.experiments.planted_problem(80, width=5)
found = cr.fit(planted.X, planted.y, planted.alpha, skip=True, tol=1e-9)
assert np.isclose(found.objective, planted.objective, rtol=1e-8, atol=0)
assert np.allclose(found.network.kinks, planted.network.kinks, atol=1e-4)
