"""Fit a sparse ReLU network to a CSV file, with a proven gap."""

import argparse

import cvxrelu
from cvxrelu import losses, shapes
from cvxrelu.cli.shared import Job, add_file_arguments, progress
from cvxrelu.errors import InputError

_BOUNDS = ("min_slope", "max_slope", "min_value", "max_value")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    model = parser.add_argument_group("the problem")
    model.add_argument(
        "--alpha",
        type=float,
        help="weight of the penalty; larger is smoother (default: 0.001 if standardised)",
    )
    model.add_argument(
        "--penalty",
        choices=cvxrelu.penalties.NAMES,
        default="l1",
        metavar="NAME",
        help="%(choices)s; all but l1 are concave and give fewer neurons (default: l1)",
    )
    model.add_argument("--gamma", type=float, help="concavity of the penalty (default: 1 if standardised)")
    model.add_argument("--skip", action="store_true", help="add an unpenalised affine term")
    model.add_argument("--intercept", action="store_true", help="add an unpenalised constant")
    model.add_argument(
        "--penalize-bias",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="count the biases in the norm (default: yes)",
    )
    model.add_argument(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="solve for columns of mean 0 and deviation 1 (default: yes)",
    )
    model.add_argument("--weights", metavar="COL", help="a column of sample weights")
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
    solve = parser.add_argument_group("the solve")
    solve.add_argument("--tol", type=float, default=1e-6, help="relative gap to prove (default: 1e-6)")
    solve.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop early, with a valid bound")
    solve.add_argument(
        "--solver", default="CLARABEL", help="a CVXPY solver, newton or proximal (default: CLARABEL)"
    )
    solve.add_argument(
        "--proof-budget", type=float, default=1e9, metavar="WORK", help="for several inputs (default: 1e9)"
    )
    solve.add_argument("--seed", type=int, default=0, help="of the search for nodes (default: 0)")


def run(arguments: argparse.Namespace) -> int:
    job = Job.read(arguments, arguments.weights)
    options = (
        "alpha",
        "penalty",
        "gamma",
        "skip",
        "intercept",
        "penalize_bias",
        "standardize",
        "tol",
        "time_limit",
        "solver",
        "proof_budget",
        "seed",
    )
    with progress() as show:
        result = cvxrelu.fit(
            job.inputs,
            job.targets,
            sample_weight=job.weights,
            loss=_loss(arguments),
            shape=_shape(arguments),
            callback=show,
            **{name: getattr(arguments, name) for name in options},
        )
    settings = result.settings
    parts = [
        f"{settings.penalty} penalty, alpha {settings.alpha:.6g}",
        settings.gamma and f"gamma {settings.gamma:.6g}",
        settings.loss != "squared" and f"{settings.loss} loss",
        settings.delta and f"delta {settings.delta:.6g}",
        settings.quantile and f"level {settings.quantile:.6g}",
        settings.shape and str(settings.shape),
        "free affine term" if settings.skip else settings.intercept and "free constant",
        not settings.penalize_bias and "biases not penalised",
    ]
    extra = {
        "alpha": settings.alpha,
        "penalty": settings.penalty,
        "gamma": settings.gamma,
        "loss": settings.loss,
    }
    return job.report(result, {"problem": ", ".join(part for part in parts if isinstance(part, str))}, extra)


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
