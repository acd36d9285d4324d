"""Plots must not depend on what a label holds, or on the user's settings for dates."""

import subprocess
import sys

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.plot import figure


def test_the_name_of_a_group_is_never_mathematics():
    result = cr.breakpoints(np.arange(8), np.abs(np.arange(8) - 3), 1)
    drawn = figure.by_group({"$5_$10": result}, None)
    figure.write(drawn, "groups.png")
    assert drawn.axes[0].get_title().startswith("$5_$10: 1 kink")


# Matplotlib fixes its epoch at the first use, so this needs a process of its own.
@pytest.mark.slow
def test_the_years_are_right_under_another_epoch():
    code = """
import matplotlib, numpy as np, cvxrelu as cr
matplotlib.use("agg")
matplotlib.rcParams["date.epoch"] = "0000-12-31"
years = np.arange("2020", "2027", dtype="M8[Y]")
ax = cr.plot.summary(cr.breakpoints(years, [3, 2, 1, 0, 1, 2, 3], 1), level=None).axes[1]
ax.figure.canvas.draw()
print({label.get_text(): int(label.get_position()[0]) for label in ax.get_xticklabels()}["2024"])
"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) == np.datetime64("2024-01-01").astype(
        int
    )
