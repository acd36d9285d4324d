"""Every result of a covered kind that a test produces must pass the exact checker."""

import pytest

from cvxrelu import checker, notices
from cvxrelu.checker.reading import parse
from cvxrelu.io.document import encode

_QUICK_ROWS = {1: 20_000, 2: 150}  # the dozen larger results take minutes, and wait for --verify-all


def covered(result):
    settings, (rows, inputs) = result.settings, result.data.inputs.shape
    plain = settings.penalty == "l1" and result.source is None and settings.loss in (None, "squared")
    return (
        settings.task in ("fit", "interpolate")
        and plain
        and settings.shape is None
        and result.data.targets.ndim == 1
        and (inputs == 1 or (inputs == 2 and rows <= checker.claims.MOST_POINTS))
        and "collinear" not in result.certificate.basis  # that bound is for a narrower free term
    )


@pytest.fixture(autouse=True)
def _verify_every_result(monkeypatch, request):
    results, warn = [], notices.warn
    monkeypatch.setattr(notices, "warn", lambda result, *rest: (results.append(result), warn(result, *rest)))
    yield
    for result in filter(covered, results):
        rows, inputs = result.data.inputs.shape
        if rows <= (_QUICK_ROWS[inputs]) or request.config.getoption("verify_all"):
            checker.check(parse(encode(result)))
