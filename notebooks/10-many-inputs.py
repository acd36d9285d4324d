# %% [markdown]
# # 10. Many inputs: what can still be proved?
#
# The data is from the American National Election Study of 1996. We predict a respondent's party identification `PID`,
# from 0 (strong Democrat) to 6 (strong Republican), from eight inputs:
#
# | input | is |
# |---|---|
# | `selfLR`, `ClinLR`, `DoleLR` | where they place themselves, Clinton and Dole, from 1 (left) to 7 (right) |
# | `age`, `educ`, `income` | their age in years, and classes of education and of household income |
# | `TVnews` | how often in a week they watch the news |
# | `popul` | the thousands of people in their town, of which we take $\log(1 + \cdot)$ |
#
# We fit to every second row, and keep the others to test on. A straight line in the inputs is free.

# %%
import warnings
from math import comb

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cvxrelu as cr

table = pd.read_csv("../data/anes96.csv").astype(float)
table["popul"] = np.log1p(table["popul"])
train, test = table.iloc[::2], table.iloc[1::2]
X, y, alpha = train.drop(columns="PID"), train["PID"], 1e-2
assert X.shape == (472, 8)


def fit(X, alpha=alpha, **options):
    return cr.fit(X, y, alpha, skip=True, standardize=True, **options)


# %% [markdown]
# ## Why the bound fails at eight
#
# The problem is as convex as ever. But the bound needs $|p| \le S$ on the whole sphere of nodes, which
# [notebook 4](4-two-inputs.ipynb) proved by cutting it into small pieces. With $d$ inputs the sphere has $d$
# dimensions. Halving the width of a piece then makes $2^d$ pieces: 4 for two inputs, and 256 for eight. Nor can we
# visit each cell on which $p$ is linear, as we did for one input. $K$ points in general position cut the sphere into
# $2\sum_{i \le d}\binom{K - 1}{i}$ cells. For our $K$ and $d$ that is about $10^{17}$.
#
# We fit the first $d$ inputs, ask for a gap of 0.1%, and give every proof the same budget. (Each new $d$ first compiles
# some kernels.)

# %%
assert 1e17 < 2 * sum(comb(len(X) - 1, i) for i in range(9)) < 2e17

with warnings.catch_warnings():
    warnings.simplefilter("ignore", cr.ConvergenceWarning)  # we read the status instead
    full = {d: fit(X.iloc[:, :d], tol=1e-3, proof_budget=2e8) for d in (2, 3, 4, 6, 8)}

assert [result.status for result in full.values()] == 3 * ["optimal"] + 2 * ["proof_limit"]
assert full[8].gap > 0.5
assert full[8].estimated_gap < 0.01

ax = plt.figure(figsize=(7, 4), layout="constrained").add_subplot()
ax.plot(list(full), [result.objective for result in full.values()], "o-", label="the network found")
ax.plot(list(full), [result.lower_bound for result in full.values()], "s--", label="the proven bound")
ax.set(title="The optimum is between the two", xlabel="number of inputs", ylabel="J", ylim=(0, None))
ax.legend()
plt.show()
print(f"eight inputs: proven gap {full[8].gap:.2f}, estimated gap {full[8].estimated_gap:.1e}")

# %% [markdown]
# The bound at eight is still true, but it is of no use. The search finds no node that would help much, so the network
# may well be good. That is what `estimated_gap` reports, and it is no proof: a search can miss a peak.
#
# ## Fewer inputs for each neuron
#
# The cost comes from the dimension of a *node*, and not from that of the data. Let each neuron see only one input, and
# the network is *additive*: a sum of eight broken lines. Its nodes lie on 8 circles. Let each see two, and it is
# *pairwise*, with nodes on $\binom{8}{2} = 28$ ordinary spheres. We can prove $|p| \le S$ on each of those, and the
# largest $S$ serves for all. Both fits are then optimal to $10^{-6}$.

# %%
additive, pairwise = fit(X, interactions=1), fit(X, interactions=2)
for result, groups in ((additive, 8), (pairwise, 28)):
    assert result.status == "optimal"
    assert result.gap <= 1e-6
    assert len(result.settings.interactions) == groups
    assert (np.count_nonzero(result.solution.inner, axis=1) <= len(result.settings.interactions[0])).all()
    print(f"{result.describe()}: J = {result.objective:.6f}, gap {result.gap:.0e}")

# %%
cr.plot.terms(additive, most=3)
cr.plot.terms(pairwise, most=6)
plt.show()

# %% [markdown]
# Each panel is one term of the sum, with its share of the terms' variances. In both models the respondent's own place
# matters most. The largest term of two inputs joins it to Dole's place, and no additive model can say that. It makes
# sense: what counts is how *near* a candidate seems. For a respondent on the left, a Dole further right means a lower
# `PID`, and for one on the right it means a higher one.

# %%
terms = pairwise.terms()
assert additive.terms().index[0] == terms.index[0] == "selfLR"
assert terms[terms["inputs"].map(len) == 2].index[0] == "selfLR & DoleLR"


def effect_of_dole(result, own):
    """Return the mean change in the prediction as Dole moves from 4 to 6, for respondents at `own`."""
    before, after = (result.predict(X.assign(selfLR=own, DoleLR=place)) for place in (4, 6))
    return np.mean(after - before)


assert effect_of_dole(pairwise, 2) < 0 < effect_of_dole(pairwise, 6)
assert np.isclose(effect_of_dole(additive, 2), effect_of_dole(additive, 6))
print(f"on the left {effect_of_dole(pairwise, 2):+.2f}, on the right {effect_of_dole(pairwise, 6):+.2f}")

# %% [markdown]
# ## What was given up?

# %%
straight = fit(X, alpha=10, interactions=1)  # so dear that no neuron is left
models = {"straight": straight, "additive": additive, "pairwise": pairwise, "all inputs": full[8]}


def test_error(result):
    return np.sqrt(np.mean((result.predict(test[X.columns]) - test["PID"]) ** 2))


scores = pd.DataFrame(
    [(r.status, r.network.width, r.objective, r.lower_bound, r.rmse, test_error(r)) for r in models.values()],
    list(models),
    ["status", "width", "J", "bound for its class", "RMSE, fitted rows", "RMSE, test rows"],
)
scores.round(4)

# %% [markdown]
# ## What to notice
#
# - **A bound covers only its class.** The pairwise network is below the additive bound, and the network of all inputs
#   is below the pairwise bound.
# - That also makes a proof of another kind: no additive network of any width reaches the $J$ of our pairwise one.
# - A lower $J$ is not a better prediction. On the test rows the pairwise network beats the additive one by over 5%, and
#   the network of all inputs adds nothing. That is one split at one $\alpha$, and so evidence and no proof.

# %%
assert straight.network.width == 0
assert full[8].objective < pairwise.lower_bound
assert pairwise.objective < additive.lower_bound
assert test_error(pairwise) < 0.95 * test_error(additive)
assert test_error(full[8]) > 0.99 * test_error(pairwise)

# %% [markdown]
# ## Exercises
#
# 1. `interactions` also takes a list of groups. Allow only the pairs of `selfLR` with each candidate, and leave the
#    other inputs straight. How does that predict?
# 2. The additive bound does not cover other neurons. Take its $q$, and find a node of two inputs with $|p| > \alpha$.
# 3. Lower $\alpha$ to 0.002 in the pairwise model. Is it still proved? Is it better?
#
# The [solutions](solutions/10-many-inputs.ipynb) are in a notebook of their own.
