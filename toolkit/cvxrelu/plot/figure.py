"""One figure with the plots that suit a result."""

import io
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from cvxrelu.core import Result
from cvxrelu.io.files import write_bytes
from cvxrelu.numerics import checks
from cvxrelu.numerics.process import silenced
from cvxrelu.plot import effects, general, interpolation, kinks, line, paths, plane, rounds, style


def _size(result: Result) -> tuple[float, float]:
    return (8, 5.5) if result.settings.task == "breakpoints" else (11, 8)


@style.of_result
def summary(result: Result, figure: Figure | None = None, *, level: float | None = 0.95) -> Figure:
    """Draw the plots that suit the result on `figure`, or on a new one. `level` is that of breakpoints' intervals."""
    figure = style.figure(figure, _size(result))
    if result.settings.task == "breakpoints" and len(result.data.weights):
        top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        kinks.broken_line(result, top, level).set_xlabel("")
        top.legend(
            frameon=False, fontsize="small", loc="best" if len(result.data.weights) < 20_000 else "upper left"
        )
        kinks.residuals(result, bottom)
        return figure
    if result.settings.interactions and len(result.data.weights):
        return effects.terms(result, figure)
    for index, draw in enumerate(_panels(result), start=1):
        draw(result, figure.add_subplot(2, 2, index))
    return figure


def by_group(results: Mapping[str, Result], level: float | None) -> Figure:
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


def _panels(result: Result) -> list[Callable[[Result, Axes], Axes]]:
    settings, inputs = result.settings, result.network.n_inputs
    last: Callable[[Result, Axes], Axes] = paths.selection if result.selection else rounds.gap
    observed = result.probes and inputs <= 2 and not settings.interactions and math.isfinite(result.objective)
    if not (len(result.data.weights) or observed):
        return [general.weights, rounds.gap]
    if inputs > 2:
        return [general.predictions, general.weights, last]
    if inputs == 2:
        return [plane.surface, general.dual, plane.nodes, last]
    if settings.task in ("fit", "model"):
        return [line.fit, general.dual, line.measure, last]
    if settings.task == "classify":
        return [line.fit, general.dual, line.measure, rounds.gap]
    if settings.skip and settings.penalize_bias:
        last = interpolation.taut_path
    return [interpolation.interpolator, general.dual, line.measure, last]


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
