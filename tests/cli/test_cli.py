import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.cli import main, messages
from cvxrelu.cli.messages import json_text
from problems import read

CLEAN = "time,level\n0,1.5\n1,0\n2,2\n3,2.5\n"


@pytest.fixture
def run(capsys):
    def call(command):
        code = main(command.split())
        return code, *capsys.readouterr()

    return call


def test_fit_then_predict(run):
    code, out, _ = run("fit data/nile.csv --alpha 1e-3 --out nile.json --plot nile.png")
    lines = dict(line.split(maxsplit=1) for line in out.partition("\n\n")[0].splitlines())
    assert code == 0
    assert list(lines)[-6:] == ["width", "error", "objective", "bound", "gap", "status"]
    assert (lines["objective"], lines["status"]) == ("0.2918451131", "optimal")
    assert lines["units"].startswith("standardised")
    assert Path("nile.png").read_bytes().startswith(b"\x89PNG")

    x, _ = read("nile")
    expected = cr.load("nile.json").predict(x)
    assert expected == pytest.approx(cr.load("nile.json").network(x), rel=1e-12)
    table = np.loadtxt(run("predict nile.json data/nile.csv")[1].splitlines(), delimiter=",", skiprows=1)
    assert table.tolist() == np.column_stack([x, expected]).tolist()
    assert json.loads(run("predict nile.json data/nile.csv --json")[1])["predictions"] == expected.tolist()


def test_options_reach_the_solver(run):
    Path("in.csv").write_text("a,b,note\n0,1.5,x\n1,0,y\n2,2,z\n3,2.5,w\n")
    _, out, _ = run(
        "fit in.csv --x B --y 1 --alpha 0.01 --penalty log --gamma 2 --skip --no-standardize --json"
    )
    result = cr.fit([1.5, 0, 2, 2.5], [0, 1, 2, 3], 0.01, penalty="log", gamma=2, skip=True)
    expected = {key: getattr(result, key) for key in ("objective", "lower_bound", "gap", "status")}
    assert json.loads(out).items() >= {**expected, "width": result.network.width}.items()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n,,\n\n"),
        CLEAN.partition("\n")[2],
        CLEAN.replace("time,level", '"time; s","level, m"'),
        CLEAN.replace("level", "2020"),
    ],
)
def test_a_file_saved_another_way_gives_the_same_result(run, text):
    Path("clean.csv").write_text(CLEAN)
    Path("other.csv").write_bytes(text.encode())
    assert run("fit other.csv --json --alpha 0.1")[:2] == run("fit clean.csv --json --alpha 0.1")[:2]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", "", "is empty"),
        ("x,y\n", "", "no data"),
        ("x\n1\n", "", "a column for x and another for y"),
        ("x,y\n1,2\n\n2,abc\n", "", "line 4, column 'y': 'abc'"),
        (CLEAN, "--alpha 1 --select cv", "leave --alpha out"),
        (CLEAN, "--folds 3", "goes with --select cv"),
        ("x,y\n1,2,5\n", "", "line 2: more cells"),
        (CLEAN, "--x nope", "no column 'nope'; it has 'time', 'level'"),
        (CLEAN, "--x time --y time", "both x and y"),
        (CLEAN, "--alpha -1", "alpha must be"),
        (CLEAN, "--out in.csv", "also an input"),
        (CLEAN, "--out nowhere/fit.json", "cannot write"),
        (CLEAN, "--plot fit.xyz", "ending of fit.xyz"),
    ],
)
def test_bad_input_exits_2_with_one_line(run, text, options, message):
    Path("in.csv").write_text(text)
    code, out, err = run(f"fit in.csv {options}")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert Path("in.csv").read_text() == text


def test_a_limit_exits_1(run):
    code, out, err = run("fit data/nile.csv --alpha 1e-3 --time-limit 1e-6 --json")
    assert (code, json.loads(out)["status"]) == (1, "time_limit")
    assert "raise --time-limit" in err


def test_predict_does_not_guess_columns_and_writes_names_as_text(run):
    Path("in.csv").write_text(CLEAN.replace("time", "=1+1"))
    Path("new.csv").write_text("level\n1\n")
    run("fit in.csv --out fit.json")
    assert "choose with --x" in run("predict fit.json new.csv")[2]
    assert run("predict fit.json new.csv --x level")[0] == 0
    assert run("predict fit.json in.csv --out out.csv")[:2] == (0, "")
    assert Path("out.csv").read_text().startswith("'=1+1,prediction\n")


@pytest.mark.slow
def test_interpolate(run):
    Path("in.csv").write_text("x,y\n-10,0\n11,1\n10,0\n")
    code, out, _ = run("interpolate in.csv --json --out model.json --plot model.png")
    summary = json.loads(out)
    assert (code, summary["standardize"], summary["check"]["consistent"]) == (0, False, True)
    assert summary["objective"] == pytest.approx(20 / 101**0.5)
    assert json.loads(run("predict model.json in.csv --json")[1])["predictions"] == pytest.approx([0, 1, 0])
    assert "consistent" in run("interpolate in.csv --method taut")[1]
    assert "check" not in run("interpolate in.csv --no-skip")[1]


def test_interpolate_names_the_lines_that_conflict(run):
    Path("in.csv").write_text("x,y\n1,0\n\n2,1\n1,5\n")
    code, _, err = run("interpolate in.csv")
    assert code == 2
    assert "lines 2 and 5 have the same x" in err


def test_several_inputs_are_found_again_by_name(run):
    assert json.loads(run("fit data/elnino.csv --alpha 1e-3 --json --out fit.json")[1])[
        "objective"
    ] == pytest.approx(0.1180563, rel=1e-6)
    Path("new.csv").write_text("month,note,year\n3,a,1990\n")
    predicted = json.loads(run("predict fit.json new.csv --json")[1])["predictions"]
    assert predicted == pytest.approx(cr.load("fit.json").network([[1990, 3]]), rel=1e-12)
    assert "choose among 'year', 'month'" in run("interpolate data/elnino.csv")[2]
    Path("xor.csv").write_text("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    assert json.loads(run("interpolate xor.csv --json --plot xor.png")[1])["status"] == "optimal"


def test_the_method_is_passed_on_or_refused_in_the_commands_own_words(capsys):
    fit = ["fit", "data/nile.csv", "--alpha", "0.001", "--method", "socp"]
    assert main([*fit, "--out", "fit.json"]) == 0
    assert cr.load("fit.json").settings.method == "socp"
    assert main([*fit, "--penalty", "log"]) == 2
    assert "--method socp needs the l1 penalty" in capsys.readouterr().err


def command(*arguments, **streams):
    return subprocess.run(
        [sys.executable, "-m", "cvxrelu", *arguments], text=True, stderr=subprocess.PIPE, **streams
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a full device")
@pytest.mark.parametrize("arguments", ["fit data/nile.csv --alpha 1 --json", "--version"])
def test_a_full_disk_under_standard_output(arguments):
    with open("/dev/full", "w") as full:
        done = command(*arguments.split(), stdout=full)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (
        2,
        "cvxrelu: error: cannot write the output: No space left on device",
    )


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_is_for_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr(messages, "_PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert main(["fit", "data/nile.csv", "--alpha", "0.01"]) == 0
    assert ("round" in capsys.readouterr().err) == terminal


# Python ignores deprecation warnings by default, so this test does too.
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_other_libraries_deprecations_stay_quiet(run, monkeypatch):
    both = type("Both", (UserWarning, DeprecationWarning), {})
    monkeypatch.setattr(cr.plot, "save", lambda *_, **__: warnings.warn("old", both, stacklevel=1))
    assert run("fit data/nile.csv --alpha 0.01 --plot fit.png")[::2] == (0, "")


@pytest.mark.slow
def test_a_concave_fit_says_in_words_what_is_proved(run):
    out = run("fit data/nile.csv")[1]
    assert all(
        part in out for part in ("\nproved ", "\ngap ", "\nglobal     no such network", "slopes are shrunken")
    )
    assert "loose" not in out
    assert "this bound is loose" in run("fit data/nile.csv --proof-budget 1")[1]
    assert "shrunken" not in run("fit data/nile.csv --max-width 1 --refit")[1]


@pytest.mark.parametrize("unit", [1, 1e9])
def test_printed_segments_evaluate_to_the_fit(unit, run):
    x = (1.7e9 + 100 * np.arange(40)) * unit
    np.savetxt("in.csv", np.column_stack([x, 20 + np.abs(np.arange(40) - 17.3)]), fmt="%.17g")
    lines = np.loadtxt(run("fit in.csv --out fit.json")[1].split("intercept\n")[1].splitlines())
    network = cr.load("fit.json").network
    for start, end, slope, intercept in lines:
        assert slope * np.array([start, end]) + intercept == pytest.approx(network([start, end]), abs=1e-3)


def test_printed_dated_segments_start_at_the_printed_date(run):
    days = np.arange(0, 400, 10)
    Path("in.csv").write_text("".join(f"{np.datetime64(int(day), 'D')},{abs(day - 173.4)}\n" for day in days))
    start, _, slope, height = run("fit in.csv --out fit.json")[1].splitlines()[-1].split()
    later = np.datetime64(start) + 100
    assert float(height) + 100 * float(slope) == pytest.approx(
        cr.load("fit.json").network([later])[0], abs=1e-2
    )


def test_every_segment_can_be_seen(run):
    fit = "fit data/nile.csv --alpha 1e-5"
    segments = json.loads(run(f"{fit} --json")[1])["segments"]
    assert list(segments[0]) == ["from", "to", "slope", "intercept"]
    assert f"and {len(segments) - 15} more; --all-segments" in run(fit)[1]
    assert len(run(f"{fit} --all-segments")[1].split("intercept\n")[1].splitlines()) == len(segments) > 15


def labelled_table():
    rng = np.random.default_rng(0)
    rows = zip(
        rng.uniform(0, 10, 80), rng.choice(["none", "=high", "low"], 80), rng.choice([4, 10], 80), strict=True
    )
    effects = {"none": 0, "low": 1, "=high": 3}
    lines = [f"{x},{label},{code},{abs(x - 4) + effects[label] + code}" for x, label, code in rows]
    Path("a.csv").write_text("\n".join(["x,dose,code,y", *lines, "1,,4,7"]))


def test_an_additive_fit_with_categories_then_predict(run):
    labelled_table()
    options = "--categorical dose --categorical code --interactions 1 --alpha 1e-6 --skip"
    code, out, err = run(f"fit a.csv {options} --out a.json --segments s.csv --plot a.png")
    assert (code, "1 row(s) with a missing value" in err) == (0, True)
    assert all(
        part in out for part in ("additive", "no such network", "segments of x", "code=10", "linear terms")
    )
    assert Path("s.csv").read_text().startswith("input,from,to,slope,intercept")
    figures = json.loads(run(f"fit a.csv {options} --json")[1])
    assert figures["coefficients"] == pytest.approx({"dose=low": -2, "dose=none": -3, "code=10": 6}, abs=1e-3)

    Path("new.csv").write_text("code,x,dose\n10,6,=high\n4,6,\n")
    header, first, second = run("predict a.json new.csv")[1].splitlines()
    assert (header, second) == ("x,dose,code,prediction", "6.0,,4,")
    assert first.startswith("6.0,'=high,10,")
    assert float(first.split(",")[-1]) == pytest.approx(15, abs=1e-3)


def test_groups_and_the_shape_of_a_term(run):
    labelled_table()
    code, out, _ = run(
        "fit a.csv --x x --x dose --y y --group X --shape-of x --shape increasing --alpha 0.01 --skip"
    )
    assert (code, "additive in x" in out, "increasing in x" in out) == (0, True, True)
    for options, message in (("--group z", "not among the inputs"), ("--shape convex", "--shape-of")):
        code, _, err = run(f"fit a.csv {options}")
        assert (code, message in err) == (2, True)


def test_a_fit_without_a_proof_still_shows_its_neurons(run):
    np.savetxt("a.csv", np.column_stack(cr.experiments.problems.few_terms(40, 12)), delimiter=",")
    code, out, err = run("fit a.csv --alpha 0.05 --proof-budget 1e5")
    assert (code, "neurons, largest first" in out, "--interactions 2" in err) == (1, True, True)


def test_an_audit_is_not_written_over_its_data_or_its_model(capsys):
    Path("table.csv").write_text(rows := "x,y\n0,0\n1,2\n2,1\n")
    assert main(["fit", "table.csv", "--alpha", "0.1", "--out", "fit.json"]) == 0
    for victim in ("table.csv", "fit.json"):
        assert main(["audit", "fit.json", "table.csv", "--out", victim]) == 2
        assert "also an input" in capsys.readouterr().err
    assert Path("table.csv").read_text() == rows


def test_json_has_null_for_a_number_that_it_cannot_hold():
    assert json.loads(json_text({"gap": [np.inf, 0.1]})) == {"gap": [None, 0.1]}
