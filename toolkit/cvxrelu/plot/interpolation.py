"""Plots of an interpolator: its runs, its dual function and its taut path."""

import numpy as np
from matplotlib.axes import Axes

from cvxrelu.core import Network, Result
from cvxrelu.errors import InputError
from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.result import InterpolationResult, LeastNormResult
from cvxrelu.interpolation.sparsity import parts_of
from cvxrelu.interpolation.taut import Zigzag
from cvxrelu.plot import line, style

_SHADES = {"convex": ("#fde0c5", "//"), "concave": ("#dadaeb", "\\\\")}
_MAX_RUNS = 200


@style.of_result
def interpolator(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the interpolator with its kinks, over the convex and concave runs of the data."""
    ax = line.graph(result, ax)
    _shade_runs(result, ax)
    title = f"Width {result.network.width}, cost {result.objective:.8g}"
    style.label(ax, title, ax.get_xlabel(), ax.get_ylabel())
    return ax


@style.of_result
def partition(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the broken line through the data of an interpolation, over its convex and concave runs."""
    name, rows = style.input_name(result), _chords(result).rows
    ax, x, y = style.axes(ax), result.data.inputs[rows, 0], result.data.targets[rows]
    ax.plot(x, y, color=style.LINE, linewidth=1.3, label="broken line")
    style.scatter(ax, x, y)
    _shade_runs(result, ax)
    style.date_axis(result, ax)
    style.label(ax, "The runs of the data", name, style.target_name(result, 0))
    return ax


def _shade_runs(result: Result, ax: Axes) -> None:
    chords = _chords(result)
    x = result.data.inputs[chords.rows, 0]
    runs = [part for part in parts_of(chords) if part.shape in _SHADES]
    for shape, (color, hatch) in _SHADES.items() if len(runs) <= _MAX_RUNS else ():
        spans = np.searchsorted(chords.x, [(part.start, part.stop) for part in runs if part.shape == shape])
        for count, (first, last) in enumerate(spans):
            edges = (x[first - 1] + x[first]) / 2, (x[last] + x[last + 1]) / 2
            name = "" if count else f"{shape} run"
            ax.axvspan(*edges, facecolor=color, edgecolor="white", hatch=hatch, zorder=0, label=name)


def dual_function(result: LeastNormResult, ax: Axes | None = None) -> Axes:
    """Draw eta between +-sqrt(1 + x^2), in the problem's units. It touches them at the kinks."""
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
    bent = result.solution.inner[:, 0] != 0
    kinks = -result.solution.bias[bent] / result.solution.inner[bent, 0]
    heights = np.sign(result.solution.outer[bent]) * np.hypot(1, kinks * result.settings.penalize_bias)
    within = (kinks >= points[0]) & (kinks <= points[-1])
    style.marks(ax, kinks[within], heights[within], "kinks")
    units = " (standardised)" if result.settings.standardize else ""
    style.label(ax, "The dual function", style.input_name(result) + units, "eta")
    return ax


@style.of_result
def taut_path(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the unfolded chain of the data's longest run, and the shortest path across its links.

    The path's length is the run's least cost. Each link that it crosses is a data point, each step
    between two links a kink, and each joint that it touches an interval without a kink.
    """
    ax, zigzag = style.axes(ax), Zigzag(_chords(result))
    contacts = zigzag.taut_contacts()
    stops = np.flatnonzero(zigzag.ends) + 1
    if not len(stops):
        style.label(ax, "No taut path: the data is collinear", "", "")
        return ax
    longest = np.diff(stops, prepend=0).argmax()
    run = slice(stops[longest - 1] if longest else 0, stops[longest])
    lengths = zigzag.lengths[run].copy()
    joints = np.append(0, np.cumsum(lengths * np.exp(1j * zigzag.headings[run])))
    path = joints[np.append(True, contacts[run])]
    if lengths[-1] > 1e15 * lengths[:-1].sum() > 0:  # the endless link of a wide end is cut short
        direction = np.exp(1j * zigzag.headings[run][-1])
        joints[-1] = joints[-2] + direction * lengths[:-1].sum() / 2
        path[-1] = path[-2] + direction * ((joints[-1] - path[-2]) / direction).real
    turn = np.abs(path[-1]) / path[-1]
    joints, path = joints * turn, path * turn
    ax.plot(joints.real, joints.imag, color=style.DATA, linewidth=2.5, label="unfolded chain")
    ax.plot(path.real, path.imag, "--", color=style.LINE, linewidth=1.2, label="taut path")
    style.marks(ax, path.real[1:-1], path.imag[1:-1], "contacts")
    style.label(ax, "The taut path of the longest run", "along the path", "across (not to scale)")
    return ax


def _chords(result: Result) -> Chords:
    if not isinstance(result, InterpolationResult):
        raise InputError(f"this plot needs a result of interpolate, and got a {type(result).__name__}")
    return Chords(result.data, result.scaling)
