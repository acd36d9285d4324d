"""Tests of `cvxrelu reproduce`.

Its long solves run here on smaller data. Other tests compare the full solves with the papers' numbers.
"""

import json
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import cvxrelu as cr
from cvxrelu.cli import main
from cvxrelu.experiments import problems
from cvxrelu.reproduction import EXHIBITS, biases, chosen, nonconvex
from cvxrelu.reproduction.exhibit import Row


@pytest.fixture
def _small(monkeypatch):
    for name, size in (("ripple", 15), ("cusp", 12), ("cone", 3), ("saddle", 3)):
        monkeypatch.setattr(problems, name, partial(getattr(problems, name), size))
    monkeypatch.setattr(nonconvex, "solved", cache(nonconvex.solved.__wrapped__))
    monkeypatch.setattr(biases, "STEPS", 1000)
    monkeypatch.setattr(biases, "DRAWS", 50)


def reproduce(capsys, *names):
    code = main(["reproduce", *names, "--out", "new/folder", "--json"])
    exhibits = json.loads(capsys.readouterr().out)
    return code, {name: {row["quantity"]: row for row in each["rows"]} for name, each in exhibits.items()}


@pytest.mark.usefixtures("_small")
@pytest.mark.slow
def test_every_figure_and_table_is_written_with_what_was_computed(capsys):
    code, exhibits = reproduce(capsys)
    assert code == 0
    assert set(exhibits) == {
        *(f"{paper}-figure-{number}" for paper in ("nonconvex", "biases") for number in range(1, 7)),
        *("nonconvex-table-1", "nonconvex-table-2", "biases-convex-points"),
    }
    for name, rows in exhibits.items():
        assert imread(f"new/folder/{name}.png").std() > 0.05
        page = Path(f"new/folder/{name}.md").read_text()
        assert f"({name}.png)" in page
        assert all(f"| {quantity} |" in page for quantity in rows)
    fit = cr.fit(*problems.ripple(), 1e-5, penalty="mixed_log", gamma=0.1)
    width = exhibits["nonconvex-table-1"]["gamma 0.1: width"]
    assert (width["ours"], width["theirs"]) == (fit.network.width, 20)
    assert exhibits["nonconvex-table-1"]["gamma 0.1: objective"]["ours"] == pytest.approx(fit.objective)
    assert exhibits["nonconvex-figure-1"]["l1: width"]["source"] is None
    assert sum(row["ours"] for row in exhibits["biases-convex-points"].values() if row["theirs"]) == 50


@pytest.mark.slow
def test_the_exact_figures_agree_with_the_papers(capsys):
    code, exhibits = reproduce(capsys, "nonconvex-figure-2", *(f"biases-figure-{n}" for n in (1, 2, 4, 5)))
    compared = [row for rows in exhibits.values() for row in rows.values() if row["theirs"]]
    assert (code, len(compared)) == (0, 15)
    for row in compared:
        assert row["ours"] == row["theirs"] or round(row["ours"], 6) == row["theirs"], row
    step, table, _ = (row["ours"] for row in exhibits["biases-figure-1"].values())
    assert step == pytest.approx(table, rel=1e-12)


@pytest.mark.usefixtures("_small")
def test_a_solve_without_a_proof_exits_1(capsys, monkeypatch):
    monkeypatch.setattr(nonconvex, "fit", partial(cr.fit, max_rounds=0, method="grid"))
    assert main(["reproduce", "nonconvex-figure-1", "--out", "."]) == 1
    assert "iteration_limit" in capsys.readouterr().out


def test_a_paper_stands_for_its_exhibits():
    assert list(chosen(["biases", "biases-figure-1"])) == [name for name in EXHIBITS if name[0] == "b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["figure-1", "--out", "new"], "nonconvex-figure-1"),
        (["biases", "--out", "data/nile.csv"], "cannot make the folder 'data/nile.csv'"),
        (["biases", "--out", ""], "cannot make the folder ''"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(arguments, message, capsys):
    assert main(["reproduce", *arguments]) == 2
    errors = capsys.readouterr().err
    assert message in errors
    assert "computing" not in errors
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        (Row("width", 15, 18), ("15", "18", "paper", "-16.7%")),
        (
            Row("cost", np.float64(4.3237809), 4.323781, ".6f", "code"),
            ("4.323781", "4.323781", "code", "same"),
        ),
        (Row("gap", 9e-13, 2e-9, ".0e"), ("9e-13", "2e-09", "paper", "x 0.00045")),
        (Row("kinks", 9, "many"), ("9", "many", "paper", "")),
        (Row("share", 0.5, form=".0%"), ("50%", "", "", "")),
    ],
)
def test_a_row_states_the_difference(row, cells):
    assert row.cells()[1:] == cells
