"""Functions that run independent jobs on threads, or on the joblib backend that the caller has set up."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

from cvxrelu.numerics.process import one_blas_thread

T = TypeVar("T")
R = TypeVar("R")

# This has the attribute `busy` in a thread that is working on the tasks of `in_parallel`.
_THIS_THREAD = threading.local()


def in_parallel(kernel: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
    """Apply `kernel` to each task, in threads on all cores, and return the results in order.

    The kernel should release the GIL. NUMBA_NUM_THREADS limits the number of threads. If a task calls this
    function again, the inner tasks run one after another. On Ctrl-C, tasks that have not begun are dropped.

    The threads are plain ones, because an executor refuses new tasks once the main thread has ended.
    """
    waiting = deque(enumerate(tasks))
    if len(waiting) < 2 or hasattr(_THIS_THREAD, "busy"):
        return [kernel(task) for _, task in waiting]
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}

    def work() -> None:
        _THIS_THREAD.busy = True
        try:
            while True:
                try:
                    index, task = waiting.popleft()
                except IndexError:
                    return
                try:
                    results[index] = kernel(task)
                except BaseException as error:
                    errors[index] = error
                    waiting.clear()
        finally:
            del _THIS_THREAD.busy

    threads = min(max_threads(), len(waiting))
    helpers = [threading.Thread(target=work, name="cvxrelu worker") for _ in range(threads - 1)]
    try:
        for helper in helpers:
            helper.start()
        work()
    finally:
        waiting.clear()
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(results))]


def max_threads() -> int:
    """Return the number of cores that a solve may use."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or _cores())


@cache
def _cores() -> int:
    """Return the number of cores that this process may use, which a container may limit."""
    try:
        from joblib import cpu_count
    except RuntimeError:
        # joblib cannot be imported once the main thread has ended.
        return os.cpu_count() or 1
    return int(cpu_count())


def run_all(function: Callable[..., T], jobs: Sequence[Sequence[Any]], n_jobs: int | None) -> list[T]:
    """Call `function` through joblib on each argument list in `jobs`, and return the results in order."""
    # A caller who has not imported joblib has set up no backend, so the calls would run one after another.
    if n_jobs in (None, 1) and "joblib" not in sys.modules:
        return [_with_one_blas_thread(function, job) for job in jobs]
    from joblib import Parallel, delayed

    return list(Parallel(n_jobs=n_jobs)(delayed(_with_one_blas_thread)(function, job) for job in jobs))


def on_all_cores(function: Callable[..., T], jobs: Sequence[Sequence[Any]], n_jobs: int | None) -> list[T]:
    """Call `function` with each list of arguments in `jobs`, and return the results in order.

    The calls run in threads if `n_jobs` is None, and otherwise through joblib.
    """
    return (
        in_parallel(lambda job: function(*job), jobs) if n_jobs is None else run_all(function, jobs, n_jobs)
    )


def _with_one_blas_thread(function: Callable[..., T], arguments: Sequence[Any]) -> T:
    """Call `function` with BLAS limited to one thread.

    BLAS rounds differently on different numbers of threads, and a result must not depend on the number of
    workers.
    """
    with one_blas_thread():
        return function(*arguments)
