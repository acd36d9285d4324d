"""Time a job and take its peak memory, in a process of its own."""

import math
import re
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from joblib.externals.loky import ProcessPoolExecutor

Table = Iterator[tuple[object, ...]]
"""The heading, and then the rows."""

_WINDOW = 10  # seconds, for quick jobs too: they must have as good a chance of a quiet machine as slow ones
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class Measured(NamedTuple):
    """What a job returned, its least time, the memory that it added at its peak, and the time of the warm-up."""

    value: Any
    seconds: float
    peak_bytes: float
    warm_up: float


def measure(
    job: Callable[[], object], warm_up: Callable[[], object], window: float = _WINDOW, /, **environment: str
) -> Measured:
    """Run `warm_up` to load and compile, and then `job`, again and again until `window` seconds have passed."""
    with ProcessPoolExecutor(1, env=environment) as process:
        measured: Measured = process.submit(_measure, job, warm_up, window).result()
    return measured


def at_its_best(job: Callable[[], object], warm_up: Callable[[], object]) -> Measured:
    """Measure a peer with the default threads and with one, and keep the quicker."""
    return min(measure(job, warm_up), measure(job, warm_up, **ONE_THREAD), key=lambda run: run.seconds)


def target_row(
    work: str, measured: str, ratio: float, sense: str, target: float, sound: bool = True
) -> tuple[str, ...]:
    """A target is met only by an answer that is `sound`: proved, or as good as was asked."""
    met = sound and (ratio <= target if sense == "≤" else ratio >= target)
    return work, measured, f"{ratio:.3g}", f"{sense} {target:g}", "yes" if met else "**no**"


def _measure(job: Callable[[], object], warm_up: Callable[[], object], window: float) -> Measured:
    warnings.simplefilter("ignore")  # the tables show how far each answer got
    loading = _timed(warm_up)[1]
    before = _memory("VmRSS", reset=True)
    value, seconds = _timed(job)
    peak, times = _memory("VmHWM") - before, [seconds]
    while sum(times) < window:
        times.append(_timed(job)[1])
    return Measured(value, min(times), peak, loading)


def _timed(job: Callable[[], object]) -> tuple[object, float]:
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def _memory(field: str, reset: bool = False) -> float:
    """Return the resident memory or its peak, which count a solver's own allocations too. It needs Linux."""
    try:
        if reset:
            Path("/proc/self/clear_refs").write_text("5")
        return 1024.0 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    except OSError:
        return math.nan
