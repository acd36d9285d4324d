"""What the breakpoints command prints of one broken line: the fit, its intervals, and the test of no kink."""

import argparse
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from cvxrelu import dates
from cvxrelu.cli.summary import MAX_SHOWN_SEGMENTS, Summary
from cvxrelu.core import Network, rounded_down, views
from cvxrelu.errors import InputError
from cvxrelu.segmented.result import BreakpointResult

if TYPE_CHECKING:
    from cvxrelu.segmented.inference.intervals import Interval

CAVEAT = "these are statistical statements, given the number of kinks and the noise model, and not proofs"


class Statistics(NamedTuple):
    """The statistics of a broken line: its `intervals`, and the `p_value` of the test of no kink.

    The `remark` describes the model of the noise, or says why there are no intervals.
    """

    intervals: list["Interval"]
    p_value: float | None
    remark: str

    @classmethod
    def of(cls, result: BreakpointResult, arguments: argparse.Namespace, n_jobs: int | None = None) -> Self:
        from cvxrelu.segmented.inference.intervals import available

        if isinstance(found := available(result, arguments.level, result.settings.seed, n_jobs), str):
            return cls([], None, found)
        try:
            p_value = result.test_no_kink(seed=result.settings.seed, n_jobs=n_jobs).p_value
        except InputError:
            # There are too few rows for the test.
            p_value = None
        model = found.model
        remark = f"AR(1) noise with correlation {model.rho:.2f}" if model.correlated else "independent noise"
        remark += (
            ""
            if model.dispersion_is_known or not model.loss.linked
            else f", with dispersion {model.dispersion:.3g}"
        )
        return cls(found.table(), p_value, remark)

    def as_json(self) -> dict[str, Any]:
        def json_values(each: "Interval") -> list[Any]:
            finite = [value if math.isfinite(value) else None for value in each.numbers.tolist()]
            return dates.as_text(each.numbers) if each.dated else finite

        rows = {
            each.name: dict(zip(("estimate", "low", "high"), json_values(each), strict=True))
            for each in self.intervals
        }
        return {"intervals": rows or None, "no_kink_p_value": self.p_value}

    def rows(self, result: BreakpointResult) -> list[list[str]]:
        """Return the intervals as text, with enough digits to show their widths."""
        length, dated = float(np.ptp(result.data.span)), 0 in result.data.dates
        units = {
            "slope": " (per day)" if dated else "",
            "percent": " (change per year)" if dated else " (change per unit)",
        }

        def cells(each: "Interval") -> list[str]:
            if each.dated:
                return dates.as_text(views.rounded_dates(each.numbers, length))
            size, width = np.abs(each.numbers).max(), np.ptp(each.numbers)
            digits = int(np.clip(3 + np.log10(size / width), 3, 10)) if width else 6
            return [f"{value:.{digits}g}" for value in each.numbers]

        covariates = result.data.header.names[1:]
        return [
            [
                each.name + ("" if each.name in covariates else units.get(each.name.split()[0], "")),
                *cells(each),
            ]
            for each in self.intervals
        ]

    def as_text(self, result: BreakpointResult, level: float | None) -> list[str]:
        if not self.intervals:
            return [] if level is None else ["", self.remark]
        table = views.text_table([["", "estimate", "low", "high"], *self.rows(result)])
        test = [f"a line without a kink: p = {self.p_value:.2g}"] if self.p_value else []
        return ["", f"{100 * (level or 0):g}% intervals, for {self.remark}", *table, *test, CAVEAT]


@dataclass(frozen=True)
class BreakpointSummary(Summary[BreakpointResult]):
    """The summary of a broken line, with its `statistics` at a confidence `level`."""

    statistics: Statistics
    level: float | None

    def as_json(self) -> dict[str, Any]:
        settings, choice = self.result.settings, self.result.choice
        sizes = choice and [
            dict(zip(("kinks", "objective", "bic", "gap"), row, strict=True))
            for row in zip(choice.kinks, choice.objectives, choice.scores, choice.gaps, strict=True)
        ]
        figures = {
            "n_kinks": settings.n_kinks,
            "loss": settings.loss,
            "noise": settings.noise,
            "sizes": sizes,
        }
        return (
            super().as_json()
            | figures
            | {"nearly_tied": choice and choice.nearly_tied}
            | self.statistics.as_json()
        )

    def pieces(self, network: Network) -> dict[str, Any]:
        data = self.result.data
        return views.segment_records(self.result.trend, *data.span, 0 in data.dates)

    def lines(self) -> dict[str, str]:
        result, data = self.result, self.result.data
        kinks = [row[0] for row in views.segment_rows(result.trend, *data.span, 0 in data.dates)[2:]]
        logistic = result.settings.loss == "logistic"
        return {
            "problem": result.describe(),
            **({"choice": str(result.choice)} if result.choice else {}),
            "kinks": ", ".join(kinks) if 0 < len(kinks) < MAX_SHOWN_SEGMENTS else str(len(kinks) or "none"),
            "error": f"{result.objective:.6g} (mean logistic loss)"
            if logistic
            else self.error(result.network),
            "objective": f"{result.objective:.10g}",
            **self._proof_lines(),
            "status": result.status,
        }

    def _proof_lines(self) -> dict[str, str]:
        result, n_kinks, lines = self.result, self.result.settings.n_kinks, {}
        if result.lower_bound or result.status.proved:
            bound = f"{rounded_down(result.lower_bound)} (no such broken line is below this, wherever its kinks lie)"
            lines = {"bound": bound, "gap": f"{result.gap:.2g}"}
        if result.status == "best_found":
            how = (
                "in a search of every site"
                if n_kinks == result.network.n_inputs == 1
                else "from several starts"
            )
            lines["not proved"] = (
                f"that these kinks are the best: they are the best found {how}"
                if n_kinks
                else "that this line is the best: it solves a convex problem, but no bound confirms that"
            )
        return lines

    def tables(self, max_rows: int | None) -> list[str]:
        result = self.result
        scale = {"logistic": " of the log of the odds", "poisson": " of the log of the mean"}
        covariates = ", with the covariates at their means" if result.network.n_inputs > 1 else ""
        title = f"segments{scale.get(result.settings.loss, '')}{covariates}"
        segments = self.segment_table(title, result.trend, max_rows)
        return segments + self.statistics.as_text(result, self.level) + _sizes(result)


def _sizes(result: BreakpointResult) -> list[str]:
    """Return the table that compares the numbers of kinks. A gap is shown only where there is a bound."""
    if (choice := result.choice) is None:
        return []
    squared = result.settings.loss == "squared"
    rows = [["kinks", "RMSE" if squared else "mean loss", "BIC less the chosen", "proven gap", ""]]
    for kinks, objective, score, gap in zip(
        choice.kinks, choice.objectives, choice.scores, choice.gaps, strict=True
    ):
        remark = (
            "chosen"
            if kinks == result.settings.n_kinks
            else "nearly tied"
            if kinks in choice.nearly_tied
            else ""
        )
        error = (2 * objective) ** 0.5 if squared else objective
        rows.append([str(kinks), f"{error:.6g}", f"{score:.1f}", f"{gap:.1g}" if gap < 1 else "-", remark])
    return ["", "sizes", *views.text_table(rows)]
