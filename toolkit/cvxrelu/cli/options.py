"""The options that describe a penalised problem and how it is solved.

An option that is not given is not passed on, so that the library's default applies.
"""

import argparse
from typing import Any

from cvxrelu import activations, penalties
from cvxrelu.cli.loss_options import add_loss_arguments, loss_of
from cvxrelu.errors import InputError

_PROBLEM_OPTIONS = (
    "alpha",
    "penalty",
    "gamma",
    "skip",
    "intercept",
    "penalize_bias",
    "standardize",
    "interactions",
)
_SOLVE_OPTIONS = ("tol", "time_limit", "proof_budget", "seed")


def add_problem_arguments(parser: argparse.ArgumentParser, title: str) -> Any:
    """Add the options of the problem and of the solve, and return the argument group of the problem."""
    model, switch = parser.add_argument_group(title), argparse.BooleanOptionalAction
    model.add_argument("--alpha", type=float, help="weight of the penalty, beside the mean loss")
    model.add_argument(
        "--penalty",
        choices=penalties.NAMES,
        metavar="NAME",
        help="%(choices)s; all but l1 are concave and give fewer neurons (default: l1)",
    )
    model.add_argument("--gamma", type=float, help="concavity of the penalty")
    model.add_argument("--skip", action=switch, help="have an unpenalised affine term")
    model.add_argument("--intercept", action=switch, help="have an unpenalised constant")
    model.add_argument("--penalize-bias", action=switch, help="count the biases in the norm (default: yes)")
    model.add_argument("--standardize", action=switch, help="solve for columns of mean 0 and deviation 1")
    model.add_argument("--weights", metavar="COL", help="a column of sample weights")
    add_loss_arguments(model)
    model.add_argument(
        "--activation", choices=activations.NAMES, metavar="NAME", help="%(choices)s (default: relu)"
    )
    model.add_argument("--leak", type=float, help="the slope of the leaky activation below 0 (default: 0.01)")
    model.add_argument(
        "--interactions", type=int, metavar="N", help="the most inputs that a neuron sees: 1 is additive"
    )
    solve = parser.add_argument_group("the solve")
    solve.add_argument("--tol", type=float, help="relative gap to prove (default: 1e-6)")
    solve.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop early, with a valid bound")
    solve.add_argument(
        "--proof-budget",
        type=float,
        metavar="WORK",
        help="for several inputs, or a concave penalty (default: 1e9)",
    )
    solve.add_argument("--seed", type=int, help="of the search for nodes (default: 0)")
    return model


def problem_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given, as keywords of `fit`."""
    options = {name: getattr(arguments, name) for name in (*_PROBLEM_OPTIONS, *_SOLVE_OPTIONS)}
    options |= {"loss": loss_of(arguments), "activation": _activation_of(arguments)}
    return {name: value for name, value in options.items() if value is not None}


def _activation_of(arguments: argparse.Namespace) -> str | activations.Activation | None:
    """Return the activation that the options choose, if any. --leak implies the leaky activation."""
    if arguments.leak is not None and arguments.activation not in (None, "leaky"):
        raise InputError(f"--leak belongs to the leaky activation, not to {arguments.activation}")
    return arguments.activation if arguments.leak is None else activations.Leaky(arguments.leak)
