"""Functions that run independent jobs on threads, or on the joblib backend that the caller has set up."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from cvxrelu.numerics.process import one_blas_thread

T = TypeVar("T")
R = TypeVar("R")

_WORKER_NAME_PREFIX = "cvxrelu worker"


def in_parallel(kernel: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
    """Apply `kernel` to each task, in threads on all cores, and return the results in order.

    The kernel should release the GIL. NUMBA_NUM_THREADS limits the number of threads. If a task calls this
    function again, the inner tasks run one after another. On Ctrl-C, tasks that have not begun are dropped.
    """
    from joblib import cpu_count

    tasks = list(tasks)
    if len(tasks) < 2 or threading.current_thread().name.startswith(_WORKER_NAME_PREFIX):
        return list(map(kernel, tasks))
    with ThreadPoolExecutor(
        int(os.environ.get("NUMBA_NUM_THREADS") or cpu_count()), _WORKER_NAME_PREFIX
    ) as pool:
        return list(pool.map(kernel, tasks))


def run_all(function: Callable[..., T], jobs: Sequence[Sequence[Any]], n_jobs: int | None) -> list[T]:
    """Call `function` through joblib on each argument list in `jobs`, and return the results in order."""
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
