"""The gap that is proved within a minute, by dimension and number of rows."""

from functools import partial
from itertools import product

import cvxrelu as cr
from benchmarks.measuring import Table, measure
from benchmarks.peers import warm_up
from cvxrelu.experiments import problems


def table() -> Table:
    yield "d", "K", "proven gap", "status", "width", "seconds", "gap by default", "its seconds"
    for inputs, rows in product(range(2, 7), (200, 2000)):
        X, y = problems.smooth(rows, inputs)
        fit, first = partial(cr.fit, X, y, 1e-3), partial(warm_up, X, y)
        run = default = measure(fit, first)
        if not default.value.status.proved:
            run = measure(partial(fit, time_limit=60, proof_budget=1e11), first)
        result, plain = run.value, (f"{default.value.gap:.1e}", f"{default.seconds:.1f}")
        yield (
            inputs,
            rows,
            f"{result.gap:.1e}",
            result.status,
            result.network.width,
            f"{run.seconds:.1f}",
            *plain,
        )
