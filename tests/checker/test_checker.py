import ast
import copy
import functools
import itertools
import json
import math
import shutil
import subprocess
import sys
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu import checker
from cvxrelu.checker.peak import squared_peak
from cvxrelu.cli import main
from cvxrelu.experiments.problems import few_terms, five_points, six_points, square
from enumeration import enumerated
from problems import covered, read

TABLE = few_terms(12, 5)
MAKERS = {
    "fit": lambda: cr.fit(*five_points(), tol=1e-10),
    "weighted": lambda: cr.fit(
        *six_points(), 1e-3, skip=True, standardize=True, sample_weight=[1, 2, 3, 1, 2, 3], tol=1e-10
    ),
    "biases": lambda: cr.fit(*five_points(), penalize_bias=False, tol=1e-10),
    "plane": lambda: cr.fit(square(3), np.linalg.norm(square(3) - 0.1, axis=1), intercept=True),
    "interpolation": lambda: cr.interpolate(*six_points(), standardize=True),
    "huber": lambda: cr.fit(*five_points(), 1e-3, loss=cr.losses.Huber(0.05), skip=True, standardize=True),
    "absolute": lambda: cr.fit(*five_points(), 0.05, loss="absolute", activation="absolute"),
    "quantile": lambda: cr.fit(*five_points(), 0.02, loss=cr.losses.Quantile(0.3), intercept=True),
    "hinge": lambda: cr.fit([-2, -1, 0, 1, 3], [1, 0, 1, 1, 0], 0.05, loss="hinge", standardize=True),
    "leaky": lambda: cr.fit(
        square(3), np.linalg.norm(square(3) - 0.1, axis=1), activation=cr.activations.Leaky(0.2)
    ),
    "additive": lambda: cr.fit(*TABLE, 1e-2, interactions=1, skip=True, penalize_bias=False),
    "pairs": lambda: cr.fit(*TABLE, 1e-2, interactions=2),
    "no skip": lambda: cr.interpolate(*six_points(), skip=False),
}


@functools.cache
def _saved(kind):
    MAKERS[kind]().save("original.json")
    return json.loads(Path("original.json").read_text())


def saved(kind):
    return copy.deepcopy(_saved(kind))


def verify(content):
    Path("changed.json").write_text(json.dumps(content))
    return cr.verify("changed.json")


@pytest.mark.parametrize("penalize_bias", [True, False])
@pytest.mark.parametrize("inputs", [1, 2])
def test_the_exact_leaky_peak_against_enumeration(inputs, penalize_bias):
    rng = np.random.default_rng(inputs)
    for leak in [Fraction(-1), Fraction(-1, 3), Fraction(1, 4), Fraction(9, 10)] * 8:
        X = np.unique(rng.integers(-3, 4, (6, inputs)), axis=0)
        points, dual = np.column_stack([X, np.ones(len(X), dtype=int)]), rng.integers(-9, 10, len(X))
        dual[0] -= dual.sum() * (not penalize_bias)
        top, bottom = squared_peak(list(map(tuple, points.tolist())), dual.tolist(), penalize_bias, leak)
        assert math.sqrt(top / bottom) == pytest.approx(
            enumerated(points, dual, penalize_bias, float(leak)), abs=1e-9
        )


def brute_force_peak(points, dual, penalize_bias):
    """Return the maximum of |p|, by trying every node at which it can be attained.

    Such a node is the gradient of p for some subset of active points, projected on some of the points'
    planes, or it spans the intersection of such planes.
    """
    size = points.shape[1]
    metric = np.append(np.ones(size - 1), penalize_bias)
    gradients = np.array(list(itertools.product((0, 1), repeat=len(points)))) * dual @ points
    nodes = [gradients * penalize_bias]
    for count in range(1, size):
        for planes in itertools.combinations(points, count):
            basis = np.linalg.svd(np.array(planes))[2][count:]
            nodes += [
                basis,
                gradients @ basis.T @ np.linalg.pinv(basis * metric @ basis.T, 1e-12, True) @ basis,
            ]
    nodes = np.vstack(nodes)
    nodes = nodes[np.linalg.norm(nodes * metric, axis=1) > 1e-6 * np.linalg.norm(nodes, axis=1)]
    nodes = np.vstack([nodes, -nodes])
    return np.abs(np.maximum(nodes @ points.T, 0) @ dual / np.linalg.norm(nodes * metric, axis=1)).max()


@pytest.mark.parametrize("penalize_bias", [True, False])
@pytest.mark.parametrize("inputs", [1, 2])
def test_the_exact_peak_against_brute_force(inputs, penalize_bias):
    rng = np.random.default_rng(inputs)
    for _ in range(120):
        # Small integers put many points on one line.
        spread = rng.choice([2, 30])
        X = np.unique(rng.integers(-spread, spread + 1, (rng.integers(1, 7), inputs)), axis=0)
        points = np.column_stack([X, np.full(len(X), rng.choice([1, 4, 32]))])
        dual = rng.integers(-9 * rng.integers(2), 10, len(X))
        dual[0] -= dual.sum() * (not penalize_bias)
        top, bottom = squared_peak(list(map(tuple, points.tolist())), dual.tolist(), penalize_bias)
        assert math.sqrt(top / bottom) == pytest.approx(
            brute_force_peak(points, dual, penalize_bias), abs=1e-9
        )


@pytest.mark.parametrize("kind", MAKERS)
def test_a_true_file_is_proved(kind):
    content = saved(kind)
    proof = verify(content)
    assert proof.lower_bound == content["certificate"]["lower_bound"]
    rounding = 0 if content["settings"].get("loss", "squared") == "squared" else 1e-14
    assert content["objective"] <= proof.objective <= content["objective"] * (1 + rounding)
    assert proof.gap < 1e-6


@pytest.mark.parametrize("kind", MAKERS)
def test_a_raised_bound_and_a_lowered_objective_are_rejected(kind):
    content = saved(kind)
    content["certificate"]["lower_bound"] = content["objective"] * (1 + 1e-12)
    with pytest.raises(cr.ProofError, match="below the claimed"):
        verify(content)
    content = saved(kind)
    content["objective"] *= 1 - 1e-11
    with pytest.raises(cr.ProofError, match="above the claimed"):
        verify(content)


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize("factor", [0.99, 1.01])
@pytest.mark.parametrize(
    "place",
    ["data targets", "data inputs", "data weights", "solution outer", "solution bias", "scaling input_scale"],
)
def test_other_data_and_other_weights_are_rejected(kind, place, factor):
    content, (part, key) = saved(kind), place.split()
    values = np.array(content[part][key])
    values.flat[np.abs(values).argmax()] *= factor
    content[part][key] = values.tolist()
    with pytest.raises(cr.ProofError):
        verify(content)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("fit", {"settings alpha": 1e-4}, "below the claimed"),
        ("fit", {"settings alpha": 1e-2}, "above the claimed"),
        ("fit", {"settings alpha": -1.0}, "alpha is not positive"),
        ("fit", {"settings penalize_bias": False}, "below the claimed"),
        ("fit", {"solution intercept": 1e-30}, "not free"),
        ("fit", {"certificate dual": [0] * 5}, "below the claimed"),
        ("fit", {"certificate lower_bound": 0}, "status is optimal"),
        (
            "fit",
            {"certificate gap_floor": 1, "certificate lower_bound": 0, "settings tol": 0.5},
            "shown as 0",
        ),
        ("interpolation", {"data weights": [0.2] * 5 + [0]}, "scaling|weight 0"),
        ("no skip", {"data weights": [0.2] * 5 + [0]}, "weight 0"),
        ("fit", {"data weights": [], "certificate dual": []}, "weights"),
        ("fit", {"data weights": [0.3, 0.2, 0.2, 0.2, 0.1]}, "the claimed"),
        ("fit", {"settings standardize": True}, "scaling"),
        ("weighted", {"settings skip": False}, "not free"),
        ("weighted", {"settings standardize": False}, "scaling"),
        ("no skip", {"settings skip": True}, "below the claimed"),
        ("huber", {"settings delta": 0.001}, "below the claimed"),
        ("quantile", {"settings quantile": 0.05}, "the claimed"),
        ("additive", {"settings interactions": [[0, 1], [2, 3], [4]]}, "below the claimed"),
        ("pairs", {"settings interactions": [[0], [1], [2], [3], [4]]}, "no one group"),
        ("leaky", {"settings activation": {"name": "leaky", "leak": 0.1}}, "another activation"),
        ("interpolation", {"certificate epsilon": 0}, "misses the data"),
    ],
)
def test_a_changed_problem_is_rejected(kind, changes, message):
    content = saved(kind)
    for place, value in changes.items():
        part, key = place.split()
        content[part][key] = value
    with pytest.raises(cr.ProofError, match=message):
        verify(content)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cr.fit(*five_points(), penalty="log"), "the penalty 'log'"),
        (lambda: cr.fit([0, 1, 2], [1, 3, 0], loss="poisson"), "the loss 'poisson'"),
        (lambda: cr.fit(*five_points(), activation="squared"), "the activation 'squared'"),
        (lambda: cr.fit(*TABLE, interactions=1, shape={0: "convex"}), "a shape"),
        (lambda: cr.breakpoints(*five_points(), 1), "that no other kinks do better"),
        (lambda: cr.fit(*five_points(), shape="convex"), "a shape"),
        (lambda: cr.fit(np.eye(3), [1, 2, 3]), "3 inputs"),
        (lambda: cr.fit([0, 1], np.eye(2)), "several outputs"),
        (lambda: cr.interpolation.max_margin([0, 1, 2], [0, 1, 0]), "the task 'classify'"),
    ],
)
def test_what_is_not_covered_is_named_and_does_not_pass(make, message):
    make().save("other.json")
    with pytest.raises(cr.ProofError, match=f"cannot check {message}"):
        cr.verify("other.json")


@pytest.mark.parametrize(
    "make", [MAKERS["weighted"], MAKERS["interpolation"], lambda: cr.fit([0, 1], np.eye(2))]
)
def test_a_model_only_file_predicts_and_tells_nothing_of_the_rows(make):
    result = make()
    result.save("model.json", data=False)
    content, loaded = json.loads(Path("model.json").read_text()), cr.load("model.json")
    assert not any([*content["data"].values(), content["certificate"]["dual"], content["certificate"]["eta"]])
    assert loaded.network([0.3]).tolist() == result.network([0.3]).tolist()
    with pytest.raises(cr.ProofError, match="model-only"):
        cr.verify("model.json")


def test_the_command(capsys):
    assert main(["fit", "data/nile.csv", "--alpha", "1e-3", "--out", "nile.json"]) == 0
    assert main(["verify", "nile.json"]) == 0
    assert "no network of any width is below 0.291845113" in capsys.readouterr().out
    assert main(["fit", "data/nile.csv", "--alpha", "1e-3", "--out", "small.json", "--model-only"]) == 0
    assert main(["predict", "small.json", "data/nile.csv"]) == 0
    capsys.readouterr()
    assert main(["verify", "small.json", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["proved"] is False
    assert main(["verify", "data/nile.csv"]) == main(["verify", "absent.json"]) == 2
    assert main(["fit", "data/nile.csv", "--model-only"]) == 2


def test_the_checker_stands_alone():
    folder = Path(checker.__file__).parent
    for source in folder.glob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                module = getattr(node, "module", None) or node.names[0].name
                assert module.split(".")[0] in sys.stdlib_module_names
    shutil.copytree(folder, "checker")
    cr.fit(*read("engel"), standardize=True).save("engel.json")
    codes = [
        subprocess.run(
            [sys.executable, "-S", "-m", "checker", name], capture_output=True, check=False
        ).returncode
        for name in ("engel.json", "data/engel.csv")
    ]
    assert codes == [0, 2]


def paths(content, path=()):
    yield path
    if isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(min(len(content), 1)):
            yield from paths(content[key], (*path, key))


@pytest.mark.parametrize("reader", [cr.verify, cr.load])
@pytest.mark.parametrize("kind", ["weighted", "interpolation", "additive"])
def test_a_mistyped_entry_is_read_or_refused_but_never_crashes(kind, reader):
    refused = 0
    for *route, last in list(paths(saved(kind)))[1:]:
        for junk in (None, "x", True, [], [[1.0]], {}, -1, 1e308, 5e-324, 10**400, math.nan):
            content = saved(kind)
            functools.reduce(lambda part, key: part[key], route, content)[last] = junk
            Path("junk.json").write_text(json.dumps(content))
            try:
                reader("junk.json")
            except cr.CvxreluError as error:
                refused += len(str(error)) < 400
    assert refused > 400


@pytest.mark.parametrize("reader", [cr.verify, cr.load])
def test_truncated_nested_and_huge_files_are_refused(reader):
    text = json.dumps(saved("fit"))
    deep = [opening * 200_000 for opening in ("[", '{"a":')] + [
        text.replace('"dual": ', '"dual": ' + "[" * 5000)
    ]
    for content in [text[:end] for end in range(0, len(text), 37)] + deep + ["\0" * 1000, "1" * 10**6]:
        Path("bad.json").write_text(content)
        with pytest.raises(cr.InputError, match=r"bad\.json"):
            reader("bad.json")
    with Path("bad.json").open("wb") as file:
        # This makes a sparse file, which takes no room on the disk.
        file.truncate(1_500_000_000)
    with pytest.raises(cr.InputError, match="larger than"):
        reader("bad.json")
    Path("bad.json").unlink()


@pytest.mark.parametrize("status", ["optimal", "locally_optimal", "infeasible"])
def test_a_large_offset_of_y_excuses_no_status(status):
    x = np.linspace(-1, 1, 21)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cr.fit(x, 1.7e9 + 0.01 * np.abs(x), 1e-6, intercept=True, max_rounds=0).save("offset.json")
    content = json.loads(Path("offset.json").read_text()) | {"objective": 1e-4, "status": status}
    content["solution"] |= {"inner": [], "bias": [], "outer": [], "intercept": 1.7e9}
    with pytest.raises(cr.ProofError, match="status"):
        verify(content)


@pytest.mark.parametrize(("offset", "cancelling"), [(0, 1e16), (1e9, 0)])
def test_large_terms_excuse_no_claim_with_another_loss(offset, cancelling):
    y = np.array([3, 1, 2, 0, 1, 4, 3, 6]) + offset
    cr.fit(np.arange(8), y, 0.01, loss="absolute", penalize_bias=False, tol=1e-3).save("fit.json")
    content = json.loads(Path("fit.json").read_text())
    constant = {"inner": [[0.0]], "bias": [cancelling], "outer": [-1.0], "intercept": cancelling + offset}
    content["solution"] |= constant
    content["objective"] = content["certificate"]["lower_bound"] if cancelling else 2.5
    with pytest.raises(cr.ProofError, match="above the claimed" if cancelling else "status is optimal"):
        verify(content)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("place", ["settings loss", "settings activation", "solution activation"])
def test_only_an_old_file_may_leave_out_the_squared_loss_and_the_relu(place, version):
    content, (part, key) = saved("fit"), place.split()
    del content[part][key]
    assert verify(content | {"version": version}) == verify(saved("fit"))
    with pytest.raises(cr.InputError, match=f"{part}.{key}"):
        verify(content)


def test_a_repeated_key_is_refused():
    Path("twice.json").write_text(json.dumps(saved("fit"))[:-1] + ', "objective": 1}')
    with pytest.raises(cr.InputError, match="twice"):
        cr.verify("twice.json")


def test_the_suites_hook_captures_every_result_for_the_checker(verified_results):
    x, y = [-1, 0, 1, 2], [1, 0, 1, 1]
    results = [cr.fit(x, y, 0.01), cr.fit(np.column_stack([x, y]), x, 0.1), cr.interpolate(x, y)]
    assert verified_results == results
    assert all(map(covered, results))
