"""The penalties phi, which are concave and nondecreasing, with phi(0) = 0 and phi(t) <= t."""

from collections.abc import Callable
from fractions import Fraction

from .exact import BITS, as_float, ln, need, require
from .reading import Fields

_SCAD = Fraction(3.7)
_ONE = Fraction(1)


def _mcp(u: Fraction) -> Fraction:
    return min(u, _ONE) * (1 - min(u, _ONE) / 2)


def _scad(u: Fraction) -> Fraction:
    return min(u, _SCAD) - (min(max(u, _ONE), _SCAD) - 1) ** 2 / (2 * (_SCAD - 1))


# Each function returns gamma phi(t) for u = gamma t. Where it is not exact, it rounds up if `up` is true.
_CONCAVE: dict[str, Callable[[Fraction, bool], Fraction]] = {
    "log": lambda u, up: ln(1 + u, up),
    "mixed_log": lambda u, up: u / 2 + ln(1 + 2 * u, up) / 4,
    "mcp": lambda u, _: _mcp(u),
    "mixed_mcp": lambda u, _: u / 2 + _mcp(2 * u) / 4,
    "scad": lambda u, _: _scad(u),
    "rational": lambda u, _: u / (1 + u),
}


class ExactPenalty:
    """The term alpha sum phi(size) of an objective. Alpha is 1 for a least norm and 0 for a broken line."""

    def __init__(self, settings: Fields) -> None:
        task = settings.take("task", str)
        self.name, self.alpha, self.gamma = "l1", Fraction(task != "breakpoints"), _ONE
        if task == "fit":
            self.name, self.alpha = settings.take("penalty", str), Fraction(settings.numbers("alpha"))
            require(self.alpha > 0, "alpha is not positive")
        self.is_concave = self.name != "l1"
        if self.is_concave:
            need(
                self.name in _CONCAVE and settings.has("gamma"),
                f"the file names the penalty {self.name!a:.40}, but does not hold its formula",
            )
            self.gamma = Fraction(settings.numbers("gamma"))
            require(self.gamma > 0, "gamma is not positive")

    def phi(self, size: Fraction, up: bool) -> Fraction:
        """Return an upper or a lower bound on phi(size)."""
        if not (self.is_concave and size):
            return size
        # The value is cut to binary places of the size, because a sum of unlike fractions would grow long.
        scaled = _CONCAVE[self.name](self.gamma * size, up) / (self.gamma * size) * (1 << 4 * BITS)
        return size * Fraction(-(-scaled // 1) if up else scaled // 1, 1 << 4 * BITS)

    def threshold(self, objective: Fraction) -> Fraction:
        """Return a weight a such that the penalty is at least a times the norm, in all networks below `objective`.

        If alpha phi(M) reaches the objective, no such network has a neuron larger than M. Up to M, the concave
        phi lies above its chord. A bounded phi may have no such M, and then the weight is 0.
        """
        if not self.is_concave:
            return self.alpha

        def is_too_large(size: Fraction) -> bool:
            return self.alpha * self.phi(size, False) >= objective

        start = Fraction(as_float(objective / self.alpha, True))
        high = next(filter(is_too_large, (start * (1 << power) for power in range(201))), None)
        if not high:
            return Fraction(0)
        low = high / 2
        for _ in range(60):
            middle = (low + high) / 2
            low, high = (low, middle) if is_too_large(middle) else (middle, high)
        return self.alpha * self.phi(high, False) / high
