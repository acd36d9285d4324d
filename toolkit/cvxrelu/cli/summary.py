"""What a command prints of a result, as text or as JSON."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from cvxrelu.cli import several
from cvxrelu.cli.messages import listing
from cvxrelu.cli.reading import Columns
from cvxrelu.core import DualResult, Network, Result, rounded_down, views

MAX_SHOWN_SEGMENTS = 15
_MAX_SHOWN_NAMES = 20

R = TypeVar("R", bound=Result)


def named(result: R, columns: Columns) -> R:
    """Return the result with the file's column names attached.

    A result that was computed from a DataFrame already has the names of its inputs, and keeps them.
    """
    header = result.data.header if result.data.input_names else columns.header
    return replace(
        result,
        data=replace(
            result.data, target_name=columns.target_name, classes=columns.classes, **header.record()
        ),
    )


@dataclass(frozen=True)
class Summary(ABC, Generic[R]):
    """The summary of a result that was computed from some columns of a file. Each command has a subclass."""

    result: R
    columns: Columns

    def as_json(self) -> dict[str, Any]:
        """Return the summary as JSON values. Every subclass prints the keys that are set here."""
        result = self.result
        return {
            "status": result.status,
            "objective": result.objective,
            "lower_bound": result.lower_bound,
            "gap": result.gap,
            "route": result.route,
            **self.figures(result.network),
            "refitted": None,
            "rows": len(self.columns.targets),
            "missing": self.columns.missing,
            "standardize": False,
        }

    def figures(self, network: Network) -> dict[str, Any]:
        """Return a network's width, its error on the data, and its segments or terms, as JSON values."""
        result, data = self.result, self.result.data
        if result.classifies:
            error = {"error_rate": data.error_rate(network(data.inputs))}
        else:
            error = {"rmse": result.rmse_of(network)}
        return {"width": network.width, **error, "kinks": None, "segments": None, **self.pieces(network)}

    @abstractmethod
    def pieces(self, network: Network) -> dict[str, Any]:
        """Return a network's segments or terms as JSON values."""

    def as_text(self, all_segments: bool) -> str:
        """Return the summary as labelled lines, followed by tables."""
        data, rows = self.result.data, len(self.columns.targets)
        used = f"{rows} row{'s' if rows > 1 else ''}" + (
            f" of {rows + self.columns.missing}" if self.columns.missing else ""
        )
        inputs = views.short_list(data.header.column_names, _MAX_SHOWN_NAMES)
        lines = {"data": f"{data.target_name} against {inputs}, {used}", **self.lines()}
        tables = self.tables(None if all_segments else MAX_SHOWN_SEGMENTS)
        return "\n".join([*(f"{name:<10} {value}" for name, value in lines.items()), *tables])

    @abstractmethod
    def lines(self) -> dict[str, str]:
        """Return the lines that follow the "data" line, as a mapping from label to text."""

    @abstractmethod
    def tables(self, max_rows: int | None) -> list[str]:
        """Return the lines of the tables, each with at most `max_rows` rows, or all if that is None."""

    def error(self, network: Network) -> str:
        """Return a network's error on the data, in words."""
        data = self.result.data
        if self.result.classifies:
            return f"{data.error_rate(network(data.inputs)):.2%} misclassified"
        scale = " of the rate" if self.columns.sizes else ", in the units of the file"
        return f"{self.result.rmse_of(network):.6g} (RMSE{' of the logarithm' if data.log else scale})"

    def segment_rows(self, network: Network) -> list[list[str]]:
        """Return a header and the segments of a network of one input, as text."""
        data = self.result.data
        return views.segment_rows(network, *data.span, 0 in data.dates)

    def scale(self, loss: str) -> str:
        """Return what the segments are of, if that is not y itself, as words that follow "segments"."""
        if loss == "poisson":
            return f" of the log of the {'rate' if self.columns.sizes else 'mean'}"
        return " of the log of the odds" if loss == "logistic" else " of the logarithm" * self.result.data.log


D = TypeVar("D", bound=DualResult)


class NetworkSummary(Summary[D]):
    """The summary of a solve over networks of any width."""

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"standardize": self.result.settings.standardize}

    def pieces(self, network: Network) -> dict[str, Any]:
        data = self.result.data
        if network.affine.shape == (2,):
            return views.segment_records(network, *data.span, bool(data.dates))
        return (
            several.figures(self.result, network)
            if network.n_inputs > 1 and several.has_terms(self.result)
            else {}
        )

    def lines(self) -> dict[str, str]:
        result, units = self.result, "standardised (the problem, objective and bound are in those units)"
        return {
            "units": units if result.settings.standardize else "as in the file, not standardised",
            **self.problem_lines(),
            "width": str(result.network.width),
            "error": self.error(result.network),
            "objective": f"{result.objective:.10g}",
            **self.proof_lines(restricted=bool(result.settings.restriction())),
            "status": result.status,
        }

    @abstractmethod
    def problem_lines(self) -> dict[str, str]:
        """Return the lines that say what was solved."""

    def proof_lines(self, restricted: bool) -> dict[str, str]:
        """Return the lines that say what is proved.

        `restricted` means that the bound covers only some networks, such as those of a given shape.
        """
        result, networks = self.result, "such network" if restricted else "network"
        gap = f"{result.gap:.2g}"
        if result.estimated_gap is not None:
            gap += f" proven; the search suggests {result.estimated_gap:.2g}, which is no proof"
        return {
            "bound": f"{rounded_down(result.lower_bound)} (no {networks} of any width is below this)",
            "gap": gap,
        }

    def tables(self, max_rows: int | None) -> list[str]:
        network = self.result.final_network
        if network.outer.ndim > 1:
            return []
        if network.n_inputs > 1:
            return several.as_text(self.result, max_rows)
        return listing(self.title(), self.segment_rows(network), max_rows)

    def title(self) -> str:
        """Return the title of the table of segments."""
        return "segments"
