"""The softmax loss, against the logistic loss, the direct CVXPY model, a `Problem` and exact arithmetic."""

import json
from decimal import Decimal, localcontext

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize

import cvxrelu as cr
from cvxrelu.cli import main
from cvxrelu.estimators import SparseReLUClassifier
from cvxrelu.experiments.problems import spirals

CLASSES = [{"skip": True}, {}, {"intercept": True}, {"penalize_bias": False}]


@pytest.mark.slow
@pytest.mark.parametrize("options", CLASSES)
def test_two_classes_are_the_logistic_loss(options):
    """The best weights are (-c, c) / 2, whose length is |c| / sqrt(2)."""
    X, y = spirals(40, 2)
    ours, logistic = (
        cr.fit(X, y, 1e-2, loss="softmax", **options),
        cr.fit(X, y, 1e-2 / 2**0.5, loss="logistic", **options),
    )
    assert ours.status == "optimal"
    assert ours.objective == pytest.approx(logistic.objective, rel=2e-6)
    assert ours.lower_bound <= logistic.objective


@pytest.mark.slow
@pytest.mark.parametrize(("inputs", "options"), list(zip([1, 2, 1, 2], CLASSES, strict=True)))
def test_the_default_route_agrees_with_cvxpy(inputs, options):
    X, y = spirals(24, 4)
    given = {"loss": "softmax", "sample_weight": 1 + np.arange(24) % 5, "tol": 1e-5, **options}
    ours, direct = (cr.fit(X[:, :inputs], y, 2e-2, method=method, **given) for method in ("auto", "grid"))
    assert ours.status == direct.status == "optimal"
    assert max(ours.lower_bound, direct.lower_bound) <= min(ours.objective, direct.objective)


@pytest.mark.slow
def test_fit_and_problem_prove_three_classes_alike():
    (X, y), f = spirals(), cr.NetworkVariable(2, n_outputs=3)
    misfit = cp.mean(cp.log_sum_exp(f(X), axis=1) - f(X)[np.arange(150), y.astype(int)])
    problem, result = cr.Problem(cp.Minimize(misfit + 3e-3 * f.norm())), cr.fit(X, y, 3e-3, loss="softmax")
    assert problem.solve() == pytest.approx(result.objective, rel=1e-6)
    assert problem.status == result.status == "optimal"


def test_the_bound_is_below_the_exact_entropy_of_its_dual():
    X, y = spirals(30)
    result = cr.fit(X, y, 1e-2, loss="softmax", tol=1e-8)
    proof, exact = result.certificate, np.vectorize(Decimal, otypes=[object])
    with localcontext(prec=50):
        share = min(1, Decimal(proof.threshold) / Decimal(proof.peak))
        wrong = -exact(proof.dual[result.data.targets == 0].reshape(30, 2)) * 30 * share
        entropy = -sum(p * p.ln() for p in np.append(wrong, 1 - wrong.sum(axis=1)) if p) / 30
    assert 1 - 1e-10 < result.lower_bound / float(entropy) <= 1


def test_classes_that_a_free_term_separates():
    X, y = spirals(30)
    X[y == 0, 0] += 10
    result = cr.fit(X, y, 1e-2, loss="softmax", skip=True)
    rest = cr.fit(X[y > 0], y[y > 0] - 1, 1e-2 * 3 / 2, loss="softmax", skip=True)
    assert result.lower_bound <= 2 / 3 * rest.objective == pytest.approx(result.objective, rel=1e-5)


@pytest.mark.parametrize(
    "options", [{"penalty": "log"}, {"alpha": None, "max_width": 3, "refit": True}, {"alpha": "bic"}]
)
@pytest.mark.slow
def test_it_goes_with_other_options(options):
    X, y = spirals(60)
    result = cr.fit(X, y, **{"alpha": 5e-3, "loss": "softmax", "skip": True, **options})
    assert result.status in ("optimal", "stationary")
    assert result.error_rate < 0.5
    assert cr.grid_problem(result).solve(solver="CLARABEL") == pytest.approx(result.objective, rel=1e-4)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: cr.fit(x, [1, 2, 3], loss="softmax"), "each of the labels 0, 1"),
        (lambda x: cr.fit(x, [0, 0, 0], loss="softmax"), "2 to 50 classes"),
        (lambda x: cr.fit(x, [0, 1, 2], loss="softmax", shape="convex"), "shape needs one output"),
        (lambda x: cr.breakpoints(x, [0, 1, 2], 1, loss="softmax"), "softmax"),
        (lambda x: SparseReLUClassifier(loss="hinge").fit(x[:, None], [0, 1, 2]), "Only binary"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(cr.InputError, match=message):
        attempt(np.arange(3.0))


@pytest.mark.slow
def test_the_classifier_takes_more_than_two_classes():
    X, y = spirals(60)
    names = np.array(["ash", "elm", "oak"])[y.astype(int)]
    model = SparseReLUClassifier(3e-3).fit(X, names)
    assert model.score(X, names) == pytest.approx(1 - model.result_.error_rate)
    assert model.score(X, names) > 0.9
    np.testing.assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X))


def test_the_command_fits_saves_and_predicts(tmp_path, capsys):
    (X, y), table, saved = spirals(30), str(tmp_path / "arms.csv"), str(tmp_path / "arms.json")
    np.savetxt(table, np.column_stack([X[:, 0], y]), delimiter=",", header="x,arm", comments="")
    assert main(["fit", table, "--loss", "softmax", "--alpha", "0.01", "--out", saved]) == 0
    assert "misclassified" in capsys.readouterr().out
    assert main(["predict", saved, table, "--json"]) == 0
    probabilities = np.array(json.loads(capsys.readouterr().out)["predictions"])
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert np.mean(probabilities.argmax(axis=1) != y) == pytest.approx(cr.load(saved).error_rate)


def test_the_dual_is_the_least_value_of_the_tilted_loss():
    loss, y, s = cr.losses.Softmax(), np.eye(3)[:1], np.array([[0.5, -0.2, -0.3]])
    least = minimize(lambda f: loss.value(f[None], y)[0] + s[0] @ f, np.zeros(3)).fun
    assert loss.dual(s, y) == pytest.approx([least], abs=1e-8)
