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


def as_days(values: Any) -> tuple[Any, bool]:
    """Convert dates or periods to days since 1970, and durations to days. Other values are unchanged.

    The second result says whether the values were dates. A period counts as the instant at which it starts.
    """
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        return values, False
    if array.dtype.kind == "O" and array.size and all(map(_is_time, array.flat)):
        array = np.reshape([_as_numpy_time(each) for each in array.flat], array.shape)
    # Months and years have no fixed length in days.
    if array.dtype.kind == "m" and np.datetime_data(array.dtype)[0] not in ("M", "Y"):
        return array / _DAY, False
    if array.dtype.kind == "M":
        return (array.astype("datetime64[us]") - _EPOCH) / _DAY, True
    return values, False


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


def _is_time(value: object) -> bool:
    """Return whether a value is a date, a duration or a pandas period."""
    return isinstance(value, datetime.date | datetime.timedelta) or hasattr(value, "start_time")


def _as_numpy_time(value: Any) -> np.datetime64 | np.timedelta64:
    # Only pandas' missing date, NaT, is unequal to itself.
    if value != value:
        return np.datetime64("NaT", "us")
    if isinstance(value, datetime.timedelta):
        return np.timedelta64(value, "us")
    moment = getattr(value, "start_time", value)
    if isinstance(moment, datetime.datetime) and moment.tzinfo is not None:
        moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(moment, "us")
