"""Plots for two inputs: the surface, and the sphere of nodes in stereographic projection.

The node (a, b) is drawn at a / (1 + b). The unit circle holds the nodes whose kink passes through the
origin, the centre is the constant neuron, and the neuron that is 0 everywhere lies at infinity.
"""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import BoundaryNorm, Colormap, LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from cvxrelu.core import DualResult, Network, Result
from cvxrelu.errors import InputError
from cvxrelu.fitting.result import FitResult
from cvxrelu.losses import Hinge
from cvxrelu.modelling.result import ModelResult
from cvxrelu.numerics import Floats, row_norms, with_ones
from cvxrelu.plot import style

_GRID_POINTS_PER_AXIS = 161
# The levels of |p| over its limit are dense near 1, because |p| is near its limit on much of the sphere.
_CONTOUR_LEVELS = np.array([0.5, 0.8, 0.9, 0.95, 0.99, 1])
_CLASS_COLORS = "#2166ac", "#b2182b", "#ffd92f", "#1b9e77", "white", style.LIMIT, "gray"
_MAX_LISTED_CLASSES = 10


@style.of_network
def surface(result: Result, ax: Axes | None = None, *, output: int = 0) -> Axes:
    """Draw the network's level sets over the data's range, with its kink lines and the data.

    For a classifier, each class has a marker of its own, and the decision boundary is drawn too.
    """
    ax, X, network = style.axes(ax), _two_inputs(result), result.network
    margin = np.where(np.ptp(X, axis=0) > 0, 0.03 * np.ptp(X, axis=0), 1)
    low, high = X.min(axis=0) - margin, X.max(axis=0) + margin
    first, second = np.meshgrid(*np.linspace(low, high, _GRID_POINTS_PER_AXIS).T)
    values = network(np.column_stack([first.ravel(), second.ravel()]))
    heights = style.one_output(result, result.response(values), output).reshape(first.shape)
    name, levels, colors = _color_scale(result, heights, output)
    filled = ax.contourf(first, second, heights, levels=levels, cmap=colors)
    ax.figure.colorbar(filled, ax=ax).set_label(name, parse_math=False)

    # The kink lines are computed in coordinates in which the plotted box is the square [-1, 1]^2.
    middle, half = (low + high) / 2, (high - low) / 2
    normals, offsets = network.inner * half, network.bias + network.inner @ middle
    crossing = np.abs(offsets) < np.abs(normals).sum(axis=1)
    lengths = np.hypot(*normals[crossing].T)[:, None]
    units = normals[crossing] / lengths
    nearest_points, along = -offsets[crossing, None] / lengths * units, units[:, ::-1] * (-2, 2)
    ends = middle + half * np.stack([nearest_points - along, nearest_points + along], axis=1)
    sizes = row_norms(result.solution.outer)[crossing]
    widths = 0.2 + 1.3 * sizes / sizes.max(initial=1e-300)
    # The lines fade as their number grows, so that they do not hide the surface.
    opacity = min(1, 4 / np.sqrt(len(sizes) + 1))
    if crossing.any():
        ax.add_collection(LineCollection(list(ends), colors=style.MARK, linewidths=widths, alpha=opacity))
        # The legend gets a line of its own, because the first kink line may be too faint to see.
        ax.plot([], [], color=style.MARK, label="kink lines")
    if result.classifies:
        _draw_boundary(ax, first, second, values)
        _mark_classes(ax, result)
    else:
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
    across, up = result.data.input_names or ("x1", "x2")
    return style.label(ax, style.headline(result), across, up, legend_columns=3)


def _color_scale(result: Result, heights: Floats, output: int) -> tuple[str, Floats | int, Colormap | str]:
    """Return what the colours of a surface show, their levels and their colour map."""
    if not result.classifies:
        return "log of " * result.data.log + style.target_name(result, output), 14, "viridis"
    # The colours are pale so that the points stand out, and the favoured side has the colour of its class.
    names, has_two_sides = _class_names(result), result.data.targets.ndim == 1
    shades = ["#92c5de", "white", "#f4a582"] if has_two_sides else ["white", "darkgray"]
    name, colors = names[1 if has_two_sides else output], LinearSegmentedColormap.from_list("pale", shades)
    if result.settings.loss_kind is Hinge:
        reach = np.abs(heights).max(initial=1)
        return f"score, positive for {name}", np.array(MaxNLocator(12).tick_values(-reach, reach)), colors
    return f"probability of {name}", np.linspace(0, 1, 11), colors


def _class_names(result: Result) -> Sequence[str]:
    """Return the names of a classifier's classes. Of two, the one with positive values comes last."""
    data = result.data
    if data.targets.ndim == 1:
        return data.classes or ("class 0 or -1", "class 1")
    return data.classes or [f"class {number}" for number in range(data.targets.shape[1])]


def _draw_boundary(ax: Axes, first: Floats, second: Floats, values: Floats) -> None:
    """Draw the curves at which the predicted class changes, from the network's `values` on a grid."""
    leads = [values]
    if values.ndim > 1:
        leads = [own - np.delete(values, k, axis=1).max(axis=1) for k, own in enumerate(values.T)]
    changing = [lead.reshape(first.shape) for lead in leads if lead.min() < 0 < lead.max()]
    for lead in changing:
        ax.contour(first, second, lead, levels=[0], colors=style.LINE, linewidths=1.5)
    if changing:
        ax.plot([], [], color=style.LINE, linewidth=1.5, label="decision boundary")


def _mark_classes(ax: Axes, result: Result) -> None:
    """Draw the rows that have weight, with a marker and a colour for each class."""
    data, names = result.data, _class_names(result)
    classes = data.targets.argmax(axis=1) if data.targets.ndim > 1 else data.targets > 0
    for number, (name, marker, color) in enumerate(zip(names, cycle("o^sDvP*X"), cycle(_CLASS_COLORS))):
        ax.plot(
            *data.inputs[(classes == number) & (data.weights > 0)].T,
            marker,
            color=color,
            markeredgecolor=style.LINE,
            markeredgewidth=0.3,
            markersize=4 if len(classes) < 500 else 2,
            label=name if len(names) <= _MAX_LISTED_CLASSES else "",
            rasterized=len(classes) > 20_000,
        )


@style.of_network
def nodes(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the nodes, in the problem's units, with areas in proportion to their outer weights."""
    ax, weights = style.axes(ax), result.solution.outer
    places, sizes = _projected_nodes(result), row_norms(weights)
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
    return _finish_projection(ax, result, "The nodes")


def dual(result: DualResult, ax: Axes | None = None) -> Axes:
    """Draw p divided by its limit as filled contours under the nodes. Several outputs show the norm of p."""
    places, ax = _projected_nodes(result), style.axes(ax)
    first, second = np.meshgrid(*[np.linspace(-1, 1, _GRID_POINTS_PER_AXIS) * _extent(result)] * 2)
    squares = (first**2 + second**2).ravel()
    sphere = np.column_stack([2 * first.ravel(), 2 * second.ravel(), 1 - squares])
    norms = 1 + squares if result.settings.penalize_bias else np.maximum(2 * np.sqrt(squares), 1e-3)
    inputs, q = style.dual_terms(result)
    points = with_ones(inputs)
    blocks = np.array_split(sphere / norms[:, None], 1 + len(q) // 40)
    limit, size = ("alpha", result.alpha) if isinstance(result, FitResult) else ("limit", 1)
    p = np.concatenate([result.settings.activation(block @ points.T) @ q for block in blocks]) / size
    heights = style.value_or_norm(p).reshape(first.shape)
    levels = np.concatenate(
        [-_CONTOUR_LEVELS[::-1], _CONTOUR_LEVELS] if p.ndim == 1 else [[0], _CONTOUR_LEVELS]
    )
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
    return _finish_projection(ax, result, "The dual variable")


def stereographic(network: Network) -> Floats:
    """Return the stereographic projection of each node, as an array with two columns."""
    unit = network.normalized()
    return np.asarray(unit.inner / (1 + unit.bias[:, None]))


def _two_inputs(result: Result) -> Floats:
    """Return the inputs of the data, and refuse a result without data or without exactly two inputs."""
    result.data.require_rows("this plot")
    if result.network.n_inputs != 2:
        raise InputError(f"this plot needs two inputs, and the result has {result.network.n_inputs}")
    return result.data.inputs


def _projected_nodes(result: Result) -> Floats:
    _two_inputs(result)
    return stereographic(result.solution)


def _extent(result: Result) -> float:
    """Return the half-width of a square that holds the unit circle and every projected node."""
    return float(1.15 * np.abs(_projected_nodes(result)).max(initial=1.3))


def _finish_projection(ax: Axes, result: Result, title: str) -> Axes:
    """Add the unit circle, the limits and the labels to a stereographic plot, and return its axes."""
    angles, extent = np.linspace(0, 2 * np.pi, 200), _extent(result)
    ax.plot(np.cos(angles), np.sin(angles), ":", color="gray", linewidth=0.8, label="b = 0")
    ax.set(xlim=(-extent, extent), ylim=(-extent, extent), aspect="equal")
    return style.label(ax, f"{title}, in stereographic projection", "a1 / (1 + b)", "a2 / (1 + b)")
