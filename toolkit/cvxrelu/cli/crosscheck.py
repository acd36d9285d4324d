"""Solve one problem by every installed route, and compare."""

import argparse
import runpy
from collections.abc import Callable
from typing import Any

import cvxrelu
from cvxrelu.cli.messages import json_text, status_line
from cvxrelu.cli.options import add_problem_arguments, problem_options
from cvxrelu.cli.reading import Columns, add_file_arguments
from cvxrelu.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    parser.add_argument("--interpolate", action="store_true", help="interpolate, and do not fit")
    parser.add_argument(
        "--route",
        action="append",
        default=[],
        metavar="FILE.py:NAME",
        help="run that file, and add its function NAME(X, y, alpha) as a route; repeatable",
    )
    add_problem_arguments(parser, "the problem; by default as in the fit and interpolate commands")


def run(arguments: argparse.Namespace) -> int:
    columns, options = Columns.read(arguments, arguments.weights), problem_options(arguments)
    if columns.weights is not None:
        options["sample_weight"] = columns.weights
    options.setdefault("standardize", not arguments.interpolate)
    routes = {route: _load_function(route) for route in arguments.route}
    with status_line("route {n} after {elapsed}: {desc}") as show:
        task = "interpolate" if arguments.interpolate else "fit"
        table = cvxrelu.crosscheck(
            columns.inputs, columns.targets, task=task, routes=routes, callback=show, **options
        )
    names = ("route", "status", "claimed", "objective", "gap", "width", "time", "remark", "contradicts")
    rows = [{name: getattr(row, name) for name in names} for row in table.rows]
    summary = {
        "lower_bound": table.lower_bound,
        "proved": table.proved,
        "consistent": table.consistent,
        "different_minima": table.different_minima,
        "spread": table.spread,
        "rows": rows,
    }
    print(json_text(summary) if arguments.json else table)
    return 0 if table.proved and table.consistent else 1


def _load_function(route: str) -> Callable[..., Any]:
    """Run the file that a value of --route (FILE.py:NAME) names, and return its function NAME."""
    path, _, name = route.rpartition(":")
    if not path:
        raise InputError(f"--route takes FILE.py:NAME, got {route!r}")
    try:
        function: Callable[..., Any] | None = runpy.run_path(path).get(name)
    except Exception as error:
        raise InputError(f"cannot run {path}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InputError(f"{path} defines no function {name!r}")
    return function
