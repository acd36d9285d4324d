"""Where the result of a command goes: the summary, the saved file and the picture."""

import argparse
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import cvxrelu
from cvxrelu import dates
from cvxrelu.cli.reading import Columns
from cvxrelu.core import Network, Result, rounded_down, views
from cvxrelu.errors import InputError

_SHOWN_SEGMENTS = 15


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the files that a result can be written to."""
    parser.add_argument("--out", metavar="FILE.json", help="save the result, with the data and the proof")
    parser.add_argument(
        "--model-only", action="store_true", help="leave the data and the proof out of that file"
    )
    parser.add_argument("--plot", metavar="FILE.png", help="save a picture; also .pdf or .svg")
    parser.add_argument(
        "--all-segments", action="store_true", help=f"list them all, and not the first {_SHOWN_SEGMENTS}"
    )


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str]) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy another file in use."""
    taken = [Path("/dev/stdin" if name == "-" else name).resolve() for name in inputs]
    for name in filter(None, outputs):
        path = Path(name).resolve()
        if any(
            path == other or (path.exists() and other.exists() and path.samefile(other)) for other in taken
        ):
            raise InputError(f"{name} is also an input or another output; choose a different name")
        if (
            path.is_dir()
            or not path.parent.is_dir()
            or not os.access(path if path.exists() else path.parent, os.W_OK)
        ):
            raise InputError(f"cannot write {name}: it must name a file in an existing, writable folder")
        taken.append(path)


def check_result_outputs(arguments: argparse.Namespace) -> None:
    """Check the options that `add_output_arguments` added."""
    check_outputs([arguments.out, arguments.plot], [arguments.file])
    if arguments.model_only and not arguments.out:
        raise InputError("--model-only applies to the file that --out names; give one")
    if arguments.plot:
        from cvxrelu.plot.figure import picture_format

        picture_format(arguments.plot)


def report(
    arguments: argparse.Namespace,
    columns: Columns,
    result: Result,
    details: dict[str, str],
    extra: dict[str, Any],
) -> int:
    """Print the summary, write the files asked for, and return the exit code."""
    names = {"input_names": columns.input_names, "target_name": columns.target_name, "dates": columns.dates}
    result = replace(result, data=replace(result.data, **names))  # type: ignore[arg-type]
    try:
        if arguments.out:
            result.save(arguments.out, data=not arguments.model_only)
        if arguments.plot:
            cvxrelu.plot.save(result, arguments.plot)
    finally:
        print(
            json.dumps(_summary(result, columns) | extra, indent=2)
            if arguments.json
            else _text(result, columns, details, arguments.all_segments)
        )
    return 0 if result.status.proved and not (result.selection and result.selection.cut_short) else 1


def _summary(result: Result, columns: Columns) -> dict[str, Any]:
    return {
        "status": result.status,
        "objective": result.objective,
        "lower_bound": result.lower_bound,
        "gap": result.gap,
        **_figures(result, result.network),
        "refitted": result.refitted and _figures(result, result.refitted),
        "rows": len(columns.targets),
        "missing": columns.missing,
        "standardize": result.settings.standardize,
    }


def _figures(result: Result, network: Network) -> dict[str, Any]:
    data, values, kinks, segments = result.data, network(result.data.inputs), None, None
    if network.n_inputs == 1:
        lines: dict[str, Any] = {
            name: part.tolist() for name, part in views.segments(network, *data.span).items()
        }
        if data.dates:
            edges = dates.as_text(
                views.coarse(np.append(lines["from"], data.span[1]), min(np.ptp(data.span), 1))
            )
            lines |= {"from": edges[:-1], "to": edges[1:]}
        found = views.inner_kinks(network, *data.span)
        kinks = (
            dates.as_text(views.coarse(found, min(np.ptp(data.span), 1))) if data.dates else found.tolist()
        )
        segments = [dict(zip(lines, row, strict=True)) for row in zip(*lines.values(), strict=True)]
    if result.classifies:
        error = {"error_rate": float(data.weights @ ((values > 0) != (data.targets > 0)))}
    else:
        error = {"rmse": float(np.sqrt(data.weights @ (values - data.targets) ** 2))}
    return {"width": network.width, "kinks": kinks, **error, "segments": segments}


def _error(figures: dict[str, Any]) -> str:
    if "rmse" in figures:
        return f"{figures['rmse']:.6g} (RMSE, in the units of the file)"
    return f"{figures['error_rate']:.2%} misclassified"


def _proof(result: Result) -> dict[str, str]:
    """Say what is proved. Under a concave penalty the bound is loose, and is shown only if it says something."""
    lines = {
        "bound": f"{rounded_down(result.lower_bound)} (no network of any width is below this)",
        "gap": f"{result.gap:.2g}",
    }
    if result.estimated_gap is not None:
        lines["gap"] += f" proven; the search suggests {result.estimated_gap:.2g}, which is no proof"
    if result.status not in ("locally_optimal", "stationary"):
        return lines
    change = "small change of the weights, and no new small neuron, lowers the objective"
    lines = lines if result.gap < 0.5 else {}
    lines |= {"proved": f"no {change}"} if result.status.proved else {"found": f"to first order, no {change}"}
    return lines | {
        "not proved": "that no quite different network is better; --penalty l1 has a global proof"
    }


def _text(result: Result, columns: Columns, details: dict[str, str], all_segments: bool) -> str:
    data, rows = result.data, len(result.data.weights)
    used = f"{rows} row{'s' * (rows > 1)}" + f" of {rows + columns.missing}" * bool(columns.missing)
    units = "standardised (the problem, objective and bound are in those units)"
    lines = {
        "data": f"{data.target_name} against {', '.join(data.input_names or ())}, {used}",
        "units": units if result.settings.standardize else "as in the file, not standardised",
        **details,
        "width": str(result.network.width),
        "error": _error(_figures(result, result.network)),
        "objective": f"{result.objective:.10g}",
        **_proof(result),
        "status": result.status,
    }
    title = "segments"
    if result.refitted is not None:
        lines["refitted"] = (
            f"width {result.refitted.width}, error {_error(_figures(result, result.refitted))}"
        )
        title += " of the refitted network"
    elif result.settings.task == "fit" and result.network.width:
        title += " (the slopes are shrunken by the penalty; --refit removes that)"
    text = [f"{name:<10} {value}" for name, value in lines.items()]
    if result.network.n_inputs == 1:
        table = views.segment_rows(result.refitted or result.network, *data.span, bool(data.dates))
        shown = table if all_segments else table[: _SHOWN_SEGMENTS + 1]
        text += ["", title, *views.text_table(shown)]
        text += [f"and {len(table) - len(shown)} more; --all-segments lists them"] * (len(shown) < len(table))
    return "\n".join(text)
