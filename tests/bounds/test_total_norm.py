"""The bound from Lemma 2, against a fine grid of total norms."""

import numpy as np
import pytest

from cvxrelu import penalties
from cvxrelu.bounds.total_norm import TotalNormBound


@pytest.mark.parametrize("seed", range(30))
def test_the_bound_is_the_minimum_over_the_total_norm(seed):
    rng = np.random.default_rng(seed)
    penalty = [penalties.Log, penalties.MixedLog, penalties.MCP, penalties.SCAD][seed % 4](
        rng.uniform(0.1, 5)
    )
    weight, floor, slopes = rng.uniform(0.1, 2), -rng.random() * (seed % 2), rng.uniform(0.05, 1, seed % 6)
    heights, lines = rng.uniform(0, 3, len(slopes)), TotalNormBound(penalty, weight, floor)
    for slope, height in zip(slopes, heights, strict=True):
        lines.add_bound(slope, height)
    t = np.append(0, np.geomspace(1e-4, 1e3, 50_000))
    rest = (heights[:, None] - weight * slopes[:, None] * t).max(axis=0, initial=floor)
    expected = (rest + weight * penalty.value(t)).min()
    assert expected - 2e-3 <= lines.solve()[0] <= expected


def test_a_network_limits_what_the_lines_can_prove():
    lines = TotalNormBound(penalties.Log(1.0), 2.0)
    lines.add_network(1 + 4 * np.log(2), np.ones(2))
    assert lines.attainable == pytest.approx(1 + 2 * np.log(3))
    lines.add_network(2.5, np.ones(2), slope=0.5)
    assert lines.attainable == pytest.approx(0.5 + 2 * np.log(3))
