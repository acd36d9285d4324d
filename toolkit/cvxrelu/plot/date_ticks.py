"""Ticks for an axis of days since 1970, in UTC.

Matplotlib's own date ticks count from `rcParams["date.epoch"]`, which a user may have changed.
"""

import datetime
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, Locator

# Matplotlib's module of dates has no type annotations.
_dates: Any = dates


def _day_of_1970() -> float:
    """Return Matplotlib's number for the start of 1970."""
    return float(_dates.date2num(np.datetime64("1970-01-01")))


class _DayLocator(Locator):
    """Place ticks at round dates."""

    def __init__(self, few: bool) -> None:
        limits = {"minticks": 2, "maxticks": 6} if few else {}
        self.of_dates = _dates.AutoDateLocator(tz=datetime.UTC, **limits)

    def __call__(self) -> Any:
        assert self.axis is not None
        return self.tick_values(*self.axis.get_view_interval())

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ends = _dates.num2date(np.sort([vmin, vmax]) + _day_of_1970(), datetime.UTC)
        return np.asarray(self.of_dates.tick_values(*ends)) - _day_of_1970()


class _DayFormatter(Formatter):
    """Label ticks with as little of their dates as tells them apart."""

    def __init__(self, locator: _DayLocator) -> None:
        self._of_dates = _dates.ConciseDateFormatter(locator.of_dates, tz=datetime.UTC)

    def __call__(self, x: float, pos: int | None = None) -> str:
        return str(self._of_dates.format_data_short(x + _day_of_1970()))

    def format_ticks(self, values: list[float]) -> list[str]:
        return list(self._of_dates.format_ticks(np.add(values, _day_of_1970())))

    def get_offset(self) -> str:
        return str(self._of_dates.get_offset())


def show_dates(axis: Axis, few: bool = False) -> None:
    """Mark an axis with dates. A narrow panel asks for `few` of them."""
    axis.set_major_locator(locator := _DayLocator(few))
    axis.set_major_formatter(_DayFormatter(locator))
