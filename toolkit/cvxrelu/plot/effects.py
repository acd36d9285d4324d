"""Plot the terms of an additive or pairwise network, each in its own panel."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cvxrelu.core import Result, views
from cvxrelu.core.terms import MIN_SHOWN_SHARE, Decomposition, Term
from cvxrelu.numerics import Floats, checks
from cvxrelu.plot import style

_MAX_PANELS_PER_ROW = 3
_GRID_POINTS_PER_AXIS = 101
_MAX_DRAWN_ROWS = 2000


@style.of_result
def terms(result: Result, figure: Figure | None = None, *, most: int = 12, output: int = 0) -> Figure:
    """Draw each term that has at least 0.5% of the terms' total variance, in the caller's units.

    The argument `most` limits the number of panels. The terms of one input share their vertical scale. The
    figure is resized to hold the panels.
    """
    parts = Decomposition(result.final_network, result.data)
    shown = [term for term in parts.terms if term.share >= MIN_SHOWN_SHARE][
        : checks.whole(most, "most", minimum=1)
    ]
    figure, n_columns = style.figure(figure), min(_MAX_PANELS_PER_ROW, max(len(shown), 1))
    n_rows = max(math.ceil(len(shown) / n_columns), 1)
    figure.set_size_inches(max(3.7 * n_columns, 6), 0.6 + 2.9 * n_rows)
    effect, first = (
        f"effect on {result.settings.loss_kind.scale_name}{style.target_name(result, output)}",
        None,
    )
    for place, term in enumerate(shown, start=1):
        ax = figure.add_subplot(n_rows, n_columns, place, sharey=first if len(term.inputs) == 1 else None)
        names = [result.data.header.names[index] for index in term.inputs]
        if len(names) == 1:
            first = first or ax
            _draw_curve(result, parts, term, ax, output)
        else:
            _draw_colour_map(result, parts, term, ax, output)
        style.date_axis(result, ax, term.inputs[0])
        ax.locator_params(axis="y", nbins=5)
        style.label(ax, f"{term.name}: {term.share:.1%}", *[*names, effect][:2])
    figure.suptitle(
        f"{style.headline(result)}: {len(shown)} of {len(parts.terms)} terms, each with its share"
    )
    return figure


def _draw_curve(result: Result, parts: Decomposition, term: Term, ax: Axes, output: int) -> None:
    """Draw a term of one input with its kinks, above a tick for each data point."""
    (index,), network = term.inputs, term.network
    distinct, span = np.unique(_sampled_rows(result)[:, index]), parts.span(index)
    kinks = views.inner_kinks(network, *span)
    x = (
        np.array(span)
        if parts.is_straight(term)
        else np.union1d(np.linspace(*span, _GRID_POINTS_PER_AXIS), kinks)
    )
    two_valued = len(distinct) <= 2
    ax.axhline(0, color=style.DATA, linewidth=0.8)
    ax.plot(x, style.one_output(result, network(x), output), "o:" if two_valued else "-", color=style.LINE)
    if two_valued:
        ax.set_xticks(x)
        return
    if term.neurons and len(kinks):
        style.marks(ax, kinks, style.one_output(result, network(kinks), output), "")
    ax.plot(distinct, 0 * distinct + 0.02, "|", color=style.DATA, transform=ax.get_xaxis_transform())


def _draw_colour_map(result: Result, parts: Decomposition, term: Term, ax: Axes, output: int) -> None:
    """Draw a term of two inputs as filled contours under the data points.

    For a term of more inputs, the data points are coloured by its value and placed by its first two inputs.
    """
    points = _sampled_rows(result)
    places, values = points[:, term.inputs[:2]].T, style.one_output(result, term(points), output)
    norm = CenteredNorm(halfrange=float(np.abs(values).max()) or 1.0)
    if len(term.inputs) > 2:
        ax.figure.colorbar(ax.scatter(places[0], places[1], c=values, s=8, cmap="PuOr", norm=norm), ax=ax)
        return
    first, second = np.meshgrid(
        *(np.linspace(*parts.span(index), _GRID_POINTS_PER_AXIS) for index in term.inputs)
    )
    heights = style.one_output(result, term.network(np.column_stack([first.ravel(), second.ravel()])), output)
    levels = np.linspace(-1, 1, 16) * (norm.halfrange or 1.0)
    filled = ax.contourf(first, second, heights.reshape(first.shape), levels, cmap="PuOr", extend="both")
    ticks = np.array(MaxNLocator(5, symmetric=True).tick_values(*levels[[0, -1]]))
    ax.figure.colorbar(filled, ax=ax, ticks=ticks[np.abs(ticks) <= levels[-1]].tolist())
    ax.plot(*places, ".", color=style.LINE, markersize=1.5, alpha=0.5, scalex=False, scaley=False)


def _sampled_rows(result: Result) -> Floats:
    """Return the inputs of the rows with positive weight, thinned evenly if there are too many to draw."""
    points = result.data.inputs[result.data.weights > 0]
    return np.asarray(points[:: 1 + len(points) // _MAX_DRAWN_ROWS])
