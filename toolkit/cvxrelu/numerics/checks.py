"""Checks that convert a caller's arguments to clean values, or raise `InputError` to say what is wrong.

In each function, `name` is the name by which the error message refers to the argument.
"""

import numbers
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.errors import InputError
from cvxrelu.numerics.arrays import Floats


def refuse(faults: Mapping[str, object]) -> None:
    """Raise `InputError` with the first message in `faults` whose value is true, if there is one."""
    for message, found in faults.items():
        if found:
            raise InputError(message)


def finite_array(values: ArrayLike, name: str) -> Floats:
    """Return `values` as float64, refusing anything that is not a finite real number."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries; remove or fill them")
    try:
        raw = np.asarray(values)
        if raw.dtype.kind not in "biufO" or values is None:
            raise TypeError("got None" if values is None else f"got values of type {raw.dtype}")
        array = raw.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}") from error
    if np.count_nonzero(np.isfinite(array)) < array.size:
        bad = ~np.isfinite(array)
        first = np.argwhere(np.atleast_1d(bad))[0]
        raise InputError(
            f"{name}[{', '.join(map(str, first))}] is {array[bad][0]} ({bad.sum()} NaN or infinite in all); "
            "remove or fill those entries"
        )
    return array


def vector(values: ArrayLike, name: str) -> Floats:
    """Return `values`, which may be a number, a flat array or a single column, with shape (n,)."""
    array = np.atleast_1d(finite_array(values, name))
    if array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} has shape {array.shape}; pass a flat array or a single column")
    return array.reshape(-1)


def matrix(values: ArrayLike, name: str) -> Floats:
    """Return `values` with shape (n, d). A flat array is read as one column."""
    array = np.atleast_1d(finite_array(values, name))
    if array.ndim > 2 or array.shape[1:] == (0,):
        raise InputError(f"{name} has shape {array.shape}; pass shape (n,), or (n, d) with d >= 1")
    return array[:, None] if array.ndim == 1 else array


def columns(values: ArrayLike, name: str) -> Floats:
    """Return `values` with shape (n, m) if it has several columns, and with shape (n,) if it has one."""
    array = matrix(values, name)
    return array[:, 0] if array.shape[1] == 1 else array


def labels(values: ArrayLike, name: str) -> Floats:
    """Return class labels as -1 and 1. They may be given as -1 and 1, or as 0 and 1."""
    given = vector(values, name)
    if not (np.isin(given, (-1, 1)).all() or np.isin(given, (0, 1)).all()):
        raise InputError(f"{name} must be -1 and 1, or 0 and 1; got the values {np.unique(given)[:5]}")
    return np.where(given > 0, 1.0, -1.0)


def positive(value: object, name: str) -> float:
    """Return `value` as a float, refusing anything but a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a finite number above 0, got {value!r}")
    return float(value)


def moderate(value: object, name: str) -> float:
    """Return `value` as a float from 1e-100 to 1e100, so that its products with the data cannot overflow."""
    if not 1e-100 <= (number := positive(value, name)) <= 1e100:
        raise InputError(f"{name} must lie between 1e-100 and 1e100, got {value!r}")
    return number


def whole(value: object, name: str, minimum: int) -> int:
    """Return `value` as an int, refusing anything but an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, got {value!r}")
    return int(value)


def jobs(n_jobs: object) -> int | None:
    """Return `n_jobs` as the number of workers that joblib takes: None or a nonzero integer."""
    if n_jobs is not None and not whole(n_jobs, "n_jobs", minimum=-(2**20)):
        raise InputError("n_jobs must not be 0; 1 uses one core, and -1 all")
    return None if n_jobs is None else whole(n_jobs, "n_jobs", minimum=-(2**20))


def flag(value: object, name: str) -> bool:
    """Return `value` as a bool, refusing anything but True or False, such as the string "False"."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def one_of(value: object, name: str, choices: Collection[str]) -> str:
    """Return `value`, refusing anything but one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return value
