"""Data frames of pandas, polars and pyarrow, and what their columns may hold."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cvxrelu as cr
from cvxrelu.core import Data
from cvxrelu.io.frames import takes_frames

DAYS = [datetime.date(1970, 1, 1) + datetime.timedelta(n) for n in range(12)]
COLUMNS = {"day": DAYS, "site": list("abc") * 4, "dose": [n * n % 7 + 0.5 for n in range(12)]}
INPUTS = np.column_stack([range(12), [0, 1, 0] * 4, [0, 0, 1] * 4, COLUMNS["dose"]])
Y = INPUTS @ [1, 2, 3, 4]
LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "pyarrow": pa.table,
}


@pytest.mark.parametrize("frame", LIBRARIES.values(), ids=LIBRARIES)
def test_every_library_gives_the_same_inputs(frame):
    data = Data.checked(frame(COLUMNS), Y)
    assert (data.input_names, data.dates) == (("day", "site=b", "site=c", "dose"), (0,))
    np.testing.assert_array_equal(data.inputs, INPUTS)
    reordered = frame({"other": Y, **dict(reversed(COLUMNS.items()))})
    np.testing.assert_array_equal(data.header.numbers(reordered), INPUTS)


@pytest.mark.parametrize("frame", LIBRARIES.values(), ids=LIBRARIES)
def test_a_network_takes_the_dates_of_every_library(frame):
    zone = datetime.timezone(datetime.timedelta(hours=6))
    columns = {"day": [DAYS[2]], "time": [datetime.datetime(1970, 1, 2, 18, tzinfo=zone)]}
    assert cr.Network([[1, 10]], [0], [1])(frame(columns)).tolist() == [2 + 15]


def test_the_order_of_an_enum_and_the_name_of_a_series_are_kept():
    X = pl.DataFrame(COLUMNS).with_columns(pl.col("site").cast(pl.Enum(["c", "b", "a"])))
    data = Data.checked(X, pl.Series("yield", Y))
    assert (data.categories[0].levels, data.target_name) == (("c", "b", "a"), "yield")


@pytest.mark.parametrize(
    "x",
    [
        pd.period_range("1970Q1", periods=3, freq="Q"),
        pd.Series(pd.period_range("1970Q1", periods=3, freq="Q")),
        pd.DataFrame({"t": ["1970-01-01", "1970-04-01", "1970-07-01"]}),
        pl.Series(["Q1 1970", "Q2 1970", "Q3 1970"]),
        ["1 Jan 1970", "1 Apr 1970", "1 Jul 1970"],
    ],
    ids=lambda x: type(x).__name__,
)
def test_periods_and_text_are_dates(x):
    data = Data.checked(x, [1, 2, 3])
    assert (data.inputs[:, 0].tolist(), data.dates) == ([0, 90, 181], (0,))


def test_dates_as_text_are_not_guessed_at_and_may_be_labels():
    X = pd.DataFrame({"t": ["01/02/2024", "01/03/2024"]})
    with pytest.raises(cr.InputError, match=r"column 't'.*day or the month first; convert them"):
        Data.checked(X, [1, 2])
    assert Data.checked(X.astype("category"), [1, 2]).header.numbers(X).tolist() == [[0], [1]]


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_durations_are_days_in_any_unit(unit):
    X = pd.DataFrame(
        {"day": pd.to_datetime(DAYS[:2]), "wait": np.array([12, 36], "m8[h]").astype(f"m8[{unit}]")}
    )
    data = Data.checked(X, [1, 2])
    assert (data.inputs.tolist(), data.dates) == ([[0, 0.5], [1, 1.5]], (0,))


@takes_frames
def received(X, y, *, sample_weight=None, covariates=None, folds=None):
    return X, y, sample_weight, covariates, folds


@pytest.mark.parametrize("frame", LIBRARIES.values(), ids=LIBRARIES)
def test_rows_that_lack_a_value_are_left_out(frame):
    gaps = {
        name: [None if n == row else each for n, each in enumerate(COLUMNS[name])]
        for row, name in enumerate(COLUMNS)
    }
    y, folds = np.where(np.arange(12) == 3, np.nan, Y), [([0, 4, 5], [3, 11])]
    with pytest.warns(UserWarning, match="left out 4 of 12 rows"):
        X, y, weights, others, folds = received(
            frame(gaps), y, sample_weight=range(12), covariates={"z": Y}, folds=folds
        )
    data = Data.checked(X, y)
    # The rows that are kept have the same three labels.
    np.testing.assert_array_equal(
        np.column_stack([data.inputs, y, others]), np.column_stack([INPUTS, Y, Y])[4:]
    )
    assert (weights.tolist(), [rows.tolist() for rows in folds[0]]) == (list(range(4, 12)), [[0, 1], [7]])
    values = data.header.evaluate(lambda inputs: inputs @ [1, 2, 3, 4], frame(gaps))
    np.testing.assert_array_equal(values, [np.nan] * 3 + list(Y[3:]))


def test_an_empty_column_is_named():
    with pytest.raises(cr.InputError, match="column 'note' of X has no value in 12"):
        received(pd.DataFrame(COLUMNS).assign(note=None), Y)


def test_a_shuffled_index_is_refused_and_an_unrelated_one_is_not():
    X, y = pd.DataFrame(COLUMNS), pd.Series(Y)
    with pytest.raises(cr.InputError, match=r"index of y .* another order.*y\.loc\[X\.index\]"):
        received(X, y.sample(frac=1, random_state=0))
    with pytest.raises(cr.InputError, match="index of sample_weight"):
        received(X, y, sample_weight=y[::-1])
    assert received(X[:-1], y[1:])[1].tolist() == list(Y[1:])


@pytest.mark.parametrize(
    "solve", [lambda x, y: cr.fit(x, y, 0.01), cr.interpolate], ids=["fit", "interpolate"]
)
def test_a_warning_points_at_the_callers_line(solve):
    with pytest.warns(UserWarning, match="left out") as caught:
        solve(pd.Series([0, 1, 2, None]), [1, 0, 1, 2])
    assert {each.filename for each in caught} == {__file__}
