"""Settings of the whole process that a solve must borrow.

`warnings.catch_warnings` and `threadpool_limits` each put back what they found, so two threads that overlap
leave one of their own settings behind. Here the first caller in changes a setting, and the last one out restores it.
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


class _Shared:
    """A context that is open for as long as any thread is inside it."""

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


class _PerThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return issubclass(category, _SILENCED.get())


class _Silenced(Warning, metaclass=_PerThread):
    """As the category of a filter, it matches what the thread that warns has silenced, and nothing else."""


@contextmanager
def _ignoring() -> Iterator[None]:
    entry, filters = ("ignore", None, _Silenced, None, 0), cast(list[object], warnings.filters)
    filters.insert(0, entry)
    try:
        yield
    finally:
        for each in (
            filters,
            cast(list[object], warnings.filters),
        ):  # a caller's catch_warnings may have copied it
            if entry in each:
                each.remove(entry)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 (it has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _limited_by_a_keeper() -> Iterator[None]:
    """threadpoolctl lets only the thread that set a limit lift it, so one thread of ours does both."""
    with ThreadPoolExecutor(1) as keeper:
        limit = ExitStack()
        try:
            keeper.submit(lambda: limit.enter_context(_blas().limit(limits=1))).result()
            yield
        finally:
            keeper.submit(limit.close)


_FILTER, _ONE_THREAD = _Shared(_ignoring), _Shared(_limited_by_a_keeper)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run BLAS on one thread: our products are small or thin, and more threads only wait for one another.

    Some libraries have one limit for the process, and others one for each thread.
    """
    with _ONE_THREAD, _blas().limit(limits=1):
        yield


@contextmanager
def silenced(*categories: type[Warning]) -> Iterator[None]:
    """Ignore these warnings, by default all, in this thread alone."""
    token = _SILENCED.set(_SILENCED.get() + (categories or (Warning,)))
    try:
        with _FILTER:
            yield
    finally:
        _SILENCED.reset(token)


def is_silenced(category: type[Warning]) -> bool:
    """Whether this thread has silenced it, whatever the caller's filters say."""
    return issubclass(category, _Silenced)
