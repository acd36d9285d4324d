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

    with tempfile.TemporaryDirectory() as cache:
        for name, inputs, penalty in (
            ("`fit`, one input", 1, "l1"),
            ("`fit`, one input and a concave penalty, compiling the global proof", 1, "log"),
            ("the same from the disk cache", 1, "log"),
            ("`fit`, two inputs, compiling", 2, "l1"),
            ("the same from the disk cache", 2, "l1"),
        ):
            fit = partial(cr.fit, *problems.smooth(30, inputs), 0.01, penalty=penalty)
            run = measure(fit, fit, 1, NUMBA_CACHE_DIR=cache)
            yield name, f"{run.warm_up - run.seconds:.1f}"
    for name, peer in peers.PEERS.items():
        job = partial(peer.solve, *peers.data("ripple"), peer.efforts[0])
        run = measure(job, job, 1)
        yield name, f"{run.warm_up - run.seconds:.1f}"
