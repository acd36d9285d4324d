"""Turn what a caller passed into clean numbers, or say what is wrong with it."""

import numbers
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.errors import InputError
from cvxrelu.numerics.arrays import Floats


def refuse(faults: Mapping[str, object]) -> None:
    """Raise the first message whose condition holds."""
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
    bad = ~np.isfinite(array)
    if bad.any():
        first = np.argwhere(np.atleast_1d(bad))[0]
        raise InputError(
            f"{name}[{', '.join(map(str, first))}] is {array[bad][0]} ({bad.sum()} NaN or infinite in all); "
            "remove or fill those entries"
        )
    return array


def vector(values: ArrayLike, name: str) -> Floats:
    """Return a number, a flat array or a single column as shape (n,)."""
    array = np.atleast_1d(finite_array(values, name))
    if array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} has shape {array.shape}; pass a flat array or a single column")
    return array.reshape(-1)


def matrix(values: ArrayLike, name: str) -> Floats:
    """Return shape (n, d), reading a flat array as one column."""
    array = np.atleast_1d(finite_array(values, name))
    if array.ndim > 2 or array.shape[1:] == (0,):
        raise InputError(f"{name} has shape {array.shape}; pass shape (n,), or (n, d) with d >= 1")
    return array[:, None] if array.ndim == 1 else array


def columns(values: ArrayLike, name: str) -> Floats:
    """Return shape (n, m) for several columns, and (n,) for one."""
    array = matrix(values, name)
    return array[:, 0] if array.shape[1] == 1 else array


def labels(values: ArrayLike, name: str) -> Floats:
    """Return two classes as -1 and 1."""
    given = vector(values, name)
    if not (np.isin(given, (-1, 1)).all() or np.isin(given, (0, 1)).all()):
        raise InputError(f"{name} must be -1 and 1, or 0 and 1; got the values {np.unique(given)[:5]}")
    return np.where(given > 0, 1.0, -1.0)


def positive(value: object, name: str) -> float:
    """Return a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a finite number above 0, got {value!r}")
    return float(value)


def moderate(value: object, name: str) -> float:
    """Return a positive number whose products with the data cannot overflow."""
    if not 1e-100 <= (number := positive(value, name)) <= 1e100:
        raise InputError(f"{name} must lie between 1e-100 and 1e100, got {value!r}")
    return number


def whole(value: object, name: str, least: int) -> int:
    """Return an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, got {value!r}")
    return int(value)


def jobs(n_jobs: object) -> int | None:
    """Return a number of workers, as joblib takes it."""
    if n_jobs is not None and not whole(n_jobs, "n_jobs", least=-(2**20)):
        raise InputError("n_jobs must not be 0; 1 uses one core, and -1 all")
    return None if n_jobs is None else whole(n_jobs, "n_jobs", least=-(2**20))


def flag(value: object, name: str) -> bool:
    """Return True or False, refusing such look-alikes as the string "False"."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def one_of(value: object, name: str, choices: Collection[str]) -> str:
    """Return one of the given names."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return value
