"""Find how far another tool's network is from the global optimum."""

import argparse

import cvxrelu
from cvxrelu.cli.messages import json_text
from cvxrelu.cli.options import add_problem_arguments, problem_options
from cvxrelu.cli.reading import Columns, add_file_arguments
from cvxrelu.cli.reporting import check_outputs

# These attributes of the audit's report go into the JSON output unchanged.
_JSON_FIELDS = (
    "verdict",
    "objective",
    "lower_bound",
    "gap",
    "suboptimality",
    "best_objective",
    "own_objective",
    "dead",
    "duplicates",
    "problem",
    "notes",
    "status",
    "summary",
    "estimated_gap",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="weights as CSV, .npz, .npy or .mat, or a saved result"
    )
    add_file_arguments(parser)
    model = add_problem_arguments(
        parser, "the problem; by default as the model implies, and not standardised"
    )
    model.add_argument(
        "--kinks", type=int, metavar="K", help="in place of --alpha: compare with the best line with K kinks"
    )
    model.add_argument(
        "--weight-decay",
        type=float,
        metavar="L",
        help="in place of --alpha: it minimised its loss + L |parameters|^2 / 2",
    )
    model.add_argument(
        "--reduction",
        choices=("mean", "half_mean", "sum", "half_sum"),
        help="that loss, over the rows (default: mean)",
    )
    parser.add_argument(
        "--out", metavar="FILE.json", help="save the audit, with both networks and the data, for verify"
    )


def run(arguments: argparse.Namespace) -> int:
    check_outputs([arguments.out], [arguments.model, arguments.file])
    columns = Columns.read(arguments, arguments.weights)
    # A saved result finds its inputs in a frame by their names. Numbers that --x lists keep that order.
    by_name = columns.header.categories or (columns.header.count > 1 and not arguments.x)
    report = cvxrelu.audit(
        arguments.model,
        columns.frame() if by_name else columns.inputs,
        columns.targets,
        n_kinks=arguments.kinks,
        weight_decay=arguments.weight_decay,
        reduction=arguments.reduction,
        sample_weight=columns.weights,
        **problem_options(arguments),
    )
    if arguments.out:
        report.save(arguments.out)
    summary = {
        **{name: getattr(report, name) for name in _JSON_FIELDS},
        "insertion": report.insertion
        and {"gain": report.insertion.gain, **_weights_as_json(report.insertion.neuron)},
        "movement": report.movement
        and {
            "gain": report.movement.gain,
            "neurons": report.movement.neurons,
            **_weights_as_json(report.movement.network),
        },
        "better": report.better and _weights_as_json(report.better),
        "failures": report.local and report.local.failures,
    }
    print(json_text(summary) if arguments.json else report)
    return 0 if report.verdict == "within tolerance" else 1


def _weights_as_json(network: cvxrelu.Network) -> dict[str, object]:
    return {
        name: getattr(network, name).tolist() for name in ("inner", "bias", "outer", "slope", "intercept")
    }
