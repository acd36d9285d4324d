"""Every result of a covered kind that a test produces must pass the exact checker."""

from types import SimpleNamespace

import pytest

from cvxrelu import Result, checker
from cvxrelu.checker.reading import parse
from cvxrelu.core.document import encode
from cvxrelu.numerics import clock
from problems import covered

_QUICK_ROWS = {1: 20_000, 2: 150}  # the dozen larger results take minutes, and wait for --verify-all


@pytest.fixture(autouse=True)
def verified_results(monkeypatch, request):
    """Collect each result as `Result.warn` sees it, which every public solve calls last."""
    results, warn = [], Result.warn
    monkeypatch.setattr(Result, "warn", lambda result, *rest: (results.append(result), warn(result, *rest)))
    yield results
    for result in () if request.node.get_closest_marker("unverified") else filter(covered, results):
        rows, inputs = result.data.inputs.shape
        groups = result.settings.interactions or [range(inputs)]
        if rows * len(groups) <= _QUICK_ROWS[max(map(len, groups))] or request.config.getoption("verify_all"):
            checker.check(parse(encode(result)))


@pytest.fixture
def simulated_time(monkeypatch):
    """Time that passes only when a test adds to `now`."""
    time = SimpleNamespace(now=0.0, perf_counter=lambda: time.now, time=lambda: time.now)
    monkeypatch.setattr(clock, "time", time)
    monkeypatch.setattr(clock.Clock, "_compiling", 0.0)
    return time
