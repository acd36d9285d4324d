"""Solve the reference problems, and print the tables of docs/figures.md.

Usage: python benchmarks/reference.py [TABLE ...]
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import cvxrelu as cr
from problems import cusp, five_points, read, ripple


def timed(solve, *arguments, **options):
    start = time.perf_counter()
    return solve(*arguments, **options), f"{time.perf_counter() - start:.2g}"


def l1():
    yield "problem", "alpha", "objective", "gap", "status", "width", "seconds"
    for name, data, alpha in [
        ("five_points", five_points(), 5e-4),
        ("ripple", ripple(), 1e-5),
        ("cusp", cusp(), 1e-4),
        ("nile", read("nile"), 1e-3),
        ("engel", read("engel"), 1e-3),
    ]:
        result, seconds = timed(cr.fit, *data, alpha, tol=1e-8, standardize=name in ("nile", "engel"))
        yield (
            name,
            alpha,
            f"{result.objective:.9e}",
            f"{result.gap:.0e}",
            result.status,
            result.network.width,
            seconds,
        )


def concave():
    yield (
        "problem",
        "gamma",
        "objective",
        "over the authors'",
        "width (paper's)",
        "status",
        "global gap",
        "seconds",
    )
    cases = [
        (1e-4, 2.5641549e-4, 130),
        (1e-3, 2.5603184e-4, 71),
        (1e-2, 2.5183847e-4, 37),
        (0.1, 2.2722365e-4, 20),
        (1, 1.8233536e-4, 18),
    ]
    for gamma, authors, width in cases:
        result, seconds = timed(cr.fit, *ripple(), 1e-5, penalty="mixed_log", gamma=gamma)
        quality = (
            f"{result.objective:.7e}",
            f"{result.objective / authors:.6f}",
            f"{result.network.width} ({width})",
        )
        yield "ripple", gamma, *quality, result.status, f"{result.gap:.2g}", seconds


TABLES = {table.__name__: table for table in (l1, concave)}

if __name__ == "__main__":
    cr.fit(*five_points())  # imports are not timed
    for name in sys.argv[1:] or TABLES:
        print(f"\n{name}\n")
        for index, row in enumerate(TABLES[name]()):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if index == 0:
                print("|---" * len(row) + "|")
