"""Find the minimum-norm interpolator exactly in time O(n), as a shortest path (a taut string).

For a run of points that bend the same way, lay the vectors |d_i| (x_i, 1) end to end. They are the *links* of
a chain, and meet at its *joints*. An interpolator's cost is the length of a path from the chain's start to
its end that touches each link in turn, at the fraction t_i along it.

Reflecting the chain in each link unfolds it into a zigzag whose links the path must cross. The shortest such
path is straight between its *contacts*, which are the joints that it bends round. A contact corresponds to an
interval without a kink. The links between two contacts form a *segment*.
"""

from collections import deque
from itertools import accumulate

import numpy as np

from cvxrelu.interpolation.chords import Chords
from cvxrelu.numerics import Floats, Ints, Mask, running_sums

# An interval gets no kink if it takes less than this fraction of the change of slope at both its ends.
_MIN_SHARE_FOR_KINK = 1e-9
_MAX_REPAIRS = 100


class Zigzag:
    """The unfolded chain of all the runs, in which link j is followed by joint j.

    A wide end interval (see `Chords`) acts as one more link of unlimited length, which belongs to a point at
    that interval's cheapest kink. The links are ordered so that this link comes last.

    Attributes
    ----------
    points : array
        The data point of each link.
    lengths, headings : arrays
        The length of each link, and its direction as an angle.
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

    def repaired(self, contacts: Mask) -> Mask:
        """Improve a guess at the contacts, step by step.

        A step adds the joint of each segment that is farthest on the wrong side of the path. If there is
        none, it removes the contacts at which the path bends the wrong way.
        """
        contacts = contacts | self.ends
        for _ in range(_MAX_REPAIRS if len(contacts) else 0):
            offsets, directions, segment = self._straighten(contacts)
            needless = contacts & ~self.ends & (self.turns * (np.roll(directions, -1) - directions) > 0)
            violation = self.turns * offsets
            worst = (violation > 0) & (
                violation == np.maximum.reduceat(violation, _segment_starts(contacts))[segment]
            )
            if not (needless | worst).any():
                break
            contacts = (contacts | worst) if worst.any() else contacts & ~needless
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
            tie = (crossing > 1 - _MIN_SHARE_FOR_KINK) & (np.roll(crossing, -1) < _MIN_SHARE_FOR_KINK)
            crossing[tie], crossing[np.roll(tie, 1)] = 1, 0
            shares[self.points] = 1 - crossing if self._reversed else crossing
        return shares

    def _straighten(self, contacts: Mask) -> tuple[Floats, Floats, Ints]:
        """Describe the path that is straight between the contacts, by three arrays.

        They hold each joint's offset to the left of the path, the path's direction at each link, and the
        index of each link's segment. The offsets are scaled by a positive factor for each segment.
        """
        firsts = _segment_starts(contacts)
        segment: Ints = np.cumsum(contacts) - contacts
        headings = self.headings - self.headings[firsts][segment]
        along, across = (np.add.reduceat(self.lengths * part(headings), firsts) for part in (np.cos, np.sin))
        directions = np.arctan2(across, along)[segment]
        # Each segment is scaled to size 1, so that a large one does not swamp the sums of the next.
        steps = np.where(contacts, 0, self.lengths * np.sin(headings - directions))
        steps /= np.maximum(np.add.reduceat(np.abs(steps), firsts), 1e-300)[segment]
        steps[contacts] = -np.add.reduceat(steps, firsts)
        sums = running_sums(steps)
        offsets = np.where(contacts, 0, sums[1:] - sums[firsts][segment])
        return offsets, directions + self.headings[firsts][segment], segment


def taut_shares(chords: Chords) -> Floats:
    """Return the shares of the minimum-norm interpolator."""
    # Without a penalty on the biases, every choice of shares costs the same.
    if not chords.penalize_bias:
        return chords.paired_shares()
    zigzag = Zigzag(chords)
    return zigzag.shares(zigzag.taut_contacts())


def _segment_starts(contacts: Mask) -> Ints:
    """Return the first link of each segment."""
    return np.flatnonzero(np.roll(contacts, 1))


def _funnel(x: list[float], y: list[float], side: float) -> list[int]:
    """Return the joints on the shortest path from joint 0 to the last joint, by the funnel algorithm.

    The joints lie on alternate sides of the path, and joint 1 is on the right if `side` is +1. The funnel has
    two walls, `own` on the side of the current joint and `other` opposite. Each wall is the shortest path
    from the apex, where the two walls part, to the latest joint on its side.
    """
    path: list[int] = []
    own, other = deque([0]), deque([0])
    for joint, (u, v) in enumerate(zip(x[1:], y[1:], strict=True), start=1):
        # Both tests are cross products. They are written out because a function call would double their time.
        while len(own) > 1:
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
