"""Compile kernels with Numba."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from cvxrelu.numerics.arrays import Floats
from cvxrelu.numerics.clock import Clock

F = TypeVar("F", bound=Callable[..., object])


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba calls it when a kernel is not in the cache."""

    announced = False

    def on_start(self, _: object) -> None:
        if not self.announced:
            self.announced = True
            logging.getLogger("cvxrelu").warning(
                "cvxrelu: compiling for this kind of problem. It takes some seconds, which no time limit counts"
            )

    def on_end(self, _: object) -> None:
        pass


_ANNOUNCER = _Announcer()


def compiled(reorder: bool = False, inner: bool = False) -> Callable[[F], F]:
    """Compile on first use, and keep the result on disk if any place is writable. The kernel runs without the GIL.

    `reorder` lets sums be taken in any order, which vectorises them. The usual bound on a sum's rounding error
    holds for every order. An `inner` kernel is called by other kernels alone, so it needs no entry from Python.
    No kernel allocates: Numba's reference counts take longer to compile than most loops.
    """

    def decorate(function: F) -> F:
        fastmath = {"reassoc", "contract"} if reorder else False
        options = {"error_model": "numpy", "fastmath": fastmath, "no_cfunc_wrapper": True, "_nrt": False}
        if inner:
            return cast(F, register_jitable(**options)(function))
        kernel = numba.njit(function, nogil=True, **options)
        with suppress(RuntimeError):  # raised if neither the package's folder nor the home folder is writable
            kernel.enable_caching()
        build = kernel.compile

        def build_off_the_clock(signature: object) -> object:
            with Clock.compiling(), event.install_listener("numba:compile", _ANNOUNCER):
                return build(signature)

        kernel.compile = build_off_the_clock
        return cast(F, kernel)

    return decorate


# Kernels are written with these and plain loops, since array expressions take long to compile.


@compiled(reorder=True, inner=True)
def dot(first: Floats, second: Floats) -> float:
    """Return the inner product."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled(reorder=True, inner=True)
def subtract(target: Floats, factor: float, source: Floats) -> None:
    """Subtract factor * source from `target`, in place."""
    for i in range(len(target)):
        target[i] -= factor * source[i]
