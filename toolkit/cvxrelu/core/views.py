"""Readable forms of a network: its segments, and tables and lists as text or HTML."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from cvxrelu import dates
from cvxrelu.core.network import Network
from cvxrelu.errors import InputError
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats

# Rounding a printed number may change the fit by at most this fraction of its range.
_PRINTED_ACCURACY = 1e-5


def inner_kinks(network: Network, start: float, end: float) -> Floats:
    """Return the kinks between two points, leaving out those within rounding error of either end."""
    kinks = network.kinks
    tolerance = 1e-12 * max(abs(start), abs(end)) if np.isfinite(start) else 0.0
    return np.asarray(kinks[(kinks > start + tolerance) & (kinks < end - tolerance)])


def segments(network: Network, start: float, end: float) -> dict[str, Floats]:
    """Return the lines of a network between two points, as the columns from, to, slope and intercept.

    For the squared activation they are parabolas, with the further column quadratic.
    """
    if network.n_inputs > 1 or network.outer.ndim > 1:
        raise InputError("segments need one input and one output; of several inputs, choose one with input=")
    kinks = inner_kinks(network, start, end)
    edges = np.concatenate([[start], kinks, [end]])
    far = 2 * np.abs(kinks).max(initial=0) + 1
    finite = np.nan_to_num(edges, posinf=far, neginf=-far)
    middles = (finite[:-1] + finite[1:]) / 2
    slopes = network.gradient(middles)
    terms = np.abs(network.inner[:, 0] * network.outer).sum() + np.abs(network.slope[0])
    # Slopes that cancel leave only rounding error, which is shown as 0.
    slopes = np.where(np.abs(slopes) > 8 * UNIT_ROUNDOFF * terms, slopes, 0.0)
    squares = network.second_derivative(middles) / 2 if network.activation.degree == 2 else 0 * middles
    return {
        "from": edges[:-1],
        "to": edges[1:],
        **({"quadratic": squares} if network.activation.degree == 2 else {}),
        "slope": slopes - 2 * squares * middles,
        "intercept": network(middles) - (slopes - squares * middles) * middles,
    }


def segment_rows(network: Network, start: float, end: float, dated: bool) -> list[list[str]]:
    """Return a header and the segments as text, with enough digits to evaluate the fit from them.

    With dates, a line is given by its value at the date that is printed for its start.
    """
    lines = segments(network, start, end)
    edges, slopes, offsets = np.append(lines["from"], end), lines["slope"], lines["intercept"]
    squares, dense = lines.get("quadratic", 0 * slopes), np.append(edges, np.linspace(start, end, 20))
    allowed = _PRINTED_ACCURACY * (np.ptp(network(dense)) or abs(float(network(start))))
    if dated:
        edges = rounded_dates(edges, end - start)
        names, firsts, reach = dates.as_text(edges), edges[:-1], np.diff(edges)
        slopes, offsets = slopes + 2 * squares * firsts, offsets + (slopes + squares * firsts) * firsts
    else:
        steepest = 2 * np.abs(slopes + 2 * squares * edges[1:]).max() or 1.0
        names = _rounded(edges, min(allowed / steepest, _PRINTED_ACCURACY * (end - start)))
        reach = np.maximum(np.abs(edges[:-1]), np.abs(edges[1:]))
    columns, reach = {"from": names[:-1], "to": names[1:]}, reach.clip(min=1e-100)
    if "quadratic" in lines:
        columns["quadratic"] = _rounded(squares, allowed / reach**2)
    columns["slope per day" if dated else "slope"] = _rounded(slopes, allowed / reach)
    columns["starts at" if dated else "intercept"] = _rounded(offsets, allowed)
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def segment_records(network: Network, start: float, end: float, dated: bool) -> dict[str, Any]:
    """Return the kinks and the segments in the types of JSON."""
    lines: dict[str, Any] = {name: part.tolist() for name, part in segments(network, start, end).items()}
    edges = np.append(lines["from"], end)
    # Rounding to 15 digits makes a kink on a data point print as that point.
    names: list[Any] = [float(f"{edge:.15g}") for edge in edges]
    names = dates.as_text(rounded_dates(edges, min(end - start, 1))) if dated else names
    lines |= {"from": names[:-1], "to": names[1:]}
    rows = [dict(zip(lines, row, strict=True)) for row in zip(*lines.values(), strict=True)]
    return {"kinks": names[1:-1], "segments": rows}


def _rounded(values: Floats, errors: Floats | float) -> list[str]:
    """Write each value with six digits, or with as many more as keep it within its error."""

    def text(value: float, error: float) -> str:
        forms = (f"{value + 0.0:.{digits}g}" for digits in range(6, 18))
        return next((form for form in forms if abs(float(form) - value) <= error), repr(value))

    return list(map(text, values.tolist(), np.broadcast_to(errors, values.shape).tolist()))


def shortened(rows: list[list[str]], most: int, where: str) -> list[list[str]]:
    """Return the header and at most `most` of the rows, followed by a row that says `where` the rest are."""
    rest = len(rows) - 1 - most
    return rows if rest <= 0 else [*rows[:-rest], [f"and {rest} more", where, *[""] * (len(rows[0]) - 2)]]


def short_list(items: Sequence[object], most: int) -> str:
    """Join at most `most` of the items with commas, and say how many more there are."""
    rest = len(items) - most
    return ", ".join(map(str, items[:most])) + (f" and {rest} more" if rest > 0 else "")


def rounded_dates(days: Floats, length: float) -> Floats:
    """Round dates to whole days, seconds or milliseconds, as suits a range of `length` days."""
    steps = 1 if length > 100 else 86_400 if length > 0.01 else 86_400_000
    return np.round(days * steps) / steps


def text_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines of a table with its columns aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def html_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Return a table whose cells are all text, whatever they hold. MathJax is told to leave them alone."""

    def line(cells: Sequence[object], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = (line(header, "th") if header else "") + "".join(line(cells, "td") for cells in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'
