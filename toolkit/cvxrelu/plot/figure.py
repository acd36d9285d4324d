"""One figure with the plots that suit a result."""

import io
import math
import os
from collections.abc import Callable, Mapping
from functools import singledispatch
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
from cvxrelu.plot import effects, general, interpolation, kinks, line, paths, plane, rounds, style
from cvxrelu.segmented.result import BreakpointResult

Draw = Callable[[Result, Axes], Axes]


@style.of_result
def summary(result: Result, figure: Figure | None = None, *, level: float | None = 0.95) -> Figure:
    """Draw the plots that suit the result on `figure`, or on a new one. `level` is that of breakpoints' intervals."""
    figure, has_data = style.figure(figure, _size(result)), len(result.data.weights)
    if has_data and isinstance(result, BreakpointResult):
        return kinks.report(result, figure, level)
    if has_data and isinstance(result, FitResult) and result.settings.interactions:
        return effects.terms(result, figure)
    for index, draw in enumerate(_panels(result), start=1):
        draw(result, figure.add_subplot(2, 2, index))
    return figure


def _size(result: Result) -> tuple[float, float]:
    return (8, 5.5) if isinstance(result, BreakpointResult) else (11, 8)


def by_group(results: Mapping[str, BreakpointResult], level: float | None) -> Figure:
    """Return a figure with a panel for the breakpoints of each group."""
    across = math.ceil(math.sqrt(len(results)))
    down = math.ceil(len(results) / across)
    figure = Figure((max(4.6 * across, 7), 0.5 + 3.3 * down), layout="constrained")
    legend: dict[str, Artist] = {}
    for place, (name, result) in enumerate(results.items(), start=1):
        ax = kinks.broken_line(result, figure.add_subplot(down, across, place), level)
        ax.set_title(f"{name}: {ax.get_title().lower()}", parse_math=False, fontsize="medium", wrap=True)
        legend |= dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
        ax.legend().remove()
    figure.legend(
        legend.values(), list(legend), loc="outside lower center", ncols=5, frameon=False, fontsize="small"
    )
    return figure


@singledispatch
def _panels(result: Result) -> list[Draw]:
    """Return the plots of a summary. A task with panels of its own registers them below."""
    return _panels_by_inputs(result, bool(len(result.data.weights)))


@_panels.register
def _panels_of_a_fit(result: FitResult) -> list[Draw]:
    last = paths.selection if result.selection else rounds.gap
    return _panels_by_inputs(result, bool(len(result.data.weights)), last)


@_panels.register
def _panels_of_a_model(result: ModelResult) -> list[Draw]:
    drawable = result.probes and result.network.n_inputs <= 2 and not result.settings.interactions
    return _panels_by_inputs(result, bool(drawable) and math.isfinite(result.objective))


@_panels.register
def _panels_of_an_interpolation(result: InterpolationResult) -> list[Draw]:
    has_taut_path = result.settings.skip and result.settings.penalize_bias and result.network.n_inputs == 1
    last = interpolation.taut_path if has_taut_path else rounds.gap
    return _panels_by_inputs(result, bool(len(result.data.weights)), last, interpolation.interpolator)


def _panels_by_inputs(
    result: Result, has_points: bool, last: Draw = rounds.gap, graph: Draw = general.fit
) -> list[Draw]:
    """Return the plots that the number of inputs allows. `graph` draws a network of one input."""
    if not has_points:
        return [general.weights, rounds.gap]
    if result.network.n_inputs > 2:
        return [general.predictions, general.weights, last]
    if result.network.n_inputs == 2:
        return [plane.surface, general.dual, plane.nodes, last]
    return [graph, general.dual, line.measure, last]


def picture_format(path: str | os.PathLike[str]) -> str:
    """Return the format that the file's ending names, if Matplotlib can write it."""
    known = sorted(set(FigureCanvasBase.get_supported_filetypes()) - {"pgf"})  # pgf needs LaTeX
    return checks.one_of(Path(path).suffix[1:].lower(), f"the ending of {os.fspath(path)}", known)


@style.of_result
def save(result: Result, path: str | os.PathLike[str], *, level: float | None = 0.95) -> None:
    """Write the summary, atomically, in the format that the file's ending names."""
    write(summary(result, Figure(_size(result), layout="constrained"), level=level), path)


def write(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write any figure in that way."""
    content = io.BytesIO()
    with silenced(UserWarning):  # such as that the font lacks the script of a column's name
        figure.savefig(content, format=picture_format(path), dpi=120)
    write_bytes(path, content.getvalue())
