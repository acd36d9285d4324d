"""Additive and pairwise networks: the time of their proofs, and their held-out error beside pyGAM and EBM.

The real tables are not bundled. TABLES_FOLDER names a folder with yacht.csv, airfoil.csv and concrete.csv, each with
one header row and the target last. Without it their rows are left out.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cvxrelu as cr
from benchmarks import peers
from benchmarks.measuring import Measured, Table, measure, target_row
from cvxrelu.core.notices import quietly
from cvxrelu.experiments.problems import few_terms
from cvxrelu.numerics import Floats

Predictor = Callable[[Floats], Floats]


def _real() -> dict[str, tuple[Floats, Floats]]:
    folder, tables = os.environ.get("TABLES_FOLDER"), {}
    for name in ("yacht", "airfoil", "concrete") if folder else ():
        values = np.loadtxt(Path(folder or "") / f"{name}.csv", delimiter=",", skiprows=1)
        values = (values - values.mean(axis=0)) / values.std(axis=0)
        tables[name] = values[:, :-1], values[:, -1]
    return tables


def _fit(X: Floats, y: Floats, interactions: int, tol: float) -> Measured:
    fit = partial(cr.fit, skip=True, standardize=True, interactions=interactions, tol=tol)
    return measure(partial(fit, X, y, 1e-3), partial(fit, X[::20, :3], y[::20], 1e-2))


def table() -> Table:
    yield "work", "measured", "ratio", "target", "met"
    b = peers.theirs("ripple", "CVXPY by hand").seconds
    jobs = [(name, data, 1, 1e-6, 0.2) for name, data in _real().items()]
    jobs += [(name, data, 2, 1e-4, 5) for name, data in _real().items()]
    jobs += [
        ("2,000 by 10", few_terms(2000, 10), 1, 1e-6, 0.2),
        ("2,000 by 20", few_terms(2000, 20, pairs=True), 2, 1e-3, 10),
        ("10,000 by 100", few_terms(10_000, 100), 1, 1e-6, 2),
    ]
    for name, data, size, tol, target in jobs:
        run, work = _fit(*data, size, tol), f"{name}, {'additive' if size == 1 else 'pairs'} to {tol:.0e}"
        measured = f"{run.seconds:.2f} s, {run.peak_bytes / 1e6:.0f} MB, width {run.value.network.width}"
        yield target_row(
            f"{work}, over B = {b:.1f} s", measured, run.seconds / b, "≤", target, run.value.status.proved
        )
    for name, data in (("rows", few_terms(2500, 100)), ("inputs", few_terms(10_000, 25))):
        small = _fit(*data, 1, 1e-6)
        work = f"10,000 by 100, over a quarter of the {name}"
        yield target_row(
            work, f"{small.seconds:.2f} s", run.seconds / small.seconds, "≤", 5, small.value.status.proved
        )


def _ours(X: Floats, y: Floats, interactions: int) -> tuple[Predictor, Predictor]:
    """Return the fit at the alpha of least cross-validated loss, and that of the one-standard-error rule."""
    options: dict[str, Any] = {"skip": True, "standardize": True, "interactions": interactions, "tol": 1e-3}
    with quietly():
        default = cr.fit(X, y, "cv", n_jobs=-1, **options)
        tried = default.selection
        assert tried is not None
        least = cr.fit(X, y, tried.alphas[int(np.argmin(tried.scores))], start=default.network, **options)
    return least.predict, default.predict


def _peer(X: Floats, y: Floats, interactions: int) -> Any:
    if interactions == 1:
        from pygam import LinearGAM

        return LinearGAM().gridsearch(X, y, progress=False).predict
    from interpret.glassbox import ExplainableBoostingRegressor

    return ExplainableBoostingRegressor(outer_bags=2, random_state=0).fit(X, y).predict


def held_out() -> Table:
    yield "table", "model", "least held-out loss", "one-standard-error rule", "peer", "first over peer"
    for name, (X, y) in _real().items():
        splits = [
            np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 5]) for seed in range(5)
        ]
        for size, model in ((1, "additive; pyGAM"), (2, "pairs; EBM")):
            found = []
            for test, train in splits:
                predictors = *_ours(X[train], y[train], size), _peer(X[train], y[train], size)
                found.append([np.sqrt(np.mean((each(X[test]) - y[test]) ** 2)) for each in predictors])
            errors = np.mean(found, axis=0)
            yield name, model, *(f"{error:.3f}" for error in errors), f"{errors[0] / errors[2]:.2f}"
