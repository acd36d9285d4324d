"""Combine the plots that suit a result into one figure, and write figures to files."""

import io
import math
import os
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from cvxrelu.core import Result
from cvxrelu.fitting.result import FitResult
from cvxrelu.interpolation.result import InterpolationResult
from cvxrelu.io.files import write_bytes
from cvxrelu.modelling.result import ModelResult
from cvxrelu.numerics import checks
from cvxrelu.numerics.process import silenced
from cvxrelu.plot import effects, general, interpolation, kinks, line, paths, plane, style
from cvxrelu.segmented.result import BreakpointResult

Draw = Callable[[Result, Axes], Axes]

# This many characters fit above the panel of one group.
_TITLE_WIDTH = 50


@style.of_result
def summary(result: Result, figure: Figure | None = None, *, level: float | None = 0.95) -> Figure:
    """Draw the plots that suit the result on `figure`, or on a new one.

    `level` is the confidence level of the intervals of a `breakpoints` result. None leaves them out.
    """
    figure, has_data = style.figure(figure, _figure_size(result)), len(result.data.weights)
    if has_data and isinstance(result, BreakpointResult):
        return kinks.report(result, figure, level)
    if has_data and isinstance(result, FitResult) and result.settings.interactions:
        return effects.terms(result, figure)
    for index, draw in enumerate(_panels(result), start=1):
        draw(result, figure.add_subplot(2, 2, index))
    return figure


def _figure_size(result: Result) -> tuple[float, float]:
    return (8, 5.5) if isinstance(result, BreakpointResult) else (11, 8)


def by_group(results: Mapping[str, BreakpointResult], level: float | None) -> Figure:
    """Return a figure with a panel for the breakpoints of each group."""
    n_columns = math.ceil(math.sqrt(len(results)))
    n_rows = math.ceil(len(results) / n_columns)
    figure = Figure((max(4.6 * n_columns, 7), 0.5 + 3.3 * n_rows), layout="constrained")
    legend: dict[str, Artist] = {}
    for place, (name, result) in enumerate(results.items(), start=1):
        ax = kinks.broken_line(result, figure.add_subplot(n_rows, n_columns, place), level)
        # Matplotlib's own wrapping would parse the text between two dollar signs as mathematics.
        title = textwrap.fill(f"{name}: {ax.get_title().lower()}", _TITLE_WIDTH)
        ax.set_title(title, parse_math=False, fontsize="medium")
        legend |= dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
        ax.legend().remove()
    figure.legend(
        legend.values(), list(legend), loc="outside lower center", ncols=5, frameon=False, fontsize="small"
    )
    return figure


def _panels(result: Result) -> list[Draw]:
    """Return the plots of a summary, which depend on the task and on the number of inputs."""
    if not _has_points(result):
        return [general.weights, general.gap]
    last = paths.selection if isinstance(result, FitResult) and result.selection else general.gap
    if result.network.n_inputs > 2:
        return [general.predictions, general.weights, last]
    if result.network.n_inputs == 2:
        return [plane.surface, general.dual, plane.nodes, last]
    if isinstance(result, InterpolationResult):
        has_taut_path = result.settings.skip and result.settings.penalize_bias
        return [
            interpolation.interpolator,
            general.dual,
            line.measure,
            interpolation.taut_path if has_taut_path else last,
        ]
    return [general.fit, general.dual, line.measure, last]


def _has_points(result: Result) -> bool:
    """Return whether there are points to draw the network over: data, or those that a `Problem` evaluates."""
    if isinstance(result, ModelResult):
        drawable = result.probes and result.network.n_inputs <= 2 and not result.settings.interactions
        return bool(drawable) and math.isfinite(result.objective)
    return len(result.data.weights) > 0


def picture_format(path: str | os.PathLike[str]) -> str:
    """Return the format that the file's ending names, if Matplotlib can write it."""
    # The pgf format is left out because it needs LaTeX.
    known = sorted(set(FigureCanvasBase.get_supported_filetypes()) - {"pgf"})
    return checks.one_of(Path(path).suffix[1:].lower(), f"the ending of {os.fspath(path)}", known)


@style.of_result
def save(result: Result, path: str | os.PathLike[str], *, level: float | None = 0.95) -> None:
    """Write the summary, atomically, in the format that the file's ending names."""
    write(summary(result, Figure(_figure_size(result), layout="constrained"), level=level), path)


def write(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write any figure atomically, in the format that the file's ending names."""
    content = io.BytesIO()
    # Matplotlib would warn, for example, if its font lacks a character of a column's name.
    with silenced(UserWarning):
        figure.savefig(content, format=picture_format(path), dpi=120)
    write_bytes(path, content.getvalue())
