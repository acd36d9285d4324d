"""Every result and every audit that a test produces must pass the exact checker, as far as it covers them."""

from types import SimpleNamespace

import pytest

from cvxrelu import Result, checker
from cvxrelu.auditing.report import Audit
from cvxrelu.checker.reading import parse
from cvxrelu.core.document import encode
from cvxrelu.numerics import clock
from problems import checkable, covered, neuron_inputs

# These limit the rows times the groups and the outputs, by the most inputs that a neuron sees. Larger results
# take minutes in all, and wait for --verify-all. The first limits are for l1 fits of one output that are
# piecewise linear, with a loss that needs no exponentials and no shape, and for interpolation with one input.
_MAX_PLAIN_ROWS = {1: 20_000, 2: 150}
_MAX_OTHER_ROWS = {1: 300, 2: 40}
# A simulation may solve hundreds of like problems, of which only the first few are checked by default.
_MAX_OTHER_RESULTS = 4


def _is_plain(result):
    settings = result.settings
    if not covered(result) or result.data.targets.ndim > 1 or settings.activation.degree > 1:
        return False
    if settings.task == "fit":
        return not settings.shapes and settings.loss not in ("logistic", "poisson")
    return settings.task == "interpolate" and result.data.inputs.shape[1] == 1


def _quick_ones(results):
    """Return the results that are checked without --verify-all."""
    plain, others = [], []
    for result in results:
        largest, groups = neuron_inputs(result)
        limits, chosen = (_MAX_PLAIN_ROWS, plain) if _is_plain(result) else (_MAX_OTHER_ROWS, others)
        if result.data.targets.size * groups <= limits[min(largest, 2)]:
            chosen.append(result)
    return plain + others[:_MAX_OTHER_RESULTS]


@pytest.fixture(autouse=True)
def verified_results(monkeypatch, request, tmp_path):
    """Collect each result as `Result.warn` sees it, which every public solve calls last, and each audit."""
    results, audits, warn, build = [], [], Result.warn, Audit.__init__
    monkeypatch.setattr(Result, "warn", lambda result, *rest: (results.append(result), warn(result, *rest)))
    monkeypatch.setattr(
        Audit, "__init__", lambda audit, **fields: audits.append(audit) or build(audit, **fields)
    )
    yield results
    if request.node.get_closest_marker("unverified"):
        return
    everything, chosen = request.config.getoption("verify_all"), list(filter(checkable, results))
    for result in chosen if everything else _quick_ones(chosen):
        proof = checker.check(parse(encode(result)))
        assert not (covered(result) and proof.unchecked), proof
    for audit in audits:
        data, is_custom = audit.evidence.data, "penalty" in audit.evidence.further_settings
        if not is_custom and (
            everything or data.targets.size <= _MAX_OTHER_ROWS[min(data.inputs.shape[1], 2)]
        ):
            audit.save(tmp_path / "checked-audit.json")
            checker.check(checker.read(tmp_path / "checked-audit.json"))


@pytest.fixture
def simulated_time(monkeypatch):
    """Time that passes only when a test adds to `now`."""
    time = SimpleNamespace(now=0.0, perf_counter=lambda: time.now, time=lambda: time.now)
    monkeypatch.setattr(clock, "time", time)
    monkeypatch.setattr(clock.Clock, "_compiling", 0.0)
    return time
