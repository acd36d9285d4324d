"""How often each command's default finds exactly the kinks of a noisy broken line."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import Table
from cvxrelu.cli import main

SHAPES: dict[str, tuple[list[float], list[float]]] = {
    "zigzag": ([0, 0.25, 0.5, 0.75, 1], [0, 1, 0, 1, 0]),
    "line": ([0, 1], [0, 1]),
    "hinge": ([0, 0.7, 1], [0, 0, 1]),
    "steep ramp": ([0, 0.45, 0.55, 1], [0, 0, 1, 1]),
    "trapezoid": ([0, 0.1, 0.3, 0.6, 0.9, 1], [0, 0, 1, 1, 0, 0]),
    "concave": ([0, 0.2, 0.5, 1], [0, 0.6, 0.9, 1]),
}


def finds(command: str, knots: list[float], heights: list[float], seed: int, path: Path) -> bool:
    x = np.linspace(0, 1, 500)
    y = np.interp(x, knots, heights) + 0.02 * np.random.default_rng(seed).standard_normal(500)
    np.savetxt(path, np.column_stack([x, y]), delimiter=",")
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
        code = main([command, str(path), "--json"])
    found = json.loads(out.getvalue())
    return code == 0 and len(found["kinks"]) == len(knots) - 2 and not found.get("jumps")


def table() -> Table:
    commands = "breakpoints", "fit"
    yield "shape", "kinks", *(f"`{command}`" for command in commands)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for name, (knots, heights) in SHAPES.items():
            counts = (
                sum(finds(each, knots, heights, seed, path) for seed in range(100)) for each in commands
            )
            yield name, len(knots) - 2, *counts
