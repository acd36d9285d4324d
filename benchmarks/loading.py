"""What the other tables leave out: imports and compilation."""

import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial

import cvxrelu as cr
from benchmarks import peers
from benchmarks.measuring import Table, measure
from cvxrelu.experiments import problems


def seconds(*arguments: str, repeat: int = 15, **environment: str) -> float:
    """Return the least time of a new Python process with these arguments, once its bytecode is cached."""
    caching = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **environment}
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True, env=caching)
    return min(timeit.repeat(run, number=1, repeat=repeat))


def table() -> Table:
    yield "first call of", "extra seconds"

    def fit(inputs: int) -> None:
        cr.fit(*problems.smooth(30, inputs), 0.01)

    with tempfile.TemporaryDirectory() as cache:
        for name, inputs in (
            ("`fit`, one input", 1),
            ("`fit`, two inputs, compiling", 2),
            ("`fit`, three inputs, compiling after two", 3),
            ("`fit`, two inputs, from the disk cache", 2),
        ):
            run = measure(partial(fit, inputs), partial(fit, inputs), NUMBA_CACHE_DIR=cache)
            yield name, f"{run.warm_up - run.seconds:.1f}"
    for name, peer in peers.PEERS.items():
        job = partial(peer.solve, *peers.data("ripple"), peer.efforts[0])
        run = measure(job, job)
        yield name, f"{run.warm_up - run.seconds:.1f}"
