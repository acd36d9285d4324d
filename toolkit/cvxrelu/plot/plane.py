"""Plots for two inputs: the surface, and the sphere of nodes in stereographic projection.

The node (a, b) is drawn at a / (1 + b). The unit circle holds the nodes whose kink passes through the
origin, the centre is the constant neuron, and the neuron that is 0 everywhere lies at infinity.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import BoundaryNorm

from cvxrelu.core import DualResult, Network, Result
from cvxrelu.errors import InputError
from cvxrelu.fitting.result import FitResult
from cvxrelu.modelling.result import ModelResult
from cvxrelu.numerics import Floats, row_norms, with_ones
from cvxrelu.plot import style

_SIDE = 161
_LEVELS = np.array([0.5, 0.8, 0.9, 0.95, 0.99, 1])  # of |p|, which is near its limit on much of the sphere


@style.of_network
def surface(result: Result, ax: Axes | None = None, *, output: int = 0) -> Axes:
    """Draw the network's level sets over the data's range, with its kink lines and the data."""
    ax, X, network = style.axes(ax), _two_inputs(result), result.network
    margin = np.where(np.ptp(X, axis=0) > 0, 0.03 * np.ptp(X, axis=0), 1)
    low, high = X.min(axis=0) - margin, X.max(axis=0) + margin
    first, second = np.meshgrid(*np.linspace(low, high, _SIDE).T)
    heights = style.one_output(result, network(np.column_stack([first.ravel(), second.ravel()])), output)
    filled = ax.contourf(first, second, heights.reshape(first.shape), levels=14, cmap="viridis")
    ax.figure.colorbar(filled, ax=ax).set_label(style.target_name(result, output), parse_math=False)

    # Each kink line is found in the coordinates of the box, where both sides have length 2.
    middle, half = (low + high) / 2, (high - low) / 2
    normals, offsets = network.inner * half, network.bias + network.inner @ middle
    crossing = np.abs(offsets) < np.abs(normals).sum(axis=1)
    lengths = np.hypot(*normals[crossing].T)[:, None]
    units = normals[crossing] / lengths
    feet, along = -offsets[crossing, None] / lengths * units, units[:, ::-1] * (-2, 2)
    ends = middle + half * np.stack([feet - along, feet + along], axis=1)
    sizes = row_norms(result.solution.outer)[crossing]
    widths = 0.2 + 1.3 * sizes / sizes.max(initial=1e-300)
    opacity = min(1, 4 / np.sqrt(len(sizes) + 1))  # many lines must not hide the surface
    if crossing.any():
        ax.add_collection(
            LineCollection(
                list(ends), colors=style.MARK, linewidths=widths, alpha=opacity, label="kink lines"
            )
        )
    ax.plot(
        *X.T,
        ".",
        color=style.LINE,
        markersize=3 if len(X) < 300 else 1,
        label="points" if isinstance(result, ModelResult) else "data",
        rasterized=len(X) > 20_000,
    )
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.locator_params(nbins=5)
    style.label(ax, style.headline(result), *(result.data.input_names or ("x1", "x2")))
    return ax


@style.of_network
def nodes(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the nodes, in the problem's units, with areas in proportion to their outer weights."""
    ax, weights = style.axes(ax), result.solution.outer
    places, sizes = _projected(result), row_norms(weights)
    groups = [("neurons", "o", style.MARK, sizes > 0)]
    if weights.ndim == 1:
        groups = [("positive", "^", style.MARK, weights > 0), ("negative", "v", style.LIMIT, weights < 0)]
    for name, marker, color, which in groups:
        if which.any():
            area = 4 + 70 * sizes[which] / sizes.max()
            ax.scatter(
                places[which, 0],
                places[which, 1],
                s=area,
                marker=marker,
                color=color,
                linewidths=0,
                label=name,
            )
    _frame(ax, result, "The nodes")
    return ax


def dual(result: DualResult, ax: Axes | None = None) -> Axes:
    """Draw p over its limit, or its norm for several outputs, under the nodes."""
    places, ax = _projected(result), style.axes(ax)
    first, second = np.meshgrid(*[np.linspace(-1, 1, _SIDE) * _extent(result)] * 2)
    squares = (first**2 + second**2).ravel()
    sphere = np.column_stack([2 * first.ravel(), 2 * second.ravel(), 1 - squares])
    norms = 1 + squares if result.settings.penalize_bias else np.maximum(2 * np.sqrt(squares), 1e-3)
    inputs, q = style.dual_terms(result)
    points = with_ones(inputs)
    blocks = np.array_split(sphere / norms[:, None], 1 + len(q) // 40)
    limit, size = ("alpha", result.alpha) if isinstance(result, FitResult) else ("limit", 1)
    p = np.concatenate([result.settings.activation(block @ points.T) @ q for block in blocks]) / size
    heights = (p if p.ndim == 1 else row_norms(p)).reshape(first.shape)
    levels = np.concatenate([-_LEVELS[::-1], _LEVELS] if p.ndim == 1 else [[0], _LEVELS])
    filled = ax.contourf(
        first,
        second,
        np.clip(heights, -1, 1),
        levels,
        cmap="RdBu_r" if p.ndim == 1 else "Reds",
        norm=BoundaryNorm(levels, 256),
    )
    name = f"p / {limit}" if p.ndim == 1 else f"|p| / {limit}"
    ax.figure.colorbar(filled, ax=ax, ticks=levels, format="%g", label=name)
    ax.plot(
        *places.T,
        "o",
        color="white",
        markeredgecolor=style.LINE,
        markeredgewidth=0.5,
        markersize=style.marker_size(len(places)),
        label="neurons",
    )
    _frame(ax, result, "The dual variable")
    return ax


def stereographic(network: Network) -> Floats:
    """Return where each node is drawn."""
    unit = network.normalized()
    return np.asarray(unit.inner / (1 + unit.bias[:, None]))


def _two_inputs(result: Result) -> Floats:
    result.data.require_rows("this plot")
    if result.network.n_inputs != 2:
        raise InputError(f"this plot needs two inputs, and the result has {result.network.n_inputs}")
    return result.data.inputs


def _projected(result: Result) -> Floats:
    _two_inputs(result)
    return stereographic(result.solution)


def _extent(result: Result) -> float:
    return float(1.15 * np.abs(_projected(result)).max(initial=1.3))


def _frame(ax: Axes, result: Result, title: str) -> None:
    angles, extent = np.linspace(0, 2 * np.pi, 200), _extent(result)
    ax.plot(np.cos(angles), np.sin(angles), ":", color="gray", linewidth=0.8, label="b = 0")
    ax.set(xlim=(-extent, extent), ylim=(-extent, extent), aspect="equal")
    style.label(ax, f"{title}, in stereographic projection", "a1 / (1 + b)", "a2 / (1 + b)")
