"""Evaluate a saved network on the rows of a CSV file."""

import argparse
import json
import sys

import numpy as np

from cvxrelu.cli.shared import check_outputs
from cvxrelu.errors import InputError
from cvxrelu.io.files import write_bytes
from cvxrelu.io.tables import Table, as_csv, quoted
from cvxrelu.result import Result, load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a result saved with --out")
    parser.add_argument("file", metavar="FILE", help="a CSV file")
    parser.add_argument(
        "--x",
        metavar="COL",
        action="append",
        help="an input column, by name or number from 1 (default: as in the fit)",
    )
    parser.add_argument("--out", metavar="FILE.csv", help="write to this file, not to standard output")
    parser.add_argument("--json", action="store_true", help="write JSON, not CSV")


def run(arguments: argparse.Namespace) -> int:
    check_outputs([arguments.out], [arguments.model, arguments.file])
    result, table = load(arguments.model), Table.read(arguments.file)
    columns = _input_columns(result, table, arguments.x)
    inputs = table.numbers(columns)
    predictions = result.network(inputs)
    outputs = (
        ["prediction"]
        if predictions.ndim == 1
        else [f"prediction {n + 1}" for n in range(predictions.shape[1])]
    )
    if arguments.json:
        content = json.dumps({"predictions": predictions.tolist()}).encode() + b"\n"
    else:
        content = as_csv(
            [*(table.names[index] for index in columns), *outputs], np.column_stack([inputs, predictions])
        )
    if arguments.out:
        write_bytes(arguments.out, content)
    else:
        sys.stdout.write(content.decode())
    return 0


def _input_columns(result: Result, table: Table, chosen: list[str] | None) -> list[int]:
    """Take the columns chosen, else those named as in the fit, else all if their number leaves no doubt."""
    count, names = result.network.n_inputs, result.data.input_names
    if chosen:
        if len(chosen) != count:
            raise InputError(f"the model takes {count} input(s), but --x names {len(chosen)}")
        return [table.find(column) for column in chosen]
    if names and {name.casefold() for name in names} <= {name.casefold() for name in table.names}:
        return [table.find(name) for name in names]
    if len(table.names) == count and not (names and table.has_header and not names[0].startswith("column ")):
        return list(range(count))
    wanted = quoted(names) if names else f"{count} input(s)"
    raise InputError(
        f"the model was fitted on {wanted}, and {table.source} has {quoted(table.names)}; choose with --x"
    )
