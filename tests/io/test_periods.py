"""Dates that are written as codes, such as 202101, or as the labels of periods, such as Q1 2012."""

import datetime
import json
from pathlib import Path

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.cli import main
from files import read

MONTHS = [datetime.date(2019 + n // 12, n % 12 + 1, 1) for n in range(36)]
QUARTERS = MONTHS[::3]
DAYS = [datetime.date(2019, 12, 10) + datetime.timedelta(n) for n in range(60)]
MONDAYS = [datetime.date(2020, 6, 1) + datetime.timedelta(7 * n) for n in range(60)]


def written(days, form):
    return [form.format(d=day, q=(day.month + 2) // 3, h=(day.month + 5) // 6) for day in days]


def content(cells):
    return "t,y\n" + "".join(f"{cell},{n % 7}\n" for n, cell in enumerate(cells))


def since_1970(days):
    return [(day - datetime.date(1970, 1, 1)).days for day in days]


@pytest.mark.parametrize(
    ("days", "form"),
    [
        *(
            (MONTHS, form)
            for form in ("{d:%Y%m}", "{d:%Y%m}.0", "{d:%Y.%m}", "{d.month}.{d:%Y}", "{d:%YM%m}", "{d:%Y %b}")
        ),
        *(
            (QUARTERS, form)
            for form in (
                "{d:%Y}{q}",
                "{d:%Y}.{q}",
                "Q{q} {d:%Y}",
                "{d:%Y}-Q{q}",
                "{d:%Y}q{q}",
                "{q}Q{d:%y}",
                "Q{q}-{d:%y}",
            )
        ),
        *((DAYS, form) for form in ("{d:%Y%m%d}", "{d:%Y%m%d}0000", "{d:%Y%j}")),
        (MONTHS[::6], "{d:%Y}-H{h}"),
        (MONDAYS, "{d:%G-W%V}"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_periods_are_read_as_their_first_days(days, form):
    columns = read(content(written(days, form)))
    assert (columns.inputs[:, 0].tolist(), columns.header.dates) == (since_1970(days), (0,))


@pytest.mark.parametrize(("name", "cells"), [("t", written(MONTHS, "{d:%Y%m}")), ("Year", range(2000, 2010))])
def test_time_is_not_y_by_default(name, cells):
    assert (
        read(f"sales,{name}\n" + "".join(f"{n % 7},{cell}\n" for n, cell in enumerate(cells))).target_name
        == "sales"
    )


def test_codes_that_a_spreadsheet_gave_thousands_points():
    assert read("month;y\n197.001;1,5\n197.002;2,5\n").inputs[:, 0].tolist() == [0, 31]


def test_codes_in_an_array_of_floats():
    np.save("in.npy", [[float(cell), n] for n, cell in enumerate(written(MONTHS, "{d:%Y.%m}"))])
    for options in ("", "--date-format %Y.%m"):
        assert read(None, options, "in.npy").inputs[:, 0].tolist() == since_1970(MONTHS)


@pytest.mark.parametrize(
    ("days", "form", "date_format"),
    [
        (MONDAYS, "{d:%G%V}", "%G%V"),
        (DAYS, "{d:%y%m%d}", "%y%m%d"),
        (DAYS, "{d:%d%m%Y}", "%d%m%Y"),
        (QUARTERS, "{d:%Y}0{q}", "%Y%q"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_code_with_several_meanings_is_left_to_the_user(days, form, date_format):
    cells = written(days, form)
    with pytest.raises(cr.InputError, match=f"column 't' seems.*{date_format}.*--date-format none"):
        read(content(cells))
    assert read(content(cells), f"--date-format {date_format}").inputs[:, 0].tolist() == since_1970(days)
    assert read(content(cells), "--date-format none").inputs[:, 0].tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    ("form", "bad"), [("{d:%Y%m}", "202113"), ("{d:%YM%m}", "2021M13"), ("{d:%G-W%V}", "2021-W53")]
)
def test_a_period_that_does_not_exist_is_named(form, bad):
    with pytest.raises(cr.InputError, match=f"line 38, column 't': '{bad}' is no"):
        read(content([*written(MONTHS, form), bad]))


def test_measurements_and_counters_stay_numbers():
    rng = np.random.default_rng(0)
    columns = [np.arange(start, start + 40) for start in (1, 1990, 20_001, 101_301, 200_001)]
    columns += [
        np.arange(1.2, 12.3),
        np.arange(2000, 2005, 0.25),
        [100 * n + m for n in (1, 2, 3) for m in range(1, 9)],
    ]
    for centre in (2020, 20_150, 101_000, 202_000, 2_020_000, 20_200_000):
        columns += [rng.normal(centre, spread * centre, 25).round() for spread in (1e-3, 1e-2, 1e-1)]
    for values in columns:
        assert read(content(values)).inputs[:, 0].tolist() == list(values)


def test_a_kink_in_coded_months_is_found_and_predicted_from(capsys):
    days = np.array(since_1970(MONTHS))
    rows = zip(written(MONTHS, "{d:%Y%m}"), np.abs(days - days[17]), strict=True)
    Path("in.csv").write_text("t,y\n" + "".join(f"{t},{y}\n" for t, y in rows))
    assert (
        main(["breakpoints", "in.csv", "--kinks", "1", "--no-intervals", "--json", "--out", "fit.json"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["kinks"] == ["2020-06-01"]
    Path("new.csv").write_text("t\n202206\n")
    assert main(["predict", "fit.json", "new.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["predictions"] == pytest.approx([730])
