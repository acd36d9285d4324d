"""Choose the kinks or jumps, together with the kind of noise, by the Bayesian information criterion (BIC)."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from cvxrelu.core import relative_gap
from cvxrelu.errors import InputError
from cvxrelu.segmented.inference.criterion import Criterion, parameters
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.kink_fitter import KinkFitter
from cvxrelu.segmented.proof.model import Rules
from cvxrelu.segmented.proof.scoring import BestLine
from cvxrelu.segmented.result import JumpSize, KinkChoice

_DEFAULT_MAX_SIZE = 30
# As in `fit`, the smallest line whose BIC is this close to the least BIC is chosen.
_BIC_SLACK = 1.0
# The choice ends at lines with this many parameters more than the best. That is three kinks, as a spike
# needs.
_PATIENCE = 10
# A staircase looks like a line with correlated noise, so steps are then tried up to this many parameters
# more.
_STAIRCASE_PATIENCE = 30
# Each size gets the first of these shares of the budget. A size that might still win then gets the second.
_FIRST_SHARE, _SECOND_SHARE = 3e-3, 2e-2


class Chosen(NamedTuple):
    """The chosen `rules`, their best line and kind of noise, and the record of the choice."""

    rules: Rules
    line: BestLine
    noise: str
    choice: KinkChoice


def likeliest(scores: Mapping[str, float]) -> str:
    """Return the kind of noise that has the least BIC."""
    return min(scores, key=scores.__getitem__)


def _best(scores: Mapping[Rules, float]) -> Rules:
    least = min(scores.values())
    return min((rules for rules in scores if scores[rules] <= least + _BIC_SLACK), key=parameters)


class Chooser:
    """The choice among some families of lines, on the `rows` of their common problem.

    Each family is a fitter, with the largest size that must be tried or else None. `noise` is the caller's
    option.
    """

    def __init__(self, families: Mapping[KinkFitter, int | None], rows: NoiseModel, noise: str) -> None:
        self._families, self._rows, self._noise = families, rows, noise
        self._fitters = {fitter.rules: fitter for fitter in families}
        first = next(iter(families))
        self._spec, self._options = first.spec, first.options
        self._criterion: Criterion | None = None
        self._lines: dict[Rules, BestLine] = {}
        self._by_kind: dict[Rules, dict[str, float]] = {}
        self._scores: dict[Rules, float] = {}

    def choose(self) -> Chosen:
        """Solve each size quickly, and then give the best one the whole budget.

        Any other size whose gap could hide a better score is solved once more.
        """
        cut_short, scores, lines = self._survey(), self._scores, self._lines
        budget, proved, rechecked = self._options.proof_budget, set[Rules](), set[Rules]()
        while True:
            if (chosen := _best(scores)) not in proved:
                proved.add(chosen)
                self._solve(chosen, budget, None)
                continue
            # A smaller line wins if it reaches the first of these scores, and a larger line needs the second.
            winning = min(scores.values()) + _BIC_SLACK, scores[chosen] - _BIC_SLACK
            # Lowering the error by the fraction g lowers the score by about -n log(1 - g).
            needed = {
                rules: -math.expm1(
                    (winning[parameters(rules) > parameters(chosen)] - score) / len(self._rows.y)
                )
                for rules, score in scores.items()
                if rules not in proved | rechecked and self._spec.is_least_squares
            }
            doubtful = [rules for rules, gap in needed.items() if lines[rules].summary.gap > gap]
            if not doubtful or self._options.clock.expired:
                return Chosen(
                    chosen, lines[chosen], likeliest(self._by_kind[chosen]), self._record(chosen, cut_short)
                )
            rechecked.add(doubtful[0])
            self._solve(doubtful[0], _SECOND_SHARE * budget, needed[doubtful[0]])

    def score(self, rules: Rules, line: BestLine) -> dict[str, float]:
        """Return the BIC of any line on our rows, under each kind of noise."""
        model = self._rows.with_fit(rules, line.network, line.jumps)
        self._criterion = self._criterion or Criterion(self._spec, model, self._noise)
        return self._criterion.scores(model, rules)

    def loses(self, rules: Rules, line: BestLine) -> float:
        """Return by how much the BIC rises if the places of another line replace those that we found.

        The coefficients are fitted to our rows again, so only the places count.
        """
        model = self._rows.with_fit(rules, line.network, line.jumps)
        # A place at or beyond our last rows rests on rows that we lack.
        if ((model.places <= model.sites[0]) | (model.places >= model.sites[-1])).any():
            return math.inf
        assert self._criterion is not None
        refitted = model if self._spec.shapes else model.refitted()
        return min(self._criterion.scores(refitted, rules).values()) - self._scores[rules]

    def _solve(self, rules: Rules, work: float, gap: float | None) -> None:
        if (line := self._fitters[rules._replace(kinks=0)].solve(rules.kinks, work, gap)) is not None:
            self._lines[rules], self._by_kind[rules] = line, self.score(rules, line)
            self._scores[rules] = min(self._by_kind[rules].values())

    def _survey(self) -> bool:
        """Solve ever larger lines for as long as one might win, and return whether time ran out first."""
        sizes, options = dict[Rules, bool](), self._options
        for fitter, limit in self._families.items():
            rules, sites = fitter.rules, len(self._rows.sites)
            room = max(sites // rules.min_points - 1 if rules.jumps else sites - 2, 0)
            # Without a jump, every family is the straight line or a special case of it.
            for size in range(bool(sizes), min(_DEFAULT_MAX_SIZE if limit is None else limit, room) + 1):
                sizes[rules._replace(kinks=size)] = limit is not None
        for rules in sorted(sizes, key=parameters):
            if (
                self._lines
                and not sizes[rules]
                and parameters(rules) > self._largest_leader() + self._patience(rules)
            ):
                continue
            if self._lines and options.clock.share(2 / 3).expired:
                return True
            self._solve(
                rules, options.proof_budget * (_FIRST_SHARE if self._spec.is_least_squares else 0.1), 1e-9
            )
            line = self._lines.get(rules)
            if line and relative_gap(line.summary.objective, 0.0, line.certificate.gap_floor) == 0:
                break
        if not self._lines:
            raise InputError(f"no broken line with at most {rules.kinks} kinks and this shape was found")
        return False

    def _patience(self, rules: Rules) -> int:
        might_be_staircase = rules.steps and likeliest(self._by_kind[_best(self._scores)]) == "ar1"
        return _STAIRCASE_PATIENCE if might_be_staircase else _PATIENCE

    def _largest_leader(self) -> float:
        """Return the parameters of the best line, or of the best under independent noise if that has more.

        Correlated noise can mimic many kinks or jumps until nearly all of them are in the line.
        """
        plain = {rules: next(iter(scores.values())) for rules, scores in self._by_kind.items()}
        return max(parameters(_best(each)) for each in (self._scores, plain))

    def _record(self, chosen: Rules, cut_short: bool) -> KinkChoice:
        rows = {
            rules: (line.summary.objective, self._scores[rules] - self._scores[chosen], line.summary.gap)
            for rules, line in self._lines.items()
            if self._scores[rules] < math.inf
        }
        continuous = [(rules.kinks, *row) for rules, row in rows.items() if not rules.jumps]
        kinks, objectives, scores, gaps = zip(*continuous, strict=True) if continuous else ((),) * 4
        with_jumps = (JumpSize(rules.kinks, rules.steps, *row) for rules, row in rows.items() if rules.jumps)
        return KinkChoice(kinks, objectives, scores, gaps, cut_short, with_jumps=tuple(with_jumps))
