"""Plots that compare many fits: a regularisation path, and the choice of alpha."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cvxrelu.core import Result
from cvxrelu.errors import InputError
from cvxrelu.fitting.paths import Path
from cvxrelu.fitting.result import FitResult
from cvxrelu.plot import style

_SCORE_LABELS = {
    "gcv": "estimated deviance on new data",
    "bic": "BIC",
    "cv": "held-out loss",
    "max_width": "loss",
}


def path(fits: Path, ax: Axes | None = None) -> Axes:
    """Draw the error of each fit against its width. A fit without a proof has a hollow marker."""
    if not isinstance(fits, Path):
        raise InputError(f"plot.path takes what cvxrelu.path returns, and not this {type(fits).__name__}")
    ax, widths, errors = style.axes(ax), fits.widths, fits.errors
    proved = np.array([result.status.proved for result in fits])
    ax.plot(widths, errors, color=style.LINE, linewidth=1)
    for which, fill, name in ((proved, "full", "proved"), (~proved, "none", "not proved")):
        if which.any():
            ax.plot(
                widths[which], errors[which], "D", color=style.MARK, markersize=4, fillstyle=fill, label=name
            )
    for end in {0, len(fits) - 1}:
        text, left = f"{fits.parameter} {fits.values[end]:.2g}", widths[end] <= widths.mean()
        ax.annotate(
            text,
            (widths[end], errors[end]),
            xytext=(6, 3) if left else (-8, -8),
            textcoords="offset points",
            ha="left" if left else "right",
            fontsize="small",
        )
    ax.set_yscale("log" if errors.min() > 0 and errors.max() > 10 * errors.min() else "linear")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.margins(y=0.08)
    return style.label(
        ax, f"The path over {fits.parameter}", "width", "error rate" if fits[0].classifies else "RMSE"
    )


@style.of_result
def selection(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the score of each alpha that was tried, note where the width changes, and mark the choice."""
    if not isinstance(result, FitResult) or (tried := result.selection) is None:
        raise InputError("this alpha was given and not chosen; fit without a number for alpha")
    ax, name = style.axes(ax), _SCORE_LABELS[tried.method]
    ax.errorbar(
        tried.alphas, tried.scores, tried.errors, fmt="o-", color=style.LINE, markersize=3, linewidth=1
    )
    for index, (alpha, score, width) in enumerate(zip(tried.alphas, tried.scores, tried.widths, strict=True)):
        if not index or width != tried.widths[index - 1]:
            ax.annotate(
                str(width), (alpha, score), xytext=(4, 7), textcoords="offset points", fontsize="small"
            )
    ax.axvline(result.alpha, color=style.MARK, linestyle="--", linewidth=1, label="chosen")
    ax.set_xscale("log")
    ax.margins(y=0.1)
    return style.label(ax, "The choice of alpha, with each new width", "alpha", name)
