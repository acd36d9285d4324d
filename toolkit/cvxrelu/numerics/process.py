"""Thread-safe ways to change, for the length of a solve, settings that belong to the whole process.

`warnings.catch_warnings` and `threadpool_limits` each restore the setting that they found on entry. So if two
threads use them at overlapping times, one thread's temporary setting can be left in place. Here the first
caller to enter changes a setting, and the last one to leave restores it.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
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
def _blas_limited() -> Iterator[None]:
    """Limit each BLAS library to one thread, and lift that limit on exit unless the caller has changed it."""
    libraries = _blas_controller().lib_controllers
    changed = [(library, threads) for library in libraries if (threads := library.num_threads) != 1]
    try:
        for library, _ in changed:
            _set_threads(library, 1)
        yield
    finally:
        for library, threads in changed:
            if library.num_threads == 1:
                _set_threads(library, threads)


def _set_threads(library: Any, threads: int) -> None:
    # From threadpoolctl 3.8 on, the public method does nothing to OpenBLAS while another thread has a limit.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(threads)


@contextmanager
def _blas_limited_for_the_process() -> Iterator[None]:
    """Limit those BLAS libraries that have one setting for the whole process.

    The last caller to leave need not be the first one that entered. So the limit is set and lifted in
    short-lived threads, which leaves the callers' own settings alone where each thread has one.
    """

    def in_new_thread(action: Callable[[], object]) -> None:
        thread = threading.Thread(target=action)
        thread.start()
        thread.join()

    # The libraries are loaded here, where an error reaches the caller.
    _blas_controller()
    limit = ExitStack()
    try:
        in_new_thread(lambda: limit.enter_context(_blas_limited()))
        yield
    finally:
        in_new_thread(limit.close)


_FILTER, _ONE_THREAD = _SharedContext(_filter_installed), _SharedContext(_blas_limited_for_the_process)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run BLAS on one thread inside this context.

    The package's matrix products are small or thin, so more threads would only wait for one another. The
    limit is set twice, because some BLAS libraries have one limit for the process and others have one for
    each thread.
    """
    with _ONE_THREAD, _blas_limited():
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
