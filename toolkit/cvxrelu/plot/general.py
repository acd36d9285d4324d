"""Plots for any number of inputs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cvxrelu.arrays import sizes_of
from cvxrelu.plot import style
from cvxrelu.result import Result


def predictions(result: Result, ax: Axes | None = None, *, output: int = 0) -> Axes:
    """Draw the network's values against the targets."""
    ax, name = style.axes(ax), style.target_name(result, output)
    targets = style.one_output(result, result.data.targets, output)
    style.scatter(ax, targets, style.one_output(result, result.network(result.data.inputs), output))
    ax.axline((targets.mean(), targets.mean()), slope=1, color=style.LINE, linewidth=1, label="exact")
    style.label(ax, style.headline(result), name, "network")
    return ax


def weights(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the sizes of the outer weights, largest first, in the problem's units."""
    ax, sizes = style.axes(ax), np.sort(sizes_of(result.solution.outer))[::-1]
    ax.plot(1 + np.arange(len(sizes)), sizes, "D", color=style.MARK, markersize=style.marker_size(len(sizes)))
    ax.set_yscale("log" if len(sizes) else "linear")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label(ax, "The measure", "neuron", "size of the outer weight")
    return ax
