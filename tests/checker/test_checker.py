import ast
import functools
import itertools
import json
import math
import re
import shutil
import subprocess
import sys
import warnings
from decimal import Context
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from kinds import CONVEX, LABELS, OTHERS, PLANE, TWO, X, Y, saved, verify

import cvxrelu as cr
from cvxrelu import checker
from cvxrelu.checker import exact
from cvxrelu.checker.curved_peak import squared_curved_peak
from cvxrelu.checker.peak import squared_peak
from cvxrelu.cli import main
from cvxrelu.core.document import encode
from enumeration import enumerated
from problems import covered, plain_fit, read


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


@pytest.mark.parametrize(
    ("inputs", "degree", "outputs", "penalize_bias"),
    [(1, 1, 3, True), (1, 1, 2, False), (1, 2, 1, True), (1, 2, 3, True), (1, 2, 2, False), (2, 1, 3, False)],
)
def test_the_curved_peak_against_a_dense_search(inputs, degree, outputs, penalize_bias):
    rng, angles = np.random.default_rng(outputs), np.linspace(0, 2 * np.pi, 4001)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for leak in [Fraction(0), Fraction(-1, 3) * (degree == 1)] * 5:
        x = np.column_stack([np.sort(rng.choice(9, 5, replace=False)) - 4, rng.integers(-3, 4, 5)])[
            :, :inputs
        ]
        points, dual = np.column_stack([x, np.ones(5, dtype=int)]), rng.integers(-9, 10, (5, outputs))
        nodes = circle
        if not penalize_bias:
            # A multiple of the residual is orthogonal to the free terms, and is made of integers.
            free = points[:, -degree:]
            dual = (dual - free @ np.linalg.lstsq(free, dual)[0]) * np.linalg.det(free.T @ free)
            dual, kinks = dual.round().astype(int), np.linspace(-9, 9, 18_001)
            nodes = np.vstack(
                [np.column_stack([circle, -circle @ z]) for z in x]
                if inputs == 2
                else [np.column_stack([0 * kinks + side, kinks]) for side in (1, -1)]
            )
        t = nodes @ points.T
        found = np.linalg.norm(np.maximum(t, float(leak) * t) ** degree @ dual, axis=1).max()
        square = squared_curved_peak(
            list(map(tuple, points.tolist())), dual.T.tolist(), penalize_bias, leak, degree
        )
        assert found * (1 - 1e-12) <= math.sqrt(square) <= found * (1 + 2e-3)


@pytest.mark.parametrize("name", ["exp", "ln"])
def test_the_enclosures_hold_the_true_value_closely(name):
    rng, context = np.random.default_rng(0), Context(prec=150)
    for _ in range(200):
        x = Fraction(rng.choice([-1, 1]) * 10 ** rng.uniform(-30, 2.8)) / 3
        x = x if name == "exp" else abs(x + int(rng.integers(2)))
        true = Fraction(getattr(context, name)(context.divide(x.numerator, x.denominator)))
        low, high = (getattr(exact, name)(x, up) for up in (False, True))
        assert low < true < high < low + abs(true) / 10**16


@pytest.mark.parametrize("kind", CONVEX)
def test_a_true_file_is_proved(kind):
    content = saved(kind)
    proof = verify(content)
    assert proof.lower_bound >= content["certificate"]["lower_bound"]
    assert proof.objective == pytest.approx(content["objective"], rel=1e-12)
    assert proof.gap < 1e-6
    assert str(proof).startswith("proved: the gap is at most")


@pytest.mark.parametrize("kind", CONVEX)
def test_a_raised_bound_and_a_lowered_objective_are_rejected(kind):
    content = saved(kind)
    content["certificate"]["lower_bound"] = max(content["objective"], verify(content).lower_bound) * (
        1 + 1e-12
    )
    with pytest.raises(cr.ProofError, match="below the claimed"):
        verify(content)
    content = saved(kind)
    # Only least squares and the least norms are saved rounded up.
    settings = content["settings"]
    is_rounded_up = settings.get("loss", "squared") == "squared" and content["certificate"]["masses"] is None
    content["objective"] *= 1 - (1e-12 if is_rounded_up else 1e-7)
    with pytest.raises(cr.ProofError, match="above the claimed"):
        verify(content)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in CONVEX if "margin" not in kind])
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
        ("fit", {"certificate lower_bound": 0, "certificate dual": [0] * 5}, "status is optimal"),
        ("logistic", {"settings alpha": 0.005}, "below the claimed"),
        ("poisson", {"data targets": [4, 0, 1, 2, -7]}, "count is negative"),
        ("softmax", {"data targets": [[1, 1, -1]] * 5}, "single 1"),
        ("convex", {"certificate masses": None}, "below the claimed"),
        ("convex", {"settings shape": None}, "below the claimed"),
        ("outputs", {"certificate dual": [[1, 0]] * 5}, "below the claimed"),
        ("margin", {"data targets": [1, -1, 1, 1, -1]}, "misses the margins"),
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
        ("additive", {"settings interactions": [[0, 1]]}, "below the claimed"),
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


def test_a_large_gap_floor_excuses_no_gap():
    content = saved("fit") | {"status": "stalled"}
    content["certificate"] |= {"gap_floor": 1, "lower_bound": 0, "dual": [0] * 5}
    with pytest.raises(cr.ProofError, match="shown as 0"):
        verify(content)


@pytest.mark.parametrize("size", [1e3, 1e18, 1e90])
@pytest.mark.parametrize("way", ["constant", "repeated column", "tiny weight"])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_no_number_in_a_file_widens_its_tolerance(loss, way, size):
    x, y, options = X, Y, {"penalize_bias": False}
    if way == "repeated column":
        x, options = np.column_stack([X, X]), {"skip": True, "interactions": 1}
    cr.fit(x, y, 1e-2, loss=loss, **options).save("fit.json")
    content = json.loads(Path("fit.json").read_text()) | {"objective": 1.0}
    content["solution"] |= {"inner": [], "bias": [], "outer": [], "intercept": 0.0}
    if way == "constant":
        content["solution"] |= {"inner": [[0.0]], "bias": [1.0], "outer": [-size], "intercept": size}
    elif way == "repeated column":
        content["solution"]["slope"] = [size, -size]
    else:
        for key, value in {"inputs": [0.0], "targets": size, "weights": size**-3}.items():
            content["data"][key].append(value)
        content["certificate"]["dual"].append(0.0)
        content["data"]["weights"][0] -= size**-3
        content["certificate"]["lower_bound"] = 0
    with pytest.raises(cr.ProofError, match="status is optimal, but the gap that can be proved is"):
        verify(content)


def test_a_loose_tolerance_leads_the_proof_with_the_real_gap():
    content = saved("biases") | {"objective": 10.0}
    content["solution"]["outer"] = [0.0] * len(content["solution"]["outer"])
    content["settings"]["tol"] = 1.0
    proof = verify(content)
    assert proof.gap > 0.9
    assert re.fullmatch(
        r"proved: the gap is at most 0\.9\d+, within the tolerance 1\.0", str(proof).split("\n")[0]
    )


def test_a_large_epsilon_makes_no_interpolant():
    content = saved("no skip")
    content["solution"]["outer"] = [0.0] * len(content["solution"]["outer"])
    content["certificate"]["epsilon"] = 100.0
    with pytest.raises(cr.ProofError, match=r"misses the data by .* more than the tolerance"):
        verify(content)
    first_line = str(verify(content | {"status": "stalled"})).split("\n")[0]
    assert float(re.search(r"misses the data by at most (\S+)", first_line)[1]) >= max(
        content["data"]["targets"]
    )


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
@pytest.mark.parametrize("offset", [0, 3])
def test_an_objective_that_is_rounding_noise_is_optimal_and_says_so(offset, loss):
    cr.fit(X + offset, 0.3 * X + 0.1, 0.01, loss=loss, skip=True).save("line.json")
    assert "counts as rounding noise" in str(cr.verify("line.json")).split("\n")[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (OTHERS["concave"], "the status is locally_optimal"),
        (lambda: cr.interpolate(np.outer(X, [0.6, 0.8]), Y), "collinear up to rounding"),
        (OTHERS["broken line"], "no other line is below .* rests on a search"),
        (lambda: cr.fit(np.eye(3), [1, 2, 3], 0.01), "sees 3 inputs"),
        (lambda: cr.fit(PLANE, TWO[:4], 0.1), "several outputs and penalised biases"),
    ],
)
def test_a_partial_proof_names_what_was_not_checked(make, message):
    (result := make()).save("other.json")
    with pytest.raises(cr.CannotCheckError, match=f"NOT CHECKED: that .*{message}") as caught:
        cr.verify("other.json")
    assert caught.value.proof.objective == pytest.approx(result.objective, rel=1e-12)
    assert str(caught.value.proof).startswith("partly proved")
    with pytest.raises(cr.ProofError, match=r"rejected: .* above the claimed"):
        verify(json.loads(Path("other.json").read_text()) | {"objective": result.objective * 0.999})


@pytest.mark.parametrize("penalty", cr.penalties.NAMES[1:])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_concave_fit_has_the_bound_of_its_dual_vector(loss, penalty):
    result = cr.fit(X, Y if loss == "squared" else LABELS, 0.05, loss=loss, penalty=penalty, gamma=0.02)
    proof = checker.check(checker.reading.parse(encode(result)))
    assert proof.objective == pytest.approx(result.objective, rel=1e-12)
    assert 0 < proof.lower_bound <= proof.objective
    assert proof.lower_bound >= result.lower_bound or any(
        "rests on a search" in each for each in proof.unchecked
    )


def test_a_concave_bound_above_its_dual_vector_rests_on_a_search():
    content = saved("concave") | {"status": "optimal"}
    content["certificate"]["lower_bound"] = content["objective"] * (1 - 1e-8)
    with pytest.raises(cr.CannotCheckError, match=r"(?s)rests on a search.*status is optimal") as caught:
        verify(content)
    assert 0 < caught.value.proof.lower_bound < 0.99 * content["objective"]
    content["objective"] = content["certificate"]["lower_bound"] = 2 * content["objective"]
    with pytest.raises(cr.ProofError, match="rejected: a network of the file is below the claimed bound"):
        verify(content)


@pytest.mark.parametrize(
    ("kind", "part"),
    [(kind, "settings") for kind in ("fit", "margin", "broken line", "audit")]
    + [("fit", part) for part in ("data", "scaling", "solution", "settings activation")]
    + [("convex", "settings shape")],
)
def test_an_unknown_key_cannot_be_checked_unless_it_is_null_or_false(kind, part):
    for value in (None, False, True, 0, 1.5, [], "x"):
        content = saved(kind)
        functools.reduce(dict.get, part.split(), content)["novelty"] = value
        if value is None or value is False:
            checker.check(checker.reading.parse(json.dumps(content).encode()))
        else:
            with pytest.raises(cr.CannotCheckError, match=r"cannot be checked: .*novelty"):
                verify(content)


def test_a_problem_past_a_limit_is_refused_before_its_search(monkeypatch):
    monkeypatch.setattr(checker.duality, "MAX_POINTS", 3)
    monkeypatch.setattr(checker.duality, "squared_peak", None)
    with pytest.raises(cr.CannotCheckError, match="limit is 3 distinct points"):
        verify(saved("leaky"))


@pytest.mark.parametrize(
    "make", [CONVEX["weighted"], CONVEX["interpolation"], lambda: plain_fit([0, 1], np.eye(2))]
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
    assert "no network is below 0.29184511" in capsys.readouterr().out
    assert main(["fit", "data/nile.csv", "--alpha", "1e-3", "--out", "small.json", "--model-only"]) == 0
    assert main(["predict", "small.json", "data/nile.csv"]) == 0
    capsys.readouterr()
    assert main(["verify", "small.json", "--json"]) == 3
    summary = json.loads(capsys.readouterr().out)
    assert (summary["proved"], summary["outcome"]) == (False, "cannot be checked")
    for kind, changes, code in [("broken line", {}, 3), ("fit", {"objective": 0}, 1)]:
        Path("other.json").write_text(json.dumps(saved(kind) | changes))
        assert main(["verify", "other.json"]) == main(["verify", "other.json", "--json"]) == code
    assert main(["verify", "data/nile.csv"]) == main(["verify", "absent.json"]) == 2
    capsys.readouterr()
    assert main(["verify", "absent.json", "--json"]) == 2
    assert json.loads(capsys.readouterr().out)["outcome"] == "unreadable"
    assert main(["fit", "data/nile.csv", "--model-only"]) == 2


def test_the_checker_stands_alone():
    folder = Path(checker.__file__).parent
    for source in folder.glob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                module = getattr(node, "module", None) or node.names[0].name
                assert module.split(".")[0] in sys.stdlib_module_names
    shutil.copytree(folder, "checker")
    plain_fit(*read("engel"), standardize=True).save("engel.json")
    Path("false.json").write_text(json.dumps(saved("fit") | {"objective": 0}))
    Path("line.json").write_text(json.dumps(saved("broken line")))
    assert not any(".md" in source.read_text() for source in folder.glob("*.py"))
    codes = [
        subprocess.run(
            [sys.executable, "-S", "-m", "checker", name], capture_output=True, check=False
        ).returncode
        for name in ("engel.json", "false.json", "data/engel.csv", "line.json")
    ]
    assert codes == [0, 1, 2, 3]


def paths(content, path=()):
    yield path
    if isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(min(len(content), 1)):
            yield from paths(content[key], (*path, key))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "reader"),
    [
        *itertools.product(["weighted", "interpolation", "additive"], [cr.verify, cr.load]),
        *(
            pytest.param(kind, cr.verify, marks=pytest.mark.slow)
            for kind in ("softmax", "rising", "concave audit")
        ),
    ],
)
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
    assert refused > 300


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


def test_a_free_constant_is_never_charged_to_the_audited_network():
    content = saved("audit with decay")
    content["settings"]["intercept"] = True
    with pytest.raises(cr.ProofError, match=r"rejected: .* both free and"):
        verify(content)


def test_a_negative_tolerance_finds_no_better_point():
    content = saved("audit")
    content |= {"reference": content["audited"], "best_objective": content["objective"]}
    content["settings"]["tol"] = -1
    with pytest.raises(cr.ProofError, match="rejected: the tolerance is negative"):
        verify(content)


def test_a_note_of_collinear_inputs_counts_only_if_they_are():
    content = saved("additive")
    content["certificate"] |= {"dual": [0] * 5, "basis": "collinear"}
    with pytest.raises(cr.ProofError, match="rejected: the certificate proves a bound of 0"):
        verify(content)
    inputs = np.column_stack([X, X**2, 0.3 * X - 0.7 * X**2 + 5])
    cr.fit(inputs, Y, 0.01, skip=True, interactions=1).save("collinear.json")
    with pytest.raises(cr.CannotCheckError, match="collinear up to rounding"):
        cr.verify("collinear.json")


def test_a_miss_of_the_data_saves_nothing_below_the_bound():
    # The line y = x has norm 0 and misses by 5e-7, but every interpolant has a norm above 500.
    x, y = [0, 2**-30, 1], [0, 2**-21, 1]
    cr.audit(cr.interpolate(x, y), x, y).save("audit.json")
    content = json.loads(Path("audit.json").read_text())
    content["reference"] |= {"inner": [], "bias": [], "outer": [], "slope": [1], "intercept": 0}
    content |= {"verdict": "better point found", "best_objective": 0}
    with pytest.raises(cr.ProofError, match="not better by more than the tolerance"):
        verify(content)
    assert "exactly may save less" in str(verify(content | {"certificates": [], "lower_bound": 0}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_is_read(encoding):
    Path("edited.json").write_text(json.dumps(saved("audit"), indent=2), encoding, newline="\r\n")
    assert cr.verify("edited.json") == verify(saved("audit"))


def test_a_repeated_key_is_refused():
    Path("twice.json").write_text(json.dumps(saved("fit"))[:-1] + ', "objective": 1}')
    with pytest.raises(cr.InputError, match="twice"):
        cr.verify("twice.json")


def test_the_suites_hook_captures_every_result_for_the_checker(verified_results):
    x, y = [-1, 0, 1, 2], [1, 0, 1, 1]
    results = [cr.fit(x, y, 0.01), cr.fit(np.column_stack([x, y]), x, 0.1), cr.interpolate(x, y)]
    assert verified_results == results
    assert all(map(covered, results))


def test_a_bound_beyond_the_checker_does_not_read_like_a_refutation(capsys):
    result = cr.fit(X, Y, 0.01, penalty="log", gamma=10, skip=True)
    assert (result.certificate.method, result.status) == ("dynamic program", "locally_optimal")
    result.save("concave.json")
    assert main(["verify", "concave.json"]) == 3
    first, *others = capsys.readouterr().out.splitlines()
    assert first == (
        "partly proved: the objective is confirmed; nothing was found false, but the checker cannot recheck "
        "the file's global bound, or what else is marked below"
    )
    assert "the dual vector alone proves a weaker bound" in others[2]
    assert "NOT CHECKED: that the status is locally_optimal" in others[-1]


def test_a_concave_bound_is_called_confirmed_if_the_dual_vector_proves_it():
    content = saved("concave")
    content["certificate"]["lower_bound"] = 1e-9
    with pytest.raises(cr.CannotCheckError, match=r"and the global bound are confirmed; .* what is marked"):
        verify(content)


def test_kinks_that_are_only_the_best_found_are_not_called_proved():
    content = saved("broken line") | {"status": "best_found"}
    with pytest.raises(cr.CannotCheckError, match=r"global bound; the file does not claim that these kinks"):
        verify(content)
    content["certificate"]["lower_bound"] = 0.0
    assert str(verify(content)).splitlines()[0] == (
        "only the objective is confirmed; the file does not claim that these kinks are the best"
    )
