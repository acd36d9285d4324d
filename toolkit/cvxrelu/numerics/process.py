"""Thread-safe ways to change, for the length of a solve, settings that belong to the whole process.

`warnings.catch_warnings` and `threadpool_limits` each restore the setting that they found on entry. So if two
threads use them at overlapping times, one thread's temporary setting can be left in place. Here the first
caller to enter changes a setting, and the last one to leave restores it.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, cast

_SILENCED: ContextVar[tuple[type[Warning], ...]] = ContextVar("silenced", default=())


class _SharedContext:
    """A context manager that keeps one inner context open for as long as any thread is inside it."""

    def __init__(self, context: Callable[[], AbstractContextManager[object]]) -> None:
        self._context, self._lock, self._stack, self._users = context, threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._context())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()


class _MatchesSilencedCategories(type):
    """A metaclass whose classes count as a base of each warning category that this thread has silenced."""

    def __subclasscheck__(cls, category: type) -> bool:
        return issubclass(category, _SILENCED.get())


class _Silenced(Warning, metaclass=_MatchesSilencedCategories):
    """A warning category for use in a filter.

    It matches exactly those categories that have been silenced in the thread that issues the warning.
    """


@contextmanager
def _filter_installed() -> Iterator[None]:
    """Put a filter that ignores `_Silenced` in front of the warning filters, and remove it on exit."""
    entry, filters = ("ignore", None, _Silenced, None, 0), cast(list[object], warnings.filters)
    filters.insert(0, entry)
    try:
        yield
    finally:
        # A caller's `catch_warnings` may have replaced the list of filters by a copy, so the entry is removed
        # from both the original list and the current one.
        for each in (filters, cast(list[object], warnings.filters)):
            if entry in each:
                each.remove(entry)


@cache
def _blas_controller() -> Any:
    """Return the threadpoolctl controller of the BLAS libraries that are loaded."""
    # SciPy has a BLAS of its own, which threadpoolctl finds only after it has been loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _blas_limited_from_own_thread() -> Iterator[None]:
    """Limit BLAS to one thread, using a dedicated thread to set the limit and to lift it.

    threadpoolctl lets only the thread that set a limit lift it, and the last caller to leave need not be the
    first one that entered.
    """
    with ThreadPoolExecutor(1) as owner:
        limit = ExitStack()
        try:
            owner.submit(lambda: limit.enter_context(_blas_controller().limit(limits=1))).result()
            yield
        finally:
            owner.submit(limit.close)


_FILTER, _ONE_THREAD = _SharedContext(_filter_installed), _SharedContext(_blas_limited_from_own_thread)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run BLAS on one thread inside this context.

    The package's matrix products are small or thin, so more threads would only wait for one another. The
    limit is set twice, because some BLAS libraries have one limit for the process and others have one for
    each thread.
    """
    with _ONE_THREAD, _blas_controller().limit(limits=1):
        yield


@contextmanager
def silenced(*categories: type[Warning]) -> Iterator[None]:
    """Ignore warnings of these categories, or all warnings if none is given, in this thread alone."""
    token = _SILENCED.set(_SILENCED.get() + (categories or (Warning,)))
    try:
        with _FILTER:
            yield
    finally:
        _SILENCED.reset(token)


def is_silenced(category: type[Warning]) -> bool:
    """Return whether this thread has silenced `category`, whatever the caller's warning filters say."""
    return issubclass(category, _Silenced)
