"""What was proved, as numbers and in words. Every number is rounded so that it stays true as printed."""

from dataclasses import dataclass
from fractions import Fraction

from .exact import as_float, shown


@dataclass(frozen=True)
class Proof:
    """The statements that the checker proved about a saved result or audit.

    Attributes
    ----------
    problem : str
        The problem in words.
    objective : float
        The objective of the network, or of the audited network, is at most this.
    lower_bound : float
        No network that meets the problem's constraints exactly has a smaller objective. It is 0 if the file
        holds no dual vector that can be checked.
    epsilon : float or None
        If the problem has `constraints`, the network misses them by at most this, in the caller's units.
        For an audit, that holds for both networks.
    constraints : str
        "the data", "the margins" or "the shape". It is empty if there are none.
    tolerance : float
        The relative gap by which the status or the verdict was judged.
    allowed_epsilon : float or None
        The value by which `epsilon` was judged.
    noise_floor : float or None
        If the gap is above the tolerance and the objective is rounding noise, the level of that noise.
    best_objective, least_saving : float or None
        For an audit, a network of the file has an objective of at most the first. So at least the second, as
        a share of the audited network's objective, can be saved, by a network that may miss the constraints
        by `epsilon`.
    unchecked : tuple of str
        The claims of the file that are neither proved nor refuted, each with the reason.
    claimed_bound : float
        The file's own lower bound. If it is above `lower_bound`, it is among the `unchecked` claims.
    not_claimed : str
        If the status of a result does not say that it is the best, that statement in words.
    """

    problem: str
    objective: float
    lower_bound: float
    epsilon: float | None = None
    constraints: str = ""
    tolerance: float = 0.0
    allowed_epsilon: float | None = None
    noise_floor: float | None = None
    best_objective: float | None = None
    least_saving: float | None = None
    unchecked: tuple[str, ...] = ()
    claimed_bound: float = 0.0
    not_claimed: str = ""

    @property
    def gap(self) -> float:
        """The relative gap (objective - lower_bound) / objective, rounded up. No greater share can be saved."""
        if self.lower_bound >= self.objective:
            return 0.0
        return as_float(1 - Fraction(self.lower_bound) / Fraction(self.objective), True)

    def __str__(self) -> str:
        whose = "network" if self.least_saving is None else "audited network"
        rival = f"network that meets {self.constraints} exactly" if self.constraints else "network"
        lines = [
            f"problem: {self.problem}",
            f"the {whose}'s objective is at most {shown(self.objective, True, 12)}",
        ]
        if self.best_objective is not None and self.least_saving:
            lines.append(f"the other network's objective is at most {shown(self.best_objective, True, 12)}")
        if self.least_saving and self.epsilon:
            lines.append(
                f"the saving allows for that miss, and meeting {self.constraints} exactly may save less"
            )
        if self.lower_bound:
            bound = f"no {rival} is below {shown(self.lower_bound, False, 12)}, whatever its width"
            is_weaker = self.lower_bound < self.claimed_bound
            lines.append(f"the dual vector alone proves a weaker bound: {bound}" if is_weaker else bound)
        lines += [f"NOT CHECKED: {claim}" for claim in self.unchecked]
        return "\n  ".join([self._headline(), *lines])

    def _headline(self) -> str:
        """Return what was proved, and then what the file does not claim or the checker cannot recheck."""
        opening = "partly proved" if self.unchecked else "proved"
        is_open = self.gap > self.tolerance and self.noise_floor is None
        if self.least_saving is not None:
            text = f"{opening}: {self._savings(self.least_saving)}"
        elif is_open and self.unchecked:
            # The checker's own gap is left out here, because it would read like a refutation of the file's.
            has_bound = 0 < self.claimed_bound <= self.lower_bound
            text = f"{opening}: the objective {'and the global bound are' if has_bound else 'is'} confirmed"
        elif is_open and not self.lower_bound:
            text = "only the objective is confirmed"
        else:
            side = "within" if self.gap <= self.tolerance else "which is not within"
            gap = shown(self.gap, True, 3)
            text = f"{opening}: the gap is at most {gap}, {side} the tolerance {self.tolerance!r}"
        if self.noise_floor is not None:
            text += (
                f"; the objective is below {shown(self.noise_floor, True, 3)}, and counts as rounding noise"
            )
        if self.epsilon is not None and self.allowed_epsilon is not None:
            who = "the network misses" if self.least_saving is None else "both networks miss"
            text += (
                f"; {who} {self.constraints} by at most {shown(self.epsilon, True, 3)} "
                f"(tolerance {self.allowed_epsilon:.3g})"
            )
        if self.unchecked:
            text += f"; nothing was found false, but the checker cannot recheck {self._what_is_unchecked()}"
        if is_open and self.not_claimed:
            text += f"; the file does not claim {self.not_claimed}"
        return text

    def _savings(self, least_saving: float) -> str:
        """Say how much of an audited network's objective can be saved."""
        least, most = (Fraction(share) * 100 for share in (least_saving, self.gap))
        shares = [f"at least {shown(least, False, 3)}%"] if least or not self.lower_bound else []
        shares += [f"at most {shown(most, True, 3)}%"] if self.lower_bound else []
        return (
            f"{' and '.join(shares)} of the audited network's objective can be saved "
            f"(tolerance {self.tolerance!r} of it)"
        )

    def _what_is_unchecked(self) -> str:
        if self.claimed_bound <= self.lower_bound:
            return "what is marked below"
        return "the file's global bound" + (", or what else is marked below" if self.unchecked[1:] else "")
