"""What the breakpoints command prints of one broken line: the fit, its intervals, and the test of no kink."""

import argparse
import math
from dataclasses import astuple, dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from cvxrelu import dates
from cvxrelu.cli.messages import listing
from cvxrelu.cli.summary import MAX_SHOWN_SEGMENTS, Summary
from cvxrelu.core import Network, rounded_down, views
from cvxrelu.errors import InputError
from cvxrelu.segmented.result import BreakpointResult, is_nearly_tied
from cvxrelu.segmented.settings import counted, has_log_scale, percents

if TYPE_CHECKING:
    from cvxrelu.segmented.inference.intervals import Interval

_MAX_SHOWN_OUTLIERS = 10
CAVEAT = "these are statistical statements, given the size of the line and the noise model, and not proofs"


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
        return cls(found.table(), p_value, found.model.describe())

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
        change = " (change per year)" if dated else " (change per unit)"
        units = {"slope": " (per day)" if dated else "", "percent": change, "average": change}

        def cells(each: "Interval") -> list[str]:
            if each.dated:
                return dates.as_text(views.rounded_dates(each.numbers, length))
            finite = each.numbers[np.isfinite(each.numbers)]
            size, width = np.abs(finite).max(), np.ptp(finite)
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
        if self.p_value and self.p_value <= 0.05 and result.choice and not result.network.width:
            test.append("so there is some sign of a bend, but the BIC asks for more before it adds a kink")
        title = f"{100 * (level or 0):g}% intervals, for {self.remark}"
        return ["", title, *table, *self._widened(result), *test, CAVEAT]

    def _widened(self, result: BreakpointResult) -> list[str]:
        """Explain any estimate that lies at an end of its interval because the two weigh the rows differently."""
        names = [
            each.name
            for each in self.intervals
            if each.numbers[0] in each.numbers[1:] and each.numbers[1] < each.numbers[2]
        ]
        has_fitted_outliers = bool(result.outliers) and not result.omits_outliers
        if not names or (result.settings.noise == "independent" and not has_fitted_outliers):
            return []
        cause = "keeps the outliers" if has_fitted_outliers else "does not allow for this noise"
        return [f"widened to hold the estimate, which comes from a fit that {cause}: {', '.join(names)}"]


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
            "n_jumps": settings.n_jumps,
            "flat": settings.flat,
            "log": self.result.data.log,
            "outlier_lines": [self.columns.lines[row] for row in settings.outliers],
            "omits_outliers": self.result.omits_outliers,
            "loss": settings.loss,
            "noise": settings.noise,
            "sizes": sizes,
            "jump_sizes": choice
            and [
                dict(zip(("jumps", "flat", "objective", "bic", "gap"), astuple(each), strict=True))
                for each in choice.with_jumps
            ],
            "nearly_tied": choice and choice.nearly_tied,
        }
        return super().as_json() | figures | self.statistics.as_json()

    def pieces(self, network: Network) -> dict[str, Any]:
        """Return the kinks, the jumps and the segments.

        On a log scale, each segment has its change in percent.
        """
        result, dated = self.result, 0 in self.result.data.dates
        found = views.segment_records(result.trend, *result.data.span, dated)
        segments = list(compress(found["segments"], self._is_shown))
        if has_log_scale(result):
            intervals = self.statistics.as_json()["intervals"] or {}
            for n, segment in enumerate(segments, 1):
                own = intervals.get(f"percent {n}", {})
                segment["percent"] = float(percents(result, np.array(segment["slope"])))
                segment |= {f"percent_{end}": own.get(end) for end in ("low", "high")}
                average = intervals.get("average percent", own)
                segment["average_percent"] = average.get("estimate")
                segment |= {f"average_percent_{end}": average.get(end) for end in ("low", "high")}
        jumps = dates.as_text(result.jumps) if dated else result.jumps.tolist()
        return {"kinks": [] if len(jumps) else found["kinks"], "jumps": jumps, "segments": segments}

    @property
    def _is_shown(self) -> list[bool]:
        """For each of the network's segments, whether it is a piece of the line and not a jump's ramp."""
        lines = views.segments(self.result.trend, *self.result.data.span)
        return [not each for each in self.result.is_ramp(lines["from"], lines["to"])]

    def outliers(self) -> str:
        """Return the lines of the file that hold gross outliers, and what was done about them."""
        lines = [str(self.columns.lines[row]) for row in self.result.outliers]
        shown = ", ".join(lines[:_MAX_SHOWN_OUTLIERS]) + ", ..." * (len(lines) > _MAX_SHOWN_OUTLIERS)
        use = (
            "left out of the fit, its bound and" if self.result.omits_outliers else "fitted, but left out of"
        )
        return f"on line{'s' * (len(lines) > 1)} {shown} of the file: {use} the statistics"

    def lines(self) -> dict[str, str]:
        result = self.result
        rows = self.segment_rows(result.trend)[1:]
        places = [row[0] for row in rows[1:]]
        if result.settings.has_jumps:
            places = [
                f"between {row[0]} and {row[1]}"
                for row, shown in zip(rows, self._is_shown, strict=True)
                if not shown
            ]
            if len(places) < len(result.jumps):
                # The two ends of a very narrow ramp agree in all the digits that a kink has.
                places = [str(each) for each in self.pieces(result.network)["jumps"]]
        listed = ", ".join(places) if 0 < len(places) < MAX_SHOWN_SEGMENTS else str(len(places) or "none")
        error = self.error(result.network)
        if result.settings.loss == "logistic":
            error = f"{result.objective:.6g} (mean logistic loss)"
        return {
            "problem": result.describe(),
            **({"choice": str(result.choice)} if result.choice else {}),
            "jumps" if result.settings.has_jumps else "kinks": listed,
            **({"outliers": self.outliers()} if result.outliers else {}),
            "error": error,
            "objective": f"{result.objective:.10g}",
            **self._proof_lines(),
            "status": result.status,
        }

    def _proof_lines(self) -> dict[str, str]:
        result, size, lines = self.result, self.result.settings.size, {}
        places = "jumps" if result.settings.has_jumps else "kinks"
        if result.lower_bound or result.status.proved:
            claim = f"no such broken line is below this, wherever its {places} lie"
            bound = f"{rounded_down(result.lower_bound)} ({claim})"
            lines = {"bound": bound, "gap": f"{result.gap:.2g}"}
        if result.status == "best_found":
            how = "in a search of every site" if result.route == "branch-and-bound" else "from several starts"
            lines["not proved"] = (
                f"that these {places} are the best: they are the best found {how}"
                if size
                else "that this line is the best: it solves a convex problem, but no bound confirms that"
            )
        return lines

    def tables(self, max_rows: int | None) -> list[str]:
        result = self.result
        covariates = ", with the covariates at their means" if result.network.n_inputs > 1 else ""
        title, rows = (
            f"segments{self.scale(result.settings.loss)}{covariates}",
            self.segment_rows(result.trend),
        )
        segments = listing(title, list(compress(rows, [True, *self._is_shown])), max_rows)
        return segments + self.statistics.as_text(result, self.level) + _sizes(result)


def _sizes(result: BreakpointResult) -> list[str]:
    """Return the table that compares the sizes. A gap is shown only where there is a bound."""
    if (choice := result.choice) is None:
        return []
    squared = result.settings.loss == "squared"
    rows = [["", "RMSE" if squared else "mean loss", "BIC less the chosen", "proven gap", ""]]
    names = [counted(kinks, "kink") for kinks in choice.kinks]
    sizes = [*zip(names, choice.objectives, choice.scores, choice.gaps, strict=True)]
    sizes += [
        (str(each), each.objective, each.score, each.gap)
        for each in sorted(choice.with_jumps, key=lambda each: not each.flat)
    ]
    for name, objective, score, gap in sizes:
        remark = "nearly tied" if is_nearly_tied(score) else "" if score else "chosen"
        error = (2 * objective) ** 0.5 if squared else objective
        rows.append([name, f"{error:.6g}", f"{score:.1f}", f"{gap:.1g}" if gap < 1 else "-", remark])
    return ["", "sizes", *views.text_table(rows)]
