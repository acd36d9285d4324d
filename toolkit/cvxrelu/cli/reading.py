"""The options that say how to read a data file, and the columns that a command takes from it."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cvxrelu import dates
from cvxrelu.cli.choosing_columns import column_roles
from cvxrelu.cli.messages import show_notes
from cvxrelu.core import Header
from cvxrelu.core.data import SEVERAL_LIMITS
from cvxrelu.core.header import Category
from cvxrelu.errors import InputError
from cvxrelu.io import suspect_values
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.labels import Classes, sorted_labels
from cvxrelu.io.tables import NO_DATE_FORMAT, Table, quoted
from cvxrelu.numerics import Floats, Mask

if TYPE_CHECKING:
    import pandas as pd


def add_file_arguments(parser: argparse.ArgumentParser, target: bool = True) -> None:
    """Add the data file and the options for its columns and format. Without `target` there is no --y."""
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
    group.add_argument(
        "--keep",
        metavar="NUMBER",
        type=float,
        action="append",
        default=[],
        help="a real value, such as -999, that looks like such a mark",
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--delimiter", metavar="CHAR", help="between cells: a character, tab or space")
    group.add_argument("--dayfirst", action=switch, help="whether 01/02/2024 is the first of February")
    group.add_argument(
        "--date-format",
        metavar="FORMAT",
        help="of an input that holds dates, such as %%y%%m%%d; or serial, or none",
    )
    group.add_argument("--skip-rows", type=int, default=0, metavar="N", help="lines to pass over at the top")
    group.add_argument("--header", action=switch, help="whether the first row holds names")
    group.add_argument("--sheet", help="of a workbook, by name or number from 1")
    group.add_argument("--encoding", help="of a text file, such as cp1250")


def read_table(arguments: argparse.Namespace, check: Callable[[Table], object] | None = None) -> Table:
    """Read the data file as the options say. `check` may refuse a long file from a preview of it."""
    if not 0 <= arguments.skip_rows < 10**9:
        raise InputError(f"--skip-rows must not be negative or huge, got {arguments.skip_rows}")
    options = {each.name: getattr(arguments, each.name) for each in fields(Dialect)}
    options |= {"na": tuple(arguments.na), "keep": tuple(arguments.keep)}
    return Table.read(arguments.file, Dialect(**options), check)


def missing_note(table: Table, missing: Mask) -> str:
    """Return a phrase that counts the rows with a missing value, and gives the first few line numbers."""
    lines = [str(table.rows[row][0]) for row in np.flatnonzero(missing)[:8]]
    return f"{missing.sum()} row(s) with a missing value, on line(s) {', '.join(lines)}" + (
        ", ..." if missing.sum() > 8 else ""
    )


@dataclass(frozen=True)
class Columns:
    """The data that a command takes from a file, without the rows in which a value is missing.

    `lines` holds the line number of each row that is kept, and `missing` counts the rows that are not. The
    last `added` columns of the `header` come from --covariate or --categorical. `groups` holds each row's
    labels in the columns that --by names. `sizes` holds the column of --exposure or --trials under that name.
    If y is a column of labels, `targets` holds their indices in `classes`.
    """

    inputs: Floats
    targets: Floats
    weights: Floats | None
    header: Header
    target_name: str
    lines: list[int]
    missing: int
    added: int = 0
    groups: list[tuple[str, ...]] | None = None
    sizes: dict[str, Floats] = field(default_factory=dict)
    classes: tuple[str, ...] | None = None

    @classmethod
    def read(cls, arguments: argparse.Namespace, weights: str | None = None) -> Self:
        """Read the columns that the options name, or else the likely ones."""
        table = read_table(arguments, partial(cls._refuse_too_many_rows, arguments, weights))
        columns = cls._from_table(table, arguments, weights)
        show_notes(table.notes)
        return columns

    def require_one_input(self, task: str) -> None:
        """Raise `InputError`, naming the `task`, if x has several columns. Added columns do not count."""
        if len(names := self.header.column_names) - self.added > 1:
            among = quoted(names[: len(names) - self.added])
            raise InputError(f"{task} takes one input; choose among {among} with --x")

    def take(self, rows: Mask) -> Self:
        """Return the rows that a mask selects."""
        return replace(
            self,
            inputs=self.inputs[rows],
            targets=self.targets[rows],
            weights=None if self.weights is None else self.weights[rows],
            lines=list(compress(self.lines, rows)),
            missing=0,
            sizes={name: column[rows] for name, column in self.sizes.items()},
        )

    def frame(self) -> "pd.DataFrame":
        """Return the inputs as a DataFrame with the file's column names, dates and labels."""
        import pandas as pd

        def column(kind: Category | int) -> Any:
            if isinstance(kind, Category):
                codes = kind.codes(self.inputs).astype(int).tolist()
                return pd.Categorical.from_codes(codes, pd.Index(kind.levels))
            return dates.as_dates(self.inputs[:, kind]) if kind in self.header.dates else self.inputs[:, kind]

        return pd.DataFrame(dict(enumerate(map(column, self.header.columns)))).set_axis(
            self.header.column_names, axis=1
        )

    @classmethod
    def _refuse_too_many_rows(
        cls, arguments: argparse.Namespace, weights: str | None, preview: Table
    ) -> None:
        """Refuse a file whose preview shows that it has far too many rows for a fit with several inputs.

        The preview only estimates the number of rows, so a file near the limit is left for the fit to judge.
        """
        try:
            columns = cls._from_table(preview, arguments, weights)
        except InputError:
            return
        rows = preview.sheet.stride * np.count_nonzero(
            columns.lines if columns.weights is None else columns.weights
        )
        if columns.header.count > 1 and rows > 1.25 * (limit := SEVERAL_LIMITS["rows"]):
            raise InputError(
                f"{preview.source} has about {float(f'{rows:.2g}'):,.0f} rows, and with several inputs "
                f"the limit is {limit:,}; choose one of {quoted(columns.header.column_names)} with --x"
            )

    @classmethod
    def _from_table(cls, table: Table, arguments: argparse.Namespace, weights: str | None) -> Self:
        """Parse the columns that the command uses, and add any doubts about them to the table's notes."""
        roles = column_roles(table, arguments, weights)
        labels = {column: table.labels(column) for column in roles.categorical + roles.by}
        values, dated = _read_inputs(
            table, [column for column in roles.inputs if column not in roles.categorical]
        )
        if roles.target_has_labels:
            labels[roles.target] = table.labels(roles.target)
        else:
            values[roles.target] = table.column(roles.target)
        values |= {column: table.column(column) for column in roles.amounts.values() if column not in values}
        missing = _incomplete_rows(table, values, labels)
        numbers = {column: part[~missing] for column, part in values.items()}
        present = {
            column: [each or "" for each in compress(part, ~missing)] for column, part in labels.items()
        }
        classes = Classes.of(present.pop(roles.target)) if roles.target_has_labels else None
        target_name = table.names[roles.target]
        if classes:
            table.notes.append(_classes_note(table, target_name, classes, arguments.loss))
        for column, names in present.items():
            table.notes.extend(
                f"column {table.names[column]!r} {doubt}" for doubt in suspect_values.alike_labels(set(names))
            )
        header, parts = Header(0), []
        for column in roles.inputs:
            if column in roles.categorical:
                header = header.with_category(table.names[column], sorted_labels(present[column]))
                parts.append(header.categories[-1].indicators(present[column]))
            else:
                header = header.with_input(table.names[column], column in dated)
                parts.append(numbers[column])
        amounts = {name: numbers[column] for name, column in roles.amounts.items()}
        return cls(
            inputs=np.column_stack(parts),
            targets=classes.numbers if classes else numbers[roles.target],
            weights=amounts.pop("weights", None),
            header=header,
            target_name=classes.target_name(target_name) if classes else target_name,
            lines=[line for line, _ in compress(table.rows, ~missing)],
            missing=int(missing.sum()),
            added=roles.n_added,
            groups=list(zip(*(present[column] for column in roles.by), strict=True)) or None,
            sizes=amounts,
            classes=classes.names if classes else None,
        )


def _read_inputs(table: Table, inputs: list[int]) -> tuple[dict[int, Floats], list[int]]:
    """Return the values of the inputs by column, and the columns that hold dates.

    --date-format applies only to the first input that matches it.
    """
    formatted = next(filter(table.has_format, inputs), None)
    if table.dialect.date_format not in (None, NO_DATE_FORMAT) and formatted is None:
        raise InputError(f"no input of {table.source} has the --date-format {table.dialect.date_format}")
    if formatted is not None and len(inputs) > 1:
        table.notes.append(f"applied --date-format to {table.names[formatted]!r} alone")
    read = {n: (table.column(n, dates=True), True) if n == formatted else table.input(n) for n in inputs}
    return {n: values for n, (values, _) in read.items()}, [n for n, (_, dated) in read.items() if dated]


def _classes_note(table: Table, name: str, classes: Classes, loss: str) -> str:
    """Return a note on how the classes are numbered, or raise `InputError` if the loss cannot take that many."""
    if len(classes.names) < 2 or (len(classes.names) > 2 and loss != "softmax"):
        advice = "; for more, give --loss softmax" if len(classes.names) > 2 else ""
        raise InputError(
            f"column {name!r} of {table.source} has the label(s) {quoted(classes.names)}, "
            f"and the {loss} loss needs two{advice}"
        )
    numbered = ", ".join(f"{number} for {label!r}" for number, label in enumerate(classes.names))
    return f"the classes of {name!r} are {numbered}"


def _incomplete_rows(table: Table, values: dict[int, Floats], labels: dict[int, list[str | None]]) -> Mask:
    """Return a mask of the rows that lack a value, and add a note on them.

    `values` holds the columns of numbers, and `labels` the others. If most rows are lost, the note or error
    names the column with the most missing values.
    """
    gaps = np.column_stack(
        [*map(np.isnan, values.values()), *([each is None for each in part] for part in labels.values())]
    )
    missing, counts = np.asarray(gaps.any(axis=1)), gaps.sum(axis=0)
    names = [table.names[column] for column in (*values, *labels)]
    worst = names[counts.argmax()]
    if counts.max() == len(gaps):
        raise InputError(f"column {worst!r} of {table.source} is empty; choose others with --x and --y")
    if missing.all():
        raise InputError(f"every row of {table.source} lacks a value in {quoted(names)}")
    if missing.any():
        table.notes.append(f"left out {missing_note(table, missing)}")
    if missing.mean() > 0.5:
        table.notes.append(
            f"most rows are lost: only {(~missing).sum()} of {len(gaps)} are used, and column {worst!r} "
            f"has no value in {counts.max()}; --x and --y choose other columns"
        )
    return missing
