"""Helpers for exact integer arithmetic, and the error that a failed check raises."""

import math
from collections.abc import Sequence
from fractions import Fraction

# A square root or a quotient keeps this many binary places, and is rounded in the direction that makes the
# claim harder to prove.
BITS = 100


class NotProved(Exception):
    """The file is readable, but its claims are false or beyond this checker."""


def integers(values: Sequence[float]) -> tuple[list[int], int]:
    """Write the values over a common denominator. Return their numerators and that denominator."""
    ratios = [value.as_integer_ratio() for value in values]
    common = math.lcm(*{denominator for _, denominator in ratios})
    return [numerator * (common // denominator) for numerator, denominator in ratios], common


def dot(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(a * b for a, b in zip(first, second, strict=True))


def sqrt_rounded_up(square: int) -> int:
    """Return 2^BITS times the square root, rounded up."""
    return math.isqrt((square << 2 * BITS) - 1) + 1 if square else 0


def shown(value: Fraction) -> str:
    """Format a value for a message, even if it is too large for a float."""
    return repr(float(value)) if abs(value) < 10**300 else "more than 1e300"


def require(condition: bool, failure: str) -> None:
    """Raise `NotProved` with the message `failure` unless the condition holds."""
    if not condition:
        raise NotProved(failure)
