"""How well `time_limit` holds, on problems that would take far longer."""

import time
from functools import partial

import cvxrelu as cr
from benchmarks.measuring import Table
from cvxrelu.core.notices import quietly
from cvxrelu.experiments.problems import cusp, smooth


def table() -> Table:
    (x, y), (many, values), (X, Y) = cusp(100_000), cusp(1_000_000), smooth(200_000, 2)
    jobs = {
        "logistic, 1,000,000 rows": partial(cr.fit, many, values > 0, 1e-4, loss="logistic"),
        "absolute by SCS, 100,000 rows": partial(cr.fit, x, y, 1e-4, loss="absolute", solver="SCS"),
        'method="socp", 100,000 rows': partial(cr.fit, x, y, 1e-4, method="socp"),
        "log penalty, 1,000,000 rows": partial(cr.fit, many, values, 1e-6, penalty="log"),
        "cross-validation, 1,000,000 rows": partial(cr.fit, many, values, "cv"),
        "two inputs, 200,000 rows": partial(cr.fit, X, Y, 1e-4),
        "the same with the Huber loss": partial(cr.fit, X, Y, 1e-4, loss="huber"),
    }
    cr.fit(X[:30], Y[:30], 0.1)  # load and compile
    yield "work", "seconds with a limit of 1", "of 5"
    for name, job in jobs.items():
        times = []
        for limit in (1, 5):
            start = time.perf_counter()
            with quietly():
                job(time_limit=limit)
            times.append(f"{time.perf_counter() - start:.1f}")
        yield name, *times
