"""Print the tables of docs/figures.md, and draw build/gap-against-time.png."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks import (
    automatic,
    breakpoints,
    concave,
    coverage,
    hardest,
    interactions,
    kinks,
    limits,
    loading,
    losses,
    modelling,
    peers,
    planted_models,
    reach,
    shortcuts,
    targets,
)

TABLES = {
    "peers": peers.table,
    "targets": targets.table,
    "hardest": hardest.table,
    "concave": concave.table,
    "scip": concave.beside_scip,
    "losses": losses.table,
    "modelling": modelling.table,
    "planted-models": planted_models.table,
    "reach": reach.table,
    "shortcuts": shortcuts.table,
    "interactions": interactions.table,
    "held-out": automatic.held_out,
    "classifiers": automatic.classifiers,
    "bands": automatic.bands,
    "limits": limits.table,
    "loading": loading.table,
    "breakpoints": breakpoints.table,
    "kinks": kinks.table,
    "coverage": coverage.table,
    "false-alarms": coverage.false_alarms,
    "steps": coverage.steps,
}
PACKAGES = (
    "cvxpy",
    "clarabel",
    "numpy",
    "numba",
    "scikit-learn",
    "skglm",
    "celer",
    "pwlf",
    "piecewise-regression",
    "pygam",
    "pyscipopt",
    "interpret-core",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}; by default all")
    names = parser.parse_args().tables or list(TABLES)
    if unknown := set(names) - set(TABLES):
        parser.error(f"no table is named {unknown.pop()}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in PACKAGES))
    for name in names:
        print(f"\n{name}\n")
        for index, row in enumerate(TABLES[name]()):
            print(
                "|",
                " | ".join(map(str, row)),
                "|" + ("\n" + "|---" * len(row) + "|") * (index == 0),
                flush=True,
            )


if __name__ == "__main__":
    main()
