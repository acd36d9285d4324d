"""Shapes that a function of one input is to have on a whole interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxrelu.core.data import Scaling
from cvxrelu.core.header import Header
from cvxrelu.core.network import Network, kink_positions
from cvxrelu.errors import InputError
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, checks

NAMES = ("increasing", "decreasing", "convex", "concave")

Bounds = tuple[float | None, float | None]


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The conditions that `fit` imposes on f over the whole range of x, in the caller's units.

    Parameters
    ----------
    increasing, decreasing, convex, concave : bool
        None of these conditions is strict, so a constant meets them all.
    slope, value : (least, greatest)
        Bounds on f' and on f. None leaves a side open.
    through : sequence of (x, y)
        Points on the graph of f. Any beyond the data widen the interval.

    Examples
    --------
    >>> Shape(increasing=True, value=(None, 1), through=[(0, 0)])
    Shape(increasing, value <= 1, through (0, 0))
    """

    increasing: bool = False
    decreasing: bool = False
    convex: bool = False
    concave: bool = False
    slope: Bounds = (None, None)
    value: Bounds = (None, None)
    through: Sequence[tuple[float, float]] = ()

    def __post_init__(self) -> None:
        for name in NAMES:
            object.__setattr__(self, name, checks.flag(getattr(self, name), name))
        for name in ("slope", "value"):
            object.__setattr__(self, name, _bounds(getattr(self, name), name))
        points = checks.finite_array(self.through, "through")
        if points.size and (points.shape[-1:] != (2,) or points.ndim > 2):
            raise InputError(f"through must list points (x, y), but has shape {points.shape}")
        if np.abs(points).max(initial=0) > 1e60:
            raise InputError("through has a number above 1e60 in size; rescale the data")
        object.__setattr__(self, "through", tuple((x, y) for x, y in points.reshape(-1, 2).tolist()))

    @property
    def slope_range(self) -> tuple[float, float]:
        """The least and the greatest slope, with infinity for an open side."""
        low, high = _with_infinities(self.slope)
        return max(low, 0.0) if self.increasing else low, min(high, 0.0) if self.decreasing else high

    @property
    def value_range(self) -> tuple[float, float]:
        """The least and the greatest value, with infinity for an open side."""
        return _with_infinities(self.value)

    @property
    def bend_range(self) -> tuple[float, float]:
        """The least and the greatest change of slope at a kink, with infinity for an open side."""
        return 0.0 if self.convex else -np.inf, 0.0 if self.concave else np.inf

    def scaled(self, scaling: Scaling, index: int = 0) -> "Shape":
        """Return the shape of one input in the problem's units.

        These floats, as rounded, define the problem.
        """
        x_shift, x_scale = float(scaling.input_shift[index]), float(scaling.input_scale[index])
        y_shift, y_scale = float(scaling.target_shift), float(scaling.target_scale)
        slope = [None if side is None else side * x_scale / y_scale for side in self.slope]
        value = [None if side is None else (side - y_shift) / y_scale for side in self.value]
        through = [((x - x_shift) / x_scale, (y - y_shift) / y_scale) for x, y in self.through]
        return replace(self, slope=(slope[0], slope[1]), value=(value[0], value[1]), through=through)

    def violation(self, network: Network, start: float, end: float) -> float:
        """Return how far a network is from having the shape on an interval, in units of y.

        A violation by the slope is integrated over x.
        """
        knots = np.unique(np.append(kink_positions(network.nodes), [start, end]).clip(start, end))
        lengths, values = np.diff(knots), network(knots)
        slopes = network.gradient(knots[:-1] + lengths / 2)
        x, y = np.reshape(self.through, (-1, 2)).T
        violations = [
            np.abs(values - values.clip(*self.value_range)).max(),
            np.abs(slopes - slopes.clip(*self.slope_range)) @ lengths,
            np.abs(network(x) - y).max(initial=0),
        ]
        for rising in [slopes] * self.convex + [-slopes] * self.concave:
            # Rounding can leave a tiny segment between two neurons with the same kink. Its slope means
            # nothing.
            size = max(abs(start), abs(end))
            long_enough = lengths > np.clip(1e-9 * (end - start), 16 * UNIT_ROUNDOFF * size, 1e-11 * size)
            violations.append(
                (np.maximum.accumulate(rising[long_enough]) - rising[long_enough]) @ lengths[long_enough]
            )
        return float(max(violations))

    def __bool__(self) -> bool:
        """Return whether the shape imposes any condition."""
        return self != Shape()

    def __str__(self) -> str:
        parts = [name for name in NAMES if getattr(self, name)]
        for name in ("slope", "value"):
            sides = zip((">=", "<="), getattr(self, name), strict=True)
            parts += [f"{name} {sign} {side:.10g}" for sign, side in sides if side is not None]
        return ", ".join(parts + [f"through ({x:.10g}, {y:.10g})" for x, y in self.through])

    def __repr__(self) -> str:
        return f"Shape({self})"


def resolve(shape: Shape | str | Sequence[str] | None) -> Shape:
    """Return the shape that an option describes."""
    if shape is None or isinstance(shape, Shape):
        return shape or Shape()
    names = shape if isinstance(shape, list | tuple | set) else [shape]
    flags = {checks.one_of(name, "shape, unless it is a cvxrelu.Shape,", NAMES): True for name in names}
    return Shape(**flags)  # type: ignore[arg-type]


def largest_violation(shapes: Mapping[int, Shape], network: Network, inputs: Floats) -> float:
    """Return the largest violation of any of the shapes by a network.

    Each shape is checked over the range of its input, widened to include its `through` points.
    """
    violations = [0.0]
    for index, shape in shapes.items():
        x = np.append(inputs[:, index], [x for x, _ in shape.through])
        violations.append(shape.violation(network.along([index]), x.min(), x.max()))
    return max(violations)


DescribedShapes = Shape | str | Sequence[str] | Mapping[Any, Shape | str | Sequence[str]] | None


def shapes_by_input(described: DescribedShapes, header: Header) -> dict[int, Shape]:
    """Return the shape of each input that has one, from the option `shape`.

    With several inputs, that option must map columns to shapes.
    """
    if not isinstance(described, Mapping):
        if (shape := resolve(described)) and header.count > 1:
            raise InputError(
                f"shape needs one input, and X has {header.count}. In an additive model name the column, as in "
                "shape={0: 'increasing'}; otherwise cvxrelu.Problem takes constraints at given points"
            )
        return {0: shape} if shape else {}
    found: dict[int, Shape] = {}
    for column, given in described.items():
        inputs, shape = header.inputs_of(column), resolve(given)
        absolute = header.count > 1 and (shape.through or shape.value != (None, None))
        faults = {
            f"column {column!r} is a category, which has no shape": len(inputs) != 1,
            f"column {column!r} is given two shapes": set(inputs) & set(found),
            "a term is fixed only up to a constant, so its shape can have no value or through": absolute,
        }
        checks.refuse(faults)
        found[inputs[0]] = shape
    return {index: found[index] for index in sorted(found) if found[index]}


def _bounds(pair: object, name: str) -> Bounds:
    if not isinstance(pair, list | tuple | np.ndarray) or np.shape(np.array(pair, dtype=object)) != (2,):
        raise InputError(f"{name} must be a pair (least, greatest), with None for an open side; got {pair!r}")
    low, high = (
        None if side is None or side == limit else float(checks.finite_array(side, name))
        for side, limit in zip(pair, (-np.inf, np.inf), strict=True)
    )
    if max(abs(low or 0), abs(high or 0)) > 1e100:
        raise InputError(f"{name} has a bound above 1e100 in size; use None for an open side")
    if low is not None and high is not None and low > high:
        raise InputError(f"{name} has its least bound {low:g} above its greatest {high:g}")
    return low, high


def _with_infinities(bounds: Bounds) -> tuple[float, float]:
    low, high = bounds
    return -np.inf if low is None else low, np.inf if high is None else high
