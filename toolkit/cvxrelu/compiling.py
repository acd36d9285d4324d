"""Compile a kernel with Numba."""

from collections.abc import Callable
from typing import TypeVar

import numba

F = TypeVar("F", bound=Callable[..., object])


def compiled(reorder: bool = False) -> Callable[[F], F]:
    """Compile on first use and keep the result on disk. The kernel runs without the GIL.

    `reorder` lets sums be taken in any order, which vectorises them. The usual bound on a sum's
    rounding error holds for every order.
    """
    fastmath = {"reassoc", "contract"} if reorder else False
    decorator: Callable[[F], F] = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)
    return decorator
