# %% [markdown]
# # 10. Many inputs: what can still be proved?
#
# The data are from the American National Election Study of 1996. We predict a respondent's party identification
# `PID`, which runs from 0 (strong Democrat) to 6 (strong Republican), from eight inputs:
#
# | input | meaning |
# |---|---|
# | `selfLR`, `ClinLR`, `DoleLR` | where respondents place themselves, Clinton and Dole, from 1 (left) to 7 (right) |
# | `age`, `educ`, `income` | the age in years, and classes of education and of household income |
# | `TVnews` | how often in a week the respondent watches the news |
# | `popul` | the population of the town in thousands, of which we take $\log(1 + \cdot)$ |
#
# We fit every second row, and keep the other rows for testing. Each network has a linear function of the inputs
# that is not penalised. If we left $\alpha$ out, `fit` would choose one for each model. We fix it instead, so that
# all models have the same objective $J$ and can be compared.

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
# ## Why the bound fails with eight inputs
#
# The problem is as convex as ever. But the lower bound needs a proof that the dual variable satisfies $|p| \le S$
# on the whole sphere of nodes, which [notebook 4](4-two-inputs.ipynb) gave by cutting the sphere into small pieces.
# With $d$ inputs the sphere has $d$ dimensions, so halving the size of a piece makes $2^d$ pieces. That is 4 for
# two inputs, and 256 for eight.
#
# Nor can we visit each region on which $p$ is linear, as we did for one input. In general position, $K$ points cut
# the sphere into $2\sum_{i \le d}\binom{K - 1}{i}$ such regions, which is about $10^{17}$ for our $K$ and $d$.
#
# To watch the proof fail, we fit the first $d$ inputs for several $d$. We ask for a gap of 0.1%, and give every
# proof the same budget of work. The first run is slow, because the library compiles some code for each new $d$.

# %%
assert 1e17 < 2 * sum(comb(len(X) - 1, i) for i in range(9)) < 2e17

with warnings.catch_warnings():
    warnings.simplefilter("ignore", cr.ConvergenceWarning)  # We read the status instead.
    full = {d: fit(X.iloc[:, :d], tol=1e-3, proof_budget=2e8) for d in (2, 3, 4, 6, 8)}

assert [result.status for result in full.values()] == 3 * ["optimal"] + 2 * ["proof_limit"]
assert full[8].gap > 0.5
assert full[8].estimated_gap < 0.01

ax = plt.figure(figsize=(7, 4), layout="constrained").add_subplot()
ax.plot(list(full), [result.objective for result in full.values()], "o-", label="the network found")
ax.plot(list(full), [result.lower_bound for result in full.values()], "s--", label="the proven bound")
ax.set(title="The optimum lies between the two curves", xlabel="number of inputs", ylabel="J", ylim=(0, None))
ax.legend()
plt.show()
print(f"eight inputs: proven gap {full[8].gap:.2f}, estimated gap {full[8].estimated_gap:.1e}")

# %% [markdown]
# With eight inputs the bound is still true, but it is too low to be of use. The local search finds no node that
# would help much, so the network may well be good. That is what `estimated_gap` reports. It is not a proof, because
# a search can miss a peak of $|p|$.
#
# ## Fewer inputs for each neuron
#
# The cost of the proof comes from the dimension of a *node*, and not from that of the data. If each neuron sees
# only one input, the network is *additive*: it is a sum of eight broken lines, and its nodes lie on 8 circles. If
# each neuron sees two inputs, the network is *pairwise*, and its nodes lie on $\binom{8}{2} = 28$ ordinary spheres.
# We can bound $|p|$ on each circle or sphere separately, and take the largest of those bounds as $S$. Both fits are
# then proved optimal to $10^{-6}$, each among the networks of its own kind.

# %%
additive, pairwise = fit(X, interactions=1), fit(X, interactions=2)
for result, groups in ((additive, 8), (pairwise, 28)):
    assert result.status == "optimal"
    assert result.gap <= 1e-6
    assert len(result.settings.interactions) == groups
    assert (np.count_nonzero(result.solution.inner, axis=1) <= len(result.settings.interactions[0])).all()
    print(f"{result.describe()}: J = {result.objective:.6f}, gap {result.gap:.0e}")

# %% [markdown]
# Each panel below shows one term of the sum, and its title gives that term's share of the total variance of the
# terms. The first figure has the largest terms of the additive model, and the second has those of the pairwise
# model. A term of one input is a line with a 95% confidence band. A term of two inputs is a map, whose colour is
# the effect on `PID`. Both are drawn paler where there are no data nearby.

# %%
cr.plot.terms(additive, most=3)
cr.plot.terms(pairwise, most=6)
plt.show()

# %% [markdown]
# In both models the respondent's own place matters most. The largest term of two inputs joins it to Dole's place,
# which no additive model can do. That makes sense, because what counts is how *near* a candidate seems. For a
# respondent on the left, placing Dole further to the right goes with a lower `PID`. For a respondent on the right,
# it goes with a higher one.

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
#
# We compare four classes of networks, each of which contains the one before. The last two columns are the root mean
# square errors on the rows that were fitted and on the rows that were kept for testing.

# %%
straight = fit(X, alpha=10, interactions=1)  # This penalty is so high that no neuron is left.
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
# - **A bound covers only its own class of networks.** The pairwise network is below the additive bound, and the
#   network of all inputs is below the pairwise bound.
# - The first of those facts is itself a proof: no additive network of any width reaches the $J$ of our pairwise
#   one.
# - A lower $J$ does not mean a better prediction. On the test rows, the pairwise network beats the additive one by
#   over 5%, but the network of all inputs gains nothing more. That is one split of the data at one $\alpha$, so it
#   is evidence and not proof.

# %%
assert straight.network.width == 0
assert full[8].objective < pairwise.lower_bound
assert pairwise.objective < additive.lower_bound
assert test_error(pairwise) < 0.95 * test_error(additive)
assert test_error(full[8]) > 0.99 * test_error(pairwise)

# %% [markdown]
# ## Exercises
#
# 1. The option `interactions` also takes a list of groups of inputs. Allow only the pairs of `selfLR` with each
#    candidate, so that the other inputs enter linearly. How well does that model predict?
# 2. The additive bound does not cover neurons of two inputs. Take its vector $q$, which is `certificate.dual`, and
#    find such a neuron with $|p| > \alpha$.
# 3. Lower $\alpha$ to 0.002 in the pairwise model. Is the fit still proved optimal, and does it predict better?
#
# The [solutions](solutions/10-many-inputs.ipynb) are in a notebook of their own.
