"""The fingerprint of a function, which changes whenever its compiled code could.

Numba notices a change only in a kernel's own file. But a kernel also contains the kernels that it calls and
the constants that it reads, from any file. A stale kernel could go on giving a bound that the source has
corrected, so the cache is keyed on all of them.

The fingerprint is taken from the objects in memory, because the files may have been replaced since they were
imported.
"""

import hashlib
import pickle
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType


def fingerprint(*roots: object) -> str:
    """Return a hash of these functions, and of the kernels and the constants that they use at any depth."""
    parts = _describe(roots, set())
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:24]


def _describe(value: object, seen: set[object]) -> Iterator[object]:
    """Yield plain data that identifies a value. A function that has been `seen` is identified by its name."""
    value = getattr(value, "py_func", value)
    if isinstance(value, tuple):
        yield len(value)
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_argcount
        yield from _describe(value.co_consts, seen)
    elif isinstance(value, FunctionType) and hasattr(value, "compile_options"):
        yield value.__module__, value.__name__, value.compile_options
        if value not in seen:
            seen.add(value)
            enclosed = tuple(cell.cell_contents for cell in value.__closure__ or ())
            named = tuple(_named(value.__globals__, _names(value.__code__)))
            yield from _describe((value.__code__, value.__defaults__, enclosed, named), seen)
    elif isinstance(value, frozenset):
        # The order of a set differs from one process to the next.
        yield sorted(map(repr, value))
    else:
        # A class or a library's function is pickled by its name, which leaves out a named tuple's fields.
        yield pickle.dumps(value), getattr(value, "_fields", None)


def _names(code: CodeType) -> list[str]:
    """Return the global names and the attributes that occur in some code, or in the code nested within it."""
    nested = (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner))
    return [*code.co_names, *nested]


def _named(namespace: dict[str, object], names: list[str]) -> Iterator[object]:
    """Yield the values of those `names` that are in a namespace, or in a module that one of them names."""
    for name in filter(namespace.__contains__, names):
        if isinstance(value := namespace[name], ModuleType):
            yield from _named(vars(value), [other for other in names if other != name])
        else:
            yield value
