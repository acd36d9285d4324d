"""The colours, checks, labels and drawing helpers that all plots share.

The series in a plot differ in marker or dash as well as in colour, so that they can be read in greyscale.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cvxrelu.core import Data, DualResult, Result
from cvxrelu.errors import InputError
from cvxrelu.fitting.result import FitResult
from cvxrelu.modelling.result import ModelResult
from cvxrelu.numerics import Floats, checks, row_norms, scale_rows
from cvxrelu.plot.date_ticks import show_dates

DATA, LINE, MARK, LIMIT = "#9db7d5", "#1a1a1a", "#d95f02", "#7570b3"


F = TypeVar("F", bound=Callable[..., object])


def of_result(draw: F) -> F:
    """Decorate a plot so that it raises `InputError` unless its first argument is a `Result`."""

    @wraps(draw)
    def checked(result: object, *arguments: Any, **options: Any) -> object:
        if not isinstance(result, Result):
            raise InputError(
                f"plot.{draw.__name__} takes the result of fit, interpolate or breakpoints, or a Problem's result, "
                f"and not this {type(result).__name__}. To draw a Network, such as an audit's network or better, "
                "plot its values network(x) with Matplotlib"
            )
        return draw(result, *arguments, **options)

    return cast(F, checked)


def of_network(draw: F) -> F:
    """Decorate a plot as `of_result` does, and let it draw the result of a `Problem`, which has no data.

    The points at which the `Problem` evaluates its first network take the place of the data.
    """

    @wraps(draw)
    def with_stand_in_data(result: Result, *arguments: Any, **options: Any) -> object:
        if isinstance(result, ModelResult) and result.probes and not len(result.data.weights):
            if not np.isfinite(result.objective):
                raise InputError(f"the solve ended as {result.status}, without a network to plot")
            inputs, _, q = np.hsplit(result.probes[0], result.solution.n_inputs + np.arange(2))
            data = Data(inputs, result.solution(inputs), np.full(len(q), 1 / len(q)))
            result = replace(
                result, data=data, certificate=replace(result.certificate, dual=q.reshape(data.targets.shape))
            )
        return draw(result, *arguments, **options)

    return of_result(cast(F, with_stand_in_data))


def axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure."""
    return figure(None).add_subplot() if ax is None else ax


def figure(given: Figure | None, size: tuple[float, float] | None = None) -> Figure:
    """Return the `given` figure, or a new pyplot figure if that is None."""
    if given is not None:
        return given
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def dual_terms(result: DualResult) -> tuple[Floats, Floats]:
    """Return the points and the dual vector q that define the dual variable p, in the problem's units.

    For least squares without constraints, q is the network's own weighted residual. Otherwise it comes from
    the certificate, together with any point masses that the certificate has.
    """
    data, masses = result.scaling.apply(result.data), result.certificate.masses
    if isinstance(result, FitResult) and result.settings.loss == "squared" and masses is None:
        return data.inputs, scale_rows(data.weights, data.targets - result.solution(data.inputs))
    if masses is None or not masses.size:
        return data.inputs, result.certificate.dual
    return np.vstack([data.inputs, masses[:, :1]]), np.append(result.certificate.dual, masses[:, 1])


def scatter(ax: Axes, x: Floats, y: Floats, label: str = "data") -> None:
    """Draw data points. Very many points are rasterised, to keep a PDF or SVG file small."""
    size = 6 if len(x) < 50 else 3
    ax.plot(
        x, y, "o", color=DATA, markersize=size, markeredgewidth=0, label=label, rasterized=len(x) > 20_000
    )


def marker_size(count: int) -> float:
    """Return a size at which this many markers can be told apart."""
    return 4 if count < 80 else 2


def marks(ax: Axes, x: Floats, y: Floats, name: str) -> None:
    """Mark kinks or neurons with diamonds, which the legend lists under `name` if there are any."""
    listed = name if len(x) else ""
    ax.plot(x, y, "D", color=MARK, markersize=marker_size(len(x)), label=listed, rasterized=len(x) > 20_000)


def headline(result: Result) -> str:
    """Return the title of a plot of the network."""
    title = f"Width {result.network.width}"
    if not isinstance(result, FitResult):
        return title
    return title + (
        f", {result.error_rate:.1%} misclassified" if result.classifies else f", RMSE {result.rmse:.3g}"
    )


def one_output(result: Result, values: Floats, output: int) -> Floats:
    """Return the column for one output, from `values` that have as many outputs as the targets."""
    if checks.whole(output, "output", minimum=0) >= (count := result.data.targets[0].size):
        raise InputError(f"output must be below {count}, got {output}")
    return values.reshape(len(values), count)[:, output]


def target_name(result: Result, output: int) -> str:
    """Return the name of an output."""
    result.data.require_rows("this plot")
    return (result.data.target_name or "y") + (f"[{output}]" if result.data.targets.ndim > 1 else "")


def value_or_norm(values: Floats) -> Floats:
    """Return the values of one output unchanged, and those of several outputs as the norm of each row."""
    return values if values.ndim == 1 else row_norms(values)


def input_name(result: Result) -> str:
    """Return the name of the only input. Raise `InputError` if there are several, or if there is no data."""
    result.data.require_rows("this plot")
    if result.network.n_inputs != 1:
        raise InputError(
            f"this plot needs one input, and the result has {result.network.n_inputs}; see plot.summary"
        )
    return result.data.input_names[0] if result.data.input_names else "x"


def date_axis(result: Result, ax: Axes) -> None:
    """Show dates on the horizontal axis if the first input holds dates."""
    if 0 in result.data.dates:
        show_dates(ax.xaxis)


def label(ax: Axes, title: str, x: str, y: str, *, legend_columns: int = 5) -> Axes:
    """Give the axes their title, axis labels and legend, and return them.

    The text is not parsed as mathematics, because a column's name may hold a dollar sign.
    """
    ax.set_title(title, parse_math=False, fontsize="medium")
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, -0.17),
            ncols=legend_columns,
            columnspacing=1,
            frameon=False,
            fontsize="small",
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax
