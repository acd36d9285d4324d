"""Independent jobs: on threads, or through joblib on whichever backend the caller has set up."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from cvxrelu.numerics.process import one_blas_thread

T = TypeVar("T")
R = TypeVar("R")

_WORKER = "cvxrelu worker"


def in_parallel(kernel: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
    """Run a kernel that frees the GIL on every core, and return its results in order.

    NUMBA_NUM_THREADS limits the threads. A task that calls this again runs its own tasks in turn. On Ctrl-C,
    tasks that have not begun are dropped.
    """
    from joblib import cpu_count

    tasks = list(tasks)
    if len(tasks) < 2 or threading.current_thread().name.startswith(_WORKER):
        return list(map(kernel, tasks))
    with ThreadPoolExecutor(int(os.environ.get("NUMBA_NUM_THREADS") or cpu_count()), _WORKER) as pool:
        return list(pool.map(kernel, tasks))


def run_all(function: Callable[..., T], jobs: Sequence[Sequence[Any]], n_jobs: int | None) -> list[T]:
    """Return the function's value for each list of arguments, in order, through joblib."""
    from joblib import Parallel, delayed

    return list(Parallel(n_jobs=n_jobs)(delayed(_on_one_thread)(function, job) for job in jobs))


def on_all_cores(function: Callable[..., T], jobs: Sequence[Sequence[Any]], n_jobs: int | None) -> list[T]:
    """Do the same on threads, unless `n_jobs` asks for joblib."""
    return (
        in_parallel(lambda job: function(*job), jobs) if n_jobs is None else run_all(function, jobs, n_jobs)
    )


def _on_one_thread(function: Callable[..., T], arguments: Sequence[Any]) -> T:
    """BLAS rounds differently on different numbers of threads, and a result must not depend on the workers."""
    with one_blas_thread():
        return function(*arguments)
