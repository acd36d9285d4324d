"""The plots that accept the result of any task.

A task that draws its network or its dual variable in its own way registers that function here.
"""

from collections.abc import Callable
from functools import singledispatch
from itertools import cycle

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
    """Draw the dual certificate that proves the lower bound, and mark the neurons on it.

    For a fit, the plot shows the dual variable p, which lies between -alpha and alpha. With one input, p is
    drawn against the angle t of the node (cos t, sin t), and with two in stereographic projection. With
    several outputs, the norm of p is drawn.

    For an interpolation or a max-margin classifier of one input, the plot shows the dual function eta, which
    lies between -sqrt(1 + x^2) and sqrt(1 + x^2). For a `Problem`, it shows p divided by the marginal cost of
    the network's norm.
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
    targets = style.one_output(result, result.settings.loss_kind.observed(result.data.targets), output)
    style.scatter(
        ax, targets, style.one_output(result, result.response(result.network(result.data.inputs)), output)
    )
    ax.axline((targets.mean(), targets.mean()), slope=1, color=style.LINE, linewidth=1, label="exact")
    return style.label(ax, style.headline(result), name, "network")


@style.of_result
def weights(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the sizes of the outer weights, largest first, in the problem's units."""
    ax, sizes = style.axes(ax), np.sort(row_norms(result.solution.outer))[::-1]
    ax.plot(1 + np.arange(len(sizes)), sizes, "D", color=style.MARK, markersize=style.marker_size(len(sizes)))
    ax.set_yscale("log" if len(sizes) else "linear")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return style.label(ax, "The sizes of the weights", "neuron", "size of the outer weight")


@style.of_result
def gap(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the proven gap after each round, stage by stage. Gaps are cut off at 1e-16 and 100."""
    ax = style.axes(ax)
    stages = np.array([entry.stage for entry in result.history])
    gaps = np.clip([entry.gap for entry in result.history], 1e-16, 1e2)
    colors = style.LINE, style.MARK, style.DATA, style.LIMIT, style.LINE
    markers_and_colors = cycle(zip("os^vD", colors, strict=True))
    for stage, (marker, color) in zip(dict.fromkeys(stages), markers_and_colors, strict=False):
        rounds = np.flatnonzero(stages == stage)
        ax.semilogy(rounds, gaps[rounds], marker=marker, color=color, markersize=4, linewidth=1, label=stage)
    ax.axhline(result.settings.tol, color=style.LIMIT, linestyle="--", linewidth=1)
    ax.annotate("tol", (0.01, result.settings.tol), xycoords=ax.get_yaxis_transform(), va="bottom")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    remark = " (a loose bound)" if result.has_loose_bound else ""
    title = f"Global gap {result.gap:.2g}{remark}, status {result.status}"
    return style.label(ax, title, "round", "proven relative gap")
