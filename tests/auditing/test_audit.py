import json
import pickle
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import pwlf
import pytest
from scipy.io import savemat
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor

import cvxrelu as cr
import one_shot
from cvxrelu.cli import main
from cvxrelu.experiments.problems import five_points, square
from problems import objective, plain_fit, values

X = np.linspace(-1, 1, 30)
Y = np.abs(X - 0.2) + 0.2 * np.sin(5 * X) + 0.5
NET = cr.Network([1.0, -2.0, 0.5], [-0.2, 0.4, 1.0], [0.9, 0.5, 0.4])


def trained(model, x=X, y=Y, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(np.reshape(x, (len(x), -1)), y, **options)


def brackets(report, optimum):
    least, most = report.suboptimality
    assert least - 1e-7 <= 1 - optimum / report.objective <= most + 1e-7 <= least + 1e-6


def test_the_interval_holds_the_true_excess():
    report = cr.audit(NET, X, Y, 1e-3)
    assert report.objective == pytest.approx(objective(NET, X, Y, 1e-3), rel=1e-12)
    brackets(report, one_shot.fit_optimum(X, Y, 1e-3))
    assert report.verdict == "better point found"
    assert objective(report.better, X, Y, 1e-3) == pytest.approx(report.best_objective)
    assert cr.audit(report.better.balanced(1, 3), X, Y, 1e-3).verdict == "within tolerance"


@pytest.mark.slow
def test_without_a_proof_the_verdict_is_undecided():
    problem = cr.experiments.planted_problem(12, 2, n_inputs=2)
    report = cr.audit(problem.network, problem.X, problem.y, problem.alpha, proof_budget=1)
    assert (report.verdict, report.status) == ("undecided", "proof_limit")


def test_the_insertion_is_the_best_single_neuron_by_brute_force():
    report, angles = cr.audit(NET, X, Y, 1e-3), np.linspace(-np.pi, np.pi, 20001)
    columns = np.maximum(np.outer(np.cos(angles), X) + np.sin(angles)[:, None], 0)
    excess = np.maximum(np.abs(columns @ (Y - values(NET, X))) / 30 - 1e-3, 0)
    assert report.insertion.gain == pytest.approx(
        (excess**2 / (2 * (columns**2).mean(axis=1) + 1e-30)).max(), rel=1e-4
    )
    new = report.insertion.neuron
    both = cr.Network(
        *(np.append(getattr(NET, key), getattr(new, key)) for key in ("inner", "bias", "outer"))
    )
    assert report.objective - objective(both, X, Y, 1e-3) == pytest.approx(report.insertion.gain)


def test_dead_and_duplicate_neurons_with_two_inputs():
    inner = [[1, 0], [0, 0], [3, 0], [1, 1], [0, 1], [-1, 0], [2, 0]]
    net = cr.Network(inner, [0.1, 0, 0.3, -2, 0, -0.1, 0.2], [1, 1, -1, 1, 0, 1, 1])
    report = cr.audit(net, square(3), np.ones(9), 1e-2)
    assert (report.dead, report.duplicates) == ((1, 3, 4), ((0, 2, 6),))


@pytest.mark.slow
def test_theorem_4_for_a_concave_penalty():
    result = cr.fit(*five_points(), 1e-2, penalty="mixed_log", gamma=2)
    assert cr.audit(result, *five_points()).local.holds
    net, options = result.network, {"penalty": "mixed_log", "gamma": 2}
    shrunk = cr.audit(cr.Network(net.inner, net.bias, 0.9 * net.outer), *five_points(), 1e-2, **options)
    assert "the outer weights are not stationary" in shrunk.local.failures
    empty = cr.audit(cr.Network([], [], []), *five_points(), 1e-2, **options)
    assert empty.local.failures == ("the dual variable is not strictly below alpha",)
    assert shrunk.verdict == empty.verdict == "better point found"


@pytest.mark.slow
@pytest.mark.parametrize("case", ["plain", "weighted", "two outputs", "two inputs"])
def test_an_mlp_regressor(case):
    x = square(4) if case == "two inputs" else X
    y = {"two outputs": np.column_stack([Y, X**2]), "two inputs": np.abs(square(4)).sum(axis=1)}.get(case, Y)
    weights = {"sample_weight": 1.0 + np.arange(30) % 3} if case == "weighted" else {}
    model = MLPRegressor(hidden_layer_sizes=(8,), solver="lbfgs", alpha=0.05, max_iter=60, random_state=0)
    report = cr.audit(trained(model, x, y, **weights), x, y, tol=1e-4, **weights)
    assert report.own_objective == pytest.approx(model.loss_, rel=1e-9)
    assert report.lower_bound < report.objective < report.own_objective * y[0].size
    assert "biases not penalised" in report.problem
    np.testing.assert_allclose(report.network(x), model.predict(np.reshape(x, (len(x), -1))))
    if case == "plain":
        brackets(report, one_shot.fit_optimum(X, Y, 0.05 / 30, penalize_bias=False))


def test_an_mlp_regressor_trained_in_batches():
    """With a step of almost 0 the weights do not move, so the model reports the loss of its final weights."""
    model = MLPRegressor(hidden_layer_sizes=(5,), alpha=1, batch_size=8, learning_rate_init=1e-12, max_iter=1)
    report = cr.audit(trained(model), X, Y)
    assert report.own_objective == pytest.approx(model.loss_, rel=1e-8)
    assert "4 batches" in report.notes[0]


def test_a_pwlf_fit():
    model = pwlf.PiecewiseLinFit(X, Y)
    squares = model.fit_with_breaks([-1, -0.3, 0.2, 1])
    report = cr.audit(model, X, Y, 1e-4)
    assert report.own_objective == pytest.approx(squares, rel=1e-9)
    brackets(report, one_shot.fit_optimum(X, Y, 1e-4, skip=True))
    knots = cr.audit((model.fit_breaks, model.predict(model.fit_breaks)), X, Y, 1e-4)
    assert knots.objective == pytest.approx(report.objective)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_lasso_on_a_fixed_grid(intercept):
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    nodes = np.column_stack([np.cos(angles), np.sin(angles)])
    features = np.maximum(np.outer(X, nodes[:, 0]) + nodes[:, 1], 0)
    model = trained(Lasso(alpha=1e-3, fit_intercept=intercept), features)
    own = np.mean((model.predict(features) - Y) ** 2) / 2 + 1e-3 * np.abs(model.coef_).sum()
    report = cr.audit(model, X, Y, nodes=nodes)
    assert (report.objective, report.own_objective) == pytest.approx((own, own), rel=1e-12)
    brackets(report, one_shot.fit_optimum(X, Y, 1e-3, intercept=intercept))
    assert intercept or cr.audit(model.coef_, X, Y, 1e-3, nodes=nodes).objective == report.objective


def state_dict(bias=0.3):
    return {
        "0.weight": NET.inner,
        "0.bias": NET.bias,
        "2.weight": NET.outer[None],
        "2.bias": np.array([bias]),
    }


@pytest.mark.parametrize(
    ("reduction", "factor"), [(None, 2), ("half_mean", 1), ("sum", 60), ("half_sum", 30)]
)
def test_weight_decay_takes_in_the_output_bias(reduction, factor):
    decay = 1e-2 * factor
    report = cr.audit(state_dict(), X, Y, weight_decay=decay, reduction=reduction)
    squares = sum(np.sum(part**2) for part in state_dict().values())
    assert report.own_objective == pytest.approx(
        factor * np.mean((NET(X) + 0.3 - Y) ** 2) / 2 + decay * squares / 2
    )
    (fitted, norm), bias = one_shot.network_values(X), cp.Variable()
    brackets(report, one_shot.solve(cp.sum_squares(fitted + bias - Y) / 60 + 1e-2 * (norm + bias**2 / 2)))
    assert "output bias under weight decay" in report.problem


def test_layers_that_were_declared_in_the_other_order():
    turned = dict(reversed(state_dict().items()))
    assert cr.audit(turned, X, Y, 1e-2, intercept=True).objective == pytest.approx(
        objective(NET, X, Y - 0.3, 1e-2)
    )


@pytest.mark.slow
def test_a_decayed_output_bias_with_two_outputs():
    state = state_dict() | {"2.weight": np.array([NET.outer, -NET.outer]), "2.bias": np.array([0.3, 0.1])}
    y = np.column_stack([Y, X**2])[::4]
    report = cr.audit(state, X[::4], y, weight_decay=0.02, tol=1e-4)
    least, most = report.suboptimality
    assert 0 < most - least < 1e-4
    assert (
        cr.fit(X[::4], y, 0.02, intercept=True).objective
        < report.lower_bound
        < cr.fit(X[::4], y, 0.02).objective
    )


class Tensor(np.ndarray):
    """A stand-in that has the part of PyTorch's interface that an audit uses."""

    detach = cpu = double = lambda self: self
    new_tensor = staticmethod(lambda data: data)
    element_size = staticmethod(lambda: 8)

    def numpy(self):
        return np.asarray(self)


class Module:
    def __init__(self, activation, *layers, whole=False):
        self.whole = whole
        self.activation, self.layers = activation, [type(name, (), {"children": tuple})() for name in layers]

    def named_modules(self):
        return enumerate([self, *self.layers])

    def state_dict(self):
        return {key: np.array(value).view(Tensor) for key, value in state_dict().items()}

    def __call__(self, inputs):
        if self.whole:
            return self.activation(inputs)
        return self.activation(inputs @ NET.inner.T + NET.bias) @ NET.outer[:, None] + 0.3


def test_a_module_is_run_on_the_data():
    report = cr.audit(
        Module(lambda t: np.maximum(t, 0), "Linear", "ReLU", "Linear"), X, Y, 1e-2, intercept=True
    )
    assert report.objective == pytest.approx(objective(NET, X, Y - 0.3, 1e-2))


@pytest.mark.parametrize("leak", [0.2, -1])
def test_a_leak_in_a_modules_forward_is_found(leak):
    report = cr.audit(Module(lambda t: np.maximum(t, leak * t), "Linear", "Linear"), X, Y, weight_decay=0.02)
    assert (report.settings.activation.leak, "AdamW" in report.notes[0]) == (leak, True)
    assert report.suboptimality[0] == pytest.approx(report.gap, abs=1e-6)


def test_cross_entropy_with_a_decayed_output_bias():
    labels = np.where(np.abs(X) > 0.4, 1.0, -1.0)
    report = cr.audit(state_dict(), X, labels, weight_decay=0.01, loss="logistic", tol=1e-5)
    squares = sum(np.sum(part**2) for part in state_dict().values())
    assert report.own_objective == pytest.approx(
        np.logaddexp(0, -labels * (NET(X) + 0.3)).mean() + 0.01 * squares / 2
    )
    (fitted, norm), bias = one_shot.network_values(X), cp.Variable()
    brackets(
        report,
        one_shot.solve(
            cp.mean(cp.logistic(-cp.multiply(labels, fitted + bias))) + 0.01 * (norm + bias**2 / 2)
        ),
    )


def test_a_logistic_regression_is_no_lasso():
    with pytest.raises(cr.InputError, match="LogisticRegression is no lasso"):
        cr.audit(trained(LogisticRegression(), X, X > 0), X, X > 0, nodes=[[1, 0]])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda: trained(MLPRegressor(hidden_layer_sizes=(3, 3), max_iter=1)), {}, "2 hidden layers"),
        (lambda: trained(MLPRegressor(activation="tanh", max_iter=1)), {}, "activation tanh"),
        (lambda: trained(MLPClassifier(max_iter=1), X, X > 0), {}, "does not know"),
        (lambda: trained(SGDRegressor(l1_ratio=1)), {"nodes": [[1, 0]]}, "SGDRegressor is no lasso"),
        (
            lambda: trained(SGDRegressor(penalty="l1", loss="huber")),
            {"nodes": [[1, 0]]},
            "SGDRegressor is no lasso",
        ),
        (lambda: Module(lambda t: (t, t), "Linear", "Linear", whole=True), {"alpha": 1}, "returns a tuple"),
        (lambda: NET, {"n_kinks": 0}, "1 kinks within the data"),
        (lambda: NET, {"n_kinks": 2, "alpha": 1}, "alpha has no part"),
        (lambda: NET, {"alpha": 1, "shape": "increasing"}, "misses the shape"),
        (lambda: NET, {"alpha": 1, "activation": "leaky"}, "has the relu activation"),
        (lambda: MLPRegressor(), {}, "not been fitted"),
        (lambda: pwlf.PiecewiseLinFit(X, Y), {}, "not been fitted"),
        (lambda: trained(Lasso()), {}, "needs nodes"),
        (lambda: trained(ElasticNet()), {"nodes": [[1, 0]]}, "no lasso"),
        (lambda: Module(np.tanh, "Linear", "Tanh", "Linear"), {"alpha": 1}, "Tanh layer"),
        (lambda: Module(np.tanh, "Linear", "Linear"), {"alpha": 1}, "another activation"),
        (lambda: state_dict() | {"4.weight": [[1]]}, {"alpha": 1}, "3 layer"),
        (lambda: {"W": 1}, {"alpha": 1}, "name them inner"),
        (lambda: 3.0, {"alpha": 1}, "cannot audit this float"),
        (lambda: cr.Network([[1, 1]], [0], [1]), {"alpha": 1}, "1 input"),
        (lambda: NET, {}, "give alpha"),
        (lambda: NET, {"alpha": 1, "weight_decay": 1}, "one of them"),
        (lambda: NET, {"alpha": 1, "reduction": "sum"}, "goes with weight_decay"),
        (lambda: NET, {"alpha": 1, "penalty": "log"}, "needs the gamma"),
    ],
)
def test_what_cannot_be_audited_is_named(model, options, message):
    with pytest.raises(cr.InputError, match=message):
        cr.audit(model(), X, Y, **options)


def test_an_affine_term_that_is_not_free_is_paid_for():
    net = cr.Network(NET.inner, NET.bias, NET.outer, intercept=0.3)
    free, paid = cr.audit(net, X, Y, 1e-2), cr.audit(net, X, Y, 1e-2, intercept=False)
    assert paid.objective - free.objective == pytest.approx(0.3e-2)
    assert "paid for" in paid.notes[0]


def test_a_standardised_result_audits_as_optimal():
    result = plain_fit(1900 + 50 * X, 100 * Y, standardize=True)
    result.save("result.json", data=False)
    report = cr.audit("result.json", 1900 + 50 * X, 100 * Y)
    assert (report.verdict, report.notes) == ("within tolerance", ())
    assert report.objective == pytest.approx(result.objective)


def test_a_result_brings_its_weights():
    assert cr.audit(plain_fit(X, Y, sample_weight=1 + X**2), X, Y).verdict == "within tolerance"


def test_a_decayed_output_bias_is_searched_without_proofs_too():
    state = {"0.weight": [[1, 0]], "0.bias": [0], "1.weight": [[0.8]], "1.bias": [1e-6]}
    report = cr.audit(state, square(4), np.maximum(square(4)[:, 0], 0), weight_decay=2e-3, proof_budget=1)
    assert report.best_objective < 1e-3 < report.objective / 3


def write_models():
    arrays, table = (
        {"inner": NET.inner, "bias": NET.bias, "outer": NET.outer},
        np.column_stack([NET.nodes, NET.outer]),
    )
    np.savez("m.npz", **arrays)
    np.savez_compressed("state.npz", **{key: value for key, value in state_dict().items() if key != "2.bias"})
    np.save("m.npy", table)
    savemat("m.mat", arrays | {"inner": NET.inner.T})
    savemat("packed.mat", arrays, do_compression=True)
    np.savetxt("m.csv", table, delimiter=",", header="inner_1,bias,outer", comments="")
    np.savetxt("turned.csv", table[:, ::-1], delimiter=";", header="Outer;Bias;Inner", comments="")
    np.savetxt("bare.csv", table, delimiter=",")
    return ["m.npz", "state.npz", "m.npy", "m.mat", "packed.mat", "m.csv", "turned.csv", "bare.csv"]


@pytest.mark.slow
def test_every_kind_of_file_gives_the_same_network():
    for name in write_models():
        assert cr.audit(name, X, Y, 1e-2).objective == pytest.approx(objective(NET, X, Y, 1e-2), rel=1e-12)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_no_pickle_is_read():
    np.savez("objects.npz", inner=np.array([Trap()]), bias=[0], outer=[1])
    for name in ("m.pt", "m.pkl", "m.npz", "m.npy", "m.mat", "m.csv"):
        Path(name).write_bytes(pickle.dumps(Trap()))
    for name in ("objects.npz", *map(str, Path().glob("m.*"))):
        with pytest.raises(cr.InputError):
            cr.audit(name, X, Y, 1e-2)
    assert not Path("ran").exists()


@pytest.mark.slow
def test_a_truncated_model_file_is_refused():
    for name in write_models()[:5]:
        content = Path(name).read_bytes()
        for end in range(0, len(content) - 8, 170 if "mat" in name else 29):
            Path(name).write_bytes(content[:end])
            with pytest.raises(cr.InputError):
                cr.audit(name, X, Y, 1e-2)


def test_a_mat_file_that_crashes_scipys_reader_is_refused():
    write_models()
    content = bytearray(Path("m.mat").read_bytes())
    # This byte gives the data type of the matrix, and 200 is no valid type.
    content[content.index(NET.inner.tobytes()) - 7] = 200
    Path("m.mat").write_bytes(content)
    with pytest.raises(cr.InputError, match="cannot be read"):
        cr.audit("m.mat", X, Y, 1e-2)


def test_the_audit_command(capsys):
    write_models()
    np.savetxt("xy.csv", np.column_stack([X, Y]), delimiter=",")
    assert main(["audit", "m.csv", "xy.csv", "--weight-decay", "0.02", "--json"]) == 1
    summary = json.loads(capsys.readouterr().out)
    assert summary["objective"] == pytest.approx(objective(NET, X, Y, 1e-2))
    np.savez("better.npz", **summary["better"])
    assert main(["audit", "better.npz", "xy.csv", "--alpha", "0.01"]) == 0
    assert "verdict    within tolerance" in capsys.readouterr().out
    assert main(["audit", "m.csv", "xy.csv"]) == 2
