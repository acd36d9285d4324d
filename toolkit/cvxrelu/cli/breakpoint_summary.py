"""What the breakpoints command prints of one broken line."""

from dataclasses import dataclass
from typing import Any

from cvxrelu.cli.statistics import Statistics
from cvxrelu.cli.summary import MAX_SHOWN_SEGMENTS, Summary
from cvxrelu.core import Network, rounded_down, views
from cvxrelu.segmented.result import BreakpointResult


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
    """Return the table by size. A gap is shown only where there is a bound."""
    if (choice := result.choice) is None:
        return []
    squared = result.settings.loss == "squared"
    rows = [["kinks", "RMSE" if squared else "mean loss", "BIC less the chosen", "proven gap", ""]]
    for kinks, objective, score, gap in zip(
        choice.kinks, choice.objectives, choice.scores, choice.gaps, strict=True
    ):
        remark = (
            "chosen" if kinks == result.settings.n_kinks else "nearly tied" * (kinks in choice.nearly_tied)
        )
        error = (2 * objective) ** 0.5 if squared else objective
        rows.append([str(kinks), f"{error:.6g}", f"{score:.1f}", f"{gap:.1g}" if gap < 1 else "-", remark])
    return ["", "sizes", *views.text_table(rows)]
