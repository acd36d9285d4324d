"""The plots of a result of `breakpoints`: the broken line with its intervals, and the residuals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from cvxrelu import dates
from cvxrelu.core import Result, views
from cvxrelu.losses import Logistic
from cvxrelu.numerics import Floats, group_sums
from cvxrelu.plot import style
from cvxrelu.segmented.inference.intervals import Intervals, available
from cvxrelu.segmented.result import BreakpointResult
from cvxrelu.segmented.settings import has_log_scale

_MAX_KINKS_IN_TITLE = 8
# Labels at more distinct x than this are shown as shares in bins.
_MAX_SHARES = 60
# Positive rates or shares are drawn on a log axis if the fit varies by at least this factor.
_MIN_LOG_RANGE = 4


def broken_line(result: BreakpointResult, ax: Axes | None = None, level: float | None = 0.95) -> Axes:
    """Draw the data and the fit with its band, and each kink or jump with its interval.

    A logistic fit shows probabilities. Rates and small shares that vary widely get a log axis, on which the
    segments are straight.
    """
    name, ax, (start, end) = _x_name(result), style.axes(ax), result.data.span
    places, noun = _places(result), "jump" if result.settings.has_jumps else "kink"
    x = np.union1d(np.linspace(start, end, 400), views.inner_kinks(result.trend, start, end))
    label = ("observed share" if _is_logistic(result) else "data") + (
        ", adjusted" if result.network.n_inputs > 1 else ""
    )
    (observed_x, observed), fitted = _observed(result), _fitted(result, x)
    style.scatter(ax, observed_x, observed, label=label)
    ax.plot(x, fitted, color=style.LINE, linewidth=1.5, label="fit")
    if rows := list(result.outliers):
        wild = result.data.inputs[rows, 0], result.data.unlogged(result.data.targets[rows])
        ax.plot(*wild, "x", color=style.LIMIT, label="outliers")
    if _needs_log_axis(result):
        _log_axis(ax, float(observed.max() / observed.min()))
    if isinstance(found := available(result, level, result.settings.seed), Intervals):
        _draw_intervals(found, ax, x)
    if len(places):
        style.marks(ax, places, _fitted(result, places), f"{noun}s")
    title = f"{len(places) or 'No'} {noun}{'s' * (len(places) != 1)}"
    if 0 < len(places) <= _MAX_KINKS_IN_TITLE:
        digits = int(np.clip(4 + np.log10(np.abs(places).max() / (end - start) + 1), 4, 15))
        names = (
            dates.as_text(views.rounded_dates(places, end - start))
            if 0 in result.data.dates
            else [f"{k:.{digits}g}" for k in places]
        )
        title += f", at {', '.join(names)}"
    _kink_lines(result, ax)
    target = style.target_name(result, 0)
    is_rate = result.settings.loss_kind.log_link and (result.data.targets % 1).any()
    style.label(
        ax,
        title,
        name,
        f"probability of {target}" if _is_logistic(result) else f"rate of {target}" if is_rate else target,
    )
    return ax


def _needs_log_axis(result: Result) -> bool:
    """Return whether the data are positive rates or small shares that vary too widely to show a kink."""
    if not isinstance(result, BreakpointResult):
        return False
    x, observed = _observed(result)
    fitted = _fitted(result, x)
    is_relative = has_log_scale(result) or (_is_logistic(result) and fitted.max() < 0.5)
    return bool(is_relative and observed.min() > 0 and fitted.max() >= _MIN_LOG_RANGE * fitted.min())


def _log_axis(ax: Axes, ratio: float) -> None:
    """Give the axes a log scale with plain numbers, for data that vary by this `ratio`."""
    ax.set_yscale("log")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 1000 else (1,)))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())


def _places(result: Result) -> Floats:
    """Return the jumps of a line that has them, and otherwise the kinks."""
    if isinstance(result, BreakpointResult) and result.settings.has_jumps:
        return result.jumps
    return views.inner_kinks(result.trend, *result.data.span)


def report(result: BreakpointResult, figure: Figure, level: float | None) -> Figure:
    """Draw the broken line above its residuals."""
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    broken_line(result, top, level).set_xlabel("")
    # Finding the best place for a legend is slow when there are very many points.
    top.legend(
        frameon=False, fontsize="small", loc="best" if len(result.data.weights) < 20_000 else "upper left"
    )
    residuals(result, bottom)
    return figure


@style.of_result
def residuals(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the data less the fit, for one input. For the logistic loss both are probabilities.

    Where `broken_line` has a log axis, the residuals are in percent of the fit.
    """
    name, ax = _x_name(result), style.axes(ax)
    x, y = _observed(result)
    fitted, is_relative = _fitted(result, x), _needs_log_axis(result)
    ax.axhline(0, color=style.LINE, linewidth=0.8)
    style.scatter(ax, x, 100 * (y / fitted - 1) if is_relative else y - fitted, label="")
    _kink_lines(result, ax)
    style.label(ax, "", name, "residual, %" if is_relative else "residual")
    return ax


def _draw_intervals(found: Intervals, ax: Axes, x: Floats) -> None:
    """Draw the band, and a bar through each kink or jump. A wide band does not stretch the axes."""
    result, level, kinks = found.result, f"{100 * found.level:g}%", found.places()
    low, high = found.band(x)
    ax.set_ylim(ax.get_ylim())
    ax.fill_between(x, low, high, color=style.LINE, alpha=0.13, linewidth=0, label=f"{level} band")
    if len(kinks):
        reach, heights = np.abs(kinks[:, 1:] - kinks[:, :1]).T, _fitted(result, kinks[:, 0])
        ax.errorbar(
            kinks[:, 0],
            heights,
            xerr=reach,
            fmt="none",
            color=style.MARK,
            capsize=3,
            label=f"{level} intervals",
        )


def _x_name(result: Result) -> str:
    if isinstance(result, BreakpointResult) and len(result.data.weights) and result.data.input_names:
        return result.data.input_names[0]
    return style.input_name(result)


def _kink_lines(result: Result, ax: Axes) -> None:
    """Draw a dotted line at each of the first 50 kinks or jumps, and format the x axis for any dates."""
    for kink in _places(result)[:50]:
        ax.axvline(kink, color=style.MARK, linestyle=":", linewidth=0.8, zorder=0)
    style.date_axis(result, ax)


def _is_logistic(result: Result) -> bool:
    return result.settings.loss_kind is Logistic


def _fitted(result: Result, x: Floats) -> Floats:
    return _response(result, result.trend(x))


def _response(result: Result, values: Floats) -> Floats:
    """Convert a network's values to the scale on which the data are drawn."""
    return result.data.unlogged(result.response(style.one_output(result, values, 0)))


def _observed(result: Result) -> tuple[Floats, Floats]:
    """Return the rows in use, or for labels the share of 1s at each x.

    Covariates are moved to their means.
    """
    data, used = result.data, result.data.weights > 0
    x, y, weights = data.inputs[used, 0], style.one_output(result, data.targets[used], 0), data.weights[used]
    y = (y > 0).astype(float) if _is_logistic(result) else data.unlogged(y)
    if result.network.n_inputs > 1 and isinstance(result, BreakpointResult) and has_log_scale(result):
        y = y * np.exp(result.trend(x) - result.network(data.inputs[used]))
    elif result.network.n_inputs > 1:
        y = y + _fitted(result, x) - _response(result, result.network(data.inputs[used]))
    if not _is_logistic(result):
        return x, y
    distinct, groups = np.unique(x, return_inverse=True)
    groups = (
        groups
        if len(distinct) <= _MAX_SHARES
        else groups * min(_MAX_SHARES, len(distinct) // 15) // len(distinct)
    )
    total, places, ones = (group_sums(groups, weights * part, groups.max() + 1) for part in (x**0, x, y))
    return places / total, ones / total
