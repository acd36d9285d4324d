"""The time limit of a solve."""

import copy
import math
import time


class Clock:
    """Seconds since the solve began, and those left before `limit`."""

    def __init__(self, limit: float | None = None) -> None:
        self._start = time.perf_counter()
        self._limit = math.inf if limit is None else limit

    def share(self, share: float) -> "Clock":
        """Return a clock with the same start, and a share of the limit."""
        other = copy.copy(self)
        other._limit *= share
        return other

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    @property
    def remaining(self) -> float:
        return self._limit - self.elapsed

    @property
    def expired(self) -> bool:
        return self.remaining <= 0
