"""Evaluate a saved network on the rows of a table."""

import argparse
import json
import sys
from typing import Any

import numpy as np

import cvxrelu
from cvxrelu import dates
from cvxrelu.cli.messages import show_notes
from cvxrelu.cli.reading import add_file_arguments, missing_note, read_table
from cvxrelu.cli.reporting import check_outputs
from cvxrelu.core import Result
from cvxrelu.core.header import Category
from cvxrelu.errors import InputError
from cvxrelu.io.csv_output import as_csv
from cvxrelu.io.files import write_bytes
from cvxrelu.io.tables import Table, quoted
from cvxrelu.numerics import Floats


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a result saved with --out")
    add_file_arguments(parser, target=False)
    parser.add_argument("--out", metavar="FILE.csv", help="write to this file, not to standard output")
    parser.add_argument(
        "--refit",
        action=argparse.BooleanOptionalAction,
        help="use the refitted network (default: if the model has one)",
    )


def run(arguments: argparse.Namespace) -> int:
    check_outputs([arguments.out], [arguments.model, arguments.file])
    result, table = cvxrelu.load(arguments.model), read_table(arguments)
    if arguments.refit and result.final_network is result.network:
        raise InputError(f"{arguments.model} holds no refitted network; fit with --refit")
    columns = _input_columns(result, table, arguments.x)
    read = [
        _read_input(table, column, kind, result.data.dates)
        for column, kind in zip(columns, result.data.header.columns, strict=True)
    ]
    inputs, cells = np.column_stack([numbers for numbers, _ in read]), [cells for _, cells in read]
    missing = np.isnan(inputs.sum(axis=1))
    show_notes(
        [*table.notes, f"no prediction for {missing_note(table, missing)}"] if missing.any() else table.notes
    )
    with np.errstate(over="ignore", invalid="ignore"):
        values = result.predict_at_inputs(
            result.data.header.completed(np.nan_to_num(inputs)), arguments.refit
        )
    overflows = ~np.isfinite(values).reshape(len(values), -1).all(axis=1) & ~missing
    if overflows.any():
        line = table.rows[overflows.argmax()][0]
        show_notes([f"no prediction for {overflows.sum()} row(s) at which it overflows, from line {line}"])
        missing |= overflows
    if arguments.json:
        predictions = [
            None if lacks else value for lacks, value in zip(missing, values.tolist(), strict=True)
        ]
        content = json.dumps({"predictions": predictions}).encode() + b"\n"
    else:
        values = np.where(missing[:, None], np.nan, values.reshape(len(values), -1))
        names = (
            [f"prediction {n + 1}" for n in range(values.shape[1])] if values.shape[1] > 1 else ["prediction"]
        )
        if result.settings.loss_kind.joint:
            names = [f"probability of {label}" for label in result.data.classes or range(len(names))]
        # A missing number (NaN, which differs from itself) or date (NaT) is written as an empty cell.
        rows = (
            ["" if cell != cell or cell == "NaT" else cell for cell in row]
            for row in zip(*cells, *values.T.tolist(), strict=True)
        )
        content = as_csv([*(table.names[index] for index in columns), *names], rows)
    if arguments.out:
        write_bytes(arguments.out, content)
    else:
        sys.stdout.write(content.decode())
    return 0


def _read_input(
    table: Table, column: int, kind: Category | int, date_inputs: tuple[int, ...]
) -> tuple[Floats, list[Any]]:
    """Return one column twice: as inputs of the network, with NaN where missing, and as cells to write.

    `kind` is the `Category` that the column had in the fit, or else the index of its input.
    """
    if isinstance(kind, Category):
        labels = table.labels(column)
        numbers = kind.indicators([label or kind.levels[0] for label in labels])
        numbers[[label is None for label in labels]] = np.nan
        return numbers, labels
    numbers = table.column(column, kind in date_inputs)
    return numbers, dates.as_text(numbers) if kind in date_inputs else numbers.tolist()


def _input_columns(result: Result, table: Table, chosen: list[str] | None) -> list[int]:
    """Return the indices of the table's columns that are the model's inputs, in the model's order.

    They are the columns `chosen` with --x, or else those with the names that the fit saw. Failing that, all
    columns are used if their number is right, unless both the fit and the table have names of their own.
    """
    header = result.data.header
    count, names = len(header.columns), header.column_names if header.input_names else None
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
