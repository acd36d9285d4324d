"""The options that say how to read a data file, and the columns that a command takes from it."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cvxrelu import dates
from cvxrelu.cli.choosing_columns import chosen_columns
from cvxrelu.cli.messages import show_notes
from cvxrelu.core import Header
from cvxrelu.core.data import SEVERAL_LIMITS
from cvxrelu.core.header import Category
from cvxrelu.errors import InputError
from cvxrelu.io import suspect_values
from cvxrelu.io.cells import Kind
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.tables import Table, quoted
from cvxrelu.numerics import Floats, Mask

if TYPE_CHECKING:
    import pandas as pd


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


def read_table(arguments: argparse.Namespace, check: Callable[[Table], object] | None = None) -> Table:
    """Read the file as the options say."""
    if not 0 <= arguments.skip_rows < 10**9:
        raise InputError(f"--skip-rows must not be negative or huge, got {arguments.skip_rows}")
    options = {field.name: getattr(arguments, field.name) for field in fields(Dialect)}
    options["na"] = tuple(arguments.na)
    return Table.read(arguments.file, Dialect(**options), check)


def missing_note(table: Table, missing: Mask) -> str:
    """Say which rows lack a value."""
    lines = [str(table.rows[row][0]) for row in np.flatnonzero(missing)[:8]]
    return f"{missing.sum()} row(s) with a missing value, on line(s) {', '.join(lines)}" + ", ..." * int(
        missing.sum() > 8
    )


@dataclass(frozen=True)
class Columns:
    """The rows of a file in which no value is missing. `lines` holds their numbers.

    The last `added` of the caller's columns are those that an option adds to x. `groups` has each row's label for --by.
    """

    inputs: Floats
    targets: Floats
    weights: Floats | None
    header: Header
    target_name: str
    lines: list[int]
    missing: int
    added: int = 0
    groups: list[str] | None = None

    @classmethod
    def read(cls, arguments: argparse.Namespace, weights: str | None = None) -> Self:
        """Read the columns that the options name, or else the likely ones."""
        table = read_table(arguments, partial(cls._refuse_too_many, arguments, weights))
        columns = cls._of(table, arguments, weights)
        show_notes(table.notes)
        return columns

    def require_one_input(self, task: str) -> None:
        if len(names := self.header.column_names) - self.added > 1:
            among = quoted(names[: len(names) - self.added])
            raise InputError(f"{task} takes one input; choose among {among} with --x")

    def take(self, rows: Mask) -> Self:
        """Return some of the rows."""
        weights, lines = (
            None if self.weights is None else self.weights[rows],
            list(compress(self.lines, rows)),
        )
        return replace(
            self,
            inputs=self.inputs[rows],
            targets=self.targets[rows],
            weights=weights,
            lines=lines,
            missing=0,
        )

    def frame(self) -> "pd.DataFrame":
        """Return the inputs as the caller's columns, with their names, dates and labels."""
        import pandas as pd

        def column(kind: Category | int) -> Any:
            if isinstance(kind, Category):
                codes = self.inputs[:, kind.inputs] @ np.arange(1, len(kind.levels))
                return pd.Categorical.from_codes(codes.astype(int).tolist(), pd.Index(kind.levels))
            return dates.as_dates(self.inputs[:, kind]) if kind in self.header.dates else self.inputs[:, kind]

        return pd.DataFrame(dict(enumerate(map(column, self.header.columns)))).set_axis(
            self.header.column_names, axis=1
        )

    @classmethod
    def _refuse_too_many(cls, arguments: argparse.Namespace, weights: str | None, preview: Table) -> None:
        """Refuse what is clearly past the limit for several inputs. Closer to it, the fit counts the rows."""
        try:
            columns = cls._of(preview, arguments, weights)
        except InputError:
            return
        rows = preview.sheet.stride * np.count_nonzero(
            columns.lines if columns.weights is None else columns.weights
        )
        if columns.header.count > 1 and rows > 1.25 * (limit := SEVERAL_LIMITS["rows"]):
            raise InputError(
                f"{preview.source} has about {float(f'{rows:.2g}'):,.0f} rows, and with several inputs the limit is "
                f"{limit:,}; choose one of {quoted(columns.header.column_names)} with --x"
            )

    @classmethod
    def _of(cls, table: Table, arguments: argparse.Namespace, weights: str | None) -> Self:
        weighting = [] if weights is None else [table.find(weights)]
        coded, covariates = (
            [table.find(name) for name in getattr(arguments, key, [])] for key in ("categorical", "covariate")
        )
        by = [table.find(arguments.by)] if getattr(arguments, "by", None) else []
        chosen, target = chosen_columns(table, arguments, weighting + coded + covariates + by)
        for column in {target, *(chosen if "covariate" in arguments else ())} & {*coded, *covariates, *by}:
            raise InputError(f"column {table.names[column]!r} is given two roles")
        added = [column for column in dict.fromkeys(covariates + coded) if column not in chosen]
        if "covariate" in arguments:
            coded += [column for column in added if table.kinds[column] is Kind.WORD]
        elif "categorical" in arguments and len(chosen + added) > 1:
            coded += [column for column in chosen if table.kinds[column] is Kind.WORD]
        chosen += added
        inputs = [column for column in chosen if column not in coded]
        labels = {column: table.labels(column) for column in coded + by}
        formatted = next(filter(table.has_format, inputs), None)
        if arguments.date_format and formatted is None:
            raise InputError(f"no input of {table.source} has the --date-format {arguments.date_format}")
        if formatted is not None and len(inputs) > 1:
            table.notes.append(f"applied --date-format to {table.names[formatted]!r} alone")
        dated = [column for column in inputs if column == formatted or table.kinds[column] is Kind.DATE]
        used = [*inputs, target, *weighting]
        values = np.column_stack([table.column(column, column in dated) for column in used])
        for column, part in zip(used, values.T, strict=True):
            name = table.names[column]
            found = (
                []
                if column in dated
                else suspect_values.sentinel(part)
                + suspect_values.disguised_dates(name, part) * (column in inputs)
            )
            table.notes.extend(f"column {name!r} {doubt}" for doubt in found)
        gaps = np.column_stack(
            [np.isnan(values), *([each is None for each in part] for part in labels.values())]
        )
        missing = _incomplete(table, [*used, *labels], gaps)
        numbers, header, parts = dict(zip(used, values[~missing].T, strict=True)), Header(0), []
        present = {
            column: [each or "" for each in compress(part, ~missing)] for column, part in labels.items()
        }
        for column, names in present.items():
            table.notes.extend(
                f"column {table.names[column]!r} {doubt}" for doubt in suspect_values.alike_labels(set(names))
            )
        for column in chosen:
            if column in coded:
                header = header.with_category(table.names[column], in_order(set(present[column])))
                parts.append(header.categories[-1].indicators(present[column]))
            else:
                header = header.with_input(table.names[column], column in dated)
                parts.append(numbers[column])
        return cls(
            np.column_stack(parts),
            numbers[target],
            numbers[weighting[0]] if weighting else None,
            header,
            table.names[target],
            [line for line, _ in compress(table.rows, ~missing)],
            int(missing.sum()),
            len(added),
            present[by[0]] if by else None,
        )


def in_order(labels: set[str]) -> list[str]:
    """Sort labels, by their values if they are numbers."""
    try:
        return sorted(sorted(labels), key=float)
    except ValueError:
        return sorted(labels)


def _incomplete(table: Table, used: list[int], gaps: Mask) -> Mask:
    """Mark the rows that lack a value. Where that is most of them, name the column that is most to blame."""
    missing, counts = np.asarray(gaps.any(axis=1)), gaps.sum(axis=0)
    worst = table.names[used[counts.argmax()]]
    if counts.max() == len(gaps):
        raise InputError(f"column {worst!r} of {table.source} is empty; choose others with --x and --y")
    if missing.all():
        raise InputError(
            f"every row of {table.source} lacks a value in {quoted([table.names[n] for n in used])}"
        )
    if missing.any():
        table.notes.append(f"left out {missing_note(table, missing)}")
    if missing.mean() > 0.5:
        table.notes.append(
            f"most rows are lost: only {(~missing).sum()} of {len(gaps)} are used, and column {worst!r} has no "
            f"value in {counts.max()}; --x and --y choose other columns"
        )
    return missing
