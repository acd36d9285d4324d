"""How many kinks interpolation needs, and whether the minimum-norm interpolator has that few."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Network
from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.taut import taut_shares


class Part(NamedTuple):
    """Consecutive interior points at which the broken line through the data bends the same way.

    `shape` is "convex", "concave" or "affine". `start` and `stop` are the first and last of those
    points, and `length` is their number.
    """

    shape: str
    start: float
    stop: float
    length: int


@dataclass(frozen=True)
class SparsityReport:
    """A report on whether the minimum-norm interpolator has the fewest kinks. `str()` gives the reason.

    Attributes
    ----------
    kinks, fewest : int
        The number of kinks of the minimum-norm interpolator, and the fewest of any interpolator (Lemma 4).
    assumption_1 : bool
        Whether no convex or concave part has more than 3 points.
    condition_13 : tuple of bool
        For each such part of exactly 4 points, whether its two-kink solution is the cheapest.
    wide_end : bool
        Whether a wide end interval has a kink. Theorem 3 and condition (13) then do not apply.
    parts : tuple of Part
    """

    kinks: int
    fewest: int
    assumption_1: bool
    condition_13: tuple[bool, ...]
    wide_end: bool
    parts: tuple[Part, ...]

    @property
    def sparsest(self) -> bool:
        """Whether no interpolator has fewer kinks."""
        return self.kinks == self.fewest

    def __str__(self) -> str:
        longest = max((part.length for part in self.parts if part.shape != "affine"), default=0)
        if self.wide_end:
            reason = "an end interval is wide, so Theorem 3 and condition (13) do not apply"
        elif self.assumption_1:
            reason = "Assumption 1 holds, so Theorem 3 guarantees it"
        elif not all(self.condition_13):
            reason = "condition (13) fails on a run of 4 points"
        elif longest == 4:
            reason = "no run has more than 4 points, and condition (13) holds on those that have 4"
        else:
            reason = (
                f"the data bends the same way at {longest} points in a row, and no theorem covers more than 4, "
                "so this comes from counting the kinks"
            )
        verdict = "a sparsest interpolator" if self.sparsest else "not a sparsest interpolator"
        return f"{verdict} (kinks {self.kinks}, fewest {self.fewest}): {reason}"


def partition(x: ArrayLike, y: ArrayLike) -> tuple[Part, ...]:
    """Split the interior points into convex, concave and affine parts, to the rounding of the data.

    Examples
    --------
    >>> [(part.shape, part.length) for part in partition(range(6), [0, 0, 1, 3, 5, 0])]
    [('convex', 2), ('affine', 1), ('concave', 1)]
    """
    return parts_of(Chords.through(x, y))


def fewest_kinks(x: ArrayLike, y: ArrayLike) -> int:
    """Return the fewest kinks of any interpolator: half of each run's length, rounded up (Lemma 4)."""
    starts, stops = Chords.through(x, y).runs()
    return int(((stops - starts + 1) // 2).sum())


def sparsest_interpolator(x: ArrayLike, y: ArrayLike) -> Network:
    """Return an interpolator with the fewest kinks. It need not have the least norm."""
    chords = Chords.through(x, y)
    return chords.measure(chords.paired_shares()).network()


def sparsity_report(x: ArrayLike, y: ArrayLike) -> SparsityReport:
    """Say whether the minimum-norm interpolator is a sparsest one, and why.

    Examples
    --------
    >>> print(sparsity_report([0, 1, 2, 3], [0, 0, 1, 3]))
    a sparsest interpolator (kinks 1, fewest 1): Assumption 1 holds, so Theorem 3 guarantees it
    """
    chords = Chords.through(x, y)
    starts, stops = chords.runs()
    # Condition (13) is tested in terms of the angles arctan(x). In a run of four points, the angles from the
    # two paired kinks to their inner points must add up to at least the angle between those two points.
    fours = starts[stops - starts == 4]
    kinks, angles = np.arctan(chords.kinks(chords.paired_shares())[0]), np.arctan(chords.x)
    between = angles[fours + 2] - angles[fours + 1]
    paired_is_optimal = (angles[fours + 1] - kinks[fours]) + (kinks[fours + 2] - angles[fours + 2]) >= between
    return SparsityReport(
        kinks=chords.measure(taut_shares(chords)).width,
        fewest=fewest_kinks(chords.x, chords.y),
        assumption_1=bool((stops - starts <= 3).all()),
        condition_13=tuple(paired_is_optimal.tolist()),
        wide_end=chords.wide_end,
        parts=parts_of(chords),
    )


def parts_of(chords: Chords) -> tuple[Part, ...]:
    """Split the interior points of the chords into convex, concave and affine parts."""
    x, signs = chords.x[1:-1].tolist(), np.sign(chords.changes[1:-1]).astype(int)
    starts = np.flatnonzero(np.diff(signs, prepend=2)).tolist()
    return tuple(
        Part(("affine", "convex", "concave")[signs[start]], x[start], x[stop - 1], stop - start)
        for start, stop in zip(starts, [*starts[1:], len(x)], strict=False)
    )
