"""Find the minimum-norm network through the points of a table."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

import cvxrelu
from cvxrelu.cli.reading import Columns, add_file_arguments
from cvxrelu.cli.reporting import add_output_arguments, check_result_outputs, report
from cvxrelu.cli.summary import NetworkSummary, named
from cvxrelu.errors import ConflictingRows, InputError

if TYPE_CHECKING:
    # This package loads CVXPY, so the class is named only in a string below, which the linter misses.
    from cvxrelu.interpolation.result import InterpolationResult  # noqa: F401

# The dynamic program that checks the result takes a few seconds on this many rows.
_MAX_ROWS_CHECKED_BY_DEFAULT = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_output_arguments(parser)
    switch = argparse.BooleanOptionalAction
    parser.add_argument(
        "--method",
        choices=("auto", "socp", "lp", "dp", "taut"),
        default="auto",
        help="auto takes taut, the fastest, where it applies, and otherwise socp (default: auto)",
    )
    parser.add_argument("--grid", type=int, help="slopes at each point, for lp, dp and the check")
    parser.add_argument("--refine", action=switch, help="refine that grid (default: unless --grid is given)")
    parser.add_argument(
        "--check",
        action=switch,
        help="compare with the dynamic program "
        f"(default: for one input, up to {_MAX_ROWS_CHECKED_BY_DEFAULT:,} rows)",
    )
    parser.add_argument(
        "--skip", action=switch, default=True, help="leave the affine term free (default: yes)"
    )
    parser.add_argument(
        "--penalize-bias", action=switch, default=True, help="count the biases in the norm (default: yes)"
    )
    parser.add_argument(
        "--standardize", action="store_true", help="solve for columns of mean 0 and deviation 1"
    )
    parser.add_argument("--tol", type=float, default=1e-6, help="relative gap to prove (default: 1e-6)")


def run(arguments: argparse.Namespace) -> int:
    check_result_outputs(arguments)
    columns = Columns.read(arguments)
    # The import is deferred because it loads CVXPY, which is slow.
    from cvxrelu.interpolation.several import MAX_POINTS

    has_several_inputs = columns.header.count > 1
    if has_several_inputs and len(np.unique(columns.inputs, axis=0)) > MAX_POINTS:
        columns.require_one_input(f"interpolation of more than {MAX_POINTS} points")
    options = {
        name: getattr(arguments, name)
        for name in ("method", "grid", "refine", "check", "skip", "penalize_bias", "standardize", "tol")
    }
    if arguments.check is None:
        small = not has_several_inputs and len(columns.targets) <= _MAX_ROWS_CHECKED_BY_DEFAULT
        options["check"] = arguments.skip and arguments.method != "dp" and small
    try:
        result = cvxrelu.interpolate(columns.inputs, columns.targets, **options)
    except ConflictingRows as error:
        first, second = (columns.lines[row] for row in error.rows)
        raise InputError(f"{arguments.file}: lines {first} and {second} {error.fault}") from error

    inconsistent = result.check is not None and not result.check.consistent
    return max(report(arguments, _InterpolationSummary(named(result, columns), columns)), int(inconsistent))


class _InterpolationSummary(NetworkSummary["InterpolationResult"]):
    """The summary that the interpolate command prints."""

    def as_json(self) -> dict[str, Any]:
        result = self.result
        return super().as_json() | {
            "method": result.settings.method,
            "epsilon": result.certificate.epsilon,
            "check": result.check and asdict(result.check),
        }

    def problem_lines(self) -> dict[str, str]:
        settings = self.result.settings
        lines = {"problem": f"{settings.describe()}, by {settings.method}"}
        if check := self.result.check:
            verdict = "consistent" if check.consistent else "INCONSISTENT"
            lines["check"] = (
                f"dp on {check.grid} slopes gives {check.objective:.10g}, "
                f"{check.difference:+.1e} relative: {verdict}"
            )
        return lines
