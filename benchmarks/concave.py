"""The global proof for a concave penalty: its gaps and times, and SCIP on the same data.

Both methods use one core, so each time is the processor time of one run.
"""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cvxrelu as cr
from benchmarks.measuring import Table
from cvxrelu.experiments import problems
from cvxrelu.numerics.arrays import Floats
from cvxrelu.types import FitResult

# Each problem is the data, the penalty, gamma, alpha, and the raised budget.
PROBLEMS = (
    *(("ripple", "mixed_log", gamma, 1e-5, 4e9) for gamma in (1, 0.1, 0.01, 0.001)),
    ("cusp", "mixed_log", 1, 1e-4, 4e9),
    ("nile", "mixed_log", 1, 1e-3, 4e9),
    ("nile", "log", 1, 1e-3, 4e9),
    ("nile", "log", 10, 1e-3, 4e9),
    ("nile", "log", 10, 1e-2, 4e9),
    ("engel", "log", 1, 1e-3, 4e9),
    ("co2", "mixed_log", 1, 1e-3, 4e9),
)
_SCIP_SECONDS = 60


def data(name: str) -> tuple[Floats, Floats]:
    """Return one of the paper's problems as it is, or a table of data/ standardised."""
    if hasattr(problems, name):
        x, y = getattr(problems, name)()
        return x, y
    table = np.loadtxt(Path(__file__).parents[1] / "data" / f"{name}.csv", delimiter=",", skiprows=1)
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    return table[:, 0], table[:, -1]


def _fit(name: str, penalty: str, gamma: float, alpha: float, **options: Any) -> tuple[FitResult, str]:
    """Return a fit, and a cell with its gap and its time. A small fit first loads the kernels."""
    cr.fit(*data("nile"), 1e-3, penalty="mixed_log")
    (x, y), start = data(name), time.process_time()
    result = cr.fit(x, y, alpha, penalty=penalty, gamma=gamma, **options)
    seconds = time.process_time() - start
    return result, f"{result.gap:.1e}{' (loose)' * result.has_loose_bound} in {seconds:.1f} s"


def table() -> Table:
    yield (
        "data",
        "penalty",
        "gamma",
        "alpha",
        "J",
        "kinks",
        "default",
        "raised budget",
        "default, without `skip`",
    )
    for name, penalty, gamma, alpha, budget in PROBLEMS:
        problem = name, penalty, gamma, alpha
        fit = partial(_fit, *problem)
        runs = fit(skip=True), fit(skip=True, proof_budget=budget), fit()
        best = runs[1][0]
        yield *problem, f"{best.objective:.6e}", best.network.width, *(cell for _, cell in runs)


def beside_scip() -> Table:
    yield "penalty on `nile`", "our J", "our gap", "SCIP's J", "SCIP's gap"
    for penalty in ("mixed_log", "log"):
        ours, cell = _fit("nile", penalty, 1, 1e-3, skip=True)
        objective, bound, seconds = _scip(*data("nile"), penalty, 1e-3)
        theirs = f"{1 - bound / objective:.1e} in {seconds:.0f} s"
        yield penalty, f"{ours.objective:.6f}", cell, f"{objective:.6f}", theirs


def _scip(x: Floats, y: Floats, penalty: str, alpha: float) -> tuple[float, float, float]:
    """Return SCIP's objective, bound and time at gamma 1, with kinks only on the data, which is easier."""
    import pyscipopt

    model, count = pyscipopt.Model(), len(x)
    model.hideOutput()
    model.setParams({"limits/time": _SCIP_SECONDS, "limits/gap": 1e-3, "timing/clocktype": 1})
    # The zero function costs 1/2 on standardised data, so no residual of an optimum exceeds sqrt(count).
    residuals = [model.addVar(lb=-(count**0.5), ub=count**0.5) for _ in x]
    slopes = [
        (y[j + 1] + residuals[j + 1] - y[j] - residuals[j]) / (x[j + 1] - x[j]) for j in range(count - 1)
    ]
    terms: list[Any] = [residual * residual / (2 * count) for residual in residuals]
    for j in range(1, count - 1):
        size, change = model.addVar(), (slopes[j] - slopes[j - 1]) * float(np.hypot(1, x[j]))
        model.addConss([size >= change, size >= -change])
        phi = pyscipopt.log(1 + size) if penalty == "log" else size / 2 + pyscipopt.log(1 + 2 * size) / 4
        terms.append(alpha * phi)
    # Each term gets a variable of its own, so that SCIP sees the convex and the concave ones apart.
    costs = [model.addVar() for _ in terms]
    for cost, term in zip(costs, terms, strict=True):
        model.addCons(cost >= count * term)
    model.setObjective(pyscipopt.quicksum(costs) / count)
    model.optimize()
    return model.getPrimalbound(), model.getDualbound(), model.getSolvingTime()
