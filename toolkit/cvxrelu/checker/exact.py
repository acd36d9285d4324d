"""Integer arithmetic, and the failure of a check."""

import math
from collections.abc import Sequence
from fractions import Fraction

BITS = 100  # kept in a square root or a quotient, which is then rounded against the claim


class NotProved(Exception):
    """The file is readable, but its claims are false or beyond this checker."""


def integers(values: Sequence[float]) -> tuple[list[int], int]:
    """Return the values as integers over a common denominator, and that."""
    ratios = [value.as_integer_ratio() for value in values]
    one = math.lcm(*{below for _, below in ratios})
    return [above * (one // below) for above, below in ratios], one


def dot(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(a * b for a, b in zip(first, second, strict=True))


def root_above(square: int) -> int:
    """Return 2^BITS times the square root, rounded up."""
    return math.isqrt((square << 2 * BITS) - 1) + 1 if square else 0


def shown(value: Fraction) -> str:
    return repr(float(value)) if abs(value) < 10**300 else "more than 1e300"


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise NotProved(failure)
