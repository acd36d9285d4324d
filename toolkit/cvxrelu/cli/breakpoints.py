"""Find the broken line with a few kinks or jumps that fits a table best, with a proof."""

import argparse
from typing import Any

import numpy as np

import cvxrelu
from cvxrelu.cli.breakpoint_summary import CAVEAT, BreakpointSummary, Statistics
from cvxrelu.cli.loss_options import (
    add_loss_arguments,
    add_rate_arguments,
    add_shape_arguments,
    loss_of,
    shape_of,
)
from cvxrelu.cli.messages import json_text, listing, show_notes, with_flags
from cvxrelu.cli.reading import Columns, add_file_arguments
from cvxrelu.cli.reporting import (
    add_output_arguments,
    check_result_outputs,
    exit_code,
    report,
    write_segments,
)
from cvxrelu.cli.summary import named
from cvxrelu.core import notices
from cvxrelu.core.header import Category
from cvxrelu.errors import InputError
from cvxrelu.io.labels import sorted_labels
from cvxrelu.numerics import checks
from cvxrelu.numerics.parallel import on_all_cores
from cvxrelu.segmented.result import BreakpointResult

_OPTIONS = (
    "max_kinks",
    "max_jumps",
    "log",
    "min_points",
    "flat",
    "season",
    "harmonics",
    "noise",
    "tol",
    "time_limit",
    "proof_budget",
    "seed",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_output_arguments(parser)
    model = parser.add_argument_group("the broken line")
    model.add_argument("--kinks", type=int, metavar="K", help="the most kinks (default: chosen by BIC)")
    model.add_argument("--max-kinks", type=int, metavar="K", help="choose among all sizes up to this")
    model.add_argument("--jumps", type=int, metavar="K", help="the most jumps, in place of kinks")
    model.add_argument(
        "--max-jumps", type=int, metavar="K", help="choose among up to this many; 0 keeps the line continuous"
    )
    model.add_argument("--min-points", type=int, metavar="N", help="distinct x on each segment (default: 2)")
    model.add_argument(
        "--flat",
        choices=("first", "last", "both", "all"),
        help="the pieces that have slope 0; all gives steps",
    )
    model.add_argument(
        "--weights", metavar="COL", help="a column of weights; for counts, see --exposure and --trials"
    )
    add_loss_arguments(model)
    add_rate_arguments(parser)
    linear = parser.add_argument_group("beside the broken line")
    for name, text in (
        ("covariate", "a column of numbers or labels that enters linearly"),
        ("categorical", "the same, for numbers that are labels"),
    ):
        linear.add_argument(
            f"--{name}", action="append", default=[], metavar="COL", help=f"{text}; repeatable"
        )
    linear.add_argument(
        "--season", type=float, metavar="PERIOD", help="add harmonics; in units of x, or for dates in days"
    )
    linear.add_argument("--harmonics", type=int, metavar="N", help="their number (default: 2)")
    linear.add_argument(
        "--by",
        action="append",
        metavar="COL",
        help="fit the rows of each label apart; repeatable, for combinations",
    )
    noise = parser.add_argument_group("intervals")
    noise.add_argument(
        "--noise",
        choices=("auto", "independent", "ar1", "unequal"),
        help="ar1 is correlated from row to row, and unequal grows or falls along x (default: auto, by BIC)",
    )
    noise.add_argument("--level", type=float, default=0.95, help="of confidence (default: 0.95)")
    noise.add_argument(
        "--no-intervals", dest="level", action="store_const", const=None, help="leave them and the test out"
    )
    add_shape_arguments(parser)
    solve = parser.add_argument_group("the solve")
    solve.add_argument("--tol", type=float, help="relative gap to prove (default: 1e-6)")
    solve.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop early, with a valid bound")
    solve.add_argument("--proof-budget", type=float, metavar="WORK", help="(default: 1e9, some ten seconds)")
    solve.add_argument(
        "--jobs", type=int, metavar="N", help="processes for the groups, the resampling or a local search"
    )
    solve.add_argument("--seed", type=int, help="of the resampling and the local search (default: 0)")


def run(arguments: argparse.Namespace) -> int:
    from cvxrelu.segmented.inference.intervals import checked_level

    check_result_outputs(arguments)
    if arguments.level is not None:
        checked_level(arguments.level)
    faults = {
        "--harmonics goes with --season": arguments.harmonics is not None and arguments.season is None,
        "--out saves one fit, and --by makes several; use --json or --segments": arguments.by
        and arguments.out,
    }
    checks.refuse(faults)
    columns = Columns.read(arguments, arguments.weights)
    columns.require_one_input("breakpoints")
    if arguments.by:
        return _by_group(arguments, columns)
    result = _fitted(arguments, columns, arguments.jobs)
    statistics = Statistics.of(result, arguments, arguments.jobs)
    return report(arguments, BreakpointSummary(result, columns, statistics, arguments.level))


def _fitted(arguments: argparse.Namespace, columns: Columns, n_jobs: int | None) -> BreakpointResult:
    """Call `breakpoints` on the columns with the options of the command line."""
    x: Any = columns.inputs
    options: dict[str, Any] = {
        name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None
    }
    if columns.added or arguments.season is not None:
        frame = columns.frame()
        x, options["covariates"] = frame.iloc[:, 0], frame.iloc[:, 1:]
    options |= {"loss": loss_of(arguments) or "squared", "shape": shape_of(arguments), "n_jobs": n_jobs}
    options |= columns.sizes
    result = cvxrelu.breakpoints(
        x,
        columns.targets,
        arguments.kinks,
        n_jumps=arguments.jumps,
        sample_weight=columns.weights,
        **options,
    )
    return named(result, columns)


def _by_group(arguments: argparse.Namespace, columns: Columns) -> int:
    """Fit each group, and report them in one table and one figure."""
    groups, by = columns.groups or [], " and ".join(arguments.by)
    ranks = [
        {label: n for n, label in enumerate(sorted_labels(set(each)))} for each in zip(*groups, strict=True)
    ]
    keys = sorted(set(groups), key=lambda key: [rank[label] for rank, label in zip(ranks, key, strict=True)])
    # A label is quoted if its own comma could make the names of two groups equal.
    names = [
        ", ".join(repr(label) if "," in label and len(key) > 1 else label for label in key) for key in keys
    ]
    codes = {key: n for n, key in enumerate(keys)}
    numbers = np.array([codes[key] for key in groups])
    # `Category.of` refuses so many groups that the labels are probably identifiers.
    parts = {name: columns.take(numbers == n) for n, name in enumerate(Category.of(by, 0, names).levels)}
    found = on_all_cores(_one_group, [(arguments, *pair) for pair in parts.items()], arguments.jobs)
    records: list[dict[str, Any]] = []
    results, fits, intervals = {}, [], []
    for (name, part), (result, statistics, remarks) in zip(parts.items(), found, strict=True):
        show_notes(f"group {name!r}: {remark}" for remark in remarks)
        results[name] = result
        summary = BreakpointSummary(result, part, statistics, arguments.level)
        records.append({"group": name} | summary.as_json())
        show_notes([f"group {name!r} has outliers {summary.outliers()}"] if result.outliers else [])
        p_value = "-" if statistics.p_value is None else f"{statistics.p_value:.2g}"
        fits.append(
            [
                name,
                str(len(part.targets)),
                str(len(records[-1]["kinks"])),
                str(len(result.jumps)),
                p_value,
                result.status,
                statistics.remark,
            ]
        )
        own = statistics.rows(result) or [
            [f"{kind} {n}", str(place), "-", "-"]
            for kind in ("kink", "jump")
            for n, place in enumerate(records[-1][f"{kind}s"], 1)
        ]
        intervals += [[name, *row] for row in own]
    try:
        if arguments.plot:
            from cvxrelu.plot import figure

            figure.write(figure.by_group(results, arguments.level), arguments.plot)
        if arguments.segments:
            rows = [{"group": each["group"]} | row for each in records for row in each["segments"]]
            write_segments(arguments.segments, rows)
    finally:
        level = "estimates" if arguments.level is None else f"{100 * arguments.level:g}% intervals"
        text = [
            f"{columns.target_name} against {', '.join(columns.header.column_names)}, by {by}",
            *listing(
                "fits",
                [["group", "rows", "kinks", "jumps", "p of no kink", "status", "assumed"], *fits],
                None,
            ),
            *listing(level, [["group", "", "estimate", "low", "high"], *intervals], None),
            CAVEAT,
        ]
        print(json_text({"groups": records}) if arguments.json else "\n".join(text))
    return max(map(exit_code, results.values()))


def _one_group(
    arguments: argparse.Namespace, name: str, columns: Columns
) -> tuple[BreakpointResult, Statistics, list[str]]:
    """Fit one group. Its warnings are returned as text, because a worker's warnings would be lost."""
    try:
        with notices.quietly():
            result = _fitted(arguments, columns, None)
    except InputError as error:
        raise InputError(f"group {name!r}: ", *error.parts) from error
    remarks = [with_flags(each, vars(arguments)) for each in result.warnings()]
    return result, Statistics.of(result, arguments), remarks
