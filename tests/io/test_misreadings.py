"""Files in which what would be read is very likely not what was meant."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import xlsxwriter
from openpyxl.utils.datetime import CALENDAR_MAC_1904

import cvxrelu as cr
from cvxrelu.io import tables
from cvxrelu.io.csv_output import as_csv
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


def with_marks(marks, values):
    return "".join(f"{n + 1},{value}\n" for n, value in enumerate([*marks, *values]))


@pytest.mark.parametrize(
    ("marks", "values"),
    [
        *(([mark], range(45, 55)) for mark in (-99.99, 99.99, -999, 9999, -1e30, 9.96921e36, -32768, -9)),
        ([-999, -9999, 9999, -999], range(300, 320)),
        ([-999], range(0, 5000, 50)),
        ([-99], [0, 1, 1, 0, 1]),
    ],
)
def test_a_sentinel_is_left_out_unless_it_is_kept(marks, values, capsys):
    content = with_marks(marks, values)
    assert read(content).targets.tolist() == list(values)
    assert f"--keep={marks[0]:.15g} keeps it" in capsys.readouterr().err
    assert read(content, " ".join(f"--keep={mark}" for mark in marks)).targets.tolist() == [*marks, *values]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("mark", "values"), [(99, range(45, 55)), (999, range(0, 400, 20))])
def test_a_doubtful_sentinel_is_left_to_the_user(mark, values):
    content = with_marks([mark], values)
    with pytest.raises(cr.InputError, match=f"line 1.*--na={mark} if.*--keep={mark} if"):
        read(content)
    assert [len(table(content, f"--{option}={mark}")) - len(values) for option in ("na", "keep")] == [0, 1]


@pytest.mark.parametrize(("marks", "values"), [([0, 0, 0], range(300, 320)), ([9], [0, 1, 3, 2, 0, 1])])
def test_an_extreme_that_may_well_be_real_is_used_with_a_note(marks, values, capsys):
    assert read(with_marks(marks, values)).targets.tolist() == [*marks, *values]
    assert f"give --na={marks[0]}" in capsys.readouterr().err


@pytest.mark.parametrize(
    "values",
    [
        range(80, 100),
        range(-99, 100, 11),
        [0, 0, 0, *range(12)],
        [1, 2, 3, 2, 1, 2.5, 500],
        [2**n for n in range(16)],
        [50, 75, 90, 95, 99, 99.9, 99.99],
        [4.99, 9.99, 19.99, 49.99, 79.99, 99.99],
    ],
)
def test_ordinary_extremes_are_not(values, capsys):
    read("".join(f"{n},{value}\n" for n, value in enumerate(values)))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("sign", "£¥€")
def test_a_currency_sign_in_windows_1252(sign):
    content = "year,price\n" + "".join(f"{2000 + x},{sign}{y}\n" for x, y in ROWS)
    assert read(content.encode("cp1252")).targets.tolist() == [2, 3, 5, 4]


@pytest.mark.parametrize(
    ("name", "encoding"), [("цена", "cp1251"), ("Łódź", "cp1250"), ("šířka_ť", "cp1250")]
)
def test_another_code_page_is_named_by_the_user(name, encoding):
    content = f"x,{name}\n{BODY}".encode(encoding)
    assert read(content, f"--encoding {encoding}").target_name == name


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1252") for name in ("Größe", "año", "m²", "price (£)", "città", "værdi")),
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


def write_formulas(results):
    with xlsxwriter.Workbook("in.xlsx") as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["x", "y"])
        for row, result in enumerate(results, start=1):
            page.write(row, 0, row)
            page.write_formula(row, 1, f"=A{row + 1}-2", value=result)


def test_the_zeros_that_a_program_stores_for_formulas_are_no_values():
    write_formulas([0, 0, 0])
    with pytest.raises(cr.InputError, match="line 2, column 2: a formula has no stored value"):
        table(None, "--x x --y y", "in.xlsx")
    # A spreadsheet program drops the request to calculate when it saves, and its zeros are then real.
    with zipfile.ZipFile("in.xlsx") as written, zipfile.ZipFile("saved.xlsx", "w") as saved:
        for name in written.namelist():
            saved.writestr(name, written.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert table(None, "--x x --y y", "saved.xlsx") == [[1, 0], [2, 0], [3, 0]]
    write_formulas([-1, 0, 1])
    assert table(None, "", "in.xlsx") == [[1, -1], [2, 0], [3, 1]]


@pytest.mark.parametrize(
    "between",
    [
        "\nGrowth,0.5\n\nSouth\n\nx,y\n",
        "\nx,y\n",
        "x,y\n",
        "South\nx,y\n",
        "Total,14\n\nu,v\n",
        "\nSouth\nu,v\n",
    ],
)
def test_of_stacked_tables_the_first_is_read(between, capsys):
    content = f"North\n\nx,y\n{BODY}{between}1,7\n2,9\n3,8\n\nGrowth,0.1\n"
    assert table(content) == ROWS
    option = re.search(r"--skip-rows \d+", capsys.readouterr().err)[0]
    assert table(content, option) == [[1, 7], [2, 9], [3, 8]]
    rows = [line.split(",") for line in content.splitlines()]
    assert opened(workbook(("data", rows))) == ROWS


@pytest.mark.parametrize("head", ["x,y\n", "\nx,y\n", "\nReport\nx,y\n(s),(m)\n"])
def test_a_header_on_each_page_does_not_end_the_table(head, capsys):
    assert table(f"{head}{BODY}{head}5,7\n6,9\n{head}7,8\n") == [*ROWS, [5, 7], [6, 9], [7, 8]]
    assert "repeat the header" in capsys.readouterr().err


@pytest.mark.parametrize("rows", ["\nlost,lost\n6,7\n7,8\n", "about 5,6\n", "\n5,lost\n"])
def test_a_bad_row_is_not_taken_for_the_end_of_the_table(rows):
    with pytest.raises(cr.InputError, match="is not a finite number"):
        read(f"x,y\n{BODY}{rows}")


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


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_compressed_file(module):
    assert table(module.compress(BODY.encode())) == ROWS
    with pytest.raises(cr.InputError, match="cut short"):
        read(module.compress(BODY.encode())[:-9])


@pytest.mark.parametrize("level", [1, 5])
def test_bzip2_at_any_level(level):
    assert table(bz2.compress(BODY.encode(), level)) == ROWS


@pytest.mark.parametrize(
    "error", ["#¡VALOR!", "#¡DIV/0!", "#¿NOMBRE?", "#N/D", "#ЗНАЧ!", "#\u041d/Д", "#YOK", "Err:502"]
)
def test_a_spreadsheets_error_in_any_language_is_a_missing_value(error):
    columns = read(f"x,y\n{BODY}5,{error}\n{error},6\n7,8\n")
    assert (columns.targets.tolist(), columns.missing) == ([2, 3, 5, 4, 8], 2)


def test_labels_stay_one_cell_of_text_in_any_spreadsheet():
    labels = ["a;=1+1;", "a\r=1+1", "a\t=1+1", 'a,"b"', "=1+1", "plain"]
    text = as_csv(["label"], [[label] for label in labels]).decode()
    for delimiter in ",;\t":
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
        assert rows[1:] == [[label] for label in [*labels[:4], "'=1+1", "plain"]]


def test_a_quote_is_no_delimiter():
    with pytest.raises(cr.InputError, match="other than a quote"):
        read(BODY, '--delimiter "')
