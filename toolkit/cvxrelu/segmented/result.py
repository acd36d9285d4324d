"""What `breakpoints` returns: its result, and the record of how the number of kinks was chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from cvxrelu import dates
from cvxrelu.core import Network, NetworkClass, Result, Status
from cvxrelu.core.notices import Advice
from cvxrelu.errors import CorrelationWarning, Option
from cvxrelu.numerics import Floats
from cvxrelu.segmented.settings import BreakpointSettings

if TYPE_CHECKING:
    import pandas as pd

    from cvxrelu.problem import LossSpec
    from cvxrelu.segmented.inference.no_kink import KinkTest

# Sizes are nearly tied if their BIC differs by at most this, which stands for odds of less than 5 to 1.
_MAX_TIED_BIC = 3.0
_ADVICE: Advice = {
    Status.PROOF_LIMIT: (
        "these are the best kinks found within the budget; raise ",
        Option("proof_budget", "tol"),
    )
}


@dataclass(frozen=True)
class KinkChoice:
    """The record of how the number of kinks was chosen.

    Attributes
    ----------
    kinks, objectives, scores, gaps : tuple
        For each size that was tried: its best objective, its BIC less the chosen one's, and its proven gap.
    cut_short : bool
        Whether the time limit ended the search.
    if_correlated : int or None
        The size, up to the chosen one, that noise="ar1" would choose. None if that option was or cannot be
        given.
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
            k
            for k, score in zip(self.kinks, self.scores, strict=True)
            if score <= _MAX_TIED_BIC and k != chosen
        )

    def __str__(self) -> str:
        tied = f"; nearly tied with {' and '.join(map(str, self.nearly_tied))}" if self.nearly_tied else ""
        cut_short = "; cut short" if self.cut_short else ""
        return f"by BIC, among {self.kinks[0]} to {self.kinks[-1]} kinks{tied}{cut_short}"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class BreakpointResult(Result):
    """The `Result` of `breakpoints`. Its bound rests on a search, so its certificate has no dual vector.

    Attributes
    ----------
    settings : BreakpointSettings
    route : str or None
        "dynamic-program", "branch-and-bound", "local-search", or for some fits without a kink "linear-fit".
    choice : KinkChoice or None
        How the number of kinks was chosen, if it was.
    """

    settings: BreakpointSettings
    choice: KinkChoice | None = None

    def intervals(self, level: float = 0.95, *, seed: int = 0, n_jobs: int | None = None) -> "pd.DataFrame":
        """Return the `estimate`, `low` and `high` of "kink 1", ..., "slope 1", ... and covariates.

        The intervals come from the profile likelihood, so they may be asymmetric. They are not proofs, but
        statistical statements, given the number of kinks and the model of the noise.

        The Poisson loss adds "percent 1", ..., which is each segment's change in percent for a unit of x, or
        with dates for a year.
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
        """Return the (low, high) of the network's value at each x. The band is pointwise, and is not a proof.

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
        from cvxrelu.problem import LossSpec

        networks = NetworkClass(skip=True, interactions=((0,),) if self.solution.n_inputs > 1 else None)
        settings = self.settings
        return LossSpec.of(self.data, self.scaling, networks, settings.loss_function, shapes=settings.shapes)

    def warnings(self, advice: Advice | None = None) -> list[Warning]:
        """Return the usual warnings, and one if allowing for correlated noise would choose fewer kinks."""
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
