"""Files in which what would be read is very likely not what was meant."""

import bz2
import datetime
import gzip
import lzma
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

import cvxrelu as cr
from cvxrelu.io import tables
from files import read, table

ROWS = [[1, 2], [2, 3], [3, 5], [4, 4]]
BODY = "".join(f"{x},{y}\n" for x, y in ROWS)


@pytest.mark.parametrize(
    "content",
    [
        "Land,Code,2001,2002,2003,2004,2005\nA,a,60.0,60.2,60.4,60.9,\nB,b,61.0,61.2,61.4,61.5,\n",
        "Source,Us\n\nLand,2001 [YR2001],2002 [YR2002],2003 [YR2003]\nA,1,2,3\n",
        "year,2003,2002,2001\nrate,1.5,2.5,3.1\n",
        "2001-01,2001-02,2001-03\n1.5,2.5,3.1\n",
    ],
)
def test_years_that_run_across(content):
    with pytest.raises(cr.InputError, match="years run across"):
        read(content)


def test_one_year_against_another_and_rows_of_years_are_fine():
    assert table("Land,2001,2002,2003\nA,1,2,3\nB,4,5,6\n", "--x 2001 --y 2003") == [[1, 3], [4, 6]]
    assert len(table("1900,1925,1980\n1910,1940,1999\n")) == 2


@pytest.mark.parametrize(("mark", "count"), [(-99.99, 1), (-999, 2), (9999, 1), (0, 3), (-1e30, 1)])
def test_a_sentinel_is_named(mark, count, capsys):
    content = "".join(f"{n + 1},{mark if n < count else 300 + n}\n" for n in range(20))
    assert len(table(content)) == 20
    assert f"give --na {mark:.15g}" in capsys.readouterr().err
    assert len(table(content, f"--x 1 --y 2 --na={mark}")) == 20 - count


@pytest.mark.parametrize("values", [range(80, 100), [0, 0, 0, *range(12)], [1, 2, 3, 2, 1, 2.5, 500]])
def test_ordinary_extremes_are_not(values, capsys):
    read("".join(f"{n},{value}\n" for n, value in enumerate(values)))
    assert capsys.readouterr().err == ""


def test_a_currency_sign_in_a_code_page():
    content = ("year,price\n" + "".join(f"{2000 + x},£{y}\n" for x, y in ROWS)).encode("cp1252")
    assert read(content, "--encoding cp1252").targets.tolist() == [2, 3, 5, 4]
    with pytest.raises(cr.InputError, match="--encoding"):
        read(content.decode("cp1250").encode())


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("цена", "cp1251"),
        ("Łódź", "cp1250"),
        ("Größe", "cp1252"),
        ("値", "utf-8"),
        ("°C", "utf-8"),
        ("y", "utf-16-be"),
    ],
)
def test_names_in_each_encoding(name, encoding):
    columns = read(f"x,{name}\n{BODY}".encode(encoding))
    assert (columns.target_name, columns.targets.tolist()) == (name, [2, 3, 5, 4])


def test_a_late_accent_and_control_characters():
    assert len(table(("x,y,z\n" + "1,2,a\n2,3,a\n" * 30_000 + "3,4,café\n").encode("cp1252"))) == 60_001
    assert table(BODY + "\x1a") == table(BODY.replace(",", "\x01"), "--delimiter \x01") == ROWS


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets:
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    return book


def opened(book, options=""):
    book.save("in.xlsx")
    return table(None, options, "in.xlsx")


def test_what_a_workbook_hides(capsys):
    book = workbook(
        ("old", [[9, 9], [8, 7]]), ("data", [["x", "y", "check"], *([*row, -row[0]] for row in ROWS)])
    )
    book["old"].sheet_state, book.active = "hidden", 1
    book["data"].column_dimensions["C"].hidden = book["data"].row_dimensions[3].hidden = True
    assert opened(book) == ROWS
    notes = capsys.readouterr().err
    assert all(
        part in notes
        for part in ("hidden 'old'", "hidden column(s) 'check'", "1 row(s) that the workbook hides")
    )
    assert opened(book, "--x x --y check")[0] == [1, -1]
    assert opened(book, "--sheet old") == [[9, 9], [8, 7]]


def test_formulas_without_values():
    book = workbook(("data", [["x", "z", "y"], *([*row, "=1+1"] for row in ROWS), ["Total", "=SUM(B2:B5)"]]))
    for options in ("", "--x x --y y"):
        with pytest.raises(cr.InputError, match="line 2, column 3: a formula has no stored value"):
            opened(book, options)
    assert opened(book, "--x x --y z") == ROWS


def test_text_in_a_workbook_that_may_have_a_thousands_point():
    book = workbook(("data", [["x", "y"], [1, "1.120"], [2, "963"]]))
    with pytest.raises(cr.InputError, match="--decimal"):
        opened(book)
    assert opened(book, "--decimal ,") == [[1, 1120], [2, 963]]


def test_a_workbooks_own_epoch_and_sheets_named_by_numbers():
    book = workbook(*((str(n), [[35_000 + n, 1], [35_100, 2]]) for n in (3, 2, 1)))
    book.epoch = CALENDAR_MAC_1904
    day = datetime.date(1904, 1, 1) + datetime.timedelta(35_001)
    assert opened(book, "--sheet 1 --date-format serial")[0] == [(day - datetime.date(1970, 1, 1)).days, 1]


@pytest.mark.parametrize("name", ["in.csv", "in.npy"])
def test_too_many_rows_for_several_inputs_are_refused_from_a_preview(name, monkeypatch):
    np.save("in.npy", np.arange(900_000.0).reshape(-1, 3))
    Path("in.csv").write_text("a,b,y\n" + "1,2,3\n2,3,5\n4,1,1\n" * 100_000)
    laid_out, find = [], tables.find_layout
    monkeypatch.setattr(
        tables, "find_layout", lambda sheet, *rest: (laid_out.append(len(sheet.rows)), find(sheet, *rest))[1]
    )
    with pytest.raises(cr.InputError, match=r"about 300,000 rows.*limit is 200,000"):
        read(None, name=name)
    assert max(laid_out) < 3000


@pytest.mark.slow
def test_rows_that_lack_a_value_do_not_count_toward_that_limit():
    assert len(table("a,b,y\n" + ("1,2,3\n2,3,5\n" + "4,1,\n" * 5) * 40_000)) == 80_000


def test_the_first_note_says_which_column_is_y(capsys):
    read("year,rate,se,name\n1,2,0.1,a\n2,3,0.3,b\n")
    assert "took 'se' for y and 'year', 'rate' for x; --y" in capsys.readouterr().err.splitlines()[0]


def test_a_constant_is_never_y_by_default():
    assert table("x,y,n\n" + BODY.replace("\n", ",7\n")) == ROWS
    with pytest.raises(cr.InputError, match="'y' is constant"):
        read("x,y\n1,7\n2,7\n")
    assert table("x,y\n1,7\n2,7\n", "--y y") == [[1, 7], [2, 7]]


def test_the_column_that_loses_most_rows_is_named(capsys):
    read("x,note,y\n1,,2\n2,5,3\n3,,5\n")
    assert "only 1 of 3 are used, and column 'note'" in capsys.readouterr().err


@pytest.mark.parametrize("options", ["", "--x x --y y"])
def test_an_empty_column(options):
    with pytest.raises(cr.InputError, match=r"column 'y' of in\.csv is empty"):
        read("x,y\n1,\n2,\n", options)


@pytest.mark.parametrize("units", ["-,-", "-,nA", "s,", ",%", "[-],[kg]"])
def test_a_row_of_units(units):
    columns = read(f"x,y\n{units}\n{BODY}")
    assert (columns.header.input_names, columns.target_name, len(columns.targets), columns.missing) == (
        ("x",),
        "y",
        4,
        0,
    )


@pytest.mark.parametrize("mark", "./-")
def test_months_with_their_year(mark):
    columns = read(f"m;y\n12{mark}1969;1,5\n01{mark}1970;2\n10{mark}1970;3\n")
    assert (columns.inputs[:, 0].tolist(), columns.header.dates) == ([-31, 0, 273], (0,))


@pytest.mark.parametrize(("form", "cell"), [("%m.%Y", "{m}.{y}"), ("%Y.%m", "{y}.{m:02}")])
def test_months_that_could_be_numbers_are_pointed_out(form, cell, capsys):
    read("".join(f"{cell.format(m=n % 12 + 1, y=2023 + n // 12)},{n}\n" for n in range(15)))
    assert f"--date-format {form}" in capsys.readouterr().err


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_compressed_file(module):
    assert table(module.compress(BODY.encode())) == ROWS
    with pytest.raises(cr.InputError, match="cut short"):
        read(module.compress(BODY.encode())[:-9])


def test_a_quote_is_no_delimiter():
    with pytest.raises(cr.InputError, match="other than a quote"):
        read(BODY, '--delimiter "')
