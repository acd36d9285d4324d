"""Take the data frames and series of any library that narwhals knows, such as pandas, polars or pyarrow.

Each becomes a pandas object first, so that the rest of the package knows only pandas.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from cvxrelu import dates
from cvxrelu.errors import InputError, warn_caller
from cvxrelu.io.cells import Kind, kind_of
from cvxrelu.io.columns import BadCell
from cvxrelu.io.date_columns import read_dates
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.labels import Classes
from cvxrelu.numerics import Mask

# The public functions give these names to the arguments that have an entry for each row.
_ROW_ARGUMENTS = ("X", "x", "y", "labels", "covariates", "sample_weight", "exposure", "trials", "groups")

F = TypeVar("F", bound=Callable[..., object])


def as_pandas(values: Any) -> Any:
    """Return another library's data frame or series as that of pandas. Anything else is unchanged."""
    if (
        values is None
        or isinstance(values, np.ndarray | np.generic | list | tuple | float | int)
        or _is_pandas(values)
    ):
        return values
    import narwhals as nw

    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if not isinstance(wrapped, nw.DataFrame | nw.Series):
        return values
    import pandas as pd

    # The columns go through NumPy, because the libraries' own conversions need pyarrow to be installed.
    def column(series: Any) -> Any:
        if series.dtype in (nw.Categorical, nw.Enum):
            return pd.Categorical(series.to_list(), getattr(series.dtype, "categories", None))
        return series.to_numpy()

    if isinstance(wrapped, nw.Series):
        return pd.Series(column(wrapped), name=wrapped.name or None)
    return pd.DataFrame({series.name: column(series) for series in wrapped.iter_columns()})


def is_frame(values: object) -> bool:
    """Return whether the values are a pandas DataFrame."""
    return hasattr(values, "columns") and _is_pandas(values)


def as_numbers(values: Any) -> tuple[Any, tuple[int, ...]]:
    """Convert the dates, periods and durations in an array or a frame to days. Dates may be given as text.

    The result is the converted values and the indices of the columns that held dates. Values without any of
    these are returned as they are.
    """
    if is_frame(values := as_pandas(values)):
        columns = [column for _, column in values.items()]
        converted = [as_numbers(column) for column in columns]
        if all(numbers is column for (numbers, _), column in zip(converted, columns, strict=True)):
            return values, ()
        dated = tuple(index for index, (_, found) in enumerate(converted) if found)
        return np.column_stack([numbers for numbers, _ in converted]), dated
    days, are_dates = dates.as_days(values)
    if days is values and _are_dates_as_text(values):
        days, are_dates = _read_dates(values), True
    return days, tuple(range((*days.shape, 1, 1)[1])) if are_dates else ()


def holds_labels(column: Any, coded: bool) -> bool:
    """Return whether a pandas column holds labels. If `coded`, so does a categorical of numbers.

    Text that is mostly numbers does not count. It is more likely to be a mistake in the data, and is refused
    later.
    """
    is_categorical = column.dtype.name == "category"
    if is_categorical and coded:
        return True
    if column.dtype.kind not in "OU" or not all(isinstance(each, str) for each in column.dropna().unique()):
        return False
    import pandas as pd

    numeric = pd.to_numeric(column.dropna().astype(str), errors="coerce").notna()
    if is_categorical:
        return not numeric.all()
    return bool(len(numeric) and numeric.mean() < 0.5 and not _are_dates_as_text(column))


def classes_of(y: Any) -> Classes | None:
    """Return the classes of a target that holds text, or None if it holds anything else."""
    labels = _as_text(y)
    if labels is None or labels.shape[1:] not in ((), (1,)):
        return None
    classes = Classes.of(labels.ravel().tolist())
    if len(classes.names) < 2:
        raise InputError(f"y has only the label {classes.names[0]!r}, and a classifier needs two")
    return classes


def incomplete_rows(values: Any) -> Mask | None:
    """Return a mask of the rows of a pandas object that lack a value, or None for any other object."""
    if not _is_pandas(values):
        return None
    missing = np.asarray(values.isna())
    return missing if missing.ndim == 1 else np.asarray(missing.any(axis=1))


def takes_frames(solve: F) -> F:
    """Decorate a public function, so that it takes data frames and series as a command takes a file.

    They reach it as pandas objects, without the rows that lack a value. Arrays and lists alone are untouched.
    """
    names = list(inspect.signature(solve).parameters)

    @wraps(solve)
    def with_complete_rows(*arguments: Any, **options: Any) -> object:
        given = dict(zip(names, arguments, strict=False)) | options
        parts = {name: as_pandas(given[name]) for name in _ROW_ARGUMENTS if given.get(name) is not None}
        if any(map(_is_pandas, parts.values())):
            _require_same_order(parts)
            parts, kept = _complete_rows(parts)
            if kept is not None and np.iterable(options.get("folds")):
                options["folds"] = [[_renumbered(rows, kept) for rows in pair] for pair in options["folds"]]
        positional = [parts.get(name, each) for name, each in zip(names, arguments, strict=False)]
        keywords = {name: parts.get(name, each) for name, each in options.items()}
        return solve(*positional, *arguments[len(names) :], **keywords)

    return cast(F, with_complete_rows)


def _is_pandas(values: object) -> bool:
    """Return whether the values are a DataFrame, a Series or an Index, without importing pandas."""
    return hasattr(values, "isna") and hasattr(values, "to_numpy")


def _require_same_order(parts: Mapping[str, Any]) -> None:
    """Raise `InputError` if two pandas objects have the same labels in their indexes, in different orders."""
    indexes = [(name, part.index) for name, part in parts.items() if hasattr(part, "iloc")]
    for name, index in indexes[1:]:
        first, expected = indexes[0]
        if len(index) == len(expected) and not index.equals(expected) and set(index) == set(expected):
            raise InputError(
                f"the index of {name} holds the labels of the index of {first} in another order. Pass "
                f"{name}.loc[{first}.index] to pair the rows by label, or {name}.to_numpy() to pair them by position"
            )


def _complete_rows(parts: dict[str, Any]) -> tuple[dict[str, Any], Mask | None]:
    """Return the arguments without the rows that lack a value in any of them, and warn if there are such rows.

    The second result is a mask of the rows that are kept, or None if nothing was changed. Arguments that do
    not form a table are left for the solve to refuse.
    """
    import pandas as pd

    try:
        tables = {name: pd.DataFrame(part) for name, part in parts.items()}
        gaps = np.hstack([table.isna().to_numpy(dtype=bool) for table in tables.values()])
    except (TypeError, ValueError):
        return parts, None
    if (kept := np.asarray(~gaps.any(axis=1))).all():
        return parts, None
    places = [
        f"column {column!r} of {name}" if table.shape[1] > 1 else name
        for name, table in tables.items()
        for column in table.columns
    ]
    counts = gaps.sum(axis=0)
    worst = f"{places[counts.argmax()]} has no value in {counts.max()}"
    if not kept.any():
        raise InputError(f"each of the {len(kept)} rows lacks a value; {worst}")
    found = f"left out {(~kept).sum()} of {len(kept)} rows that lack a value; {worst}"
    warn_caller(UserWarning(f"{found}. Row numbers in the result count the rows that are kept"))

    def kept_rows(name: str, part: Any) -> Any:
        if isinstance(part, Mapping):
            return tables[name][kept]
        return (part if _is_pandas(part) else np.asarray(part))[kept]

    return {name: kept_rows(name, part) for name, part in parts.items()}, kept


def _renumbered(rows: Any, kept: Mask) -> Any:
    """Return the numbers that rows have among those that are kept."""
    try:
        return (np.cumsum(kept) - 1)[rows][kept[rows]]
    except IndexError as error:
        raise InputError(f"folds must hold row numbers below {len(kept)}: {error}") from error


def _as_text(values: Any) -> Any:
    """Return the values as an array if all of them are text, and otherwise None."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        return None
    is_text = array.size and array.dtype.kind in "OUT" and all(isinstance(each, str) for each in array.flat)
    return array if is_text else None


def _are_dates_as_text(values: Any) -> bool:
    """Return whether the values are text, and most of the first hundred are dates."""
    if (texts := _as_text(values)) is None:
        return False
    return bool(np.mean([kind_of(each) is Kind.DATE for each in texts.flat[:100]]) > 0.5)


def _read_dates(values: Any) -> Any:
    """Read text as days since 1970, in the way that a column of a file is read."""
    texts = np.asarray(values)
    try:
        return read_dates(texts.ravel().tolist(), Dialect(), []).reshape(texts.shape)
    except BadCell as error:
        where = f"column {values.name!r}" if getattr(values, "name", None) else "X"
        # What follows the semicolon is advice on the options of the command.
        fault = str(error).partition(";")[0]
        raise InputError(
            f"{where} holds dates as text, but {str(texts.flat[error.row])!r} {fault}; convert them with "
            "pandas.to_datetime, or to a categorical if they are labels"
        ) from error
