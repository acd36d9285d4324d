"""What the breakpoints command prints of intervals and of the test of no kink."""

import argparse
import math
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from cvxrelu import dates
from cvxrelu.core import views
from cvxrelu.errors import InputError
from cvxrelu.segmented.result import BreakpointResult

if TYPE_CHECKING:
    from cvxrelu.segmented.inference.intervals import Interval

CAVEAT = "these are statistical statements, given the number of kinks and the noise model, and not proofs"


class Statistics(NamedTuple):
    """The `intervals`, the `p_value` of no kink, and a `remark` on the noise, or on why there are none."""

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
        except InputError:  # too few rows
            p_value = None
        model = found.model
        remark = f"AR(1) noise with correlation {model.rho:.2f}" if model.correlated else "independent noise"
        remark += (
            "" if model.loss == "squared" or model.known else f", with dispersion {model.dispersion:.3g}"
        )
        return cls(found.table(), p_value, remark)

    def as_json(self) -> dict[str, Any]:
        def plain(each: "Interval") -> list[Any]:
            finite = [value if math.isfinite(value) else None for value in each.numbers.tolist()]
            return dates.as_text(each.numbers) if each.dated else finite

        rows = {
            each.name: dict(zip(("estimate", "low", "high"), plain(each), strict=True))
            for each in self.intervals
        }
        return {"intervals": rows or None, "no_kink_p_value": self.p_value}

    def rows(self, result: BreakpointResult) -> list[list[str]]:
        """Return the intervals as text, with enough digits to show their widths."""
        length, dated = float(np.ptp(result.data.span)), 0 in result.data.dates
        units = {
            "slope": " (per day)" * dated,
            "percent": " (change per year)" if dated else " (change per unit)",
        }

        def cells(each: "Interval") -> list[str]:
            if each.dated:
                return dates.as_text(views.coarse(each.numbers, length))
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
