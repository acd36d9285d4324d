"""The plots that take the result of any task. Where a task has a picture of its own, it is registered here."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cvxrelu.core import DualResult, Result
from cvxrelu.errors import InputError
from cvxrelu.interpolation.result import LeastNormResult
from cvxrelu.modelling.result import ModelResult
from cvxrelu.numerics import row_norms
from cvxrelu.plot import interpolation, kinks, line, model, plane, style
from cvxrelu.segmented.result import BreakpointResult

_draw_network = singledispatch(line.graph)
_draw_network.register(BreakpointResult, lambda result, ax, output: kinks.broken_line(result, ax))
_draw_network.register(ModelResult, lambda result, ax, output: model.graphs(result, ax))

_draw_dual_of_one_input = singledispatch(line.dual)
_draw_dual_of_one_input.register(LeastNormResult, interpolation.dual_function)
_draw_dual_of_one_input.register(ModelResult, model.dual)


@style.of_network
def fit(result: Result, ax: Axes | None = None, *, output: int = 0) -> Axes:
    """Draw the data, the network and its kinks, in the caller's units."""
    return _draw_network(result, ax, output)


@style.of_network
def dual(result: Result, ax: Axes | None = None) -> Axes:
    """Draw what proves the bound, with the neurons on it.

    For a fit that is the dual variable p, between +-alpha: round the circle of nodes (cos t, sin t) for one
    input, and in stereographic projection for two. With several outputs it is the norm of p. For an
    interpolation or a max-margin classifier of one input it is the dual function eta, between +-sqrt(1 + x^2).
    For a `Problem` it is p over the price of the norm.
    """
    result.data.require_rows("this plot")
    if not isinstance(result, DualResult):
        raise InputError("the proof of breakpoints has no dual variable")
    if result.settings.interactions:
        raise InputError("with interactions, the dual variable lives on many spheres; see plot.terms")
    draw: Callable[..., Axes] = plane.dual if result.network.n_inputs > 1 else _draw_dual_of_one_input
    return draw(result, ax)


@style.of_result
def predictions(result: Result, ax: Axes | None = None, *, output: int = 0) -> Axes:
    """Draw the network's values against the targets."""
    ax, name = style.axes(ax), style.target_name(result, output)
    targets = style.one_output(result, result.data.targets, output)
    style.scatter(
        ax, targets, style.one_output(result, result.response(result.network(result.data.inputs)), output)
    )
    ax.axline((targets.mean(), targets.mean()), slope=1, color=style.LINE, linewidth=1, label="exact")
    style.label(ax, style.headline(result), name, "network")
    return ax


@style.of_result
def weights(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the sizes of the outer weights, largest first, in the problem's units."""
    ax, sizes = style.axes(ax), np.sort(row_norms(result.solution.outer))[::-1]
    ax.plot(1 + np.arange(len(sizes)), sizes, "D", color=style.MARK, markersize=style.marker_size(len(sizes)))
    ax.set_yscale("log" if len(sizes) else "linear")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label(ax, "The sizes of the weights", "neuron", "size of the outer weight")
    return ax
