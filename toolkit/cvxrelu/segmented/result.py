"""What `breakpoints` returns: its result, its settings, and the record of how the number of kinks was chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from cvxrelu import dates
from cvxrelu.core import LossSettings, Network, NetworkClass, Result, Status
from cvxrelu.core.notices import Advice
from cvxrelu.errors import CorrelationWarning, Option
from cvxrelu.numerics import Floats

if TYPE_CHECKING:
    import pandas as pd

    from cvxrelu.problem import LossSpec
    from cvxrelu.segmented.inference.no_kink import KinkTest

# Sizes are nearly tied if their BIC differs by at most this, which stands for odds of less than 5 to 1.
_TIE = 3.0
_ADVICE: Advice = {
    Status.PROOF_LIMIT: (
        "these are the best kinks found within the budget; raise ",
        Option("proof_budget", "tol"),
    )
}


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


@dataclass(frozen=True)
class KinkChoice:
    """How the number of kinks was chosen.

    Attributes
    ----------
    kinks, objectives, scores, gaps : tuple
        For each size that was tried: its best objective, its BIC less the chosen one's, and its proven gap.
    cut_short : bool
        Whether the time limit ended the search.
    if_correlated : int or None
        The size, up to the chosen one, that noise="ar1" would choose. None if that option was or cannot be given.
    """

    kinks: tuple[int, ...]
    objectives: tuple[float, ...]
    scores: tuple[float, ...]
    gaps: tuple[float, ...]
    cut_short: bool = False
    if_correlated: int | None = None

    @property
    def nearly_tied(self) -> tuple[int, ...]:
        """The other sizes whose BIC is within 3 of the chosen one's."""
        chosen = self.kinks[self.scores.index(0)]
        return tuple(
            k for k, score in zip(self.kinks, self.scores, strict=True) if score <= _TIE and k != chosen
        )

    def __str__(self) -> str:
        notes = [f"by BIC, among {self.kinks[0]} to {self.kinks[-1]} kinks"]
        notes += [f"nearly tied with {' and '.join(map(str, self.nearly_tied))}"] * bool(self.nearly_tied)
        return "; ".join(notes + ["cut short"] * self.cut_short)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class BreakpointResult(Result):
    """The `Result` of `breakpoints`. Its bound rests on a search, so its certificate has no dual vector.

    Attributes
    ----------
    settings : BreakpointSettings
    choice : KinkChoice or None
        How the number of kinks was chosen, if it was.
    """

    settings: BreakpointSettings
    choice: KinkChoice | None = None

    def intervals(self, level: float = 0.95, *, seed: int = 0, n_jobs: int | None = None) -> "pd.DataFrame":
        """For breakpoints, return the `estimate`, `low` and `high` of "kink 1", ..., "slope 1", ... and covariates.

        They come from the profile likelihood, so they may be lopsided. They are statistical statements, given the
        number of kinks and the model of the noise, and no proofs. The Poisson loss adds "percent 1", ...: each
        segment's change for a unit of x, or with dates for a year.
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
        """For breakpoints, return the (low, high) of the network's value at each x. It is pointwise, and no proof.

        With covariates, a flat `x` gives the band of the `trend`, and a table that of its rows.
        """
        from cvxrelu.segmented.inference.intervals import Intervals

        return Intervals(self, level, seed, n_jobs).band(x)

    def test_no_kink(self, *, draws: int = 1999, seed: int = 0, n_jobs: int | None = None) -> "KinkTest":
        """For breakpoints, test a straight line against one kink anywhere. The `p_value` is simulated."""
        from cvxrelu.segmented.inference.no_kink import no_kink

        return no_kink(self, draws, seed, n_jobs)

    def spec(self) -> "LossSpec":
        """Return the rows, the loss and the shape, in the form that the searches and the bounds take."""
        from cvxrelu.problem import LossSpec

        networks = NetworkClass(skip=True, interactions=((0,),) if self.solution.n_inputs > 1 else None)
        settings = self.settings
        return LossSpec.of(self.data, self.scaling, networks, settings.loss_function, shapes=settings.shapes)

    def warnings(self, advice: Advice | None = None) -> list[Warning]:
        """Add a warning if allowing for correlated noise would choose fewer kinks."""
        found, kinks = super().warnings(advice or _ADVICE), self.settings.n_kinks
        if self.choice and (fewer := self.choice.if_correlated) is not None and fewer < kinks:
            text = f"allowing for noise that is correlated from row to row would choose {fewer} kink(s), not {kinks}"
            found.append(CorrelationWarning(text, ": consider ", Option("noise", value="ar1")))
        return found

    def _along_x(self, network: Network) -> Network:
        return self.trend

    def _unfinished_choice(self) -> str | None:
        return "the kinks" if self.choice and self.choice.cut_short else None

    def _problem_rows(self) -> Sequence[tuple[str, str]]:
        return [*super()._problem_rows(), *([("choice", str(self.choice))] if self.choice else [])]
