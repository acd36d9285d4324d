"""Find the broken line with a few kinks that fits a table best, with a proof."""

import argparse

import cvxrelu
from cvxrelu.cli.loss_options import add_loss_arguments, add_shape_arguments, loss_of, shape_of
from cvxrelu.cli.reading import Columns, add_file_arguments
from cvxrelu.cli.reporting import add_output_arguments, check_result_outputs, report
from cvxrelu.core import Result, views

_OPTIONS = ("max_kinks", "min_points", "flat", "tol", "time_limit", "proof_budget", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_output_arguments(parser)
    model = parser.add_argument_group("the broken line")
    model.add_argument("--kinks", type=int, metavar="K", help="the most kinks (default: chosen by BIC)")
    model.add_argument("--max-kinks", type=int, metavar="K", help="choose among all sizes up to this")
    model.add_argument("--min-points", type=int, metavar="N", help="distinct x on each segment (default: 2)")
    model.add_argument("--flat", choices=("first", "last", "both"), help="the pieces that have slope 0")
    model.add_argument(
        "--weights", metavar="COL", help="a column of weights; for the logistic loss, counts of trials"
    )
    add_loss_arguments(model)
    add_shape_arguments(parser)
    solve = parser.add_argument_group("the solve")
    solve.add_argument("--tol", type=float, help="relative gap to prove (default: 1e-6)")
    solve.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop early, with a valid bound")
    solve.add_argument("--proof-budget", type=float, metavar="WORK", help="(default: 1e9, some ten seconds)")
    solve.add_argument(
        "--jobs", type=int, metavar="N", help="cores for the starts of a local search (default: 1)"
    )
    solve.add_argument("--seed", type=int, help="of those starts (default: 0)")


def run(arguments: argparse.Namespace) -> int:
    check_result_outputs(arguments)
    columns = Columns.read(arguments, arguments.weights)
    columns.require_one_input("breakpoints")
    result = cvxrelu.breakpoints(
        columns.inputs,
        columns.targets,
        arguments.kinks,
        loss=loss_of(arguments) or "squared",
        shape=shape_of(arguments),
        sample_weight=columns.weights,
        n_jobs=arguments.jobs,
        **{name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None},
    )
    settings, choice = result.settings, result.choice
    details = {"problem": settings.describe()} | ({"choice": str(choice)} if choice else {})
    sizes = choice and [
        dict(zip(("kinks", "objective", "bic", "gap"), row, strict=True))
        for row in zip(choice.kinks, choice.objectives, choice.scores, choice.gaps, strict=True)
    ]
    extra = {
        "n_kinks": settings.n_kinks,
        "loss": settings.loss,
        "sizes": sizes,
        "nearly_tied": choice and choice.nearly_tied,
    }
    return report(arguments, columns, result, details, extra, _sizes(result))


def _sizes(result: Result) -> list[str]:
    """Return the table by size. A gap is shown only where there is a bound."""
    if (choice := result.choice) is None:
        return []
    squared = result.settings.loss == "squared"
    rows = [["kinks", "RMSE" if squared else "mean loss", "BIC less the chosen", "proven gap", ""]]
    for kinks, objective, score, gap in zip(
        choice.kinks, choice.objectives, choice.scores, choice.gaps, strict=True
    ):
        remark = (
            "chosen" if kinks == result.settings.n_kinks else "nearly tied" * (kinks in choice.nearly_tied)
        )
        error = (2 * objective) ** 0.5 if squared else objective
        rows.append([str(kinks), f"{error:.6g}", f"{score:.1f}", f"{gap:.1g}" if gap < 1 else "-", remark])
    return ["", "sizes", *views.text_table(rows)]
