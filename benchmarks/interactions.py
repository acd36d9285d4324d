"""Additive and pairwise networks: the time of their proofs.

The real tables are not bundled. TABLES_FOLDER names a folder with yacht.csv, airfoil.csv and concrete.csv, each with
one header row and the target last. Without it their rows are left out.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np

import cvxrelu as cr
from benchmarks import peers
from benchmarks.measuring import Measured, Table, measure, target_row
from cvxrelu.experiments.problems import few_terms
from cvxrelu.numerics import Floats


def real_tables() -> dict[str, tuple[Floats, Floats]]:
    """Return X and y of each real table that is at hand, in standard units."""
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
    jobs = [(name, data, 1, 1e-6, 0.2) for name, data in real_tables().items()]
    jobs += [(name, data, 2, 1e-4, 5) for name, data in real_tables().items()]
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
