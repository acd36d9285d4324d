"""Plots of an interpolator: the convex and concave runs of its data, its dual function and its taut path."""

import numpy as np
from matplotlib.axes import Axes

from cvxrelu.core import Network, Result, kink_positions
from cvxrelu.errors import InputError
from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.result import InterpolationResult, LeastNormResult
from cvxrelu.interpolation.sparsity import parts_of
from cvxrelu.interpolation.taut import Zigzag
from cvxrelu.plot import line, style

_COLOR_AND_HATCH = {"convex": ("#fde0c5", "//"), "concave": ("#dadaeb", "\\\\")}
_MAX_SHADED_RUNS = 200


@style.of_result
def interpolator(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the interpolator with its kinks, over the convex and concave runs of the data."""
    ax = line.graph(result, ax)
    _shade_runs(result, ax)
    title = f"Width {result.network.width}, cost {result.objective:.8g}"
    return style.label(ax, title, ax.get_xlabel(), ax.get_ylabel())


@style.of_result
def partition(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the broken line through the data of an interpolation, over its convex and concave runs."""
    name, rows = style.input_name(result), _chords(result).rows
    ax, x, y = style.axes(ax), result.data.inputs[rows, 0], result.data.targets[rows]
    ax.plot(x, y, color=style.LINE, linewidth=1.3, label="broken line")
    style.scatter(ax, x, y)
    _shade_runs(result, ax)
    style.date_axis(result, ax)
    return style.label(ax, "The runs of the data", name, style.target_name(result, 0))


def _shade_runs(result: Result, ax: Axes) -> None:
    """Shade the convex and concave runs of the data, unless there are too many to tell apart."""
    chords = _chords(result)
    x = result.data.inputs[chords.rows, 0]
    runs = [part for part in parts_of(chords) if part.shape in _COLOR_AND_HATCH]
    for shape, (color, hatch) in _COLOR_AND_HATCH.items() if len(runs) <= _MAX_SHADED_RUNS else ():
        spans = np.searchsorted(chords.x, [(part.start, part.stop) for part in runs if part.shape == shape])
        for count, (first, last) in enumerate(spans):
            edges = (x[first - 1] + x[first]) / 2, (x[last] + x[last + 1]) / 2
            name = "" if count else f"{shape} run"
            ax.axvspan(*edges, facecolor=color, edgecolor="white", hatch=hatch, zorder=0, label=name)


def dual_function(result: LeastNormResult, ax: Axes | None = None) -> Axes:
    """Draw the dual function eta between its limits +-sqrt(1 + x^2), in the problem's units.

    The function touches a limit at each kink. The limits are +-1 if the biases are not penalised.
    """
    ax, certificate = style.axes(ax), result.certificate
    x = result.scaling.apply(result.data).inputs[:, 0]
    points, rows = np.unique(x, return_index=True)
    curves = (
        {"eta": certificate.eta[rows]}
        if certificate.eta is not None
        else {
            f"eta, facing {name}": Network(np.full(len(x), -side), side * x, certificate.dual)(points)
            for name, side in (("right", 1), ("left", -1))
        }
    )
    fine = np.linspace(points[0], points[-1], 400)
    limit = np.hypot(1, fine * result.settings.penalize_bias)
    name = "±√(1 + x²)" if result.settings.penalize_bias else "±1"
    ax.plot(
        np.r_[fine, np.nan, fine],
        np.r_[limit, np.nan, -limit],
        "--",
        color=style.LIMIT,
        linewidth=1,
        label=name,
    )
    for (name, eta), dashes in zip(curves.items(), ("-", ":"), strict=False):
        ax.plot(points, eta, dashes, color=style.LINE, linewidth=1.2, label=name)
    kinks = kink_positions(result.solution.nodes)
    within = (kinks >= points[0]) & (kinks <= points[-1])
    kinks, signs = kinks[within], np.sign(result.solution.outer[within])
    style.marks(ax, kinks, signs * np.hypot(1, kinks * result.settings.penalize_bias), "kinks")
    units = " (standardised)" if result.settings.standardize else ""
    return style.label(ax, "The dual function", style.input_name(result) + units, "eta")


@style.of_result
def taut_path(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the data's longest run as a chain of links in the plane, with the shortest path across them.

    The length of the path is the minimum cost of the run. Each link that the path crosses stands for a data
    point, each step between two links for a kink, and each joint that it touches for an interval without a
    kink.
    """
    ax, zigzag = style.axes(ax), Zigzag(_chords(result))
    contacts = zigzag.taut_contacts()
    stops = np.flatnonzero(zigzag.ends) + 1
    if not len(stops):
        return style.label(ax, "No taut path: the data is collinear", "", "")
    longest = np.diff(stops, prepend=0).argmax()
    run = slice(stops[longest - 1] if longest else 0, stops[longest])
    lengths = zigzag.lengths[run]
    joints = np.append(0, np.cumsum(lengths * np.exp(1j * zigzag.headings[run])))
    path = joints[np.append(True, contacts[run])]
    # The last link of a run can be practically infinite. It is then shortened so that it can be drawn.
    if lengths[-1] > 1e15 * lengths[:-1].sum() > 0:
        direction = np.exp(1j * zigzag.headings[run][-1])
        joints[-1] = joints[-2] + direction * lengths[:-1].sum() / 2
        path[-1] = path[-2] + direction * ((joints[-1] - path[-2]) / direction).real
    # The picture is rotated so that the path ends on the horizontal axis.
    rotation = np.abs(path[-1]) / path[-1]
    joints, path = joints * rotation, path * rotation
    ax.plot(joints.real, joints.imag, color=style.DATA, linewidth=2.5, label="unfolded chain")
    ax.plot(path.real, path.imag, "--", color=style.LINE, linewidth=1.2, label="taut path")
    style.marks(ax, path.real[1:-1], path.imag[1:-1], "contacts")
    return style.label(ax, "The taut path of the longest run", "along the path", "across (not to scale)")


def _chords(result: Result) -> Chords:
    """Return the chords between an interpolation's data points, and refuse any other result."""
    if not isinstance(result, InterpolationResult):
        raise InputError(f"this plot needs a result of interpolate, and got a {type(result).__name__}")
    return Chords(result.data, result.scaling)
