"""Names for the array types, and the array idioms that every layer uses."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


def frozen(values: Floats) -> Floats:
    """Return a read-only copy, so that neither the caller nor a result can change the other."""
    copy = np.array(values, dtype=np.float64)
    copy.setflags(write=False)
    return copy


def relu(values: Floats) -> Floats:
    """Return max(values, 0)."""
    return np.maximum(values, 0)


def with_ones(inputs: Floats) -> Floats:
    """Return the points z_k = (x_k, 1)."""
    return np.column_stack([inputs, np.ones(len(inputs))])


def group_sums(groups: Ints, values: Floats, count: int) -> Floats:
    """Add up `values` by their group, numbered from 0 to `count` - 1."""
    if values.ndim > 1:
        return np.column_stack([group_sums(groups, column, count) for column in values.T])
    return np.bincount(groups.ravel(), values, count).astype(np.float64, copy=False)


def by_row(factors: Floats | Mask, values: Floats) -> Floats:
    """Multiply each entry of `values` along its first axis by one factor."""
    return np.asarray((values.T * factors).T)


def sizes_of(values: Floats) -> Floats:
    """Return the absolute value of each number, or the norm of each row."""
    return np.abs(values) if values.ndim == 1 else np.asarray(np.hypot.reduce(np.abs(values), axis=1))


def row_dots(first: Floats, second: Floats) -> Floats:
    """Return the inner product of each row of `first` with the same row of `second`."""
    dots: Floats = np.einsum("ij,ij->i", first, second)
    return dots


def sorting_order(rows: Floats) -> Ints:
    """Return the order that sorts rows by their first entry, then their second, and keeps ties as they are."""
    order = np.argsort(rows[:, 0])  # several times quicker than a stable sort, and the same without ties
    return order if np.diff(rows[order, 0]).all() else np.lexsort(rows.T[::-1])
