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


def group_sums(groups: Ints, values: Floats, count: int) -> Floats:
    """Add up `values` by their group, numbered from 0 to `count` - 1."""
    return np.bincount(groups.ravel(), values, count).astype(np.float64, copy=False)


def row_dots(first: Floats, second: Floats) -> Floats:
    """Return the inner product of each row of `first` with the same row of `second`."""
    dots: Floats = np.einsum("ij,ij->i", first, second)
    return dots
