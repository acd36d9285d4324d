"""Independent jobs, through joblib, so that they run on whichever backend the caller has set up."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cvxrelu.numerics.process import one_blas_thread

T = TypeVar("T")


def run_all(function: Callable[..., T], jobs: Sequence[Sequence[Any]], n_jobs: int | None) -> list[T]:
    """Return the function's value for each list of arguments, in order."""
    from joblib import Parallel, delayed

    return list(Parallel(n_jobs=n_jobs)(delayed(_on_one_thread)(function, job) for job in jobs))


def _on_one_thread(function: Callable[..., T], arguments: Sequence[Any]) -> T:
    """BLAS rounds differently on different numbers of threads, and a result must not depend on the workers."""
    with one_blas_thread():
        return function(*arguments)
