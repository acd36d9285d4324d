"""Convert between dates and the numbers that represent them as inputs.

A date is represented by the days since the start of 1970, measured in UTC if it has a time zone.
"""

import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvxrelu.numerics import Floats

__all__ = ["as_dates"]

_EPOCH, _DAY = np.datetime64(0, "us"), np.timedelta64(1, "D")


def as_numbers(values: Any) -> tuple[Any, tuple[int, ...]]:
    """Convert the dates in an array, a pandas Series or a DataFrame to days since 1970.

    The result is the converted values and the indices of the columns that held dates. Values without dates
    are returned unchanged.
    """
    if hasattr(values, "columns") and hasattr(values, "iloc"):
        converted = [as_numbers(values.iloc[:, index]) for index in range(values.shape[1])]
        date_columns = tuple(index for index, (_, found) in enumerate(converted) if found)
        return (
            np.column_stack([column for column, _ in converted]) if date_columns else values
        ), date_columns
    if isinstance(values, np.ndarray) and values.dtype.kind not in "MO":
        return values, ()
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        return values, ()
    if array.dtype.kind == "O" and array.size and all(isinstance(each, datetime.date) for each in array.flat):
        array = np.reshape([_as_datetime64(each) for each in array.flat], array.shape)
    if array.dtype.kind != "M":
        return values, ()
    return (array.astype("datetime64[us]") - _EPOCH) / _DAY, tuple(
        range(array.shape[1] if array.ndim > 1 else 1)
    )


def as_dates(days: Floats) -> NDArray[np.datetime64]:
    """Convert days since 1970 to dates, rounded to the millisecond.

    NaN becomes NaT, and so does a value 3e8 days (about 800,000 years) or more from 1970.
    """
    usable = np.abs(days) < 3e8
    instants = np.round(np.where(usable, days, 0) * 86_400_000).astype(np.int64).astype("datetime64[ms]")
    return np.where(usable, instants, np.datetime64("NaT", "ms"))


def as_text(days: Floats) -> list[str]:
    """Format days since 1970 in ISO 8601, to the day, second or millisecond as the values require.

    All the values get the same precision, which is the coarsest that loses nothing.
    """
    instants = as_dates(days)
    unit = next(
        unit
        for unit in ("D", "s", "ms")
        if unit == "ms" or ((instants == instants.astype(f"M8[{unit}]")) | np.isnat(instants)).all()
    )
    return [str(each) for each in instants.astype(f"M8[{unit}]")]


def _as_datetime64(moment: datetime.date) -> np.datetime64:
    # Only pandas' missing date, NaT, is unequal to itself.
    if moment != moment:
        return np.datetime64("NaT", "us")
    if isinstance(moment, datetime.datetime) and moment.tzinfo is not None:
        moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(moment, "us")
