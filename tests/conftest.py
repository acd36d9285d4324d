"""Every result of a covered kind that a test produces must pass the exact checker."""

import pytest

from cvxrelu import checker
from cvxrelu.checker.reading import parse
from cvxrelu.core import notices
from cvxrelu.core.document import encode
from problems import covered

_QUICK_ROWS = {1: 20_000, 2: 150}  # the dozen larger results take minutes, and wait for --verify-all


@pytest.fixture(autouse=True)
def verified_results(monkeypatch, request):
    """Collect each result as `notices.warn` sees it, which every public solve calls last."""
    results, warn = [], notices.warn
    monkeypatch.setattr(notices, "warn", lambda result, *rest: (results.append(result), warn(result, *rest)))
    yield results
    for result in () if request.node.get_closest_marker("unverified") else filter(covered, results):
        rows, inputs = result.data.inputs.shape
        if rows <= (_QUICK_ROWS[inputs]) or request.config.getoption("verify_all"):
            checker.check(parse(encode(result)))
