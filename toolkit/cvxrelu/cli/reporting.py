"""Print the summary of a result, and write the files that the options ask for."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cvxrelu
from cvxrelu.cli.messages import json_text
from cvxrelu.cli.summary import MAX_SHOWN_SEGMENTS, Summary
from cvxrelu.core import Result, Status
from cvxrelu.errors import InputError
from cvxrelu.io.csv_output import as_csv
from cvxrelu.io.files import write_bytes


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that say where a result is written, and how much of it is printed."""
    parser.add_argument("--out", metavar="FILE.json", help="save the result, with the data and the proof")
    parser.add_argument(
        "--model-only", action="store_true", help="leave the data and the proof out of that file"
    )
    parser.add_argument("--plot", metavar="FILE.png", help="save a picture; also .pdf or .svg")
    parser.add_argument(
        "--segments", metavar="FILE.csv", help="write the segments of a fit or its terms with one input"
    )
    parser.add_argument(
        "--all-segments",
        action="store_true",
        help=f"list them all, and not the first {MAX_SHOWN_SEGMENTS}",
    )


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str]) -> None:
    """Refuse an output path that cannot be written, or that is also an input or another output.

    Commands call this before they start to solve. An entry of `outputs` is None if its option was not given.
    """
    taken = [Path("/dev/stdin" if name == "-" else name).resolve() for name in inputs]
    for name in filter(None, outputs):
        path = Path(name).resolve()
        if any(
            path == other or (path.exists() and other.exists() and path.samefile(other)) for other in taken
        ):
            raise InputError(f"{name} is also an input or another output; choose a different name")
        if (
            path.is_dir()
            or not path.parent.is_dir()
            or not os.access(path if path.exists() else path.parent, os.W_OK)
        ):
            raise InputError(f"cannot write {name}: it must name a file in an existing, writable folder")
        taken.append(path)


def check_result_outputs(arguments: argparse.Namespace) -> None:
    """Check the options that `add_output_arguments` added."""
    check_outputs([arguments.out, arguments.plot, arguments.segments], [arguments.file])
    if arguments.model_only and not arguments.out:
        raise InputError("--model-only applies to the file that --out names; give one")
    if arguments.plot:
        from cvxrelu.plot.figure import picture_format

        picture_format(arguments.plot)


def write_segments(path: str, segments: Sequence[dict[str, Any]]) -> None:
    """Write segments as CSV. Their keys become the header, and a cell is empty where one lacks a value."""
    names = list(dict.fromkeys(name for each in segments for name in each))
    rows = ([each.get(name) for name in names] for each in segments)
    write_bytes(path, as_csv(names, rows))


def exit_code(result: Result) -> int:
    """Return 0 if the solve ran to its end and no time limit interrupted a choice of model, and otherwise 1.

    A solve has run to its end if its result is proved, or is the best that a whole local search found.
    """
    return 0 if (result.status.proved or result.status is Status.BEST_FOUND) and not result.cut_short else 1


def report(arguments: argparse.Namespace, summary: Summary[Any]) -> int:
    """Write the files that were asked for, print the summary, and return the exit code.

    The summary is printed even if a file cannot be written, so that the solve is not lost.
    """
    result = summary.result
    try:
        if arguments.out:
            result.save(arguments.out, data=not arguments.model_only)
        if arguments.plot:
            cvxrelu.plot.save(result, arguments.plot, level=getattr(arguments, "level", None))
        if arguments.segments:
            figures = summary.figures(result.final_network)
            segments = figures["segments"] or [
                {"input": term["inputs"][0]} | row
                for term in figures.get("terms", [])
                for row in term.get("segments", [])
            ]
            if not segments:
                raise InputError("--segments needs one input, or terms of one input; see --interactions")
            write_segments(arguments.segments, segments)
    finally:
        print(json_text(summary.as_json()) if arguments.json else summary.as_text(arguments.all_segments))
    return exit_code(result)
