"""The breakpoints command, with intervals, covariates and groups."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cvxrelu as cr
from cvxrelu.cli import main


@pytest.fixture
def frame():
    rng, year = np.random.default_rng(0), np.tile(np.arange(2001, 2031), 2)
    frame = pd.DataFrame(
        {"region": np.repeat(["=north", "$south$"], 30), "year": year, "wet": rng.choice(["no", "yes"], 60)}
    )
    frame["rate"] = (
        np.abs(year - np.repeat([2010, 2020], 30)) + (frame.wet == "yes") + 0.2 * rng.normal(size=60)
    )
    frame.to_csv("rates.csv", index=False)
    frame[:30].to_csv("north.csv", index=False)
    return frame


def printed(capsys, command):
    assert main(command.split()) == 0
    return capsys.readouterr().out


@pytest.mark.slow
def test_a_covariate_is_reported_saved_and_predicted(frame, capsys):
    command, north = "breakpoints north.csv --x year --y rate --covariate wet --level 0.9", frame[:30]
    result = cr.breakpoints(north.year, north.rate, covariates=north[["wet"]])
    found = json.loads(printed(capsys, f"{command} --json --out north.json --plot north.png"))
    assert found["intervals"] == result.intervals(0.9).to_dict("index")
    assert found["no_kink_p_value"] == result.test_no_kink().p_value
    assert all(part in printed(capsys, command) for part in ("90% intervals", "wet=yes", "not proofs"))
    assert "intervals" not in printed(capsys, f"{command} --no-intervals")
    predictions = json.loads(printed(capsys, "predict north.json north.csv --json"))["predictions"]
    assert predictions == pytest.approx(result.predict(north))


def test_groups_are_fitted_apart(frame, capsys):
    command = "breakpoints rates.csv --x year --y rate --covariate wet --by region --jobs 1"
    groups = json.loads(printed(capsys, f"{command} --json --plot all.png --segments all.csv"))["groups"]
    assert {each["group"]: np.round(each["kinks"]).tolist() for each in groups} == {
        "=north": [2010],
        "$south$": [2020],
    }
    assert set(pd.read_csv("all.csv").group) == {"'=north", "$south$"}
    assert Path("all.png").stat().st_size
    assert printed(capsys, command).count("kink 1") == 2


def test_several_columns_make_groups_of_their_combinations(frame, capsys):
    command = "breakpoints rates.csv --x year --y rate --by region --by wet --kinks 1 --jobs 1 --no-intervals --json"
    groups = json.loads(printed(capsys, command))["groups"]
    assert {each["group"]: round(each["kinks"][0]) for each in groups} == {
        f"{region}, {wet}": year
        for region, year in (("=north", 2010), ("$south$", 2020))
        for wet in ("no", "yes")
    }


def test_an_outlier_is_named_by_its_line_in_the_file(frame, capsys):
    frame[:30].assign(rate=frame.rate + 90 * (frame.index == 29)).to_csv("wild.csv", index=False)
    assert "on line 31 of the file" in printed(
        capsys, "breakpoints wild.csv --x year --y rate --plot wild.png"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--by region --out all.json", "--out saves one fit"),
        ("--harmonics 3", "goes with --season"),
        ("--level 95", "such as 0.95"),
        ("--noise ar1", "--noise ar1 needs one row for each x"),
        ("--by wet --noise ar1 --jobs 1", "group 'no'"),
        ("--covariate dry", "dry"),
    ],
)
def test_refusals(frame, capsys, flags, message):
    assert main(f"breakpoints rates.csv --x year --y rate {flags}".split()) == 2
    assert message in capsys.readouterr().err


def test_labels_that_look_alike_are_noted(frame, capsys):
    frame.assign(wet=["Yes.", *frame.wet[1:]]).to_csv("rates.csv", index=False)
    main(["breakpoints", "rates.csv", "--x", "year", "--y", "rate", "--covariate", "wet", "--kinks", "0"])
    assert "has the labels 'Yes.' and 'yes', which count as different" in capsys.readouterr().err


def test_a_logistic_fit_says_that_its_segments_are_of_the_log_odds(capsys):
    x = np.linspace(-1, 1, 30)
    np.savetxt("labels.csv", np.column_stack([x, np.abs(x) > 0.5]), delimiter=",")
    assert main(["fit", "labels.csv", "--loss", "logistic", "--alpha", "0.01"]) == 0
    assert "\nsegments of the log of the odds" in capsys.readouterr().out
