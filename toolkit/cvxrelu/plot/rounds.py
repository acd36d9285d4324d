"""The progress of a solve."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cvxrelu.core import Result
from cvxrelu.plot import style


@style.of_result
def gap(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the proven gap after each round, stage by stage. Gaps are cut off at 1e-16 and 100."""
    ax = style.axes(ax)
    stages = np.array([entry.stage for entry in result.history])
    gaps = np.clip([entry.gap for entry in result.history], 1e-16, 1e2)
    looks = cycle(zip("os^v", (style.LINE, style.MARK, style.DATA, style.LIMIT), strict=True))
    for stage, (marker, color) in zip(dict.fromkeys(stages), looks, strict=False):
        rounds = np.flatnonzero(stages == stage)
        ax.semilogy(rounds, gaps[rounds], marker=marker, color=color, markersize=4, linewidth=1, label=stage)
    ax.axhline(result.settings.tol, color=style.LIMIT, linestyle="--", linewidth=1)
    ax.annotate("tol", (0.01, result.settings.tol), xycoords=ax.get_yaxis_transform(), va="bottom")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.label(ax, f"Global gap {result.gap:.2g}, status {result.status}", "round", "proven relative gap")
    return ax
