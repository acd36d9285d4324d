"""Fits with default options: their held-out error beside the peers', their time, and the cover of their bands.

`interactions.py` says where the real tables of regression come from.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cvxrelu as cr
from benchmarks.interactions import real_tables
from benchmarks.measuring import Table
from cvxrelu.core.notices import quietly
from cvxrelu.numerics import Floats

_SPLITS, _DRAWS = 5, 200


def _splits(X: Floats, y: Floats) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """Yield X and y of four fifths of the rows, and then of the other fifth."""
    for seed in range(_SPLITS):
        test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 5])
        yield X[train], y[train], X[test], y[test]


def _peer(X: Floats, y: Floats, interactions: int) -> Any:
    if interactions == 1:
        from pygam import LinearGAM

        return LinearGAM().gridsearch(X, y, progress=False)
    from interpret.glassbox import ExplainableBoostingRegressor

    return ExplainableBoostingRegressor(outer_bags=2, random_state=0).fit(X, y)


def held_out() -> Table:
    yield "table", "model", "cvxrelu", "peer", "ratio"
    for name, table in real_tables().items():
        for size, model in ((1, "additive; pyGAM"), (2, "pairs; EBM")):
            found = []
            for X, y, new_X, new_y in _splits(*table):
                with quietly():
                    models = cr.fit(X, y, interactions=size), _peer(X, y, size)
                found.append([np.sqrt(np.mean((each.predict(new_X) - new_y) ** 2)) for each in models])
            ours, theirs = np.mean(found, axis=0)
            yield name, model, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}"


def classifiers() -> Table:
    from sklearn import datasets
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from cvxrelu.estimators import SparseReLUClassifier

    yield "table", "cvxrelu", "logistic regression", "ratio"
    voters = np.loadtxt(Path(__file__).parents[1] / "data" / "anes96.csv", delimiter=",", skiprows=1)
    tables = {
        name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in ("breast_cancer", "wine", "iris")
    }
    tables["anes96, Republican or not"] = voters[:, :-1], voters[:, -1] > 3
    if "airfoil" in (real := real_tables()):
        X, y = real["airfoil"]
        tables["airfoil, above its median"] = X, y > np.median(y)
    for name, table in tables.items():
        found = []
        for X, y, new_X, new_y in _splits(*table):
            models = SparseReLUClassifier(), make_pipeline(StandardScaler(), LogisticRegression())
            found.append([log_loss(new_y, each.fit(X, y).predict_proba(new_X)) for each in models])
        ours, theirs = np.mean(found, axis=0)
        yield name, f"{ours:.4f}", f"{theirs:.4f}", f"{ours / theirs:.2f}"


def bands() -> Table:
    terms: dict[str, Callable[[Floats], Floats]] = {
        "one wave": lambda x: np.sin(2 * np.pi * x),
        "three waves": lambda x: np.sin(6 * np.pi * x),
        "a corner": lambda x: 2 * np.abs(x - 0.4),
        "a faint bend": lambda x: 1.2 * (x - 0.5) ** 2,
        "a line": lambda x: x,
        "nothing": lambda x: 0 * x,
    }
    yield "true term", "share of the data covered", "mean width"
    found = []
    for seed in range(_DRAWS):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(300, len(terms)))
        truths = [term(x) - term(x).mean() for term, x in zip(terms.values(), X.T, strict=True)]
        result = cr.fit(X, sum(truths) + 0.5 * rng.normal(size=300), interactions=1)
        for index, truth in enumerate(truths):
            low, high = result.term_band(index, X[:, index])
            found.append((np.mean((low <= truth) & (truth <= high)), np.mean(high - low)))
    for name, (covered, width) in zip(terms, np.reshape(found, (_DRAWS, -1, 2)).mean(axis=0), strict=True):
        yield name, f"{covered:.1%}", f"{width:.2f}"
