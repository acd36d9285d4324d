"""The decorator that compiles numerical kernels with Numba, and a small kernel that others share."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from cvxrelu.numerics.clock import Clock
from cvxrelu.numerics.fingerprints import fingerprint
from cvxrelu.numerics.parallel import max_threads

F = TypeVar("F", bound=Callable[..., object])


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """A listener that tells the user, once, that compiling has begun.

    Numba calls it when a kernel is not in the cache.
    """

    announced = False

    def on_start(self, _: object) -> None:
        if not self.announced:
            self.announced = True
            logging.getLogger("cvxrelu").warning(
                "cvxrelu: compiling for this kind of problem. "
                "It takes some seconds, which no time limit counts"
            )

    def on_end(self, _: object) -> None:
        pass


_COMPILE_NOTICE, _CACHE_LOCK = _CompileNotice(), threading.Lock()
# For each kernel that `compile_ahead` has seen, this has the thread that waits for its process, if it got one.
_COMPILING_AHEAD: dict[object, threading.Thread | None] = {}
_MAX_SECONDS_AHEAD = 120


def compiled(reorder: bool = False, inner: bool = False) -> Callable[[F], F]:
    """Return a decorator that compiles a function with Numba on first use, as a kernel that releases the GIL.

    The compiled code is cached on disk if there is a writable place for it. It is compiled anew once the kernel,
    a kernel that it calls, a constant that they read or this decorator has changed.

    `reorder` lets the compiler add the terms of a sum in any order, which vectorises it, and fuse a
    multiplication with an addition. The usual bound on a sum's rounding error holds for every order. An
    `inner` kernel is called only by other kernels, so it needs no entry point from Python.

    No kernel may allocate an array. Numba's reference counting is switched off, because it takes longer to
    compile than most loops. Array expressions are slow to compile too, so kernels use plain loops.
    """

    def decorate(function: F) -> F:
        fastmath = {"reassoc", "contract"} if reorder else False
        options = {"error_model": "numpy", "fastmath": fastmath, "no_cfunc_wrapper": True, "_nrt": False}
        # This attribute marks a kernel, so that a fingerprint looks inside it.
        vars(function)["compile_options"] = reorder, inner
        if inner:
            return cast(F, register_jitable(**options)(function))
        kernel = numba.njit(function, nogil=True, **options)
        build = kernel.compile

        def build_outside_time_limit(signature: object) -> object:
            with Clock.compiling(), event.install_listener("numba:compile", _COMPILE_NOTICE):
                if waiting := _COMPILING_AHEAD.get(kernel):
                    waiting.join()
                _enable_caching(kernel)
                return build(signature)

        kernel.compile = build_outside_time_limit
        return cast(F, kernel)

    return decorate


def compile_ahead(kernel: Any, rehearsal: Callable[..., object], *arguments: int) -> None:
    """Begin to compile a kernel that will be needed later on another core, if it has never been compiled.

    Numba compiles only one function at a time in each process. So a new process calls `rehearsal`, which must
    use the kernel, and that leaves the code in the cache. The kernel's first call here waits for it. If the
    process fails, the kernel is compiled as usual.
    """
    with _CACHE_LOCK:
        if kernel in _COMPILING_AHEAD:
            return
        _COMPILING_AHEAD[kernel] = None
    # In a frozen or embedded program, the executable is not an interpreter.
    if max_threads() < 2 or not Path(sys.executable or "").name.lower().startswith("python"):
        return
    _enable_caching(kernel)
    folder = kernel.stats.cache_path
    if folder is None or any(Path(folder).glob(f"*{kernel.py_func.__qualname__}*")):
        return
    # The process does no garbage collection and no cleaning up, since both would only keep this one waiting.
    script = (
        "import gc, os; gc.disable(); "
        f"from {rehearsal.__module__} import {rehearsal.__name__} as run; run(*{arguments}); os._exit(0)"
    )
    # The flag -P keeps the working directory out of the path, which is then the same as in this process.
    command, environment = (
        [sys.executable, "-P", "-c", script],
        {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )

    def run() -> None:
        with suppress(OSError, subprocess.SubprocessError):
            nothing = subprocess.DEVNULL
            subprocess.run(
                command,
                env=os.environ | environment,
                stdin=nothing,
                stdout=nothing,
                stderr=nothing,
                timeout=_MAX_SECONDS_AHEAD,
            )

    waiting = threading.Thread(target=run, daemon=True)
    waiting.start()
    _COMPILING_AHEAD[kernel] = waiting


def _enable_caching(kernel: Any) -> None:
    """Cache a kernel in files whose names include its fingerprint.

    This waits for the first call, because the kernels that it uses may be defined further down in its file.
    """
    function = kernel.py_func
    # Numba raises RuntimeError if neither the package's folder nor the home folder is writable.
    with _CACHE_LOCK, suppress(RuntimeError):
        # Numba names the files after the function's qualified name.
        function.__qualname__ = f"{function.__name__}_{fingerprint(function, compiled.__code__)}"
        kernel.enable_caching()


@compiled(inner=True)
def unsigned_range(start: int, end: int) -> range:
    """Return range(start, end) with unsigned indices, so that a loop over it can be vectorised."""
    return range(np.uintp(start), np.uintp(end))
