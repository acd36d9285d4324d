"""What a command prints of a network with several inputs: its terms, or else its largest neurons."""

from typing import Any

import numpy as np

from cvxrelu.core import DualResult, Network, views
from cvxrelu.core.terms import LEAST_SHARE, Decomposition, Term
from cvxrelu.numerics import row_norms

_SHOWN_INPUTS = 8


def listing(title: str, table: list[list[str]], most: int | None) -> list[str]:
    """Return the lines of a table with a header, and at `most` so many rows."""
    shown = table if most is None else table[: most + 1]
    rest = len(table) - len(shown)
    return [
        "",
        title,
        *views.text_table(shown),
        *[f"and {rest} more; --all-segments lists them"] * bool(rest),
    ]


def has_terms(result: DualResult) -> bool:
    return bool(result.settings.interactions) or result.network.n_inputs <= 3


def figures(result: DualResult, network: Network) -> dict[str, Any]:
    """Return the terms in the types of JSON."""
    if not has_terms(result):
        return {}
    parts, names = Decomposition(network, result.data), result.data.header.names
    terms = [
        {"inputs": [names[index] for index in term.inputs], "neurons": term.neurons, "share": term.share}
        | (views.segment_records(*_line(result, parts, term)) if term.network.affine.shape == (2,) else {})
        for term in parts.terms
    ]
    slopes = {name: slope.tolist() for name, slope in parts.coefficients().items()}
    return {"constant": parts.constant.tolist(), "terms": terms, "coefficients": slopes}


def segments(terms: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the segments among those figures as one table."""
    return [{"input": term["inputs"][0]} | row for term in terms for row in term.get("segments", [])]


def as_text(result: DualResult, most: int | None) -> list[str]:
    """Return tables of at `most` so many rows, in the units of the file."""
    network = result.final_network
    if network.outer.ndim > 1:
        return []
    if not has_terms(result):
        return _neurons(result, network, most)
    parts = Decomposition(network, result.data)
    text = listing(f"terms, which add up with the constant {parts.constant:.6g}", parts.rows(), most)
    if slopes := parts.coefficients():
        rows = [[name, f"{slope:.6g}"] for name, slope in slopes.items()]
        text += listing("linear terms", [["input", "coefficient"], *rows], most)
    for term in parts.terms:
        bent = len(term.inputs) == 1 and not parts.is_straight(term)
        # Where pairs share an input, its term is a slice through all of their neurons.
        own = term.neurons == term.network.width and term.share >= LEAST_SHARE
        if bent and (own or most is None):
            text += listing(f"segments of {term.name}", views.segment_rows(*_line(result, parts, term)), most)
    return text


def _line(result: DualResult, parts: Decomposition, term: Term) -> tuple[Network, float, float, bool]:
    (index,) = term.inputs
    return term.network, *parts.span(index), index in result.data.dates


def _neurons(result: DualResult, network: Network, most: int | None) -> list[str]:
    """List the neurons by their weights in the problem's units, on the inputs that they use most."""
    unit, names = result.scaling.to_problem(network).normalized(), result.data.header.names
    inputs = np.sort(np.argsort(-row_norms(unit.outer) @ np.abs(unit.inner))[: most and _SHOWN_INPUTS])
    table = np.column_stack([unit.outer, unit.inner[:, inputs], unit.bias])[
        np.argsort(-row_norms(unit.outer))
    ]
    rows = [
        [f"{value + 0.0:.3f}" if place else f"{value:.4g}" for place, value in enumerate(row)]
        for row in table
    ]
    title = "neurons, largest first" + ", in standardised units" * result.settings.standardize
    title += f", on {len(inputs)} of the {len(names)} inputs" * (len(inputs) < len(names))
    return (
        listing(title, [["outer weight", *(names[index] for index in inputs), "bias"], *rows], most)
        if rows
        else []
    )
