"""Fit a sparse ReLU network to a CSV file, with a proven gap."""

import argparse

import cvxrelu
from cvxrelu import losses, shapes
from cvxrelu.cli.options import add_problem_arguments, problem_options
from cvxrelu.cli.shared import Job, add_file_arguments, add_output_arguments, progress
from cvxrelu.errors import InputError

_BOUNDS = ("min_slope", "max_slope", "min_value", "max_value")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_output_arguments(parser)
    parser.add_argument(
        "--solver", default="CLARABEL", help="a CVXPY solver, newton or proximal (default: CLARABEL)"
    )
    model = add_problem_arguments(
        parser, "the problem; by default standardised, with alpha 0.001 and gamma 1"
    )
    model.add_argument(
        "--loss",
        choices=losses.NAMES,
        metavar="NAME",
        help="%(choices)s; the last two take labels 0 and 1 (default: squared)",
    )
    model.add_argument(
        "--delta", type=float, help="where the huber loss turns linear (default: 0.1 if standardised)"
    )
    model.add_argument(
        "--quantile", type=float, help="the level of the quantile loss, such as 0.9 (default: 0.5)"
    )
    shape = parser.add_argument_group("the shape, for one input, in the units of the file")
    shape.add_argument(
        "--shape", choices=shapes.NAMES, action="append", metavar="NAME", help="%(choices)s; repeatable"
    )
    for name in _BOUNDS:
        shape.add_argument(f"--{name.replace('_', '-')}", type=float, metavar="NUMBER")
    shape.add_argument(
        "--through",
        type=float,
        nargs=2,
        action="append",
        metavar=("X", "Y"),
        help="a point on the graph; repeatable",
    )


def run(arguments: argparse.Namespace) -> int:
    job, options = Job.read(arguments, arguments.weights), problem_options(arguments)
    options.setdefault("standardize", True)
    options |= {"loss": _loss(arguments), "shape": _shape(arguments), "solver": arguments.solver}
    with progress() as show:
        result = cvxrelu.fit(job.inputs, job.targets, sample_weight=job.weights, callback=show, **options)
    extra = {name: getattr(result.settings, name) for name in ("alpha", "penalty", "gamma", "loss")}
    return job.report(result, {"problem": result.settings.describe()}, extra)


def _loss(arguments: argparse.Namespace) -> str | losses.Loss:
    """--delta and --quantile each belong to one loss, and choose it."""
    loss: str | losses.Loss = arguments.loss or "squared"
    named = arguments.loss
    for option, kind in (("delta", losses.Huber), ("quantile", losses.Quantile)):
        if (value := getattr(arguments, option)) is not None:
            if named not in (None, kind.name):
                raise InputError(f"--{option} belongs to the {kind.name} loss, not to {named}")
            loss, named = kind(value), kind.name
    return loss


def _shape(arguments: argparse.Namespace) -> shapes.Shape:
    low_slope, high_slope, low, high = (getattr(arguments, name) for name in _BOUNDS)
    flags = dict.fromkeys(arguments.shape or (), True)
    return shapes.Shape(
        slope=(low_slope, high_slope), value=(low, high), through=arguments.through or (), **flags
    )
