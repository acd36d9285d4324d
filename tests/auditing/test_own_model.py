"""The audit of networks on a user's own problem."""

import cvxpy as cp
import pytest

import cvxrelu as cr


def vee(left, right=1.0, intercept=0.0):
    return cr.Network([-1, 1], [0, 0], [left, right], intercept=intercept)


def at_least_a_vee(offset=0.0):
    f = cr.NetworkVariable(1, skip=True)
    return cr.Problem(
        cp.Minimize(f.norm()), [f([-1, 1]) >= offset + 1, f(0) == offset, f.on(-1, 1) <= offset + 3]
    )


def test_a_feasible_network_is_compared_with_the_optimum():
    problem = at_least_a_vee()
    report = cr.audit(vee(3), problem)
    assert (report.verdict, report.objective, report.broken) == ("better point found", 4, ())
    assert report.suboptimality == pytest.approx((0.5, 0.5))
    assert report.summary == "feasible, but not optimal: 50% of its objective can be gained"
    assert report.better[0]([-1, 1]).min() >= 1 - 1e-7
    assert problem.status is None
    assert cr.audit(([-1, 1], [0, 0], [1, 1]), problem).verdict == "within tolerance"


@pytest.mark.parametrize("offset", [0, 2.0**36])
def test_a_broken_constraint_is_reported_however_good_the_objective(offset):
    report = cr.audit(vee(0.75, 3.5, offset), at_least_a_vee(offset))
    assert (report.verdict, report.feasible, report.broken) == ("breaks a constraint", False, (0, 2))
    assert report.violations == pytest.approx((0.25, 0, 0.5), abs=1e-9)
    assert "constraint 0 by 0.25, constraint 2 by 0.5" in str(report)
    assert report.best_objective == pytest.approx(2)


@pytest.mark.slow
def test_other_variables_take_their_best_values_and_are_put_back():
    f, g, top = cr.NetworkVariable(1, skip=True), cr.NetworkVariable(1), cp.Variable(value=-7.0)
    problem = cr.Problem(
        cp.Maximize(-top - f.norm() - g.norm()), [f.on(-1, 1) <= top, f(0) == 1, g(0) == f(0), top <= 4]
    )
    # The constant of g is not free, so it costs a neuron of norm 1.
    models = {g: cr.Network([], [], [], intercept=1), f: vee(2, 1, 1)}
    report = cr.audit(models, problem)
    assert (report.objective, report.bound) == pytest.approx((-(3 + 3 + 1), -2), rel=1e-6)
    assert (top.value, f.value, report.feasible) == (-7, None, True)
    assert not cr.audit(models | {f: vee(5, 1, 1)}, problem).feasible
    problem.solve()
    assert cr.audit(problem.result, problem).verdict == "within tolerance"


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda problem: cr.audit(vee(1), problem, alpha=1), "alpha has no part"),
        (lambda problem: cr.audit([vee(1), vee(1)], problem), "a model for each of"),
        (lambda problem: cr.audit(cr.Network([[1, 1]], [0], [1]), problem), "1 input"),
        (lambda problem: cr.audit(cr.Network([1], [0], [1], activation="leaky"), problem), "not the relu"),
        (lambda problem: cr.audit(vee(1), [0, 1]), "needs X and y"),
    ],
)
def test_refusals(use, message):
    with pytest.raises(cr.InputError, match=message):
        use(at_least_a_vee())
