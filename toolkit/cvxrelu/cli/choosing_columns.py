"""Decide the role of each column of a table, from the options or, where they are silent, from its content."""

import argparse
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxrelu import losses
from cvxrelu.core.header import MAX_LEVELS
from cvxrelu.errors import InputError
from cvxrelu.io import period_codes
from cvxrelu.io.cells import VALUE_KINDS, Kind
from cvxrelu.io.sheet import MAX_COLUMNS
from cvxrelu.io.tables import NO_DATE_FORMAT, Table, quoted


class Roles(NamedTuple):
    """The indices of the columns that a command uses, by role.

    The last `n_added` of the `inputs` come from --covariate or --categorical. `categorical` lists the inputs
    that hold labels. `amounts` maps "weights", "exposure" and "trials" to their columns, where those are
    given. `by` lists the columns that split the rows into groups. `target_has_labels` says that y holds the
    names of classes.
    """

    inputs: list[int]
    n_added: int
    categorical: list[int]
    target: int
    amounts: dict[str, int]
    by: list[int]
    target_has_labels: bool


def column_roles(table: Table, arguments: argparse.Namespace, weights: str | None) -> Roles:
    """Return the roles of the columns. `weights` names the column of sample weights, if there is one."""
    named = {"weights": weights} | {key: getattr(arguments, key, None) for key in ("exposure", "trials")}
    amounts = {key: table.find(name) for key, name in named.items() if name is not None}
    categorical, covariates = (
        [table.find(name) for name in getattr(arguments, key, [])] for key in ("categorical", "covariate")
    )
    by = list(dict.fromkeys(map(table.find, getattr(arguments, "by", None) or [])))
    x, target = _x_and_y(table, arguments, [*amounts.values(), *categorical, *covariates, *by])
    # A command with covariates fits a curve along x, so x must hold numbers or dates and have no other role.
    x_is_axis = "covariate" in arguments
    sizes = [column for key, column in amounts.items() if key != "weights"]
    for column in {target, *(x if x_is_axis else ())} & {*categorical, *covariates, *by, *sizes}:
        raise InputError(f"column {table.names[column]!r} is given two roles")
    added = [column for column in dict.fromkeys(covariates + categorical) if column not in x]
    # A column of words counts as categorical without being declared so, unless it is the only input.
    x_may_hold_labels = (
        ("categorical" in arguments or _has_terms(arguments)) and not x_is_axis and len(x + added) > 1
    )
    categorical += [n for n in (x + added if x_may_hold_labels else added) if table.kinds[n] is Kind.WORD]
    return Roles(
        x + added, len(added), categorical, target, amounts, by, _has_classes(table, arguments, target)
    )


def _has_terms(arguments: argparse.Namespace) -> bool:
    """Return whether the options ask for a sum of terms, in which a column of labels is a factor."""
    return getattr(arguments, "interactions", None) is not None or bool(getattr(arguments, "group", None))


def _classifies(arguments: argparse.Namespace) -> bool:
    """Return whether the options ask for a loss whose targets are labels."""
    loss = getattr(arguments, "loss", None)
    return bool(loss and losses.kind_of(loss).classifies and not getattr(arguments, "trials", None))


def _has_classes(table: Table, arguments: argparse.Namespace, target: int) -> bool:
    """Return whether y holds the names of classes. Raise `InputError` if it does and the loss takes numbers."""
    if table.kinds[target] is not Kind.WORD:
        return False
    if not _classifies(arguments) and "loss" in arguments and _is_factor(table, target):
        labels = sorted(set(filter(None, table.labels(target))))
        raise InputError(
            f"column {table.names[target]!r} holds the labels {quoted(labels)}; to predict them, give "
            f"--loss {'logistic' if len(labels) == 2 else 'softmax'}"
        )
    return _classifies(arguments)


def _is_factor(table: Table, column: int) -> bool:
    """Return whether a column holds labels that divide the rows into groups.

    A column of names or identifiers does not, since its labels hardly repeat. Nor does one of remarks, which most
    rows lack.
    """
    if table.kinds[column] is not Kind.WORD:
        return False
    labels = list(filter(None, table.labels(column)))
    return 2 * len(labels) > len(table.rows) and 2 <= len(set(labels)) <= min(MAX_LEVELS, len(labels) / 2)


def _x_and_y(table: Table, arguments: argparse.Namespace, taken: list[int]) -> tuple[list[int], int]:
    """Return the indices of the inputs and of the target, and add what was assumed to the table's notes.

    Columns that are `taken` have another role, and are not chosen by default.
    """
    inputs = [table.find(column) for column in arguments.x or []]
    target = None if arguments.y is None else table.find(arguments.y)
    if target in inputs:
        raise InputError(f"column {table.names[target or 0]!r} cannot be both x and y")
    if inputs and target is not None:
        return inputs, target
    if table.years_across:
        raise InputError(
            f"in {table.source} the years run across, one to a column. Transpose it so that each row is "
            "one year, or to fit one year against another give --x and --y"
        )
    table.require_values(set(range(MAX_COLUMNS)) - table.sheet.hidden_columns)
    others = [index for index in range(len(table.names)) if index not in (*inputs, *taken, target)]
    if target is None and _classifies(arguments):
        target = _column_of_classes(table, others)
        others = [index for index in others if index != target]
    n_needed = (not inputs) + (target is None)
    factors = [n for n in others if _is_factor(table, n)] if _has_terms(arguments) and not inputs else []
    usable = _usable_columns(table, others, n_needed, factors)
    target = _default_target(table, usable, n_needed, factors) if target is None else target
    inputs = inputs or [index for index in usable if index != target]
    # The choice gets a note if it was a guess among more than two columns, or if the output is JSON, which
    # does not name the columns.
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


def _column_of_classes(table: Table, others: list[int]) -> int | None:
    """Return the last factor if it follows all columns of numbers, unless the last of those numbers classes."""
    visible = [index for index in others if index not in table.sheet.hidden_columns]
    numeric = [index for index in visible if table.kinds[index] is Kind.NUMBER]
    if numeric and set(np.unique(np.nan_to_num(table.as_written(numeric[-1])))) in ({0, 1}, {-1, 1}):
        return None
    return next((n for n in reversed(visible) if n > max(numeric, default=-1) and _is_factor(table, n)), None)


def _usable_columns(table: Table, others: list[int], n_needed: int, factors: list[int]) -> list[int]:
    """Return the columns among `others` that may serve as x or y, and add a note on the rest.

    These are the visible columns of numbers or dates, and the `factors`, if there are at
    least `n_needed` of them.
    """
    hidden = [index for index in others if index in table.sheet.hidden_columns]
    visible = [index for index in others if index not in hidden]
    usable = [index for index in visible if table.kinds[index] in VALUE_KINDS or index in factors]
    if len(usable) > n_needed and usable[0] == 0 and _has_row_numbers(table):
        usable.pop(0)
    not_blank = [
        n for n in visible if table.kinds[n] is not Kind.MISSING or any(row[n] for row in table.headers)
    ]
    # If too few columns hold numbers, others are included, because reading them gives the user an error that
    # says what is wrong with them.
    if len(usable) < n_needed:
        with_words = [index for index in visible if index in usable or table.kinds[index] is Kind.WORD]
        usable = with_words if len(with_words) >= n_needed else not_blank
    if len(usable) < n_needed:
        hides = f", of which it hides {quoted([table.names[n] for n in hidden])}" if hidden else ""
        raise InputError(
            f"{table.source} needs a column for x and another for y; it has {quoted(table.names)}{hides}"
        )
    for kind, columns in (("", [index for index in not_blank if index not in usable]), ("hidden ", hidden)):
        if columns:
            table.notes.append(f"passed over the {kind}column(s) {quoted([table.names[n] for n in columns])}")
    return usable


def _default_target(table: Table, usable: list[int], n_needed: int, factors: list[int]) -> int:
    """Return the last usable column that is not constant, preferring measurements to times and `factors`.

    The constant columns that are skipped on the way are removed from `usable`.
    """
    while True:
        measured = (
            index for index in reversed(usable) if index not in factors and not _tells_time(table, index)
        )
        last = next(measured, usable[-1])
        if not _is_constant(table, last):
            return last
        if len(usable) <= n_needed:
            raise InputError(f"column {table.names[last]!r} is constant; to fit it even so, name it with --y")
        usable.remove(last)
        table.notes.append(f"passed over the column {table.names[last]!r}, which is constant")


def _tells_time(table: Table, column: int) -> bool:
    """Return whether a column holds dates, or numbers that stand for periods or years."""
    if table.kinds[column] is Kind.NUMBER and table.dialect.date_format != NO_DATE_FORMAT:
        with suppress(InputError):
            return period_codes.tells_time(
                table.names[column], replace(table, rows=table.rows[:1000]).as_written(column)
            )
    return table.kinds[column] is Kind.DATE


def _is_constant(table: Table, column: int) -> bool:
    """Return whether a column has several values, all of them equal.

    The first rows are tried first, because they settle the question for most columns.
    """
    with suppress(InputError):
        for part in (replace(table, rows=table.rows[:100]), table):
            values = part.as_written(column)
            values = values[~np.isnan(values)]
            if (values != values[:1]).any():
                return False
        return len(values) > 1
    return False


def _has_row_numbers(table: Table) -> bool:
    """Return whether the first column holds row numbers without a name, as pandas and R write them."""
    unnamed = table.has_header and table.headers[0][0] in ("", "Unnamed: 0")
    return unnamed and all(cells[0].strip().isdigit() for _, cells in table.rows[:50])
