"""Exact arithmetic, functions that round in a chosen direction, and the errors that end a check."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from operator import mul

# A square root or a quotient keeps this many binary places, and an exponential or a logarithm keeps this many
# decimal digits. Each is rounded in the direction that makes the claim harder to prove.
BITS = 100
_DIGITS = 36
# The exponential is computed only for arguments up to this size.
_MAX_EXPONENT = 700


class NotProved(Exception):
    """A claim of the file is false, or the file's own certificate does not support it."""


class CannotCheck(Exception):
    """A claim of the file is beyond this checker. It may be true or false."""


def require(condition: object, failure: str) -> None:
    """Raise `NotProved` with the message `failure` unless the condition holds."""
    if not condition:
        raise NotProved(failure)


def need(condition: object, obstacle: str) -> None:
    """Raise `CannotCheck` with the message `obstacle` unless the condition holds."""
    if not condition:
        raise CannotCheck(obstacle)


def integers(values: Sequence[float | Fraction]) -> tuple[list[int], int]:
    """Write the values over a common denominator. Return their numerators and that denominator."""
    ratios = [value.as_integer_ratio() for value in values]
    common = math.lcm(*{denominator for _, denominator in ratios})
    return [numerator * (common // denominator) for numerator, denominator in ratios], common


def dot(first: Sequence[int], second: Sequence[int]) -> int:
    assert len(first) == len(second)
    return sum(map(mul, first, second))


def sqrt(square: int, up: bool) -> int:
    """Return 2^BITS times the square root, rounded up or down."""
    root = math.isqrt(square << 2 * BITS)
    return root + (up and root * root < square << 2 * BITS)


def exp(x: Fraction, up: bool) -> Fraction:
    """Return an upper or a lower bound on exp(x).

    `decimal` rounds exp and ln correctly to the nearest number, so the next number on either side is a bound.
    """
    need(x <= _MAX_EXPONENT, f"it needs the exponential of a number above {_MAX_EXPONENT}")
    if x == 0:
        return Fraction(1)
    if x < -_MAX_EXPONENT:
        return exp(Fraction(-_MAX_EXPONENT), up) if up else Fraction(0)
    context = _context(_DIGITS, up)
    nearest = context.exp(context.divide(x.numerator, x.denominator))
    return Fraction(context.next_plus(nearest) if up else context.next_minus(nearest))


def ln(x: Fraction, up: bool) -> Fraction:
    """Return an upper or a lower bound on the natural logarithm of a positive x."""
    # Near 1 the digits of x would not determine those of ln x, which lies between (x - 1) / x and x - 1.
    if abs(x.numerator - x.denominator) << 60 < x.denominator:
        return x - 1 if up else x - 1 - abs(x - 1) / 2**59
    context = _context(_DIGITS, up)
    nearest = context.ln(context.divide(x.numerator, x.denominator))
    return Fraction(context.next_plus(nearest) if up else context.next_minus(nearest))


def as_float(value: Fraction, up: bool) -> float:
    """Return the nearest float that is at least the value, or the nearest that is at most the value."""
    need(abs(value) < 10**300, "it leads to a number above 1e300")
    nearest = float(value)
    is_bound = nearest >= value if up else nearest <= value
    return nearest if is_bound else math.nextafter(nearest, math.inf if up else -math.inf)


def shown(value: Fraction | float, up: bool, digits: int = 17) -> str:
    """Format a value, rounded up or down so that the printed decimal is still a bound."""
    context = _context(digits, up)
    rounded: Decimal = context.normalize(context.divide(*value.as_integer_ratio()))
    return f"{rounded:f}" if -5 < rounded.adjusted() < 16 else f"{rounded:e}"


def _context(digits: int, up: bool) -> Context:
    """Return a context that takes nothing from the process's defaults."""
    rounding = ROUND_CEILING if up else ROUND_FLOOR
    return Context(prec=digits, rounding=rounding, Emin=-999_999, Emax=999_999, clamp=0, traps=[])
