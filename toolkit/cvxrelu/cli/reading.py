"""The options that say how to read a data file, and the columns that a command takes from it."""

import argparse
import re
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from cvxrelu.cli.messages import show_notes
from cvxrelu.errors import InputError
from cvxrelu.io.cells import Kind
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.tables import Table, quoted
from cvxrelu.numerics import Floats, Mask

_DATES_AS_NUMBERS = {"serial": (20_000, 80_000), "%Y%m%d": (19_000_000, 21_000_000)}
_DATE_NAME = re.compile("date|datum|day|time", re.IGNORECASE)


def add_file_arguments(parser: argparse.ArgumentParser, target: bool = True) -> None:
    """Add the data file, its columns and how it was saved."""
    parser.add_argument("file", metavar="FILE", help="a table as text, .xlsx or .npy; - is standard input")
    parser.add_argument("--json", action="store_true", help="print JSON")
    group, switch = parser.add_argument_group("the file"), argparse.BooleanOptionalAction
    usual = "all others that hold numbers or dates" if target else "as in the fit"
    group.add_argument(
        "--x", metavar="COL", action="append", help=f"an input, by name or number from 1 (default: {usual})"
    )
    if target:
        group.add_argument("--y", metavar="COL", help="the target (default: the last column of numbers)")
    group.add_argument(
        "--na", metavar="MARK", action="append", default=[], help="a mark for no value, such as -99.99"
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--delimiter", metavar="CHAR", help="between cells: a character, tab or space")
    group.add_argument("--dayfirst", action=switch, help="whether 01/02/2024 is the first of February")
    group.add_argument(
        "--date-format", metavar="FORMAT", help="of an input that holds dates, such as %%y%%m%%d, or serial"
    )
    group.add_argument("--skip-rows", type=int, default=0, metavar="N", help="lines to pass over at the top")
    group.add_argument("--header", action=switch, help="whether the first row holds names")
    group.add_argument("--sheet", help="of a workbook, by name or number from 1")
    group.add_argument("--encoding", help="of a text file, such as cp1250")


def read_table(arguments: argparse.Namespace) -> Table:
    """Read the file as the options say."""
    if not 0 <= arguments.skip_rows < 10**9:
        raise InputError(f"--skip-rows must not be negative or huge, got {arguments.skip_rows}")
    options = {field.name: getattr(arguments, field.name) for field in fields(Dialect)}
    options["na"] = tuple(arguments.na)
    return Table.read(arguments.file, Dialect(**options))


def missing_note(table: Table, missing: Mask) -> str:
    """Say which rows lack a value."""
    lines = [str(table.rows[row][0]) for row in np.flatnonzero(missing)[:8]]
    return f"{missing.sum()} row(s) with a missing value, on line(s) {', '.join(lines)}" + ", ..." * int(
        missing.sum() > 8
    )


@dataclass(frozen=True)
class Columns:
    """The rows of a file in which no value is missing. `lines` holds their numbers, and `dates` the dated inputs."""

    inputs: Floats
    targets: Floats
    weights: Floats | None
    input_names: tuple[str, ...]
    target_name: str
    dates: tuple[int, ...]
    lines: list[int]
    missing: int

    @classmethod
    def read(cls, arguments: argparse.Namespace, weights: str | None = None) -> Self:
        """Read the columns that the options name, or else the likely ones."""
        table = read_table(arguments)
        weighting = [] if weights is None else [table.find(weights)]
        inputs, target = _chosen(table, arguments, weighting)
        formatted = next(filter(table.has_format, inputs), None)
        if arguments.date_format and formatted is None:
            raise InputError(f"no input of {table.source} has the --date-format {arguments.date_format}")
        if formatted is not None and len(inputs) > 1:
            table.notes.append(f"applied --date-format to {table.names[formatted]!r} alone")
        dated = [column == formatted or table.kinds[column] is Kind.DATE for column in inputs]
        parts = [table.column(column, is_date) for column, is_date in zip(inputs, dated, strict=True)]
        values = np.column_stack([*parts, *map(table.column, (target, *weighting))])
        for column, part, is_date in zip(inputs, parts, dated, strict=True):
            for form, (low, high) in _DATES_AS_NUMBERS.items():
                if (
                    not is_date
                    and _DATE_NAME.search(table.names[column])
                    and low < np.nanmax(part, initial=low) < high
                ):
                    table.notes.append(
                        f"read {table.names[column]!r} as numbers; for dates give --date-format {form}"
                    )
        if arguments.json and arguments.y is None and not arguments.x:  # the JSON does not name the columns
            table.notes.append(f"took {table.names[target]!r} for y; --y chooses another")
        missing = np.isnan(values).any(axis=1)
        if missing.all():
            raise InputError(
                f"every row of {table.source} lacks a value in {quoted([table.names[n] for n in (*inputs, target)])}"
            )
        show_notes(table.notes + [f"left out {missing_note(table, missing)}"] * bool(missing.any()))
        values, count = values[~missing], len(inputs)
        return cls(
            values[:, :count],
            values[:, count],
            values[:, -1] if weighting else None,
            tuple(table.names[index] for index in inputs),
            table.names[target],
            tuple(np.flatnonzero(dated).tolist()),
            [line for (line, _), lacks in zip(table.rows, missing, strict=True) if not lacks],
            int(missing.sum()),
        )


def _chosen(table: Table, arguments: argparse.Namespace, taken: list[int]) -> tuple[list[int], int]:
    inputs = [table.find(column) for column in arguments.x or []]
    target = None if arguments.y is None else table.find(arguments.y)
    if target in inputs:
        raise InputError(f"column {table.names[target or 0]!r} cannot be both x and y")
    others = [index for index in range(len(table.names)) if index not in (*inputs, *taken, target)]
    usable = [index for index in others if table.kinds[index] in (Kind.NUMBER, Kind.DATE)]
    wanted = (not inputs) + (target is None)
    if len(usable) > wanted and usable[0] == 0 and _counts_rows(table):
        usable.pop(0)
    if len(usable) < wanted:  # reading the others says what is wrong with them
        usable = [index for index in others if index in usable or table.kinds[index] is Kind.WORD] or others
    if len(usable) < wanted:
        raise InputError(
            f"{table.source} needs a column for x and another for y; it has {quoted(table.names)}"
        )
    if target is None:
        target = ([index for index in usable if table.kinds[index] is not Kind.DATE] or usable)[-1]
    blank = [n for n in others if table.kinds[n] is Kind.MISSING and not any(row[n] for row in table.headers)]
    unused = [table.names[index] for index in others if index not in usable + blank]
    if unused and wanted:
        table.notes.append(f"passed over the column(s) {quoted(unused)}")
    return inputs or [index for index in usable if index != target], target


def _counts_rows(table: Table) -> bool:
    """Whether the first column holds row numbers without a name, as pandas and R write them."""
    unnamed = table.has_header and table.headers[0][0] in ("", "Unnamed: 0")
    return unnamed and all(cells[0].strip().isdigit() for _, cells in table.rows[:50])
