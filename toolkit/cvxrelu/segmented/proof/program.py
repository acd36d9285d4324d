"""The dynamic program over all levels, and what its outcome proves."""

from typing import NamedTuple

import numpy as np

from cvxrelu.numerics import UNIT_ROUNDOFF, Floats
from cvxrelu.segmented.proof import states as state
from cvxrelu.segmented.proof.model import Budget, OutOfBudget, Rules
from cvxrelu.segmented.proof.segmentation import one_more_line, segmentation
from cvxrelu.segmented.proof.stretches import FIRST, LAST, Stretches

# This limit on the states of one run bounds the memory.
_MAX_STATES = 2_000_000
# A lower envelope has room for this many pieces for each parabola.
_MAX_PIECES_PER_PARABOLA = 6
_OVERHEAD_WORK_PER_SITE = 1000
# A greedy program moves a kink past at most this many of the kinks that it starts from.
_GREEDY_REACH = 2


class BrokenLine(NamedTuple):
    """A broken line by its `heights` at the `knots` (the kinks and the data's ends), with its error."""

    knots: Floats
    heights: Floats
    error: float


def rounding(rows: int) -> float:
    """Return by how much the program's rounding can move the root of an error.

    This holds for |y| <= 1 and weights of sum 1. Each join of two stretches errs as a few roundings of their y
    and weights would, and a fit has a join for each row.
    """
    return (4 * rows + 64) * UNIT_ROUNDOFF


def deflated(error: float, rows: int) -> float:
    """Return a lower bound on the exact error, given a lower bound on the error that the program computes."""
    return float(max(np.sqrt(error) * (1 - rounding(rows)) - rounding(rows), 0) ** 2)


class Program:
    """The dynamic program for any number of kinks, which may lie at the sites of some stretches.

    It finds the best broken line if that line's error is within a threshold.

    A state is dropped once its error, plus the least that any lines can have on the rest, is above the
    threshold. So if nothing reaches the end, every broken line is above it. Thresholds may not exceed
    `max_error`.

    Given kinks to stay `near`, which may be none, the program is *greedy*: it keeps one state at each site.
    It is then quick, but proves nothing.
    """

    def __init__(
        self, stretches: Stretches, rules: Rules, max_error: float, budget: Budget, near: Floats | None = None
    ) -> None:
        self.stretches, self.rules, self.greedy = stretches, rules, near is not None
        # Row l holds the least error after each site with at most l lines.
        if near is None:
            self.ahead = segmentation(stretches.mirrored(), rules.kinks + 1, max_error, budget)[:, ::-1]
        else:
            self.ahead = np.zeros((rules.kinks + 2, len(stretches) + 1))
            still_to_come = len(near) - near.searchsorted(stretches.table[:, FIRST])
            surplus = np.arange(rules.kinks + 2)[:, None] - 0.5 - still_to_come
            is_far = (surplus < -1 - _GREEDY_REACH) | (surplus > 1 + _GREEDY_REACH + rules.kinks - len(near))
            self.ahead[:, :-1][is_far] = self.ahead[0, :-1] = np.inf
        self.bound = min(float(self.ahead[-1, 0]), max_error)

    def best(self, threshold: float, budget: Budget) -> BrokenLine | None:
        """Return the best broken line if there is one within the threshold.

        The call also raises `bound` as far as is proved.
        """
        # The first level has a single state, at site 0.
        levels, found = [np.zeros((1, 9), self.stretches.table.dtype)], None
        for left in range(self.rules.kinks, -1, -1):
            room = _MAX_STATES - sum(map(len, levels))
            level = self._next_level(levels[-1], self.ahead[left], threshold, budget, room)
            if not len(level):
                break
            levels.append(level)
            arrived = np.flatnonzero(level[:, state.SITE] == len(self.stretches))
            if len(arrived):
                row = arrived[level[arrived, state.COST].argmin()]
                # Further kinks must gain more than rounding.
                if found is None or level[row, state.COST] < deflated(found.error, 0):
                    found = self._traced(levels, row)
                threshold = min(threshold, float(level[row, state.COST]))
        if not self.greedy:
            self.bound = max(self.bound, threshold)
        return found

    def _next_level(self, old: Floats, ahead: Floats, threshold: float, budget: Budget, room: int) -> Floats:
        """Return the states after one more line. Raise `OutOfBudget` if there is no `room` for so many."""
        table, cuts = self.stretches.table, self.stretches.cuts
        sites = old[:, state.SITE].astype(np.intp)
        firsts, least = np.searchsorted(sites, np.arange(len(cuts) + 1)), np.full(len(cuts), np.inf)
        np.minimum.at(least, sites, old[:, state.COST])
        rules = self.rules.min_points, *self.rules.flat, not self.greedy
        lines, parabolas = np.empty((2, len(old), 9), table.dtype)
        edges = np.empty((2, _MAX_PIECES_PER_PARABOLA * len(old) + 16), table.dtype)
        owners = np.empty(edges.shape, dtype=np.intp)
        advance = self.stretches.runnable(state.advance)
        envelope = self.stretches.runnable(state.lower_envelope)
        # Where two parabolas are nearly equal, the edge between them is uncertain by the square root of the
        # rounding error in their difference. So each piece is widened by that much.
        rounding_error, parts = 1e3 * UNIT_ROUNDOFF * (threshold + np.sqrt(threshold)), [np.zeros((0, 9))]
        for j in np.flatnonzero(
            one_more_line(self.stretches, least, ahead, threshold, budget) < np.inf
        ).tolist():
            max_error = threshold - ahead[j]
            count, n_parabolas, work = advance(
                table, cuts, old, firsts, least, j, max_error, rules, lines, parabolas
            )
            if self.greedy or n_parabolas < 2:
                cheapest = parabolas[:n_parabolas, state.COST].argmin() if n_parabolas else 0
                kept = parabolas[:n_parabolas][cheapest : cheapest + 1].copy()
            else:
                pieces, more = envelope(parabolas, n_parabolas, edges, owners)
                if pieces < 0:
                    raise OutOfBudget
                owned, work = np.flatnonzero(owners[0, :pieces] >= 0), work + more
                kept = parabolas[owners[0, owned]]
                margin = np.sqrt(rounding_error / kept[:, state.CURVATURE])
                kept[:, state.LOW] = np.maximum(kept[:, state.LOW], edges[0, owned] - margin)
                kept[:, state.HIGH] = np.minimum(kept[:, state.HIGH], edges[0, owned + 1] + margin)
            parts += [lines[:count].copy(), kept]
            room -= count + len(kept)
            budget.spend(work + _OVERHEAD_WORK_PER_SITE if room > 0 else np.inf)
        return np.concatenate(parts)

    def _traced(self, levels: list[Floats], row: int) -> BrokenLine:
        """Follow a state at the end back through its parents."""
        table, last = self.stretches.table, levels[-1][row]
        x, height, slope, parent = table[-1, LAST], last[state.VALUE], last[state.TILT], last[state.PARENT]
        points = [(x, height)]
        for level in reversed(levels[1:-1]):
            site, parent, _, value, tilt, curvature, _, _, turn = level[int(parent)]
            before, after = table[int(site) - 1, LAST], table[int(site), FIRST]
            if curvature:
                x, height = before, height - slope * (x - before)
                points.append((x, height))
                slope = tilt + turn * (height - value)
                continue
            start = height - slope * (x - after)
            crossing = (start - slope * (after - before) - value) / (tilt - slope) if tilt != slope else 0.0
            kink = np.clip(before + crossing, before, after)
            # The kink is rounded, so its height is taken from the less steep line.
            from_left, from_right = value + tilt * (kink - before), start - slope * (after - kink)
            points.append((kink, from_left if abs(tilt) < abs(slope) else from_right))
            x, height, slope = before, value, tilt
        points.append((table[0, FIRST], height - slope * (x - table[0, FIRST])))
        knots, heights = np.array(points[::-1]).T
        return BrokenLine(knots, heights, float(last[state.COST]))


def localised(
    rows: Stretches, rules: Rules, max_error: float, count: int, budget: Budget
) -> tuple[float, Stretches]:
    """Cut the rows into `count` blocks, and bound the error by leaving out each block that holds a kink.

    Also return the rows with only those sites at which a fit within `max_error` can have a kink.
    """
    kinks, blocks = rules.kinks, (rows.levelled() if rules.steps else rows).blocks(count)
    before, after = (
        segmentation(each, kinks + 1, max_error, budget, blocks=True) for each in (blocks, blocks.mirrored())
    )
    # With a kink in block t, l lines come before it and the other kinks + 1 - l after it.
    errors = (before[1:-1, :-1] + after[-2:0:-1, -2::-1]).min(axis=0, initial=np.inf)
    sites = 1 + np.flatnonzero(np.repeat(errors <= max_error, np.diff(blocks.cuts)))
    return min(float(before[-1, -1]), max_error), rows.only(sites)
