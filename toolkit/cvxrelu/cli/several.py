"""What a command prints of a network with several inputs: its terms, or else its largest neurons."""

from typing import Any

import numpy as np

from cvxrelu.cli.messages import listing
from cvxrelu.core import DualResult, Network, views
from cvxrelu.core.terms import MIN_SHOWN_SHARE, Decomposition, Term
from cvxrelu.fitting.result import FitResult
from cvxrelu.numerics import row_norms

_MAX_SHOWN_INPUTS = 8


def has_terms(result: DualResult) -> bool:
    """Return whether the network is shown as a sum of terms, rather than as a list of neurons."""
    return bool(result.settings.interactions) or result.network.n_inputs <= 3


def figures(result: DualResult, network: Network) -> dict[str, Any]:
    """Return a network's constant, terms and linear coefficients as JSON values."""
    parts = Decomposition(network, result.data)
    terms = []
    for term in parts.terms:
        record: dict[str, Any] = {"inputs": list(term.names), "neurons": term.neurons, "share": term.share}
        if term.factor:
            record["effects"] = {label: effect.tolist() for label, effect in term.effects().items()}
        elif term.network.affine.shape == (2,) and term.is_curve:
            record |= views.segment_records(*_term_on_its_range(result, parts, term))
        terms.append(record)
    slopes = {name: slope.tolist() for name, slope in parts.coefficients().items()}
    return {"constant": parts.constant.tolist(), "terms": terms, "coefficients": slopes}


def coefficient_intervals(result: DualResult) -> dict[Any, Any] | None:
    """Return the confidence interval of each linear coefficient by its name, or None if the fit has none."""
    lists_terms = result.network.n_inputs > 1 and has_terms(result)
    if not (lists_terms and isinstance(result, FitResult) and result.has_intervals):
        return None
    return result.coefficient_intervals().to_dict("index") if len(result.coefficients()) else {}


def as_text(result: DualResult, max_rows: int | None) -> list[str]:
    """Return the lines of the tables that describe a network of one output.

    Each table has at most `max_rows` rows. Terms are in the units of the file.
    """
    network = result.final_network
    if not has_terms(result):
        return _neuron_table(result, network, max_rows)
    parts = Decomposition(network, result.data)
    text = listing(f"terms, which add up with the constant {parts.constant:.6g}", parts.rows(), max_rows)
    if slopes := parts.coefficients():
        title, table = "linear terms", {"coefficient": list(slopes.values())}
        if (intervals := coefficient_intervals(result)) is not None:
            title += ", with 95% confidence intervals, which are not proofs"
            table |= {end: [each[end] for each in intervals.values()] for end in ("low", "high")}
        rows = [
            [name, *(f"{each:.6g}" for each in row)]
            for name, *row in zip(slopes, *table.values(), strict=True)
        ]
        text += listing(title, [["input", *table], *rows], max_rows)
    for term in parts.terms:
        is_curve = term.is_curve and not parts.is_straight(term)
        # If an input also occurs in pairs, its term is a slice through the neurons of all those pairs. Such a
        # term, like one with a tiny share, is listed only with --all-segments.
        is_worth_showing = term.neurons == term.network.width and term.share >= MIN_SHOWN_SHARE
        if is_curve and (is_worth_showing or max_rows is None):
            text += listing(
                f"segments of {term.name}",
                views.segment_rows(*_term_on_its_range(result, parts, term)),
                max_rows,
            )
    return text


def _term_on_its_range(
    result: DualResult, parts: Decomposition, term: Term
) -> tuple[Network, float, float, bool]:
    """Return a one-input term's network, the two ends of its input's range, and whether that holds dates."""
    (index,) = term.inputs
    return term.network, *parts.span(index), index in result.data.dates


def _neuron_table(result: DualResult, network: Network, max_rows: int | None) -> list[str]:
    """Return the lines of a table of the neurons, largest first, in the problem's units.

    Unless `max_rows` is None, only the inputs that carry the most weight get a column.
    """
    normalised, names = result.scaling.to_problem(network).normalized(), result.data.header.names
    inputs = np.sort(
        np.argsort(-row_norms(normalised.outer) @ np.abs(normalised.inner))[: max_rows and _MAX_SHOWN_INPUTS]
    )
    table = np.column_stack([normalised.outer, normalised.inner[:, inputs], normalised.bias])[
        np.argsort(-row_norms(normalised.outer))
    ]
    rows = [
        [f"{value + 0.0:.3f}" if place else f"{value:.4g}" for place, value in enumerate(row)]
        for row in table
    ]
    title = "neurons, largest first" + ", in standardised units" * result.settings.standardize
    title += f", on {len(inputs)} of the {len(names)} inputs" * (len(inputs) < len(names))
    return (
        listing(title, [["outer weight", *(names[index] for index in inputs), "bias"], *rows], max_rows)
        if rows
        else []
    )
