"""Make a vector exactly orthogonal to some columns, in integers."""

from collections.abc import Sequence

from .exact import dot, need

_MAX_COLUMNS = 200
# The elimination takes about columns^5 bits^2 steps. This limit admits 51 columns of ordinary numbers.
_MAX_WORK = 51**5 * 600**2
_MAX_PRODUCTS = 100_000_000


def require_few_columns(columns: int, rows: int) -> None:
    """Raise `CannotCheck` if a projection of this size would take too long."""
    need(
        columns <= _MAX_COLUMNS and columns**2 * rows <= _MAX_PRODUCTS,
        f"{columns} free terms are too many to project {rows} multipliers exactly",
    )


def orthogonal(
    vector: Sequence[int], weights: Sequence[int], columns: Sequence[Sequence[int]]
) -> tuple[list[int], int]:
    """Return the projection of a vector as numerators, and their positive denominator.

    Each entry moves in proportion to its weight, which may not be negative. The
    denominator depends only on the weights and the columns.
    """
    weighted = [[w * value for w, value in zip(weights, column, strict=True)] for column in columns]
    system = [[dot(own, other) for other in weighted] + [dot(own, vector)] for own in columns]
    bits = max((entry.bit_length() for row in system for entry in row[:-1]), default=0)
    need(
        len(columns) ** 5 * bits**2 <= _MAX_WORK,
        "it has too many free terms for numbers of such unlike sizes",
    )
    # This is Gauss-Jordan elimination in Bareiss's form, in which every division is exact. The matrix is
    # positive semidefinite, so a pivot of 0 marks a column that depends on the earlier ones.
    determinant = 1
    for j, pivot_row in enumerate(system):
        if pivot := pivot_row[j]:
            for row in system:
                if row is not pivot_row:
                    row[j:] = [
                        (pivot * a - row[j] * b) // determinant
                        for a, b in zip(row[j:], pivot_row[j:], strict=True)
                    ]
            determinant = pivot
    result = [determinant * entry for entry in vector]
    for row, column in zip(system, weighted, strict=True):
        result = [entry - row[-1] * value for entry, value in zip(result, column, strict=True)]
    # The bound rests on this test alone, so a reader need not follow the elimination.
    need(determinant > 0 and not any(dot(result, each) for each in columns), "the projection failed")
    return result, determinant
