"""What a command prints of a result, as text or as JSON."""

from typing import Any

import numpy as np

from cvxrelu.cli import several
from cvxrelu.cli.reading import Columns
from cvxrelu.core import Network, Result, rounded_down, views

SHOWN_SEGMENTS = 15
_SHOWN_NAMES = 20


def as_json(result: Result, columns: Columns) -> dict[str, Any]:
    return {
        "status": result.status,
        "objective": result.objective,
        "lower_bound": result.lower_bound,
        "gap": result.gap,
        **figures(result, result.network),
        "refitted": result.refitted and figures(result, result.refitted),
        "rows": len(columns.targets),
        "missing": columns.missing,
        "standardize": result.settings.standardize,
    }


def figures(result: Result, network: Network) -> dict[str, Any]:
    data, values = result.data, network(result.data.inputs)
    parts: dict[str, Any] = {"kinks": None, "segments": None}
    if result.settings.task == "breakpoints":
        parts = views.segment_records(result.trend, *data.span, 0 in data.dates)
    elif network.affine.shape == (2,):
        parts = views.segment_records(network, *data.span, bool(data.dates))
    elif network.n_inputs > 1:
        parts |= several.figures(result, network)
    if result.classifies:
        error = {"error_rate": data.error_rate(values)}
    else:
        error = {"rmse": float(np.sqrt(data.weights @ (result.response(values) - data.targets) ** 2))}
    return {"width": network.width, **error, **parts}


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN_NAMES]) + f" and {len(names) - _SHOWN_NAMES} more" * (
        len(names) > _SHOWN_NAMES
    )


def _error(figures: dict[str, Any]) -> str:
    if "rmse" in figures:
        return f"{figures['rmse']:.6g} (RMSE, in the units of the file)"
    return f"{figures['error_rate']:.2%} misclassified"


def _proof(result: Result) -> dict[str, str]:
    """Say what is proved. Under a concave penalty the bound is loose, and is shown only if it says something."""
    if result.settings.task == "breakpoints":
        return _proof_of_kinks(result)
    networks = "such network" if result.settings.restriction() or result.settings.shapes else "network"
    lines = {
        "bound": f"{rounded_down(result.lower_bound)} (no {networks} of any width is below this)",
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


def _proof_of_kinks(result: Result) -> dict[str, str]:
    lines = {}
    if result.lower_bound or result.status.proved:
        bound = (
            f"{rounded_down(result.lower_bound)} (no such broken line is below this, wherever its kinks lie)"
        )
        lines = {"bound": bound, "gap": f"{result.gap:.2g}"}
    if result.status == "best_found":
        searched = (
            "in a search of every site"
            if (result.settings.n_kinks, result.network.n_inputs) == (1, 1)
            else "from several starts"
        )
        lines["not proved"] = f"that these kinks are the best: they are the best found {searched}"
        if not result.settings.n_kinks:
            lines["not proved"] = (
                "that this line is the best: it solves a convex problem, but no bound confirms that"
            )
    return lines


def as_text(result: Result, columns: Columns, details: dict[str, str], all_segments: bool) -> str:
    data, rows = result.data, len(columns.targets)
    used = f"{rows} row{'s' * (rows > 1)}" + f" of {rows + columns.missing}" * bool(columns.missing)
    units = "standardised (the problem, objective and bound are in those units)"
    lines = {
        "data": f"{data.target_name} against {_listed(data.header.column_names)}, {used}",
        "units": units if result.settings.standardize else "as in the file, not standardised",
        **details,
        "width": str(result.network.width),
        "error": _error(figures(result, result.network)),
        "objective": f"{result.objective:.10g}",
        **_proof(result),
        "status": result.status,
    }
    title = "segments"
    if result.settings.task == "breakpoints":
        del lines["units"]
        edges = [row[0] for row in views.segment_rows(result.trend, *data.span, 0 in data.dates)[2:]]
        lines = {"kinks" if name == "width" else name: value for name, value in lines.items()}
        lines["kinks"] = ", ".join(edges) if 0 < len(edges) < SHOWN_SEGMENTS else str(len(edges) or "none")
        if result.settings.loss == "logistic":
            title += " of the log of the odds"
            lines["error"] = f"{result.objective:.6g} (mean logistic loss)"
    title += " of the log of the mean" * (result.settings.loss == "poisson")
    title += ", with the covariates at their means" * (result.network.n_inputs > 1)
    if result.refitted is not None:
        lines["refitted"] = f"width {result.refitted.width}, error {_error(figures(result, result.refitted))}"
        title += ", refitted" if result.settings.loss == "poisson" else " of the refitted network"
    elif result.settings.task == "fit" and result.network.width:
        title += " (the slopes are shrunken by the penalty; --refit removes that)"
    text = [f"{name:<10} {value}" for name, value in lines.items()]
    if result.network.n_inputs > 1 and result.settings.task != "breakpoints":
        text += several.as_text(result, None if all_segments else SHOWN_SEGMENTS)
    elif result.network.outer.ndim == 1:
        table = views.segment_rows(result.refitted or result.trend, *data.span, 0 in data.dates)
        text += several.listing(title, table, None if all_segments else SHOWN_SEGMENTS)
    return "\n".join(text)
