"""Compile kernels with Numba, and run them side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

from cvxrelu.numerics.arrays import Floats

F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")
R = TypeVar("R")


def compiled(reorder: bool = False) -> Callable[[F], F]:
    """Compile on first use and keep the result on disk. The kernel runs without the GIL.

    `reorder` lets sums be taken in any order, which vectorises them. The usual bound on a sum's
    rounding error holds for every order.
    """
    fastmath = {"reassoc", "contract"} if reorder else False
    decorator: Callable[[F], F] = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)
    return decorator


# Kernels are written with these and plain loops, since array expressions take long to compile.


@compiled(reorder=True)
def dot(first: Floats, second: Floats) -> float:
    """Return the inner product."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled(reorder=True)
def subtract(target: Floats, factor: float, source: Floats) -> None:
    """Subtract factor * source from `target`, in place."""
    for i in range(len(target)):
        target[i] -= factor * source[i]


def in_parallel(kernel: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
    """Run a kernel that frees the GIL on every core, and return its results in order.

    NUMBA_NUM_THREADS limits the threads. On Ctrl-C, tasks that have not begun are dropped.
    """
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        return list(pool.map(kernel, tasks))
