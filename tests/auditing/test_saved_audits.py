"""An audit as a file, and the exact proof of it."""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

import cvxrelu as cr
from cvxrelu import checker
from cvxrelu.cli import main
from interface import SAVED

X = np.linspace(-1, 1, 16)
Y = np.abs(X - 0.2) + 0.2 * np.sin(5 * X) + 0.5
NET = cr.Network([1.0, -2.0, 0.5], [-0.2, 0.4, 1.0], [0.9, 0.5, 0.4])
SHIFTED = cr.Network(NET.inner, NET.bias, NET.outer, slope=0.1, intercept=-0.3)
STATE = {"0.weight": NET.inner, "0.bias": NET.bias, "2.weight": NET.outer[None], "2.bias": [0.3]}


def proof_of(report):
    report.save("audit.json")
    return checker.check(checker.read("audit.json"))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (NET, {"alpha": 0.01}),
        (NET, {"alpha": 0.01, "standardize": True, "sample_weight": np.arange(16) % 3}),
        (NET, {"alpha": 0.01, "loss": "absolute", "shape": "convex"}),
        (SHIFTED, {"alpha": 0.01, "skip": False, "intercept": False}),
        (STATE, {"weight_decay": 0.02}),
        *((NET, {"alpha": 0.01, "penalty": name, "gamma": 0.5}) for name in cr.penalties.NAMES[1:]),
    ],
)
def test_the_proof_has_the_interval_of_the_report(model, options):
    report = cr.audit(model, X, Y, **options)
    proof, (least, most) = proof_of(report), report.suboptimality
    assert proof.least_saving == pytest.approx(least, abs=1e-9)
    if "penalty" not in options:
        assert (proof.gap, proof.unchecked) == (pytest.approx(most, abs=1e-6), ())
    assert " at least " in str(proof).split("\n")[0]


def test_the_file_holds_the_audited_weights_as_they_are():
    cr.audit(SHIFTED, X, Y, 0.01).save("audit.json")
    content = json.loads(Path("audit.json").read_text())
    for name in ("inner", "bias", "outer", "slope", "intercept"):
        assert content["audited"][name] == getattr(SHIFTED, name).tolist()
    assert content["data"]["targets"] == Y.tolist()
    with pytest.raises(cr.InputError, match="not a saved result"):
        cr.load("audit.json")


@pytest.mark.parametrize(
    "make",
    [lambda: cr.fit(X, Y, 0.01), lambda: cr.interpolate(X, Y, skip=False, standardize=True)],
)
def test_an_optimal_network_is_proved_to_be(make):
    report = cr.audit(make(), X, Y)
    assert (report.verdict, proof_of(report).gap <= 1e-6) == ("within tolerance", True)


def test_a_network_that_misses_the_data_beats_no_interpolant():
    cr.audit(cr.interpolate(X, Y), X, Y).save("audit.json")
    content = json.loads(Path("audit.json").read_text())
    content["reference"] |= {"inner": [], "bias": [], "outer": []}
    Path("audit.json").write_text(json.dumps(content))
    assert cr.verify("audit.json").least_saving == 0
    Path("audit.json").write_text(json.dumps(content | {"verdict": "better point found"}))
    with pytest.raises(cr.ProofError, match=r"rejected: .*misses the data"):
        cr.verify("audit.json")


def test_without_a_dual_only_the_least_saving_is_proved():
    plane = np.random.default_rng(0).normal(size=(5, 3))
    for report in (
        cr.audit(NET, X, Y, n_kinks=1),
        cr.audit(cr.Network([[1, 1, 1]], [0], [1]), plane, plane[:, 0], 0.1, tol=1e-2),
    ):
        report.save("audit.json")
        with pytest.raises(cr.CannotCheckError, match="NOT CHECKED: that no") as caught:
            cr.verify("audit.json")
        assert caught.value.proof.least_saving == pytest.approx(report.suboptimality[0])
        assert "at most" not in str(caught.value.proof).split("\n")[0]


def test_a_penalty_that_borrows_a_name_is_not_proved_under_it():
    class Own(cr.penalties.Log):
        pass

    cr.audit(NET, X, Y, 0.01, penalty=Own(2.0)).save("audit.json")
    with pytest.raises(cr.CannotCheckError, match="does not hold its formula"):
        cr.verify("audit.json")


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("objective", lambda old: old * 1.001, "below the claimed"),
        ("objective", lambda old: old * 0.999, "above the claimed"),
        ("best_objective", lambda old: old * 0.999, "above the claimed"),
        ("lower_bound", lambda old: old * 1.001, "below the claimed"),
        ("verdict", lambda _: "within tolerance", "can be saved"),
        ("reference", lambda old: old | {"intercept": 0.1}, "not free"),
    ],
)
def test_a_false_audit_is_rejected(key, change, message):
    content = json.loads((SAVED / "audit_v1.json").read_text())
    Path("audit.json").write_text(json.dumps(content | {key: change(content[key])}))
    with pytest.raises(cr.ProofError, match=f"rejected: .*{message}"):
        cr.verify("audit.json")


def test_the_saved_sample_is_proved():
    assert str(cr.verify(SAVED / "audit_v1.json")).startswith("proved: at least 33% and at most 33.1%")


def test_the_command_saves_an_audit(capsys):
    np.savetxt("xy.csv", np.column_stack([X, Y]), delimiter=",")
    np.savez("net.npz", inner=NET.inner, bias=NET.bias, outer=NET.outer)
    assert main(["audit", "net.npz", "xy.csv", "--alpha", "0.01", "--out", "audit.json"]) == 1
    capsys.readouterr()
    assert main(["verify", "audit.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["least_saving"] > 0.1
    assert main(["audit", "net.npz", "xy.csv", "--alpha", "0.01", "--out", "absent/audit.json"]) == 2


@pytest.mark.parametrize(("inputs", "classes"), [(1, 2), pytest.param(2, 3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("converged", [True, False])
def test_a_classifier_is_verified_by_a_copy_of_the_checker_without_numpy(converged, inputs, classes):
    x = np.random.default_rng(0).uniform(-1, 1, (24, inputs))
    labels = np.digitize(np.abs(x).mean(axis=1), [0.5] if classes == 2 else [0.35, 0.6])
    model = MLPClassifier(
        (20,), solver="lbfgs", alpha=0.1, tol=1e-9, max_iter=3000 if converged else 2, random_state=0
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(x, labels)
    cr.audit(model, x, labels).save("audit.json")
    shutil.copytree(Path(checker.__file__).parent, "checker")
    # These flags hide every installed package and PYTHONPATH.
    python = [sys.executable, "-S", "-E"]
    assert subprocess.run([*python, "-c", "import numpy"], capture_output=True, check=False).returncode
    done = subprocess.run(
        [*python, "-m", "checker", "audit.json"], capture_output=True, text=True, check=True
    )
    proof = cr.verify("audit.json")
    assert done.stdout == f"{proof}\n"
    assert proof.gap - proof.least_saving < 1e-6
    assert proof.gap < 0.05 if converged else proof.least_saving > 0.3
