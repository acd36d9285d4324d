"""What `breakpoints` returns: its result, and the record of how the number of kinks was chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import dates
from cvxrelu.core import Network, Result, Status, views
from cvxrelu.core.notices import Advice
from cvxrelu.errors import Option
from cvxrelu.numerics import Floats, Mask
from cvxrelu.segmented.settings import NEAR_TIE, BreakpointSettings, counted, problem_of, scaled_x

if TYPE_CHECKING:
    import pandas as pd

    from cvxrelu.problem import LossSpec
    from cvxrelu.segmented.inference.no_kink import KinkTest

# Sizes are nearly tied if their BIC differs by at most this, which stands for odds of less than 5 to 1.
_MAX_TIED_BIC = 3.0
_PATTERN = "the errors hold a pattern, such as a season, that the line does not follow"
_NEAR_TIES = "a line that tells nearly tied x apart may fit better, but is too steep to store; round x"
_ADVICE: Advice = {
    Status.PROOF_LIMIT: (
        "these are the best kinks found within the budget; raise ",
        Option("proof_budget", "tol"),
    )
}


@dataclass(frozen=True)
class JumpSize:
    """A line with jumps that was tried.

    It has its best `objective`, a `score`, which is its BIC less the chosen line's, and its proven `gap`.
    """

    jumps: int
    flat: bool
    objective: float
    score: float
    gap: float

    def __str__(self) -> str:
        return counted(self.jumps, "step" if self.flat else "jump")


@dataclass(frozen=True)
class KinkChoice:
    """The record of how the number of kinks or jumps was chosen.

    Attributes
    ----------
    kinks, objectives, scores, gaps : tuple
        For each continuous line that was tried: its best objective, its BIC less the chosen one's, and its
        proven gap. These leave out any outliers.
    with_jumps : tuple of JumpSize
        The lines with jumps that were tried.
    cut_short : bool
        Whether the time limit ended the search.
    leaves_pattern : bool
        Whether the chosen line's errors still rise and fall in a way that no kind of noise explains, as a
        season does.
    season : float or None
        The period of a season that the scores allow for, in the units of x. The line is fitted without it.
    """

    kinks: tuple[int, ...]
    objectives: tuple[float, ...]
    scores: tuple[float, ...]
    gaps: tuple[float, ...]
    cut_short: bool = False
    with_jumps: tuple[JumpSize, ...] = ()
    leaves_pattern: bool = False
    season: float | None = None

    @property
    def remark(self) -> str:
        """What to say of a pattern in the errors, after a semicolon, or nothing."""
        if self.season:
            return f"; the errors repeat about every {self.season:.3g}, so give the exact period as a season"
        return f"; {_PATTERN}" * self.leaves_pattern

    @property
    def nearly_tied(self) -> tuple[int, ...]:
        """The other numbers of kinks whose BIC is within 3 of the chosen line's."""
        return tuple(k for k, score in zip(self.kinks, self.scores, strict=True) if is_nearly_tied(score))

    def __str__(self) -> str:
        among = [f"{self.kinks[0]} to {self.kinks[-1]} kinks"] if self.kinks else []
        if among and len(self.kinks) <= self.kinks[-1] - self.kinks[0]:
            among = [f"{len(self.kinks)} sizes from {among[0]}"]
        among += [f"up to {each}" for each in {each.flat: each for each in self.with_jumps}.values()]
        rivals = [counted(kinks, "kink") for kinks in self.nearly_tied]
        rivals += [str(each) for each in self.with_jumps if is_nearly_tied(each.score)]
        tied = f"; nearly tied with {' and '.join(rivals)}" if rivals else ""
        remarks = "; cut short" * self.cut_short + self.remark
        return f"by BIC, among {', '.join(among)}{tied}{remarks}"


def is_nearly_tied(score: float) -> bool:
    """Return whether a line whose BIC exceeds the chosen one's by `score` is a close rival."""
    return score != 0 and score <= _MAX_TIED_BIC


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class BreakpointResult(Result):
    """The `Result` of `breakpoints`. Its bound rests on a search, so its certificate has no dual vector.

    Attributes
    ----------
    settings : BreakpointSettings
    route : str or None
        "dynamic-program", "branch-and-bound", "local-search", or for some fits without a kink "linear-fit".
    choice : KinkChoice or None
        How the number of kinks or jumps was chosen, if it was.
    """

    settings: BreakpointSettings
    choice: KinkChoice | None = None

    @property
    def jumps(self) -> Floats:
        """The middle of each gap that holds a jump. The network crosses that gap as a straight ramp."""
        return np.array(self.settings.jumps, dtype=float)

    @property
    def outliers(self) -> tuple[int, ...]:
        """The rows, counted from 0, that are gross outliers.

        The choice, the test and the intervals leave them out. The fit leaves them out only if they would
        capture a chosen kink or jump. Their weight in `data` is then 0.
        """
        return self.settings.outliers

    @property
    def omits_outliers(self) -> bool:
        """Whether the fit, its objective and its bound are for the rows other than the `outliers`."""
        return self.settings.omits_outliers

    def is_ramp(self, starts: Floats, ends: Floats) -> Mask:
        """Mark those of the network's segments that only carry a jump across its gap."""
        distances = np.abs((starts + ends)[:, None] / 2 - self.jumps)
        return np.asarray(distances.min(axis=1, initial=np.inf) < (ends - starts) / 8)

    def segments(self, refitted: bool | None = None, *, input: int | str | None = None) -> "pd.DataFrame":
        """Return the lines as `Result.segments` does, but without the ramps that carry the jumps."""
        table = super().segments(refitted, input=input)
        if input is not None or not self.settings.jumps:
            return table
        lines = views.segments(self.trend, *self.data.span)
        with np.errstate(invalid="ignore"):
            ramps = self.is_ramp(lines["from"], lines["to"])
        return table[~ramps].reset_index(drop=True)

    def describe(self) -> str:
        omitted = f", without {counted(len(self.outliers), 'outlier')}" if self.omits_outliers else ""
        return super().describe() + omitted

    def intervals(self, level: float = 0.95, *, seed: int = 0, n_jobs: int | None = None) -> "pd.DataFrame":
        """Return the `estimate`, `low` and `high` of "kink 1", ..., "slope 1", ... and covariates.

        The intervals come from the profile likelihood, so they may be asymmetric. They are not proofs, but
        statistical statements, given the number of kinks and the model of the noise.

        Jumps have the rows "jump 1", ... for their places and "size 1", ... for their sizes, and flat pieces
        have "level 1", ... in place of slopes. The Poisson loss and `log` add "percent 1", ..., which is each
        segment's change in percent for a unit of x, or with dates for a year, and the "average percent" from
        the first x to the last. They and the logistic loss add the ratio that each covariate stands for.
        """
        import pandas as pd

        from cvxrelu.segmented.inference.intervals import Intervals

        table = Intervals(self, level, seed, n_jobs).table()
        rows = [
            list(pd.to_datetime(dates.as_dates(each.numbers)) if each.dated else each.numbers)
            for each in table
        ]
        return pd.DataFrame(rows, [each.name for each in table], ["estimate", "low", "high"])

    def band(
        self, x: ArrayLike, level: float = 0.95, *, seed: int = 0, n_jobs: int | None = None
    ) -> tuple[Floats, Floats]:
        """Return the (low, high) of the prediction at each x. The band is pointwise, and is not a proof.

        Like `predict`, it is on the scale of y: probabilities, mean counts or rates, or y and not its log.

        With covariates, a vector `x` gives the band of the `trend`, and a table gives the band at its rows.
        """
        from cvxrelu.segmented.inference.intervals import Intervals

        return Intervals(self, level, seed, n_jobs).band(x)

    def test_no_kink(self, *, draws: int = 1999, seed: int = 0, n_jobs: int | None = None) -> "KinkTest":
        """Test a straight line against one kink anywhere. The `p_value` is simulated."""
        from cvxrelu.segmented.inference.no_kink import no_kink

        return no_kink(self, draws, seed, n_jobs)

    def spec(self) -> "LossSpec":
        """Return the rows, the loss and the shape, in the form that the searches and the bounds take."""
        return problem_of(self.data, self.scaling, self.settings.loss_function, self.settings.shapes)

    def warnings(self, advice: Advice | None = None) -> list[Warning]:
        x = scaled_x(self.scaling, self.data.inputs[self.data.weights > 0, 0])
        has_near_ties = self.status is Status.STALLED and (np.diff(np.unique(x)) <= NEAR_TIE).any()
        return super().warnings(
            advice or {**_ADVICE, **({Status.STALLED: (_NEAR_TIES,)} if has_near_ties else {})}
        )

    def _along_x(self, network: Network) -> Network:
        return self.trend

    def _unfinished_choice(self) -> str | None:
        return "the kinks" if self.choice and self.choice.cut_short else None

    def _problem_rows(self) -> Sequence[tuple[str, str]]:
        rows = {"choice": self.choice, "outlying rows": ", ".join(map(str, self.outliers))}
        return [*super()._problem_rows(), *((name, str(value)) for name, value in rows.items() if value)]

    def __repr__(self) -> str:
        shown = ", ".join(map(str, self.outliers[:10])) + ", ..." * (len(self.outliers) > 10)
        remarks = f"; outlying rows {shown}" * bool(shown)
        remarks += self.choice.remark if self.choice else ""
        return f"{super().__repr__()[:-1]}{remarks})"
