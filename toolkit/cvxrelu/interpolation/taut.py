"""The exact solution in O(n), as a taut path.

In a run, lay the vectors |d_i| (x_i, 1) end to end. An interpolator's cost is the length of a path
from the chain's start to its end that touches each link in turn, at the fraction t_i. Mirroring at
each link unfolds the chain into a zigzag that the path must cross, and the shortest such path is
straight between the *contacts*, the joints that it bends round. A contact is an interval with no kink.
"""

from collections import deque
from itertools import accumulate

import numpy as np

from cvxrelu.interpolation.chords import Chords
from cvxrelu.numerics import Floats, Ints, Mask, running_sums

_TIE = 1e-9  # an interval with less than this of the changes at both its ends has no kink


class Zigzag:
    """The unfolded chain of all runs. Link j is followed by joint j.

    A wide end interval acts as one more link, of endless length, for a point at its best kink. The
    links are ordered so that this one comes last.

    Attributes
    ----------
    points : array
        The data point of each link.
    lengths, headings : arrays
    turns : array
        +1 where the chain turns left at the joint, and -1 where right.
    ends : array of bool
        The joints at which a run ends.
    """

    def __init__(self, chords: Chords) -> None:
        self._size = len(chords.x)
        self._reversed = chords.overshoot[0] > 0
        order = np.arange(self._size)[:: -1 if self._reversed else 1]
        x, changes = chords.x[order], chords.changes[order]
        if chords.wide_end:
            x[-1] = -1 / x[-1]
            changes[-1] = np.sign(changes[-2]) * 1e17 * np.abs(changes * np.hypot(1, x)).sum()
        bent = np.flatnonzero(changes)
        x, changes, self.points = x[bent], changes[bent], order[bent]
        self.lengths: Floats = np.abs(changes) * np.hypot(1, x)
        self.ends: Mask = (np.diff(bent, append=-1) != 1) | (np.diff(np.sign(changes), append=0) != 0)
        self.turns: Floats = np.where(np.arange(len(bent)) % 2, -1.0, 1.0)
        angles = np.arctan2(np.abs(np.diff(x)), 1 + x[:-1] * x[1:])
        self.headings: Floats = running_sums(self.turns[:-1] * angles)[: len(bent)]

    def taut_contacts(self) -> Mask:
        """Return the joints that the shortest path touches."""
        contacts = self.ends.copy()
        steps_x, steps_y = ((self.lengths * along(self.headings)).tolist() for along in (np.cos, np.sin))
        stops = np.flatnonzero(self.ends) + 1
        starts = np.append(0, stops)[:-1]
        long = stops - starts > 2
        for start, stop in zip(starts[long].tolist(), stops[long].tolist(), strict=True):
            x, y = (list(accumulate(steps[start:stop], initial=0.0)) for steps in (steps_x, steps_y))
            contacts[[start + joint - 1 for joint in _funnel(x, y, float(self.turns[start]))]] = True
        return contacts

    def repaired(self, contacts: Mask, rounds: int = 100) -> Mask:
        """Improve a guess: release the contacts that hold nothing, and add the joints most overrun."""
        contacts = contacts | self.ends
        for _ in range(rounds if len(contacts) else 0):
            offsets, directions, stretch = self._straighten(contacts)
            slack = contacts & ~self.ends & (self.turns * (np.roll(directions, -1) - directions) > 0)
            overrun = self.turns * offsets
            worst = (overrun > 0) & (overrun == np.maximum.reduceat(overrun, _firsts(contacts))[stretch])
            if not (slack | worst).any():
                break
            contacts = (contacts | worst) if worst.any() else contacts & ~slack
        return contacts

    def shares(self, contacts: Mask) -> Floats:
        """Return the share at each data point for the path that is straight between `contacts`."""
        shares = np.zeros(self._size)
        if len(contacts):
            after = self._straighten(contacts)[0]
            before = np.roll(after, 1)
            crossing = np.divide(
                before, before - after, out=np.zeros(len(after)), where=before != after
            ).clip(0, 1)
            tie = (crossing > 1 - _TIE) & (np.roll(crossing, -1) < _TIE)
            crossing[tie], crossing[np.roll(tie, 1)] = 1, 0
            shares[self.points] = 1 - crossing if self._reversed else crossing
        return shares

    def _straighten(self, contacts: Mask) -> tuple[Floats, Floats, Ints]:
        """Return each joint's offset to the left of the path, and the path's heading and stretch at each link."""
        firsts = _firsts(contacts)
        stretch: Ints = np.cumsum(contacts) - contacts
        headings = self.headings - self.headings[firsts][stretch]
        along, across = (np.add.reduceat(self.lengths * part(headings), firsts) for part in (np.cos, np.sin))
        directions = np.arctan2(across, along)[stretch]
        # Each stretch is scaled to size 1, so that a large one does not swamp the sums of the next.
        steps = np.where(contacts, 0, self.lengths * np.sin(headings - directions))
        steps /= np.maximum(np.add.reduceat(np.abs(steps), firsts), 1e-300)[stretch]
        steps[contacts] = -np.add.reduceat(steps, firsts)
        sums = running_sums(steps)
        offsets = np.where(contacts, 0, sums[1:] - sums[firsts][stretch])
        return offsets, directions + self.headings[firsts][stretch], stretch


def taut_shares(chords: Chords) -> Floats:
    """Return the shares of the minimum-norm interpolator."""
    if not chords.penalize_bias:  # every path is then as short as any other
        return chords.paired_shares()
    zigzag = Zigzag(chords)
    return zigzag.shares(zigzag.taut_contacts())


def _firsts(contacts: Mask) -> Ints:
    """Return the first link of each stretch."""
    return np.flatnonzero(np.roll(contacts, 1))


def _funnel(x: list[float], y: list[float], side: float) -> list[int]:
    """Return the joints on the shortest path from joint 0 to the last, by the funnel algorithm.

    Joints lie on alternate sides of the path, and joint 1 is on the right if `side` is +1. Each wall
    is the shortest way from the apex, where the two part, to the latest joint on its side.
    """
    path: list[int] = []
    own, other = deque([0]), deque([0])
    for joint, (u, v) in enumerate(zip(x[1:], y[1:], strict=True), start=1):
        while len(own) > 1:  # the tests are cross products, written out since a call would take as long
            a, b = own[-2], own[-1]
            if side * ((x[b] - x[a]) * (v - y[b]) - (y[b] - y[a]) * (u - x[b])) < 0:
                break
            own.pop()
        else:
            while len(other) > 1:
                a, b = other[0], other[1]
                if side * ((x[b] - x[a]) * (v - y[b]) - (y[b] - y[a]) * (u - x[b])) <= 0:
                    break
                other.popleft()
                path.append(b)
            own[0] = other[0]
        own.append(joint)
        own, other, side = other, own, -side
    return path + list(other)[1:]
