"""What the plots share. Series differ in marker or dash too, so they read without colour."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from cvxrelu.core import Data, DualResult, Result
from cvxrelu.errors import InputError
from cvxrelu.fitting.result import FitResult
from cvxrelu.modelling.result import ModelResult
from cvxrelu.numerics import Floats, checks, scale_rows

DATA, LINE, MARK, LIMIT = "#9db7d5", "#1a1a1a", "#d95f02", "#7570b3"


F = TypeVar("F", bound=Callable[..., object])


def of_result(draw: F) -> F:
    """Make a plot refuse anything but a result."""

    @wraps(draw)
    def checked(result: object, *arguments: Any, **options: Any) -> object:
        if not isinstance(result, Result):
            raise InputError(
                f"plot.{draw.__name__} takes the Result of a solve, got a {type(result).__name__}"
            )
        return draw(result, *arguments, **options)

    return cast(F, checked)


def of_network(draw: F) -> F:
    """Do the same, and let the points at which a `Problem` observes its network stand in for data."""

    @wraps(draw)
    def observed(result: Result, *arguments: Any, **options: Any) -> object:
        if isinstance(result, ModelResult) and result.probes and not len(result.data.weights):
            if not np.isfinite(result.objective):
                raise InputError(f"the solve ended as {result.status}, without a network to plot")
            inputs, _, q = np.hsplit(result.probes[0], result.solution.n_inputs + np.arange(2))
            data = Data(inputs, result.solution(inputs), np.full(len(q), 1 / len(q)))
            result = replace(
                result, data=data, certificate=replace(result.certificate, dual=q.reshape(data.targets.shape))
            )
        return draw(result, *arguments, **options)

    return of_result(cast(F, observed))


def axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure."""
    return figure(None).add_subplot() if ax is None else ax


def figure(given: Figure | None, size: tuple[float, float] | None = None) -> Figure:
    """Return the figure that is given, or a new one of pyplot's."""
    if given is not None:
        return given
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def dual_terms(result: DualResult) -> tuple[Floats, Floats]:
    """Return the inputs and the q of the dual variable, in the problem's units.

    For plain least squares that is the network's own residual, and otherwise the certificate's.
    """
    data, masses = result.scaling.apply(result.data), result.certificate.masses
    if isinstance(result, FitResult) and result.settings.loss == "squared" and masses is None:
        return data.inputs, scale_rows(data.weights, data.targets - result.solution(data.inputs))
    if masses is None or not masses.size:
        return data.inputs, result.certificate.dual
    return np.vstack([data.inputs, masses[:, :1]]), np.append(result.certificate.dual, masses[:, 1])


def scatter(ax: Axes, x: Floats, y: Floats, label: str = "data") -> None:
    """Draw the data. A vector file holds very many points as one picture."""
    size = 6 if len(x) < 50 else 3
    ax.plot(
        x, y, "o", color=DATA, markersize=size, markeredgewidth=0, label=label, rasterized=len(x) > 20_000
    )


def marker_size(count: int) -> float:
    """Return a size at which this many markers can be told apart."""
    return 4 if count < 80 else 2


def marks(ax: Axes, x: Floats, y: Floats, name: str) -> None:
    """Mark kinks or neurons."""
    ax.plot(x, y, "D", color=MARK, markersize=marker_size(len(x)), label=name, rasterized=len(x) > 20_000)


def headline(result: Result) -> str:
    """Return the title of a plot of the network."""
    title = f"Width {result.network.width}"
    if not isinstance(result, FitResult):
        return title
    return title + (
        f", {result.error_rate:.1%} misclassified" if result.classifies else f", RMSE {result.rmse:.3g}"
    )


def one_output(result: Result, values: Floats, output: int) -> Floats:
    """Return one column of values that have the shape of the targets."""
    if checks.whole(output, "output", least=0) >= (count := result.data.targets[0].size):
        raise InputError(f"output must be below {count}, got {output}")
    return values.reshape(len(values), count)[:, output]


def target_name(result: Result, output: int) -> str:
    """Return the name of an output."""
    result.data.require_rows("this plot")
    return (result.data.target_name or "y") + f"[{output}]" * (result.data.targets.ndim > 1)


def linear_predictor(result: Result, output: int) -> str:
    """Return the name of what the network's values are."""
    return result.settings.loss_kind.scale_name + target_name(result, output)


def input_name(result: Result) -> str:
    """Return the name of the one input."""
    result.data.require_rows("this plot")
    if result.network.n_inputs != 1:
        raise InputError(
            f"this plot needs one input, and the result has {result.network.n_inputs}; see plot.summary"
        )
    return result.data.input_names[0] if result.data.input_names else "x"


def date_axis(result: Result, ax: Axes, index: int = 0) -> None:
    """Show the horizontal axis as dates if this input has them. Matplotlib too counts them in days since 1970."""
    if index in result.data.dates:
        locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def label(ax: Axes, title: str, x: str, y: str) -> None:
    """Label the axes, taking the text as it stands: a column's name may hold a dollar sign."""
    ax.set_title(title, parse_math=False, fontsize="medium")
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, -0.17),
            ncols=5,
            columnspacing=1,
            frameon=False,
            fontsize="small",
        )
