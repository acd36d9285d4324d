"""The plots of a result of `breakpoints`: the broken line with its intervals, and the residuals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit

from cvxrelu import dates
from cvxrelu.core import Result, views
from cvxrelu.losses import Logistic
from cvxrelu.numerics import Floats, group_sums
from cvxrelu.plot import style
from cvxrelu.segmented.inference.intervals import Intervals, available
from cvxrelu.segmented.result import BreakpointResult

_MAX_KINKS_IN_TITLE = 8
# Labels at more distinct x than this are shown as shares in bins.
_MAX_SHARES = 60


def broken_line(result: BreakpointResult, ax: Axes | None = None, level: float | None = 0.95) -> Axes:
    """Draw the data and the fit with its band, and each kink with its interval.

    A logistic fit shows probabilities.
    """
    name, ax, (start, end) = _x_name(result), style.axes(ax), result.data.span
    kinks = views.inner_kinks(result.trend, start, end)
    x = np.union1d(np.linspace(start, end, 400), kinks)
    label = ("observed share" if _is_logistic(result) else "data") + (
        ", adjusted" if result.network.n_inputs > 1 else ""
    )
    style.scatter(ax, *_observed(result), label=label)
    ax.plot(x, _fitted(result, x), color=style.LINE, linewidth=1.5, label="fit")
    if isinstance(found := available(result, level, result.settings.seed), Intervals):
        _draw_intervals(found, ax, x)
    if len(kinks):
        style.marks(ax, kinks, _fitted(result, kinks), "kinks")
    title = f"{len(kinks) or 'No'} kink{'s' * (len(kinks) != 1)}"
    if 0 < len(kinks) <= _MAX_KINKS_IN_TITLE:
        digits = int(np.clip(4 + np.log10(np.abs(kinks).max() / (end - start) + 1), 4, 15))
        names = (
            dates.as_text(views.rounded_dates(kinks, end - start))
            if 0 in result.data.dates
            else [f"{k:.{digits}g}" for k in kinks]
        )
        title += f", at {', '.join(names)}"
    _kink_lines(result, ax)
    target = style.target_name(result, 0)
    style.label(ax, title, name, f"probability of {target}" if _is_logistic(result) else target)
    return ax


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
    """Draw the data less the fit, for one input. For the logistic loss both are probabilities."""
    name, ax = _x_name(result), style.axes(ax)
    x, y = _observed(result)
    ax.axhline(0, color=style.LINE, linewidth=0.8)
    style.scatter(ax, x, y - _fitted(result, x), label="")
    _kink_lines(result, ax)
    style.label(ax, "", name, "residual")
    return ax


def _draw_intervals(found: Intervals, ax: Axes, x: Floats) -> None:
    """Draw the band, and a bar through each kink. A wide band does not stretch the axes."""
    result, level, kinks = found.result, f"{100 * found.level:g}%", found.kinks()
    low, high = (_response(result, side) for side in found.band(x))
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
    """Draw a dotted line at each of the first 50 kinks, and format the x axis for any dates."""
    for kink in views.inner_kinks(result.trend, *result.data.span)[:50]:
        ax.axvline(kink, color=style.MARK, linestyle=":", linewidth=0.8, zorder=0)
    style.date_axis(result, ax)


def _is_logistic(result: Result) -> bool:
    return result.settings.loss_kind is Logistic


def _fitted(result: Result, x: Floats) -> Floats:
    return _response(result, result.trend(x))


def _response(result: Result, values: Floats) -> Floats:
    """Convert a network's values to the scale on which the data are drawn."""
    values = style.one_output(result, values, 0)
    return np.asarray(expit(values)) if _is_logistic(result) else result.response(values)


def _observed(result: Result) -> tuple[Floats, Floats]:
    """Return the rows in use, or for labels the share of 1s at each x.

    Covariates are moved to their means.
    """
    data, used = result.data, result.data.weights > 0
    x, y, weights = data.inputs[used, 0], style.one_output(result, data.targets[used], 0), data.weights[used]
    y = (y > 0).astype(float) if _is_logistic(result) else y
    if result.network.n_inputs > 1:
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
