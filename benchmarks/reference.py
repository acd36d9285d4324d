"""Solve the reference problems, and print the tables of docs/figures.md.

Usage: python benchmarks/reference.py [TABLE ...]
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import cvxrelu as cr
from problems import cone, convex_points, cusp, five_points, read, ripple, saddle, smooth

AUTHORS = {  # gamma: the objective of the authors' code, and the width in the paper
    ripple: {
        1e-4: (2.5641549e-4, 130),
        1e-3: (2.5603184e-4, 71),
        1e-2: (2.5183847e-4, 37),
        0.1: (2.2722365e-4, 20),
        1: (1.8233536e-4, 18),
    },
    cone: {
        1e-3: (3.1568299e-5, 75),
        0.025: (3.1547162e-5, 60),
        0.125: (3.1396655e-5, 43),
        0.625: (3.0535393e-5, 27),
        3.125: (2.6878316e-5, 18),
    },
}


def timed(solve, *arguments, **options):
    start = time.perf_counter()
    return solve(*arguments, **options), f"{time.perf_counter() - start:.1f}"


def outcome(result):
    return f"{result.objective:.9e}", f"{result.gap:.1e}", result.status, result.network.width


def l1():
    yield "problem", "solver", "tol", "objective", "gap", "status", "width", "seconds"
    one = [
        ("five_points", five_points(), 5e-4),
        ("ripple", ripple(), 1e-5),
        ("cusp", cusp(), 1e-4),
        ("nile", read("nile"), 1e-3),
        ("engel", read("engel"), 1e-3),
    ]
    two = [("elnino", read("elnino"), 1e-3), ("cone", cone(), 1e-5), ("saddle", saddle(), 1e-5)]
    for problems, tol, solvers in ((one, 1e-8, ["CLARABEL"]), (two, 1e-6, ["CLARABEL", "newton"])):
        for name, data, alpha in problems:
            for solver in solvers:
                real = name in ("nile", "engel", "elnino")
                result, seconds = timed(cr.fit, *data, alpha, tol=tol, solver=solver, standardize=real)
                yield name, solver, tol, *outcome(result), seconds


def concave():
    yield (
        "problem",
        "gamma",
        "objective",
        "gap",
        "status",
        "width",
        "paper's width",
        "J / authors' J",
        "seconds",
    )
    for problem, cases in AUTHORS.items():
        for gamma, (authors, width) in cases.items():
            result, seconds = timed(cr.fit, *problem(), 1e-5, penalty="mixed_log", gamma=gamma)
            yield (
                problem.__name__,
                gamma,
                *outcome(result),
                width,
                f"{result.objective / authors:.6f}",
                seconds,
            )


def reach():
    yield "d", "K", "proven gap", "estimated gap", "status", "width", "seconds"
    for inputs in (2, 3, 4, 5, 6):
        cr.fit(*smooth(20, inputs), 0.1, tol=0.1)  # compilation is not timed
        for rows in (200, 2000):
            result, seconds = timed(cr.fit, *smooth(rows, inputs), 1e-3)
            estimate = "" if result.estimated_gap is None else f"{result.estimated_gap:.0e}"
            yield inputs, rows, f"{result.gap:.1e}", estimate, result.status, result.network.width, seconds


def interpolation():
    yield "data", "method", "objective", "gap", "status", "width", "seconds"
    convex = convex_points(np.random.default_rng(0))
    for method in ("socp", "lp", "dp", "taut"):
        result, seconds = timed(cr.interpolate, *convex, method)
        yield "35 convex points", method, *outcome(result), seconds
    for size, method in ((1000, "socp"), (100_000, "taut"), (1_000_000, "taut")):
        x = np.linspace(-1, 1, size)
        result, seconds = timed(cr.interpolate, x, x**2, method)
        yield f"x² at {size:,} points", method, *outcome(result), seconds


TABLES = {table.__name__: table for table in (l1, concave, reach, interpolation)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", cr.ConvergenceWarning)  # the status is in the table
    for data in (five_points(), smooth(20, 2)):  # imports and compilation are not timed
        cr.fit(*data)
    for name in sys.argv[1:] or TABLES:
        print(f"\n{name}\n")
        for index, row in enumerate(TABLES[name]()):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if index == 0:
                print("|---" * len(row) + "|")
