"""Frames and text labels, through the library, the estimators and the command."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cvxrelu as cr
from cvxrelu.cli import main
from cvxrelu.estimators import SparseReLURegressor

FITS = {
    "fit": lambda X, y: cr.fit(X, y, 1e-3, skip=True, standardize=True),
    "estimator": lambda X, y: SparseReLURegressor(1e-3).fit(X, y),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_with_dates_and_a_gap(frame, fit):
    days = np.arange("2024-01-01", "2024-01-09", dtype="M8[D]").tolist()
    X = frame({"day": [None, *days[1:]]})
    with pytest.warns(UserWarning, match="left out 1 of 8 rows"):
        model = fit(X, np.arange(8.0))
    np.testing.assert_allclose(model.predict(X), [np.nan, *range(1, 8)], atol=1e-6)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_a_shuffled_y_is_refused(fit):
    table = pd.DataFrame({"x": range(5), "y": range(5)})
    with pytest.raises(cr.InputError, match="another order"):
        fit(table[["x"]], table["y"][::-1])


def test_text_labels_name_their_class():
    result = cr.fit(
        np.arange(6),
        pd.Series(["No", "No", "Yes", "No", "Yes", "Yes"], name="failed"),
        0.1,
        loss="logistic",
        skip=True,
    )
    assert result.data.target_name == "failed=Yes"
    assert result.predict([0]) < 0.5 < result.predict([5])


@pytest.mark.slow
def test_the_command_names_the_classes(capsys):
    Path("in.csv").write_text("x,kind\n" + "".join(f"{x},{kind}\n" for x, kind in enumerate("ccacabab")))
    main(["fit", "in.csv", "--loss", "softmax", "--alpha", "0.1", "--out", "fit.json"])
    assert main(["predict", "fit.json", "in.csv"]) == 0
    assert "x,probability of a,probability of b,probability of c" in capsys.readouterr().out


def test_an_overflow_is_null_in_json(capsys):
    cr.fit([0, 1, 2], np.exp([0, 1, 2]), 1e-3, log=True, skip=True).save("fit.json")
    Path("new.csv").write_text("x\n0\n5000\n")
    assert main(["predict", "fit.json", "new.csv", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["predictions"] == [pytest.approx(1), None]
    assert "overflows, from line 3" in err
