"""Names for the array types, and small array functions that the whole package uses."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


def frozen(values: Floats) -> Floats:
    """Return a read-only copy, so that a result and its caller cannot change each other's array."""
    copy = np.array(values, dtype=np.float64)
    copy.setflags(write=False)
    return copy


def relu(values: Floats) -> Floats:
    """Return max(values, 0)."""
    # NumPy clips a large array twice as quickly as it takes the maximum with a number.
    return np.asarray(values).clip(0, np.inf)


def with_ones(inputs: Floats) -> Floats:
    """Append a column of ones to the inputs, which gives the points z_k = (x_k, 1).

    The points are stored column by column, because NumPy is slow on very many short rows.
    """
    return np.vstack([np.ascontiguousarray(inputs.T), np.ones(len(inputs))]).T


def group_sums(groups: Ints, values: Floats, count: int) -> Floats:
    """Return the sum of the rows of `values` in each group.

    `groups` gives the group of each row, numbered from 0. The result has at least `count` rows.
    """
    if values.ndim > 1:
        return np.column_stack([group_sums(groups, column, count) for column in values.T])
    return np.bincount(groups.ravel(), values, count).astype(np.float64, copy=False)


def scale_rows(factors: Floats | Mask, values: Floats) -> Floats:
    """Return `values` with row i multiplied by factors[i]. The rows of a vector are its entries."""
    return np.asarray((values.T * factors).T)


def row_norms(values: Floats) -> Floats:
    """Return the absolute value of each entry of a vector, or the Euclidean norm of each row of a matrix."""
    return np.abs(values) if values.ndim == 1 else np.asarray(np.hypot.reduce(np.abs(values), axis=1))


def row_dots(first: Floats, second: Floats) -> Floats:
    """Return the inner product of each row of `first` with the same row of `second`."""
    dots: Floats = np.einsum("ij,ij->i", first, second)
    return dots


def row_keys(rows: NDArray[np.generic]) -> NDArray[np.void]:
    """Return each row's bytes as one item. `np.unique` sorts those more quickly than it sorts along an axis."""
    return np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()


def sorting_order(rows: Floats) -> Ints:
    """Return the indices that sort the rows lexicographically. Equal rows keep their order."""
    # An unstable sort of the first column is several times quicker than a stable sort, and gives the same
    # order if that column has no ties.
    first = rows[:, 0]
    order = np.argsort(first)
    return order if np.diff(first[order]).all() else np.lexsort(rows.T[::-1])


def distinct_rows(rows: Floats) -> Floats:
    """Return the distinct rows in sorted order. This is several times quicker than `np.unique` along an axis."""
    rows = rows[sorting_order(rows)] + 0.0
    return np.concatenate([rows[:1], rows[1:][(rows[1:] != rows[:-1]).any(axis=1)]])
