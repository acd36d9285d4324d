"""Choose the geometry. The dense one is imported only when chosen, because Numba loads slowly."""

from cvxrelu.errors import InputError
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.line.geometry import Line
from cvxrelu.solvers.problem import Geometry
from cvxrelu.solvers.sample import Sample

_MOST_DENSE_ROWS = 200_000
_MOST_COLUMNS = {"inputs": 1000, "outputs": 50}


def geometry_of(sample: Sample, seed: int, proof_budget: float, clock: Clock) -> Geometry:
    """Return the banded geometry where it applies, and otherwise the dense one."""
    rows, inputs = len(sample.points), len(sample.metric) - 1
    if inputs == sample.outputs == 1:
        return Line(sample)
    for name, count in (("rows", rows), ("inputs", inputs), ("outputs", sample.outputs)):
        if count > (limit := _MOST_COLUMNS.get(name, _MOST_DENSE_ROWS)):
            raise InputError(
                f"the data has {count:,} {name}; with several inputs or outputs the limit is {limit:,}"
            )
    from cvxrelu.oracles.sphere import Sphere
    from cvxrelu.solvers.space.geometry import Space

    return Space(sample, Sphere(sample.points, sample.metric, seed, proof_budget, lambda: clock.expired))
