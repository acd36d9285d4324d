"""Plot the terms of an additive or pairwise network, each in its own panel."""

import math
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from cvxrelu.core import Result, views
from cvxrelu.core.header import Category
from cvxrelu.core.terms import MIN_SHOWN_SHARE, Column, Decomposition, Term
from cvxrelu.fitting.result import FitResult
from cvxrelu.numerics import Floats, checks
from cvxrelu.plot import style
from cvxrelu.plot.date_ticks import show_dates

if TYPE_CHECKING:
    from cvxrelu.fitting.uncertainty import Uncertainty

_MAX_PANELS_PER_ROW = 3
_GRID_POINTS_PER_AXIS = 101
_MAX_DRAWN_ROWS = 2000
# More marks than this would hide the curve.
_MAX_MARKED_KINKS = 10
# A drawing fades between these two distances from the nearest row, as shares of the axes' lengths.
_FADING = (0.05, 0.12)
# This many characters fit across a panel, and this many labels of a factor fit side by side on end.
_LINE_LENGTH, _MAX_TICKS = 32, 20
_MAX_TICK_LENGTH = 16


@style.of_result
def terms(
    result: Result,
    figure: Figure | None = None,
    *,
    most: int = 12,
    output: int = 0,
    level: float | None = 0.95,
) -> Figure:
    """Draw each term that has at least 0.5% of the terms' total variance, in the caller's units.

    The argument `most` limits the number of panels. The terms of one column share their vertical scale, and
    have confidence bands at `level` if the fit has any. The figure is resized to hold the panels.
    """
    parts = Decomposition(result.final_network, result.data)
    shown = [term for term in parts.terms if term.share >= MIN_SHOWN_SHARE][
        : checks.whole(most, "most", minimum=1)
    ]
    figure, n_columns = style.figure(figure), min(_MAX_PANELS_PER_ROW, max(len(shown), 1))
    n_rows = max(math.ceil(len(shown) / n_columns), 1)
    figure.set_size_inches(max(3.7 * n_columns, 6), 0.8 + 3.1 * n_rows)
    figure.set_layout_engine("constrained")
    title = f"{style.headline(result)}: {len(shown)} of {len(parts.terms)} terms, each with its share"
    uncertainty = None
    if level is not None and isinstance(result, FitResult) and result.has_intervals:
        uncertainty = result.uncertainty(level)
        title += f"\nBands and bars are {100 * level:g}% confidence intervals, not proofs"
    panels, first = _Panels(result, parts, output, uncertainty), None
    for place, term in enumerate(shown, start=1):
        ax = figure.add_subplot(n_rows, n_columns, place, sharey=first if len(term.columns) == 1 else None)
        first = first or (ax if len(term.columns) == 1 else None)
        panels.draw(term, ax)
    figure.suptitle(title)
    return figure


@dataclass(frozen=True)
class _Panels:
    """The drawing of the terms of one output."""

    result: Result
    parts: Decomposition
    output: int
    uncertainty: "Uncertainty | None"

    def draw(self, term: Term, ax: Axes) -> None:
        """Draw a term in the way that suits its columns, and label the panel."""
        if len(term.columns) > 1:
            self._colour_map(term, ax)
        else:
            ax.axhline(0, color=style.DATA, linewidth=0.8)
            few_values = term.factor or len(np.unique(self._rows[:, term.inputs[0]])) <= 2
            (self._levels if few_values else self._curve)(term, ax)
        for column, axis in zip(term.columns, "xy", strict=False):
            self._ticks(column, ax, axis)
        title = f"{' & '.join(_shortened(name, _LINE_LENGTH) for name in term.names)}: {term.share:.1%}"
        style.label(ax, *map(_wrapped, [title, *term.names, self._effect][:3]))

    @property
    def _effect(self) -> str:
        """What the terms add up to, with the name of the class if they are log odds or scores."""
        result, name = self.result, style.target_name(self.result, self.output)
        if result.classifies and result.data.trials is None:
            label = self.output if result.data.targets.ndim > 1 else 1
            label_text = result.data.classes[label] if result.data.classes else label
            # The name of a target of two text labels already ends with its class.
            name = (result.data.target_name or "y").removesuffix(f"={label_text}") + f"={label_text}"
        return f"effect on {result.settings.loss_kind.scale_name}{'log of ' * result.data.log}{name}"

    @property
    def _rows(self) -> Floats:
        """The inputs of the rows with positive weight, thinned evenly if there are too many to draw."""
        points = self.result.data.inputs[self.result.data.weights > 0]
        return np.asarray(points[:: 1 + len(points) // _MAX_DRAWN_ROWS])

    def _heights(self, term: Term, own_inputs: Floats) -> Floats:
        return style.one_output(self.result, term.network(own_inputs), self.output)

    def _curve(self, term: Term, ax: Axes) -> None:
        """Draw the term of a column of numbers with its kinks, above a tick for each data point."""
        distinct, span = np.unique(self._rows[:, term.inputs[0]]), self.parts.span(term.inputs[0])
        kinks = views.inner_kinks(term.network, *span)
        x = np.union1d(np.linspace(*span, 4 * _GRID_POINTS_PER_AXIS), kinks)
        heights, near = self._heights(term, x), _remoteness(x[:, None], distinct[:, None]) == 0
        ax.plot(x, heights, color=style.LINE, alpha=0.25)
        ax.plot(x, np.where(near, heights, np.nan), color=style.LINE)
        if self.uncertainty:
            band = self.uncertainty.of_term(self.parts, term, x[:, None])
            for where in (None, near.tolist()):
                ax.fill_between(x, *band, where=where, color=style.DATA, alpha=0.3, linewidth=0)
        if term.neurons and 0 < len(kinks) <= _MAX_MARKED_KINKS:
            style.marks(ax, kinks, self._heights(term, kinks), "")
        ax.plot(
            distinct,
            0 * distinct + 0.02,
            "|",
            color=style.LINE,
            alpha=0.4,
            transform=ax.get_xaxis_transform(),
        )

    def _levels(self, term: Term, ax: Axes) -> None:
        """Draw the term of a factor, or of a column with two values. A dot's size shows its share of the rows."""
        (column,), rows = term.columns, self._rows
        places = self._grid(column, 2)
        own = _inputs_at(column, places)
        heights, counts = self._heights(term, own), (_places_of(column, rows) == places[:, None]).sum(axis=1)
        if self.uncertainty:
            ax.vlines(places, *self.uncertainty.of_term(self.parts, term, own), color=style.DATA, linewidth=3)
        ax.scatter(places, heights, 8 + 32 * counts / counts.max(), color=style.LINE, zorder=3)
        ax.set_xticks(places)
        ax.margins(x=0.5 / len(places))

    def _colour_map(self, term: Term, ax: Axes) -> None:
        """Draw a term of two columns in colours that fade away from the data points.

        For a term of more columns, the data points are coloured by its value and placed by its first two.
        """
        rows, pair = self._rows, term.columns[:2]
        places = np.column_stack([_places_of(column, rows) for column in pair])
        values = self._heights(term, rows[:, term.inputs])
        norm = CenteredNorm(halfrange=float(np.abs(values).max()) or 1.0)
        if len(term.columns) > 2:
            ax.figure.colorbar(
                ax.scatter(places[:, 0], places[:, 1], c=values, s=8, cmap="PuOr", norm=norm), ax=ax
            )
            return
        mesh = np.meshgrid(*(self._grid(column, _GRID_POINTS_PER_AXIS) for column in pair))
        own = np.hstack([_inputs_at(column, each.ravel()) for column, each in zip(pair, mesh, strict=True)])
        heights = self._heights(term, own).reshape(mesh[0].shape)
        fading = _remoteness(np.reshape(mesh, (2, -1)).T, places).reshape(heights.shape)
        colours = ax.pcolormesh(*mesh, heights, cmap="PuOr", norm=norm, rasterized=True)
        ax.figure.colorbar(colours, ax=ax, ticks=MaxNLocator(5, symmetric=True))
        # A white veil lies over the colours where there is no data.
        ax.pcolormesh(*mesh, np.dstack([*np.ones((3, *heights.shape)), 0.85 * fading]), rasterized=True)
        ax.plot(*places.T, ".", color=style.LINE, markersize=1.5, alpha=0.5, scalex=False, scaley=False)

    def _grid(self, column: Column, count: int) -> Floats:
        """Return the numbers of a factor's labels, or `count` even steps over the range of an input."""
        if isinstance(column, Category):
            return np.arange(len(column.levels), dtype=float)
        return np.linspace(*self.parts.span(column), count)

    def _ticks(self, column: Column, ax: Axes, name: str) -> None:
        """Mark the axis called `name` with labels, dates or numbers, few enough not to overlap."""
        axis = ax.xaxis if name == "x" else ax.yaxis
        if isinstance(column, Category):
            places = range(0, len(column.levels), math.ceil(len(column.levels) / _MAX_TICKS))
            labels = [_shortened(column.levels[place], _MAX_TICK_LENGTH) for place in places]
            crowded = name == "x" and len(labels) * (2 + max(map(len, labels))) > _LINE_LENGTH
            axis.set_ticks(places, labels, rotation=90 * crowded, parse_math=False, fontsize="small")
        elif column in self.result.data.dates:
            show_dates(axis, few=True)
        elif isinstance(numbers := axis.get_major_locator(), MaxNLocator):
            numbers.set_params(nbins=4)


def _places_of(column: Column, rows: Floats) -> Floats:
    """Return where some rows lie on a column's axis. The labels of a factor lie at 0, 1, and so on."""
    return column.codes(rows) if isinstance(column, Category) else rows[:, column]


def _inputs_at(column: Column, places: Floats) -> Floats:
    """Return a column's inputs at some places on its axis."""
    if isinstance(column, Category):
        return column.indicators([column.levels[int(place)] for place in places])
    return places[:, None]


def _remoteness(grid: Floats, points: Floats) -> Floats:
    """Return for each point of a grid how far it is from the data, from 0 for near to 1 for far."""
    lengths = np.array([_length(*axis) for axis in zip(grid.T, points.T, strict=True)])
    return np.asarray(np.interp(KDTree(points / lengths).query(grid / lengths)[0], _FADING, (0, 1)))


def _length(grid: Floats, points: Floats) -> float:
    """Return the length against which distances along one axis are measured.

    The usual step between the values of the data, as on a scale from 1 to 7, does not count as a gap. Between
    the labels of a factor, where the grid has no further points, any step does.
    """
    steps = np.diff(np.unique(points))
    if not len(steps) or np.isin(grid, points).all():
        return float(steps.min(initial=1.0))
    return float(max(np.ptp(grid), 0.75 * np.median(steps) / _FADING[0]))


def _shortened(text: str, length: int) -> str:
    """Cut the middle out of a long text. Labels often differ only at their ends."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _LINE_LENGTH, max_lines=3, placeholder="…")
