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

# Every size may be tried up to the first of these. A signal that needs more is sought at the others.
_MAX_SURVEYED_SIZE, _LARGE_SIZES = 30, (15, 30, 60, 120)
# Large sizes are not tried once a line leaves less than this share of the variance of y.
_MIN_UNEXPLAINED = 1e-3
# A pattern that is a smaller share of the variance than this, such as a season on a steep trend, may count as
# correlated noise.
_MIN_PATTERN_SHARE = 0.05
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
        self._allows_correlation, self._is_seasonal = True, False

    def choose(self) -> Chosen:
        """Solve each size quickly, and then give the best one the whole budget.

        Any other size whose gap could hide a better score is solved once more.
        """
        cut_short, scores, lines = self._survey() or self._look_further(), self._scores, self._lines
        self._allow_for_season()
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
        return self._criterion.scores(model, rules, self._is_seasonal)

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
        return min(self._criterion.scores(refitted, rules, self._is_seasonal).values()) - self._scores[rules]

    def _solve(self, rules: Rules, work: float, gap: float | None) -> None:
        if (line := self._fitters[rules._replace(kinks=0)].solve(rules.kinks, work, gap)) is not None:
            self._lines[rules], self._by_kind[rules] = line, self.score(rules, line)
            self._scores[rules] = self._least_score(rules)

    def _least_score(self, rules: Rules) -> float:
        """Return the BIC of a line that was solved, under the kind of noise that suits it best."""
        assert self._criterion is not None
        scores = dict(self._by_kind[rules])
        if "ar1" in scores and len(scores) > 1 and not self._allows_correlation:
            del scores["ar1"]
        elif "ar1" in scores and rules.steps and rules.kinks:
            # Correlated noise can stand in for a slope, so steps get no credit for lacking one.
            scores["ar1"] += self._criterion.price
        return min(scores.values())

    def _model(self, rules: Rules) -> NoiseModel:
        return self._rows.with_fit(rules, self._lines[rules].network, self._lines[rules].jumps)

    def _room(self, rules: Rules) -> int:
        """Return the largest size that the rows have room for."""
        sites = len(self._rows.sites)
        return max(sites // rules.min_points - 1 if rules.jumps else sites - 2, 0)

    def _solve_quickly(self, rules: Rules) -> None:
        share = _FIRST_SHARE if self._spec.is_least_squares else 0.1
        self._solve(rules, share * self._options.proof_budget, 1e-9)

    @property
    def _is_late(self) -> bool:
        """Whether the time that is left is needed for the proof."""
        return self._options.clock.share(2 / 3).expired

    def _survey(self) -> bool:
        """Solve ever larger lines for as long as one might win, and return whether time ran out first."""
        sizes = dict[Rules, bool]()
        for fitter, limit in self._families.items():
            largest = min(_MAX_SURVEYED_SIZE if limit is None else limit, self._room(fitter.rules))
            # Without a jump, every family is the straight line or a special case of it.
            for size in range(bool(sizes), largest + 1):
                sizes[fitter.rules._replace(kinks=size)] = limit is not None
        for rules in sorted(sizes, key=parameters):
            if self._lines and not sizes[rules] and not self._might_win(rules):
                continue
            if self._lines and self._is_late:
                return True
            self._solve_quickly(rules)
            line = self._lines.get(rules)
            if line and relative_gap(line.summary.objective, 0.0, line.certificate.gap_floor) == 0:
                break
        if not self._lines:
            raise InputError(f"no broken line with at most {rules.kinks} kinks and this shape was found")
        return False

    def _look_further(self) -> bool:
        """Try far larger lines if the survey gives cause to, and return whether time ran out first.

        One cause is that lines were still gaining when the survey ended. The other is a pattern in the errors
        of the best line. Correlation is then no excuse for it, provided that the line which wins without that
        excuse removes the pattern or halves the errors.
        """
        first = self._model(_best(self._scores))
        if first.unexplained < _MIN_UNEXPLAINED:
            return False
        is_signal = first.unexplained > _MIN_PATTERN_SHARE and first.leaves_pattern
        self._allow_correlation(not is_signal)
        families = [fitter.rules for fitter, limit in self._families.items() if limit is None]
        # A long series of correlated noise always gains from more kinks if it is taken as independent. They
        # are costly, and unlike jumps they would have left a pattern, so only their real score counts.
        if not is_signal:
            families = [
                family
                for family in families
                if self._might_win(family._replace(kinks=_MAX_SURVEYED_SIZE + 1))
                and (family.jumps or first.rules.kinks > _MAX_SURVEYED_SIZE - _PATIENCE)
            ]
        larger = [family._replace(kinks=size) for size in _LARGE_SIZES for family in families]
        is_complete = self._try(larger)
        leader = self._model(_best(self._scores))
        if is_signal and leader.leaves_pattern and leader.unexplained > first.unexplained / 2:
            self._allow_correlation(True)
        # The best size is found by steps to either side, which halve whenever neither gains.
        step = _best(self._scores).kinks // 4 if larger and _best(self._scores) != first.rules else 0
        while is_complete and step:
            best = _best(self._scores)
            is_complete = self._try([best._replace(kinks=best.kinks + side * step) for side in (-1, 1)])
            step = step if _best(self._scores) != best else min(step - 1, (step + 1) // 2)
        return not is_complete

    def _allow_for_season(self) -> None:
        """Score the lines with a season beside them, if a season has hidden kinks or jumps.

        A season that no line allows for passes for correlated noise, and such noise explains real bends away.
        So if the best line has correlated noise, and a larger line with a season beats it, the scores with a
        season are kept. The lines themselves stay as they are.
        """
        leader = _best(self._scores)
        if not (self._spec.is_least_squares and self._allows_correlation and self._noise == "auto"):
            return
        if likeliest(self._by_kind[leader]) != "ar1":
            return
        plain_by_kind, plain_scores = self._by_kind.copy(), self._scores.copy()
        self._is_seasonal = True
        for rules, line in self._lines.items():
            self._by_kind[rules] = self.score(rules, line)
            self._scores[rules] = self._least_score(rules)
        rival = _best(self._scores)
        if parameters(rival) <= parameters(leader) or self._scores[rival] > plain_scores[leader] - _BIC_SLACK:
            self._is_seasonal = False
            self._by_kind.update(plain_by_kind)
            self._scores.update(plain_scores)

    def _try(self, sizes: list[Rules]) -> bool:
        """Solve those of the lines that are new and allowed, and return whether there was time for all."""
        for rules in sizes:
            limit = self._families[self._fitters[rules._replace(kinks=0)]]
            largest = min(_LARGE_SIZES[-1] if limit is None else limit, self._room(rules))
            if rules not in self._lines and 0 < rules.kinks <= largest:
                if self._is_late:
                    return False
                self._solve_quickly(rules)
        return True

    def _allow_correlation(self, allowed: bool) -> None:
        self._allows_correlation = allowed
        self._scores.update({rules: self._least_score(rules) for rules in self._scores})

    def _might_win(self, rules: Rules) -> bool:
        return parameters(rules) <= self._largest_leader() + self._patience(rules)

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
            for rules, line in sorted(self._lines.items(), key=lambda each: parameters(each[0]))
            if self._scores[rules] < math.inf
        }
        continuous = [(rules.kinks, *row) for rules, row in rows.items() if not rules.jumps]
        kinks, objectives, scores, gaps = zip(*continuous, strict=True) if continuous else ((),) * 4
        with_jumps = (JumpSize(rules.kinks, rules.steps, *row) for rules, row in rows.items() if rules.jumps)
        model = self._model(chosen)
        season = model.period * float(self._spec.scaling.input_scale[0]) if self._is_seasonal else None
        leaves_pattern = self._is_seasonal or model.leaves_pattern
        return KinkChoice(
            kinks, objectives, scores, gaps, cut_short, tuple(with_jumps), leaves_pattern, season
        )
