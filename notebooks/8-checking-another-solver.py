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
from sklearn.neural_network import MLPClassifier, MLPRegressor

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
# ## A classifier
#
# Nothing changes but the loss, which the audit reads from the model. Here `MLPClassifier` learns three arms of a
# spiral, with the softmax loss. It labels every point correctly, and so does the optimum. Accuracy cannot tell them
# apart, while the objective can.

# %%
points, labels = cr.experiments.problems.spirals(60, 3)
classifier = MLPClassifier((10,), solver="lbfgs", alpha=alpha * 60, max_iter=5000, random_state=0)
audited = cr.audit(classifier.fit(points, labels), points, labels)
assert "softmax" in audited.problem
assert classifier.score(points, labels) == 1
assert (audited.better(points).argmax(axis=1) == labels).all()
assert audited.suboptimality[0] > 0.01
print(audited.problem, audited.summary, sep="\n")

side = np.linspace(-1.2, 1.2, 300)
plane = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
regions = {
    f"MLPClassifier, J = {audited.objective:.4f}": classifier.predict(plane),
    f"The optimum, J = {audited.best_objective:.4f}": audited.better(plane).argmax(axis=1),
}
figure, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained", sharey=True)
for (title, classes), ax in zip(regions.items(), axes, strict=True):
    ax.contourf(
        side, side, classes.reshape(300, 300), np.arange(4) - 0.5, colors=["C0", "C1", "C2"], alpha=0.2
    )
    for label, marker in enumerate("o^s"):
        ax.plot(*points[labels == label].T, marker, markersize=4)
    ax.set(title=title, xlabel="x1", aspect="equal")
axes[0].set_ylabel("x2")
plt.show()

# %% [markdown]
# ## The program of Pilanci and Ergen
#
# There is another way to make training convex, which needs no dual variable and no search. A neuron is active on some
# of the points: its *pattern* $D$, a diagonal matrix of 0s and 1s. Let $Z$ have the rows $(x_k, 1)$. The nodes with one
# pattern form the convex cone $(2D - I)Z\omega \ge 0$, and on it the neuron's values $DZ\omega$ are linear. Two
# neurons of one sign in one cone merge into their sum, which costs no more. So two vectors for each pattern suffice:
#
# $$\min_{v,\,w}\ \frac{1}{2K}\Big\|\sum_i D_i Z (v_i - w_i) - y\Big\|^2 + \alpha\sum_i\big(\|v_i\| + \|w_i\|\big),
# \qquad v_i, w_i \text{ in cone } i.$$
#
# With one input a neuron is active to the left or to the right of its kink. That makes $2K$ patterns, and we can list
# them all. The optimum agrees with that of `cr.fit`, where the biases are penalised too. With $d$ inputs the
# number of patterns grows like $K^d$.

# %%
Z, steps = np.column_stack([x, np.ones(K)]), np.tri(K)
patterns = np.hstack([steps, 1 - steps])  # a column for each


def pilanci_ergen(D):
    v, w = cp.Variable((2, D.shape[1])), cp.Variable((2, D.shape[1]))
    loss = cp.sum_squares(cp.sum(cp.multiply(D, Z @ (v - w)), axis=1) - y) / (2 * K)
    norms = cp.sum(cp.norm(v, axis=0) + cp.norm(w, axis=0))
    cones = [cp.multiply(2 * D - 1, Z @ each) >= 0 for each in (v, w)]
    return cp.Problem(cp.Minimize(loss + alpha * norms), cones).solve(solver="CLARABEL")


result, theirs = cr.fit(x, y, alpha), pilanci_ergen(patterns)
assert np.isclose(theirs, result.objective, rtol=1e-5, atol=0)
print(f"over {patterns.shape[1]} patterns {theirs:.7f}, cr.fit {result.objective:.7f}")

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
# The row `Pilanci-Ergen` is the program above.
#
# The grid's claim is honest, so the table is consistent. But it is more than a thousand times further from the optimum
# than our first route.

# %%
assert table.consistent
assert next(row.gap for row in table.rows if "Pilanci-Ergen" in row.route) < 1e-5
assert table.rows[0].gap <= 1e-6 < 1e-3 < table.rows[-1].gap

# %% [markdown]
# ## The exact checker
#
# All that rests on our bound, which was computed in floating point. `cr.verify` reads a saved result and proves its
# claims again in rational arithmetic. It is one small folder that shares no code with the solver.

# %%
folder = tempfile.TemporaryDirectory()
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
# 4. With many inputs one can only sample the patterns. Keep 20 of ours at random. Is that optimum a bound?
#
# The [solutions](solutions/8-checking-another-solver.ipynb) are in a notebook of their own.
