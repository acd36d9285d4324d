# %% [markdown]
# # 8. How good is another solver's network, and why should I believe you?
#
# Whoever trained a network, we can recompute its objective $J$ from its weights. We can also solve the same problem
# ourselves, which gives a network of objective $J_\text{best}$ and a lower bound $L$. The true optimum $J^\star$
# lies between those two. So we know, from both sides, how much of its objective the other network could save:
#
# $$\frac{J - J_\text{best}}{J} \ \le\ \frac{J - J^\star}{J} \ \le\ \frac{J - L}{J}.$$
#
# ## An audit
#
# `cr.audit` makes this comparison. We try it on scikit-learn's `MLPRegressor`, whose conventions it knows: the
# biases are not penalised, and the `alpha` of scikit-learn is $K$ times ours for $K$ data points. The first line of
# the report is the conclusion. The later lines suggest changes that would improve the network, and list the neurons
# that do nothing.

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
losses = np.array([np.mean((values - y) ** 2) / 2 for values in (mlp.predict(X), report.better(X))])
penalties = np.array([report.objective, report.best_objective]) - losses

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained", width_ratios=(2, 1))
left.plot(x, y, ".", color="lightsteelblue", label="data")
left.plot(fine, mlp.predict(fine[:, None]), "--", color="C1", label="MLPRegressor")
left.plot(fine, report.better(fine), "k", linewidth=1, label="the optimum")
left.set(title="The two curves look alike", xlabel="x", ylabel="y")
left.legend(loc="upper left", bbox_to_anchor=(0.1, 1))
right.bar(["MLPRegressor", "the optimum"], losses, color="gray", label="loss")
right.bar(["MLPRegressor", "the optimum"], penalties, bottom=losses, color="lightsteelblue", label="penalty")
right.set(title="Their objectives differ", ylabel="J", ylim=(0, 1.2 * report.objective))
right.legend()
plt.show()

# %% [markdown]
# ## What to notice
#
# - The optimiser, L-BFGS, stopped of its own accord, well before its limit on iterations. Yet its network is not
#   optimal, and we hold a better one.
# - The curves are hard to tell apart, so a picture of the fit would not have shown this. Most of the excess is in
#   the penalty, because the trained network spends more weight on nearly the same function.
# - The objective by scikit-learn's own count is a little higher than by ours. We give each neuron its cheapest
#   scaling, which training had not quite reached.
# - The two sides of the inequality above agree to $10^{-6}$, so we know the excess, and do not merely bound it.

# %%
least, most = report.suboptimality
assert mlp.n_iter_ < 2500
assert report.verdict == "better point found"
assert least > 1e-3
assert np.abs(mlp.predict(X) - report.better(X)).max() < 0.1 * np.ptp(y)
assert penalties[0] - penalties[1] > abs(losses[0] - losses[1])
assert report.own_objective > report.objective
assert most - least < 1e-6

# %% [markdown]
# ## A classifier
#
# For a classifier only the loss changes, and the audit reads it from the model. Here `MLPClassifier` learns three
# arms of a spiral with the softmax loss. It labels every point correctly, and so does the optimum. Accuracy
# therefore cannot tell the two apart, but the objective can. The shading shows the class that each network
# predicts.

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
# There is another way to make training convex, which needs no dual variable and no search for nodes. A neuron is
# active, or nonzero, on some of the data points. Record those in its *pattern* $D$, a diagonal matrix of zeros and
# ones, and let $Z$ have the rows $(x_k, 1)$. The nodes with the pattern $D$ form the convex cone
# $(2D - I)Z\omega \ge 0$, and on that cone the neuron's values $DZ\omega$ are linear in $\omega$.
#
# Two neurons of the same sign in the same cone can be merged into their sum, which costs no more. So each pattern
# $D_i$ needs only one positive neuron $v_i$ and one negative neuron $w_i$:
#
# $$\min_{v,\,w}\ \frac{1}{2K}\left\|\sum_i D_i Z (v_i - w_i) - y\right\|^2 + \alpha\sum_i\big(\|v_i\| + \|w_i\|\big),
# \qquad v_i, w_i \text{ in cone } i.$$
#
# With one input, a neuron is active either to the left or to the right of its kink. That makes $2K$ patterns, and
# we can list them all. The optimum agrees with that of `cr.fit`, which also penalises the biases. With $d$ inputs
# the number of patterns grows like $K^d$, so the list soon becomes too long.

# %%
Z, steps = np.column_stack([x, np.ones(K)]), np.tri(K)
patterns = np.hstack([steps, 1 - steps])  # Each column is one pattern.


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
# ## A cross-check
#
# `cr.crosscheck` solves one problem by every method that is installed, and recomputes the objective of each network
# with one formula. It calls these methods *routes*. You can add a solver of your own as a function. Ours is the
# lasso on a fixed grid of 100 nodes, and it returns the objective that it claims along with its network.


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
# The first row is what `cr.fit` does by default. The next rows run our loop with each conic solver in turn, and
# then with Newton's method. A row marked `alone` is that solver by itself on our final nodes. Its status is the
# solver's own opinion, and the proven gap shows how far that can be trusted. The row `Pilanci-Ergen` is the program
# of the last section.
#
# The fixed grid states its objective correctly, so the table is consistent. But its gap is more than a thousand
# times that of the default route.

# %%
assert table.consistent
assert table.rows[0].route == "default"
assert next(row.gap for row in table.rows if "Pilanci-Ergen" in row.route) < 1e-5
assert table.rows[0].gap <= 1e-6 < 1e-3 < table.rows[-1].gap

# %% [markdown]
# ## The exact checker
#
# All of this rests on our bound, which was computed in floating point by a large program. You need not take it on
# trust. `cr.verify` reads a saved result and proves its claims again in exact rational arithmetic. The checker is a
# small program that shares no code with the solver.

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
# 1. Edit the saved file so that it claims an objective that is lower by one part in $10^{12}$. Does the checker
#    notice?
# 2. Give the cross-check a solver that understates its objective by 1%. What does the table say?
# 3. Test our solver without trusting its bound. The function `cr.experiments.planted_problem` builds data whose
#    optimum is known in advance.
# 4. With many inputs, one can only take a sample of the patterns. Keep 20 of ours at random. Is the optimum over
#    those a lower bound?
#
# The [solutions](solutions/8-checking-another-solver.ipynb) are in a notebook of their own.
