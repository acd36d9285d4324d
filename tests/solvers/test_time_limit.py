"""A limit holds though a CVXPY solve cannot be interrupted. Time is simulated: a solve takes it by its size."""

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.solvers import gateway
from problems import noisy_sine

x, y = noisy_sine(20_000)


@pytest.fixture
def time(simulated_time, monkeypatch):
    compiled = gateway._compiled

    def slow(problem, *rest):
        simulated_time.now += 2e-4 * sum(variable.size for variable in problem.variables())
        return compiled(problem, *rest)

    monkeypatch.setattr(gateway, "_compiled", slow)
    return simulated_time


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"loss": "logistic", "solver": "SCS"},
        {"loss": "huber", "refit": True, "solver": "SCS"},
        {"shape": "increasing", "solver": "SCS"},
        {"method": "socp"},
    ],
    ids=str,
)
def test_a_round_that_would_not_end_in_time_is_not_begun(options, time):
    targets = y > 0 if options.get("loss") == "logistic" else y
    with pytest.warns(cr.ConvergenceWarning, match="time_limit"):
        result = cr.fit(x, targets, 1e-3, skip=True, time_limit=4, **options)
    assert time.now <= 1.2 * 4 + 1
    assert result.error_rate < 0.06 if result.classifies else result.rmse < 0.27
    assert result.lower_bound == 0


def test_a_limit_that_suffices_changes_nothing(time):
    limited, free = (cr.fit(x[::8], y[::8], 1e-3, loss="huber", time_limit=limit) for limit in (1e3, None))
    assert (limited.status, limited.objective) == ("optimal", free.objective)


def test_the_folds_share_one_limit(time):
    with pytest.warns(cr.ConvergenceWarning, match="time"):
        cr.fit(x[::200], np.abs(y[::200]), "cv", loss="absolute", solver="SCS", time_limit=1)
    assert time.now <= 1.2 + 1
