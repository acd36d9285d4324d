"""Which columns are the inputs and the target, where the options leave that open."""

import argparse
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cvxrelu.errors import InputError
from cvxrelu.io.cells import Kind
from cvxrelu.io.sheet import MAX_COLUMNS
from cvxrelu.io.tables import Table, quoted


def chosen_columns(table: Table, arguments: argparse.Namespace, taken: list[int]) -> tuple[list[int], int]:
    """Return the inputs and the target, and add notes on what was assumed. Columns that are `taken` are neither."""
    inputs = [table.find(column) for column in arguments.x or []]
    target = None if arguments.y is None else table.find(arguments.y)
    if target in inputs:
        raise InputError(f"column {table.names[target or 0]!r} cannot be both x and y")
    if inputs and target is not None:
        return inputs, target
    if table.years_across:
        raise InputError(
            f"in {table.source} the years run across, one to a column. Transpose it so that each row is one year, or "
            "to fit one year against another give --x and --y"
        )
    table.require_values(set(range(MAX_COLUMNS)) - table.sheet.hidden_columns)
    others = [index for index in range(len(table.names)) if index not in (*inputs, *taken, target)]
    wanted = (not inputs) + (target is None)
    usable = _usable(table, others, wanted)
    target = _default_target(table, usable, wanted) if target is None else target
    inputs = inputs or [index for index in usable if index != target]
    # JSON does not name the columns, and with more than two the choice is a guess.
    if arguments.y is None and (len(table.names) > len(taken) + 2 or arguments.json):
        against = quoted([table.names[index] for index in inputs])
        table.notes.insert(
            0, f"took {table.names[target]!r} for y and {against} for x; --y and --x choose others"
        )
    if arguments.x is None and len(inputs) > max(len(table.rows), 3):
        table.notes.append(
            "there are more inputs than rows; if each series runs across the table, transpose it"
        )
    return inputs, target


def _usable(table: Table, others: list[int], wanted: int) -> list[int]:
    """Return at least so many of these columns, as far as possible visible ones of numbers or dates."""
    hidden = [index for index in others if index in table.sheet.hidden_columns]
    visible = [index for index in others if index not in hidden]
    usable = [index for index in visible if table.kinds[index] in (Kind.NUMBER, Kind.DATE)]
    if len(usable) > wanted and usable[0] == 0 and _counts_rows(table):
        usable.pop(0)
    named = [n for n in visible if table.kinds[n] is not Kind.MISSING or any(row[n] for row in table.headers)]
    if len(usable) < wanted:  # reading the others says what is wrong with them
        worded = [index for index in visible if index in usable or table.kinds[index] is Kind.WORD]
        usable = worded if len(worded) >= wanted else named
    if len(usable) < wanted:
        shown = quoted(
            table.names
        ) + f", of which it hides {quoted([table.names[n] for n in hidden])}" * bool(hidden)
        raise InputError(f"{table.source} needs a column for x and another for y; it has {shown}")
    for kind, columns in (("", [index for index in named if index not in usable]), ("hidden ", hidden)):
        if columns:
            table.notes.append(f"passed over the {kind}column(s) {quoted([table.names[n] for n in columns])}")
    return usable


def _default_target(table: Table, usable: list[int], wanted: int) -> int:
    """Return the last column of numbers that varies, and take those after it out of `usable`."""
    while True:
        last = ([index for index in usable if table.kinds[index] is not Kind.DATE] or usable)[-1]
        if not _is_constant(table, last):
            return last
        if len(usable) <= wanted:
            raise InputError(f"column {table.names[last]!r} is constant; to fit it even so, name it with --y")
        usable.remove(last)
        table.notes.append(f"passed over the column {table.names[last]!r}, which is constant")


def _is_constant(table: Table, column: int) -> bool:
    """Whether it has several values, all equal. The first rows settle that for most columns."""
    with suppress(InputError):
        for part in (replace(table, rows=table.rows[:100]), table):
            values = part.column(column)
            values = values[~np.isnan(values)]
            if (values != values[:1]).any():
                return False
        return len(values) > 1
    return False


def _counts_rows(table: Table) -> bool:
    """Whether the first column holds row numbers without a name, as pandas and R write them."""
    unnamed = table.has_header and table.headers[0][0] in ("", "Unnamed: 0")
    return unnamed and all(cells[0].strip().isdigit() for _, cells in table.rows[:50])
