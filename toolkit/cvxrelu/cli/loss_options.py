"""The command-line options that choose a loss and constrain the shape of the fit."""

import argparse
from itertools import pairwise
from typing import Any

from cvxrelu import losses
from cvxrelu.cli.repeats import InOrder
from cvxrelu.core import shapes
from cvxrelu.errors import InputError

_SHAPE_BOUNDS = ("min_slope", "max_slope", "min_value", "max_value")


def add_loss_arguments(model: Any) -> None:
    """Add the options that choose the loss to the argument group `model`."""
    model.add_argument(
        "--loss",
        choices=losses.NAMES,
        metavar="NAME",
        help="%(choices)s; logistic and hinge take labels 0 and 1, and poisson counts (default: squared)",
    )
    model.add_argument(
        "--delta",
        type=float,
        help="where the huber loss turns linear (default: a tenth of the deviation of y)",
    )
    model.add_argument(
        "--quantile", type=float, help="the level of the quantile loss, such as 0.9 (default: 0.5)"
    )


def add_rate_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that say what y is, in an argument group of their own."""
    rates = parser.add_argument_group("counts, proportions and growth")
    rates.add_argument(
        "--exposure",
        metavar="COL",
        help="y counts events out of this, such as a population; implies the poisson loss",
    )
    rates.add_argument(
        "--trials",
        metavar="COL",
        help="y is the successes out of this, or their share; implies the logistic loss",
    )
    rates.add_argument("--log", action="store_true", help="fit the logarithm of y")


def add_shape_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that constrain the shape, in an argument group of their own."""
    shape = parser.add_argument_group("the shape, for one input, in the units of the file")
    shape.add_argument(
        "--shape", choices=shapes.NAMES, action=InOrder, metavar="NAME", help="%(choices)s; repeatable"
    )
    for name in _SHAPE_BOUNDS:
        shape.add_argument(f"--{name.replace('_', '-')}", type=float, action=InOrder, metavar="NUMBER")
    shape.add_argument(
        "--through",
        type=float,
        nargs=2,
        action=InOrder,
        metavar=("X", "Y"),
        help="a point on the graph; repeatable",
    )


def loss_of(arguments: argparse.Namespace) -> str | losses.Loss | None:
    """Return the loss that the options choose, or None if they choose none.

    --delta implies the Huber loss and --quantile the quantile loss. Likewise --exposure implies the Poisson
    loss and --trials the logistic loss. Each is an error with another loss.
    """
    loss: str | losses.Loss | None = arguments.loss
    loss_name = arguments.loss
    implied: dict[str, Any] = {
        "delta": losses.Huber,
        "quantile": losses.Quantile,
        "exposure": losses.Poisson,
        "trials": losses.Logistic,
    }
    for option, kind in implied.items():
        if (value := getattr(arguments, option, None)) is not None:
            if loss_name not in (None, kind.name):
                raise InputError(f"--{option} belongs to the {kind.name} loss, not to {loss_name}")
            loss, loss_name = kind.name if kind.linked else kind(value), kind.name
    return loss


def shape_of(arguments: argparse.Namespace) -> shapes.Shape:
    """Return the shape constraints that the options give. The `Shape` is empty if they give none."""
    return _shape_from(vars(arguments).get("shape_options", []))


def shapes_of_columns(arguments: argparse.Namespace) -> list[tuple[str, shapes.Shape]]:
    """Return each column that --shape-of names, with the shape that the options after it give.

    If only one column is named, the options may also come before it.
    """
    options = vars(arguments).get("shape_options", [])
    starts = [place for place, (name, _) in enumerate(options) if name == "shape_of"]
    if len(starts) > 1 and starts[0] > 0:
        raise InputError("with several --shape-of, each must come before the shape that it takes")
    ends = [0, *starts[1:], len(options)]
    found = [
        (options[start][1], _shape_from(options[low:high]))
        for start, (low, high) in zip(starts, pairwise(ends), strict=False)
    ]
    for column, shape in found:
        if not shape:
            raise InputError(f"--shape-of needs a shape for {column!r}, such as --shape increasing")
    return found


def _shape_from(options: list[tuple[str, Any]]) -> shapes.Shape:
    """Return the shape that some pairs (option, value) give."""
    bounds: dict[str, float] = {}
    for name, value in options:
        if name in _SHAPE_BOUNDS and bounds.setdefault(name, value) != value:
            raise InputError(f"--{name.replace('_', '-')} was given twice for one shape; give it once")
    low_slope, high_slope, low, high = map(bounds.get, _SHAPE_BOUNDS)
    return shapes.Shape(
        slope=(low_slope, high_slope),
        value=(low, high),
        through=[value for name, value in options if name == "through"],
        **{value: True for name, value in options if name == "shape"},
    )
