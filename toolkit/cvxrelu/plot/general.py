"""Plots for any kind of result."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cvxrelu.core import Result
from cvxrelu.numerics import checks, sizes_of
from cvxrelu.plot import interpolation, line, model, plane, style


@style.of_network
def dual(result: Result, ax: Axes | None = None) -> Axes:
    """Draw what proves the bound, with the neurons on it.

    For a fit that is the dual variable p, between +-alpha: round the circle of nodes (cos t, sin t) for one
    input, and in stereographic projection for two. With several outputs it is the norm of p. For an
    interpolation or a max-margin classifier of one input it is the dual function eta, between +-sqrt(1 + x^2).
    For a `Problem` it is p over the price of the norm.
    """
    result.data.require_rows("this plot")
    checks.refuse({"the proof of breakpoints has no dual variable": result.settings.task == "breakpoints"})
    checks.refuse(
        {
            "with interactions, the dual variable lives on many spheres; see plot.terms": result.settings.interactions
        }
    )
    if result.network.n_inputs > 1:
        return plane.dual(result, ax)
    return {"fit": line.dual, "model": model.dual}.get(result.settings.task, interpolation.dual_function)(
        result, ax
    )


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
    ax, sizes = style.axes(ax), np.sort(sizes_of(result.solution.outer))[::-1]
    ax.plot(1 + np.arange(len(sizes)), sizes, "D", color=style.MARK, markersize=style.marker_size(len(sizes)))
    ax.set_yscale("log" if len(sizes) else "linear")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label(ax, "The sizes of the weights", "neuron", "size of the outer weight")
    return ax
