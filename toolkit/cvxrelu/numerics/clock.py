"""The clock that measures a solve against its time limit."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# A solve may run this long past its limit to get its first network and its last bound.
_OVERTIME_SECONDS = 0.4


class Clock:
    """A timer for the seconds since a solve began, and the seconds left of its `limit`.

    Time spent compiling counts as elapsed, but does not use up the limit.
    """

    # All clocks share this total of the seconds that the process has spent compiling.
    _compiling = 0.0

    def __init__(self, limit: float | None = None) -> None:
        self._start, self._compiling_at_start = time.perf_counter(), Clock._compiling
        self._limit = math.inf if limit is None else limit

    def share(self, share: float, extra: float = 0.0) -> "Clock":
        """Return a clock with the same start, and a limit of `share` times this one plus `extra` seconds."""
        other = Clock(self._limit * share + extra)
        other._start, other._compiling_at_start = self._start, self._compiling_at_start
        return other

    def overtime(self) -> "Clock":
        """Return a clock with a slightly later limit, for a step without which there would be no answer."""
        return self.share(1, _OVERTIME_SECONDS)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    @property
    def remaining(self) -> float:
        return self._limit - self.elapsed + (Clock._compiling - self._compiling_at_start)

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    def stop_if_expired(self, _: object) -> None:
        """End a `scipy.optimize.minimize` whose callback this is, once the time is up."""
        if self.expired:
            raise StopIteration

    @staticmethod
    @contextmanager
    def compiling() -> Iterator[None]:
        """Exclude the time spent in this context from every clock's limit.

        Where uses of the context nest or overlap, the time counts once.
        """
        start, before = time.perf_counter(), Clock._compiling
        try:
            yield
        finally:
            Clock._compiling = max(Clock._compiling, before + time.perf_counter() - start)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the clock as a deadline in wall-clock time.

        The time of day is the only clock that another process or machine shares with this one.
        """
        return _clock_with_deadline, (time.time() + self.remaining,)


def _clock_with_deadline(deadline: float) -> Clock:
    return Clock(deadline - time.time())
