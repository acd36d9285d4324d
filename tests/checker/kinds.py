"""A small saved file of every kind that the checker covers."""

import copy
import functools
import json
from pathlib import Path

import numpy as np

import cvxrelu as cr
from cvxrelu.experiments.problems import few_terms, five_points, six_points, square

TABLE = few_terms(12, 5)
X, Y = np.array([-1.3, -0.6, 0.1, 0.4, 1.2]), np.array([1.1, 0.2, 0.5, 0.3, 1.7])
LABELS, PLANE = [1, 0, 1, 0, 1], np.array([[-1, 0.5], [0.25, -1], [1, 1], [0, 0.25]])
PAIR, TWO = np.column_stack([X, [0.5, -1, 1.5, 0, -0.25]]), np.column_stack([Y, X**2])
NET = cr.Network([1.0, -2.0], [-0.2, 0.4], [0.9, 0.5])
STATE = {"0.weight": NET.inner, "0.bias": NET.bias, "2.weight": NET.outer[None], "2.bias": [0.3]}

# Every claim in these files is proved, and each has the status optimal.
CONVEX = {
    "fit": lambda: cr.fit(*five_points(), 5e-4, tol=1e-10),
    "weighted": lambda: cr.fit(
        *six_points(), 1e-3, skip=True, standardize=True, sample_weight=[1, 2, 3, 1, 2, 3], tol=1e-10
    ),
    "biases": lambda: cr.fit(*five_points(), 5e-4, penalize_bias=False, tol=1e-10),
    "plane": lambda: cr.fit(square(3), np.linalg.norm(square(3) - 0.1, axis=1), 4e-4, intercept=True),
    "interpolation": lambda: cr.interpolate(*six_points(), standardize=True),
    "huber": lambda: cr.fit(*five_points(), 1e-3, loss=cr.losses.Huber(0.05), skip=True, standardize=True),
    "absolute": lambda: cr.fit(*five_points(), 0.05, loss="absolute", activation="absolute"),
    "quantile": lambda: cr.fit(*five_points(), 0.02, loss=cr.losses.Quantile(0.3), intercept=True),
    "hinge": lambda: cr.fit([-2, -1, 0, 1, 3], [1, 0, 1, 1, 0], 0.05, loss="hinge", standardize=True),
    "leaky": lambda: cr.fit(PLANE, Y[:4], 1e-2, activation=cr.activations.Leaky(0.2)),
    "additive": lambda: cr.fit(PAIR, Y, 1e-2, interactions=1, skip=True, penalize_bias=False),
    "pairs": lambda: cr.fit(*TABLE, 1e-2, interactions=2),
    "no skip": lambda: cr.interpolate(*six_points(), skip=False),
    "logistic": lambda: cr.fit(X, LABELS, 0.01, loss="logistic", intercept=True),
    "poisson": lambda: cr.fit(X, [4, 0, 1, 2, 7], 0.02, loss="poisson", skip=True, standardize=True),
    "softmax": lambda: cr.fit(X, [0, 1, 2, 1, 0], 0.02, loss="softmax", intercept=True),
    "outputs": lambda: cr.fit(X, TWO, 0.01, intercept=True, standardize=True),
    "squared": lambda: cr.fit(X, Y, 0.003, activation="squared"),
    "convex": lambda: cr.fit(X, Y, 0.01, shape=cr.Shape(convex=True, value=(0.4, None)), skip=True),
    "rising": lambda: cr.fit(
        X, Y, 0.01, shape=cr.Shape(increasing=True, slope=(None, 1), through=[(-2, 0)]), standardize=True
    ),
    "term shapes": lambda: cr.fit(PAIR, Y, 0.01, interactions=1, shape={0: "increasing", 1: "concave"}),
    "margin": lambda: cr.interpolation.max_margin(X, [1, 0, 0, 1, 0]),
    "margin in the plane": lambda: cr.interpolation.max_margin(PLANE, [1, 1, 1, 0]),
}
OTHERS = {
    "concave": lambda: cr.fit(X, Y, 0.02, penalty="mixed_log", gamma=1),
    "broken line": lambda: cr.breakpoints(X, Y, 1),
    "audit": lambda: cr.audit(NET, X, Y, 0.01),
    "audit with decay": lambda: cr.audit(STATE, X, Y, weight_decay=0.02),
    "concave audit": lambda: cr.audit(NET, X, Y, 0.05, penalty="log", gamma=0.5),
}


@functools.cache
def _saved(kind):
    (CONVEX | OTHERS)[kind]().save("original.json")
    return json.loads(Path("original.json").read_text())


def saved(kind):
    """Return the JSON of a file, to be edited at will."""
    return copy.deepcopy(_saved(kind))


def verify(content):
    Path("changed.json").write_text(json.dumps(content))
    return cr.verify("changed.json")
