"""The time limit of a solve."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_OVERTIME = 0.4  # seconds past the limit in which a solve may still get its first network and its last bound


class Clock:
    """Seconds since the solve began, and those left before `limit`. Time spent compiling does not use that up."""

    _compiling = 0.0  # the seconds that this process has spent on it

    def __init__(self, limit: float | None = None) -> None:
        self._start, self._compiled = time.perf_counter(), Clock._compiling
        self._limit = math.inf if limit is None else limit

    def share(self, share: float, extra: float = 0.0) -> "Clock":
        """Return a clock with the same start, and a share of the limit plus `extra` seconds."""
        other = Clock(self._limit * share + extra)
        other._start, other._compiled = self._start, self._compiled
        return other

    def overtime(self) -> "Clock":
        """Return the clock for a step without which there would be no answer."""
        return self.share(1, _OVERTIME)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    @property
    def remaining(self) -> float:
        return self._limit - self.elapsed + (Clock._compiling - self._compiled)

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    @staticmethod
    @contextmanager
    def compiling() -> Iterator[None]:
        """Give every clock back the time spent inside. Uses that nest or overlap count once."""
        start, before = time.perf_counter(), Clock._compiling
        try:
            yield
        finally:
            Clock._compiling = max(Clock._compiling, before + time.perf_counter() - start)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process or machine shares only the time of day, so it is sent the deadline in that."""
        return _until, (time.time() + self.remaining,)


def _until(deadline: float) -> Clock:
    return Clock(deadline - time.time())
