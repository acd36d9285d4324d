"""Fit a sparse ReLU network to a CSV file, with a proven gap."""

import argparse

import cvxrelu
from cvxrelu.cli.shared import Job, add_file_arguments, progress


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
    job = Job.read(arguments)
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
            job.inputs, job.targets, callback=show, **{name: getattr(arguments, name) for name in options}
        )
    settings = result.settings
    parts = [
        f"{settings.penalty} penalty, alpha {settings.alpha:.6g}",
        settings.gamma and f"gamma {settings.gamma:.6g}",
        "free affine term" if settings.skip else settings.intercept and "free constant",
        not settings.penalize_bias and "biases not penalised",
    ]
    extra = {"alpha": settings.alpha, "penalty": settings.penalty, "gamma": settings.gamma}
    return job.report(result, {"problem": ", ".join(part for part in parts if isinstance(part, str))}, extra)
