"""The columns of a caller's table, and the inputs of a network that they stand for."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from typing import Any, Self

import numpy as np

from cvxrelu.errors import InputError, Option
from cvxrelu.io import frames
from cvxrelu.numerics import Floats, checks

Groups = tuple[tuple[int, ...], ...]
Interactions = int | Iterable[Iterable[int | str]] | None

MAX_GROUPS = 5000
MAX_LEVELS = 100


@dataclass(frozen=True)
class Category:
    """A column of labels.

    Each of its `levels` but the first has an indicator, and the indicators begin at input `start`.
    """

    name: str
    start: int
    levels: tuple[str, ...]

    @classmethod
    def of(cls, name: str, start: int, levels: Iterable[str]) -> Self:
        """Return the category, or raise `InputError` if its many labels are probably identifiers."""
        category = cls(name, start, tuple(levels))
        if (count := len(category.levels)) > MAX_LEVELS:
            raise InputError(
                f"column {name!r} has {count} different labels, and the limit is {MAX_LEVELS}; "
                "leave it out, or join its rare labels"
            )
        return category

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(range(self.start, self.start + len(self.levels) - 1))

    @property
    def input_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[1:]]

    def indicators(self, labels: Sequence[str]) -> Floats:
        """Return a row of 0s and 1s for each label."""
        codes = {level: code for code, level in enumerate(self.levels)}
        if unknown := set(labels) - set(codes):
            raise InputError(
                f"column {self.name!r} has the label {min(unknown)!r}, which the fit did not see; "
                f"it saw {', '.join(map(repr, self.levels))}"
            )
        return np.eye(len(codes))[[codes[label] for label in labels], 1:]

    def codes(self, inputs: Floats) -> Floats:
        """Return the number of each row's label among the `levels`, from rows of all the inputs."""
        return inputs[:, self.inputs] @ np.arange(1.0, len(self.levels))


@dataclass(frozen=True)
class Season:
    """Seasonal inputs: the first `count` of cos t, sin t, cos 2t, sin 2t, ...

    Here t = 2 pi (x - origin) / period.
    """

    period: float
    origin: float
    count: int

    @classmethod
    def of(cls, x: Floats, period: object, harmonics: object) -> Self:
        """Return the season with as many of the requested harmonics as the spacing of x can resolve."""
        period, steps = checks.moderate(period, "season"), np.diff(np.unique(x))
        rows = period / float(np.median(steps)) if len(steps) else 0.0
        count = min(2 * checks.whole(harmonics, "harmonics", minimum=1), round(rows) - 1, MAX_LEVELS)
        if count < 1:
            raise InputError(
                f"a season of {period:g} holds under two rows; give it in the units of x, or for dates in days, "
                "such as 365.25 for a year"
            )
        return cls(period, float(x.min()), count)

    @property
    def input_names(self) -> list[str]:
        return [f"season {'sin' if n % 2 else 'cos'} {n // 2 + 1}" for n in range(self.count)]

    def __call__(self, x: Floats) -> Floats:
        """Return a row of harmonics for each x."""
        multiples, lags = np.divmod(np.arange(self.count), 2)
        return np.asarray(
            np.cos(2 * np.pi * (np.outer((x - self.origin) / self.period, multiples + 1) - lags / 4))
        )


@dataclass(frozen=True)
class Header:
    """A description of `count` inputs: their names, which of them are dates, and which are indicators.

    The inputs of a `season` come last. They are computed from the first input, and are not columns of the
    caller's table.
    """

    count: int
    input_names: tuple[str, ...] | None = None
    dates: tuple[int, ...] = ()
    categories: tuple[Category, ...] = ()
    season: Season | None = None

    @classmethod
    def read(cls, X: Any, coded: bool = False) -> tuple[Any, Self]:
        """Return X as numbers, and its header.

        If `coded`, a pandas categorical of numbers is a category too.
        """
        X = frames.as_pandas(X)
        columns = [column for _, column in X.items()] if frames.is_frame(X) else []
        labelled = [frames.holds_labels(column, coded) for column in columns]
        if not any(labelled):
            values, dated = frames.as_numbers(X)
            return values, cls((*getattr(values, "shape", ()), 1, 1)[1], names_of(X), dated)
        header = cls(0, ())
        for column, is_category in zip(columns, labelled, strict=True):
            if is_category:
                header = header.with_category(str(column.name), _levels(column))
            else:
                header = header.with_input(str(column.name), bool(frames.as_numbers(column)[1]))
        return header.numbers(X), header

    def with_input(self, name: str, dated: bool) -> Self:
        """Return the header with a further column of numbers or dates."""
        names, dated_inputs = (*(self.input_names or ()), name), self.dates + (self.count,) * dated
        return replace(self, count=self.count + 1, input_names=names, dates=dated_inputs)

    def with_category(self, name: str, levels: Iterable[str]) -> Self:
        """Return the header with a further column of labels."""
        category = Category.of(name, self.count, levels)
        names = (*(self.input_names or ()), *category.input_names)
        return replace(self, count=len(names), input_names=names, categories=(*self.categories, category))

    def with_season(self, season: Season) -> Self:
        """Return the header with the harmonics of the first input added."""
        names = (*(self.input_names or ("x", *self.names[1:])), *season.input_names)
        return replace(self, count=len(names), input_names=names, season=season)

    def record(self) -> dict[str, Any]:
        """Return the fields that `Data` keeps."""
        return {name: getattr(self, name) for name in ("input_names", "dates", "categories", "season")}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the inputs, which are x0, x1, ... by default."""
        return self.input_names or tuple(f"x{index}" for index in range(self.count))

    @cached_property
    def columns(self) -> list[Category | int]:
        """The caller's columns in order. Each is a `Category`, or the index of its input."""
        taken = {index for category in self.categories for index in category.inputs}
        taken |= set(range(self.count - self.season.count, self.count) if self.season else ())
        columns: list[Category | int] = [
            *self.categories,
            *(index for index in range(self.count) if index not in taken),
        ]
        return sorted(columns, key=lambda each: each.start if isinstance(each, Category) else each)

    @property
    def column_names(self) -> list[str]:
        return [each.name if isinstance(each, Category) else self.names[each] for each in self.columns]

    def numbers(self, X: Any) -> Any:
        """Return new rows as numeric inputs.

        A table that has all the named columns may have them in any order, and may have other columns too.
        """
        X = self.own_columns(X)
        if not self.categories:
            return self.completed(frames.as_numbers(X)[0])
        if not frames.is_frame(X) or X.shape[1] != len(self.columns):
            raise InputError(f"X must be a DataFrame with the columns {self.column_names}, as in the fit")
        parts = (
            each.indicators(labels_of(X.iloc[:, place]))
            if isinstance(each, Category)
            else checks.matrix(frames.as_numbers(X.iloc[:, place])[0], f"column {self.names[each]!r} of X")
            for place, each in enumerate(self.columns)
        )
        return self.completed(np.hstack(list(parts)))

    def evaluate(self, function: Callable[[Any], Floats], X: Any) -> Floats:
        """Return a function of the inputs at new rows. It is NaN where a frame's row lacks a value."""
        missing = frames.incomplete_rows(X := self.own_columns(X))
        if missing is None or not missing.any():
            return function(self.numbers(X))
        present = function(self.numbers(X[~missing]))
        values = np.full((len(missing), *present.shape[1:]), np.nan)
        values[~missing] = present
        return values

    def own_columns(self, X: Any) -> Any:
        """Return the named columns in their order if X is a frame that has them all, and otherwise X."""
        X = frames.as_pandas(X)
        if frames.is_frame(X) and self.input_names and len(names := self.column_names) == len(set(names)):
            places = {str(name): place for place, name in enumerate(X.columns)}
            return X.iloc[:, [places[name] for name in names]] if set(names) <= set(places) else X
        return X

    def completed(self, inputs: Any) -> Any:
        """Return the inputs of the caller's columns, followed by any harmonics."""
        if self.season is None:
            return inputs
        inputs = checks.matrix(inputs, "X")
        return np.hstack([inputs, self.season(inputs[:, 0])])

    def inputs_of(self, column: object) -> tuple[int, ...]:
        """Return the indices of the inputs that a column stands for.

        The column is given by its name or by its number, counted from 0. The name of one indicator is
        accepted too.
        """
        found: list[Category | int] = []
        if isinstance(column, str):
            found = [each for each in self.categories if each.name == column]
            found += [index for index, name in enumerate(self.names) if name == column]
        elif isinstance(column, numbers.Integral) and not isinstance(column, bool):
            found = [each for number, each in enumerate(self.columns) if number == column]
        if len(found) != 1:
            raise InputError(
                f"X has {'several columns' if found else 'no column'} {column!r}; give a number from 0 to "
                f"{len(self.columns) - 1}, or one of the names {self.column_names[:20]}"
            )
        return found[0].inputs if isinstance(found[0], Category) else (found[0],)

    def groups(self, interactions: Interactions) -> Groups | None:
        """Return the largest sets of inputs that one neuron may see, or None if that is all of them.

        A neuron sees one indicator of a category at a time.
        """
        if interactions is None:
            return None
        if isinstance(interactions, Iterable):
            chosen = [{self.inputs_of(column) for column in group} for group in _checked_groups(interactions)]
        else:
            columns = list(filter(None, map(self.inputs_of, range(len(self.columns)))))
            size = min(checks.whole(interactions, "interactions", minimum=1), len(columns))
            _check_group_count(math.comb(len(columns), size))
            chosen = [set(group) for group in combinations(columns, size)]
        _check_group_count(sum(math.prod(map(len, filter(None, group))) for group in chosen))
        sets = {frozenset(inputs) for group in chosen for inputs in product(*filter(None, group))}
        larger = [each for each in sets if len(each) > min(map(len, sets))]
        groups = sorted(tuple(sorted(each)) for each in sets if not any(each < other for other in larger))
        checks.refuse({"interactions names no column that varies": not any(groups)})
        return None if len(groups[0]) == self.count else tuple(groups)


def names_of(table: object) -> tuple[str, ...] | None:
    """Return the names of the columns of a frame or a series, if they are text."""
    table = frames.as_pandas(table)
    names = list(getattr(table, "columns", [getattr(table, "name", None)]))
    return tuple(names) if all(isinstance(name, str) for name in names) else None


def name_of(y: object) -> str | None:
    """Return the name of a series, or of a frame's only column, if that is text."""
    names = names_of(y)
    return names[0] if names and len(names) == 1 else None


def _checked_groups(groups: Iterable[Any]) -> list[list[object]]:
    lists = [
        list(each) if isinstance(each, Iterable) and not isinstance(each, str) else [] for each in groups
    ]
    if not lists or not all(lists):
        raise InputError(
            f"interactions must be a number, or groups of columns such as [[0], [1, 2]]; got {groups!r}"
        )
    return lists


def _check_group_count(count: int) -> None:
    if count > MAX_GROUPS:
        raise InputError(
            Option("interactions"),
            f" gives {count:,} groups of inputs, and the limit is {MAX_GROUPS:,}; list the groups that matter",
        )


def labels_of(column: Any) -> list[str]:
    if column.isna().any():
        raise InputError(f"column {column.name!r} of X has missing labels; remove or fill those entries")
    return [f"{each:.15g}" if isinstance(each, float) else str(each) for each in column.tolist()]


def _levels(column: Any) -> list[str]:
    """Return the labels that occur, in a categorical's own order or else sorted."""
    return labels_of(column.drop_duplicates().sort_values())
