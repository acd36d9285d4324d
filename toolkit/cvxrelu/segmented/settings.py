"""The settings of `breakpoints`, which state the problem that a result solves."""

from collections.abc import Sequence
from dataclasses import dataclass

from cvxrelu.core import LossSettings


def flat_ends(flat: str | None) -> tuple[bool, bool]:
    """Return whether the option `flat` gives slope 0 to the first segment, and to the last."""
    return flat in ("first", "both"), flat in ("last", "both")


@dataclass(frozen=True, kw_only=True)
class BreakpointSettings(LossSettings):
    """The options of `breakpoints`. `observations` counts the rows, or for proportions the trials."""

    task = "breakpoints"

    n_kinks: int
    min_points: int
    flat: str | None = None
    noise: str
    observations: float | None = None

    def _phrases(self, names: Sequence[str]) -> list[object]:
        return [
            f"at most {self.n_kinks} kink{'s' * (self.n_kinks != 1)}",
            self.min_points > 2 and f"at least {self.min_points} points on a segment",
            self.flat and ("flat ends" if self.flat == "both" else f"a flat {self.flat} piece"),
            *self._loss_phrases(),
            len(names) > 1 and f"linear in {', '.join(names[1:])}",
            self.noise == "ar1" and "AR(1) noise",
        ]
