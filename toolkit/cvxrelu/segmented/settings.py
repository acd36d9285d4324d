"""The settings of `breakpoints`, which state the problem that a result solves, and the units of that problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Data, LossSettings, NetworkClass, Result, Scaling, Shape
from cvxrelu.losses import Loss
from cvxrelu.numerics import Floats

if TYPE_CHECKING:
    from cvxrelu.problem import LossSpec

NOISES = {"independent": "independent noise", "ar1": "AR(1) noise", "unequal": "noise of unequal size"}
NEAR_TIE = 1e-10
"""Two values of x are nearly tied if they differ by at most this, once x is scaled into [-1, 1]."""
_DAYS_IN_A_YEAR = 365.25


def flat_ends(flat: str | None) -> tuple[bool, bool]:
    """Return whether the option `flat` gives slope 0 to the first segment, and to the last."""
    return flat in ("first", "both", "all"), flat in ("last", "both", "all")


def scaled_x(scaling: Scaling, x: ArrayLike) -> Floats:
    """Convert values of x from the caller's units to the problem's."""
    return np.asarray((np.asarray(x) - scaling.input_shift[0]) / scaling.input_scale[0])


def callers_x(scaling: Scaling, x: ArrayLike) -> Floats:
    """Undo `scaled_x`."""
    return np.asarray(np.asarray(x) * scaling.input_scale[0] + scaling.input_shift[0])


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "2 kinks"."""
    return f"{number} {noun}{'s' * (number != 1)}"


def percents(result: Result, slopes: Floats) -> Floats:
    """Convert slopes on a log scale to changes in percent for a unit of x, or with dates for a year."""
    return np.asarray(
        100 * np.expm1(np.minimum(slopes * (_DAYS_IN_A_YEAR if 0 in result.data.dates else 1), 700))
    )


def has_log_scale(result: Result) -> bool:
    """Return whether the network is the log of y or of its mean, so that slopes are relative changes."""
    return result.data.log or result.settings.loss_kind.log_link


def problem_of(data: Data, scaling: Scaling, loss: Loss, shapes: Mapping[int, Shape]) -> "LossSpec":
    """Return the rows, the loss and the shape, in the form that the searches and the bounds take."""
    from cvxrelu.problem import LossSpec

    networks = NetworkClass(skip=True, interactions=((0,),) if data.inputs.shape[1] > 1 else None)
    return LossSpec.of(data, scaling, networks, loss, shapes=shapes)


@dataclass(frozen=True, kw_only=True)
class BreakpointSettings(LossSettings):
    """The options of `breakpoints`, and what its statistics assume.

    Attributes
    ----------
    noise : str
        The kind of noise that was asked for or chosen: "independent", "ar1" or "unequal".
    observations : float or None
        The number of rows, or for proportions of trials.
    events : float or None
        For the Poisson loss, the number of events, if the data tell it.
    outliers : tuple of int
        The rows, counted from 0, that the choice, the test and the intervals leave out.
    omits_outliers : bool
        Whether the fit itself leaves those rows out too.
    jumps : tuple of float
        The middle of each gap that holds a jump.
    """

    task = "breakpoints"

    n_kinks: int
    n_jumps: int = 0
    min_points: int
    flat: str | None = None
    noise: str
    observations: float | None = None
    events: float | None = None
    outliers: tuple[int, ...] = ()
    omits_outliers: bool = False
    jumps: tuple[float, ...] = ()

    @property
    def has_jumps(self) -> bool:
        """Whether the line's pieces need not meet."""
        return bool(self.n_jumps) or self.flat == "all"

    @property
    def size(self) -> int:
        """The most kinks or jumps that the line may have."""
        return self.n_kinks + self.n_jumps

    def _phrases(self, names: Sequence[str]) -> list[object]:
        size, flat = counted(self.n_kinks, "kink"), f"a flat {self.flat} piece"
        if self.has_jumps:
            size = (
                f"{counted(self.n_jumps, 'jump')} between {'flat pieces' if self.flat else 'separate lines'}"
            )
        return [
            f"at most {size}",
            self.min_points > 2 and f"at least {self.min_points} points on a segment",
            self.flat and not self.has_jumps and ("flat ends" if self.flat == "both" else flat),
            *self._loss_phrases(),
            len(names) > 1 and f"linear in {', '.join(names[1:])}",
            self.noise != "independent" and NOISES[self.noise],
        ]
