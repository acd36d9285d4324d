"""Fit a sparse ReLU network to a table, with a proven gap."""

import argparse
from typing import Any

import cvxrelu
from cvxrelu.cli.loss_options import add_loss_arguments, loss_of, shape_of
from cvxrelu.cli.messages import progress
from cvxrelu.cli.options import add_problem_arguments, problem_options
from cvxrelu.cli.reading import Columns, add_file_arguments
from cvxrelu.cli.reporting import add_output_arguments, check_result_outputs, report
from cvxrelu.core import shapes
from cvxrelu.errors import InputError

_GAMMA = 10  # a neuron of a tenth of the deviation of y is already charged half the rate of a new one


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_output_arguments(parser)
    parser.add_argument(
        "--solver", default="CLARABEL", help="a CVXPY solver, newton or proximal (default: CLARABEL)"
    )
    parser.add_argument(
        "--method",
        choices=("auto", "grid", "socp"),
        default="auto",
        help="refine a grid, or for l1 with one input solve one cone program (default: auto)",
    )
    model = add_problem_arguments(parser, "the problem; standardised by default")
    choice = parser.add_argument_group(
        "the choice of alpha",
        "Without --alpha it is chosen, and the defaults are --skip and, for least squares, --penalty log --gamma 10.",
    )
    choice.add_argument(
        "--select", choices=("bic", "cv"), help="by BIC or by cross-validation (default: bic)"
    )
    choice.add_argument("--max-width", type=int, metavar="N", help="the best fit of at most N neurons")
    choice.add_argument("--folds", type=int, metavar="N", help="for --select cv (default: 5)")
    choice.add_argument(
        "--jobs", type=int, metavar="N", help="cores for the folds and the refit (default: 1)"
    )
    choice.add_argument(
        "--refit", action="store_true", help="also optimise knots and weights on the loss alone"
    )
    add_loss_arguments(parser, model)


def run(arguments: argparse.Namespace) -> int:
    check_result_outputs(arguments)
    columns, options = Columns.read(arguments, arguments.weights), problem_options(arguments)
    options.setdefault("standardize", True)
    options |= {"loss": loss_of(arguments), "shape": shape_of(arguments), "solver": arguments.solver}
    options |= {
        "method": arguments.method,
        "max_width": arguments.max_width,
        "folds": arguments.folds,
        "n_jobs": arguments.jobs,
        "refit": arguments.refit,
    }
    if arguments.alpha is None:
        options = _automatic(options, columns) | options
        options["alpha"] = arguments.select or (None if arguments.max_width is not None else "bic")
    elif arguments.select or arguments.max_width is not None:
        raise InputError("--select and --max-width choose alpha, so leave --alpha out")
    if arguments.folds is not None and arguments.select != "cv":
        raise InputError("--folds goes with --select cv")
    with progress() as show:
        result = cvxrelu.fit(
            columns.inputs, columns.targets, sample_weight=columns.weights, callback=show, **options
        )
    extra = {name: getattr(result.settings, name) for name in ("alpha", "penalty", "gamma", "loss")}
    details = {"problem": result.settings.describe()} | (
        {"choice": str(result.selection)} if result.selection else {}
    )
    extra |= {"skip": result.settings.skip, "selected_by": result.selection and result.selection.method}
    return report(arguments, columns, result, details, extra)


def _automatic(options: dict[str, Any], columns: Columns) -> dict[str, Any]:
    """Return the defaults that give few kinks. Only least squares has a local certificate for a concave penalty."""
    if "penalty" in options or options["loss"] != "squared" or shapes.resolve(options["shape"]):
        return {"skip": True}
    unit = 1.0 if options["standardize"] else float(columns.targets.std()) or 1.0
    return {"skip": True, "penalty": "log", "gamma": _GAMMA / unit}
