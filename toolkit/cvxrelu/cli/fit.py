"""Fit a sparse ReLU network to a table, with a proven gap."""

import argparse
from typing import Any

import cvxrelu
from cvxrelu.cli.loss_options import add_rate_arguments, add_shape_arguments, shape_of, shapes_of_columns
from cvxrelu.cli.messages import status_line
from cvxrelu.cli.options import add_problem_arguments, problem_options
from cvxrelu.cli.reading import Columns, add_file_arguments
from cvxrelu.cli.repeats import InOrder
from cvxrelu.cli.reporting import add_output_arguments, check_result_outputs, report
from cvxrelu.cli.several import coefficient_intervals
from cvxrelu.cli.summary import NetworkSummary, named
from cvxrelu.core import Header
from cvxrelu.core.rates import logarithms
from cvxrelu.core.shapes import shapes_by_input
from cvxrelu.errors import InputError
from cvxrelu.fitting.result import FitResult
from cvxrelu.io.tables import quoted
from cvxrelu.numerics import checks

# With this gamma, a neuron whose weight is a tenth of the standard deviation of y already has half the
# marginal penalty of a new neuron.
_DEFAULT_GAMMA = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_output_arguments(parser)
    parser.add_argument(
        "--solver",
        help="a CVXPY solver, newton or proximal, to solve every round (default: the quickest way)",
    )
    parser.add_argument(
        "--method",
        choices=("auto", "grid", "socp"),
        default="auto",
        help="refine a grid, or for l1 with one input solve one cone program (default: auto)",
    )
    add_problem_arguments(parser, "the problem; standardised by default")
    choice = parser.add_argument_group(
        "the choice of alpha",
        "Without --alpha it is chosen to predict well, and --skip is the default. With one input the defaults "
        "aim at few kinks instead: --select bic and, for least squares without a shape, --penalty log --gamma 10.",
    )
    choice.add_argument(
        "--select",
        choices=("gcv", "bic", "cv"),
        help="by generalised cross-validation, BIC or cross-validation (default: gcv, or bic for one input)",
    )
    choice.add_argument("--max-width", type=int, metavar="N", help="choose alpha for at most N neurons")
    choice.add_argument("--folds", type=int, metavar="N", help="for --select cv (default: 5)")
    choice.add_argument(
        "--jobs", type=int, metavar="N", help="processes for the folds, the refit and the proofs of groups"
    )
    choice.add_argument(
        "--refit", action="store_true", help="also optimise knots and weights on the loss alone"
    )
    add_rate_arguments(parser)
    add_shape_arguments(parser)
    terms = parser.add_argument_group("several inputs")
    terms.add_argument(
        "--group",
        nargs="+",
        action="append",
        metavar="COL",
        help="inputs that a neuron may see; repeatable",
    )
    terms.add_argument(
        "--categorical",
        action="append",
        default=[],
        metavar="COL",
        help="a further input that holds labels; repeatable",
    )
    terms.add_argument(
        "--shape-of",
        action=InOrder,
        metavar="COL",
        help="the input of an additive model that has the shape given after it; repeatable",
    )


def run(arguments: argparse.Namespace) -> int:
    check_result_outputs(arguments)
    columns = Columns.read(arguments, arguments.weights)
    options = {
        "standardize": True,
        **problem_options(arguments),
        **_options_that_name_inputs(arguments, columns.header),
        "solver": arguments.solver,
        "method": arguments.method,
        "max_width": arguments.max_width,
        "folds": arguments.folds,
        "n_jobs": arguments.jobs,
        "refit": arguments.refit,
        "log": arguments.log,
        **columns.sizes,
    }
    if arguments.alpha is None:
        options["alpha"] = arguments.select
        if columns.header.count == 1 and arguments.select != "gcv":
            options = _for_few_kinks(options, columns)
    elif arguments.select or arguments.max_width is not None:
        raise InputError("--select and --max-width choose alpha, so leave --alpha out")
    if arguments.folds is not None and arguments.select != "cv":
        raise InputError("--folds goes with --select cv")
    with status_line("round {n} after {elapsed}: {desc}") as show:
        result = cvxrelu.fit(
            columns.inputs,
            columns.targets,
            sample_weight=columns.weights,
            callback=lambda latest: show(f"{latest.stage}, width {latest.width}, gap {latest.gap:.1e}"),
            **options,
        )
    return report(arguments, _FitSummary(named(result, columns), columns))


class _FitSummary(NetworkSummary[FitResult]):
    """The summary that the fit command prints."""

    def as_json(self) -> dict[str, Any]:
        result, settings, names = self.result, self.result.settings, self.result.data.header.names
        return super().as_json() | {
            "refitted": result.refitted and self.figures(result.refitted),
            **{name: getattr(settings, name) for name in ("alpha", "penalty", "gamma", "loss", "skip")},
            "coefficient_intervals": coefficient_intervals(result),
            "bound_method": result.certificate.method,
            "selected_by": result.selection and result.selection.method,
            "activation": settings.activation.name,
            "leak": settings.activation.leak,
            "interactions": settings.interactions
            and [[names[i] for i in group] for group in settings.interactions],
        }

    def lines(self) -> dict[str, str]:
        if (refitted := self.result.refitted) is None:
            return super().lines()
        return super().lines() | {"refitted": f"width {refitted.width}, error {self.error(refitted)}"}

    def problem_lines(self) -> dict[str, str]:
        selection = self.result.selection
        return {"problem": self.result.describe()} | ({"choice": str(selection)} if selection else {})

    def proof_lines(self, restricted: bool) -> dict[str, str]:
        """Return the lines that say what is proved. A concave penalty has a global and a local claim."""
        result = self.result
        lines = super().proof_lines(restricted or bool(result.settings.shapes))
        if result.settings.penalty != "l1":
            lines["global"] = result.distance_to_optimum()
        change = "small change of the weights, and no new small neuron, lowers the objective"
        local = {
            "locally_optimal": {"proved": f"no {change}"},
            "stationary": {"found": f"to first order, no {change}"},
        }
        return lines | local.get(result.status, {})

    def title(self) -> str:
        scale = self.scale(self.result.settings.loss)
        if self.result.refitted is not None:
            return f"segments{scale}, refitted" if scale else "segments of the refitted network"
        shrunken = " (the slopes are shrunken by the penalty; --refit removes that)"
        return f"segments{scale}{shrunken if self.result.network.width else ''}"


def _options_that_name_inputs(arguments: argparse.Namespace, header: Header) -> dict[str, Any]:
    """Return the keywords `interactions` and `shape` of `fit`, with column names turned into indices."""
    shaped = shapes_of_columns(arguments)
    shape = None if shaped else shape_of(arguments)
    checks.refuse(
        {
            "--interactions and --group both say what a neuron sees; give one": arguments.group
            and arguments.interactions is not None,
            "shape needs one input; with --interactions 1, name it with --shape-of": shape
            and header.count > 1,
        }
    )

    def known_name(column: str) -> str:
        """Return the input's name as the file spells it. An exact match wins over one that ignores case."""
        known = [*header.column_names, *header.names]
        if not (
            found := [name for name in known if name == column]
            or [name for name in known if name.casefold() == column.casefold()]
        ):
            raise InputError(f"{column!r} is not among the inputs, which are {quoted(header.column_names)}")
        return found[0]

    groups = [list(map(known_name, group)) for group in arguments.group or []]
    by_name = {known_name(column): own for column, own in shaped}
    checks.refuse(
        {"--shape-of names one column twice; give all of its shape after one": len(by_name) < len(shaped)}
    )
    return {
        "interactions": header.groups(groups or arguments.interactions),
        "shape": shapes_by_input(by_name or shape, header),
    }


def _for_few_kinks(options: dict[str, Any], columns: Columns) -> dict[str, Any]:
    """Return the options with the defaults for one input, whose segments the command lists to be read.

    A concave penalty is the default only for least squares without a shape, because only that has a
    certificate of local optimality for such a penalty.
    """
    if options["alpha"] is None and options["max_width"] is None:
        options = options | {"alpha": "bic"}
    if "penalty" in options or options.get("loss", "squared") != "squared" or options["shape"]:
        return options
    targets = logarithms(columns.targets) if options["log"] else columns.targets
    unit = 1.0 if options["standardize"] else float(targets.std()) or 1.0
    return {"penalty": "log", "gamma": _DEFAULT_GAMMA / unit} | options
