import datetime
import io
import json
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import cvxrelu as cr
from cvxrelu.cli import main
from files import read, table

CLEAN = "Zeit,Größe\n1,1234.5\n2,-0.25\n3.5,987\n4,12\n"
VALUES = [[1, 1234.5], [2, -0.25], [3.5, 987], [4, 12]]
SEMI = "Zeit;Größe\n1;1234,5\n2;-0,25\n3,5;987\n4;12\n"
HEAD, BODY = CLEAN.split("\n", 1)


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")),
        *(CLEAN.replace(",", mark) for mark in (";", "\t", " ", "    ", " \t", ", ", " , ", "|")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n,\n", "\n# a remark\n")),
        SEMI,
        SEMI.replace(";", "\t"),
        SEMI.replace(";", " "),
        SEMI.replace("1234", "1.234"),
        SEMI.replace("1234", "1\N{NO-BREAK SPACE}234"),
        'Zeit,Größe\n1,"1234,5"\n2,"-0,25"\n"3,5",987\n4,12\n',
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("1234.5", "1'234.5"),
        CLEAN.replace("1234.5", "1.2345D+3"),
        *(CLEAN.replace("-0.25", form) for form in ("(0.25)", "0.25-", "\N{MINUS SIGN}.25")),
        "sep=;\n" + SEMI,
        "Results, 2024\n\n" + CLEAN,
        "Exported,2024-01-01\nRows,4\n\n" + CLEAN,
        f"{HEAD}\n(s),(mm)\n{BODY}",
        f"Run 1,\n{CLEAN}",
        f"# {CLEAN}",
        f"```\n{CLEAN}```\n",
        CLEAN + "Total,2233.25\nSource: our own\n",
        "note,Zeit,Größe\n" + "".join(f'"a, b",{line}\n' for line in BODY.split()) + "Total,10.5,2233.25\n",
        ",Zeit,Größe\n" + "".join(f"{n},{line}\n" for n, line in enumerate(BODY.split())),
        f"{HEAD}\ns,N\n{BODY}",
        "n,Zeit,Größe\n" + "".join(f"a,{line}\n" for line in BODY.split()) + "Mean (n=4),2,3\nSD,1,1\n",
        "Unnamed: 0,Zeit,Größe\n" + "".join(f"{3 * n},{line}\n" for n, line in enumerate(BODY.split())),
        *(
            '"Zeit" "Größe"\n'.replace(" ", mark)
            + "".join(f'"{n + 1}",{line}\n'.replace(",", mark) for n, line in enumerate(BODY.split()))
            for mark in " \t"
        ),
        "Data:  Zeit Größe\n" + BODY.replace(",", "  "),
    ],
    ids=lambda content: ascii(content[:45]),
)
def test_the_same_table_however_it_was_saved(content):
    columns = read(content)
    assert np.column_stack([columns.inputs, columns.targets]).tolist() == VALUES
    assert (columns.header.input_names, columns.target_name, columns.missing) == (("Zeit",), "Größe", 0)


@pytest.mark.parametrize(
    "content", [BODY, "My data\n" + BODY, "Some words about it, 4 rows.\n\n" + BODY.replace(",", " ")]
)
def test_no_header(content):
    assert table(content) == VALUES


def test_a_workbook_an_array_and_standard_input(monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in ([], [None, "Zeit", "Größe"], *([None, *row] for row in VALUES)):
        sheet.append(row)
    book.save("in.xlsx")
    np.save("in.npy", VALUES)
    np.save("named.npy", np.array([tuple(row) for row in VALUES], dtype=[("a", float), ("b", float)]))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SEMI.encode("utf-16"))))
    for name, options in (
        ("in.xlsx", ""),
        ("in.xlsx", "--sheet data --x ZEIT"),
        ("in.npy", ""),
        ("named.npy", "--y b"),
        ("-", ""),
    ):
        assert table(None, options, name) == VALUES
    with pytest.raises(cr.InputError, match="no sheet 'x'"):
        read(None, "--sheet x", "in.xlsx")
    for name in ("in.xlsx", "in.npy"):
        with pytest.raises(cr.InputError, match="cannot be read"):
            read(Path(name).read_bytes()[:100], name=name)


DATES = [datetime.datetime(1999, 12, 31), datetime.datetime(2000, 2, 1), datetime.datetime(2001, 3, 14)]


@pytest.mark.parametrize(
    ("form", "options"),
    [
        *(
            (form, "")
            for form in ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%d %b %Y")
        ),
        *((form, "") for form in ('"%B %d, %Y"', "%d-%b-%y", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d 01:00+01:00")),
        ("%m/%d/%Y %I:%M %p", ""),
        ("%Y-%m-%d 02:00:00 GMT+2", ""),
        ("%y%m%d", "--date-format %y%m%d"),
        ("%Y%m%d", "--date-format %Y%m%d"),
    ],
)
def test_dates(form, options):
    columns = read("t,y\n" + "".join(f"{day.strftime(form)},{n}.5\n" for n, day in enumerate(DATES)), options)
    assert (columns.inputs[:, 0].tolist(), columns.header.dates) == ([10956, 10988, 11395], (0,))


def test_options_settle_what_is_ambiguous():
    days = "t,y\n01/02/1970,1\n01/03/1970,2\n"
    assert (table(days, "--dayfirst"), table(days, "--no-dayfirst")) == ([[31, 1], [59, 2]], [[1, 1], [2, 2]])
    marks = "x;y\n1;1,234\n2;987\n"
    assert (table(marks, "--decimal ,")[0], table(marks, "--decimal .")[0]) == ([1, 1.234], [1, 1234])
    assert table("2020,2021\n1,2\n", "--header") == table("a\nb,1\n7,8,9\n1,2\n", "--skip-rows 3") == [[1, 2]]
    assert table("date,y\n25570,1\n", "--date-format serial --x 1") == [[1, 1]]
    assert table("580329 1\n011229 2\n", "--date-format %y%m%d") == [[-4296, 1], [11685, 2]]


@pytest.mark.parametrize(
    ("content", "options", "expected", "note"),
    [
        ("m,y\nDec-69,1\nJan-70,2\n", "", [[-31, 1], [0, 2]], "1969 to 1970"),
        ("t y\n1970-01-01 12:00:00 1\n1970-01-02 00:00:00 2\n", "", [[0.5, 1], [1, 2]], ""),
        ("a,t,y\n20,25570,1\n21,25571,2\n", "--date-format serial", [[20, 1, 1], [21, 2, 2]], "'t' alone"),
        ("t,y\n,1\n700102,2\n", "--date-format %y%m%d", [[1, 2]], "1 row"),
        ("date,y\n19700131,1\n", "", [[30, 1]], "--date-format none"),
        ("date,y\n45000,1\n", "", [[45000, 1]], "--date-format serial"),
        ("x,y\nNA,NA\n1,2\n####,3\n#ZAHL!,4\n", "", [[1, 2]], "3 row"),
        ("x,y\n1,2\n#2,3\n3,4\n", "", [[1, 2], [3, 4]], "as a comment does, from line 3"),
        ("0,1\n0.5,2.5\n", "", [[0, 1], [0.5, 2.5]], "--header"),
        ("t,2020\n1,2\n2,3\n", "", [[1, 2], [2, 3]], "--no-header"),
        ("".join(f"{n},{2 * n},{'7' * (n == 777)}\n" for n in range(5000)), "", [[777, 1554, 7]], "4999 row"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_could_be_taken_two_ways_is_said(content, options, expected, note, capsys):
    assert table(content, options) == expected
    assert note in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "options"),
    [('x\n""\n1.5\n2.5\n', []), ("x\nNA\n1.5\n2.5\n", []), ("x\n-\n1,5\n2,5\n", ["--decimal", ","])],
)
def test_predictions_stay_in_line_with_a_single_column(content, options, capsys):
    cr.interpolate([0, 1], [0, 2]).save("double.json")
    Path("new.csv").write_text(content)
    assert main(["predict", "double.json", "new.csv", "--json", *options]) == 0
    assert json.loads(capsys.readouterr().out)["predictions"] == [None, 3, 5]


def test_missing_values_are_counted_and_reported(capsys):
    Path("in.csv").write_text("x,y\n0,NA\n1,1\n2,\n#N/A,3\n4,-99.990\n5,2\n6,nan\n7,0\n8\n")
    assert main(["fit", "in.csv", "--na", "-99.99", "--alpha", "0.1", "--json", "--out", "fit.json"]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["rows"], json.loads(out)["missing"]) == (3, 6)
    assert "left out 6 row(s) with a missing value, on line(s) 2, 4, 5, 6, 8, 10" in err
    assert main(["predict", "fit.json", "in.csv", "--json"]) == 0
    assert [value is None for value in json.loads(capsys.readouterr().out)["predictions"]] == [
        n == 3 for n in range(9)
    ]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y\n1,2\n\n2,abc\n3,4\n", "", "line 4, column 'y': 'abc'"),
        ("x,y\nca. 1,2\n2,3\n3,4\n", "", "line 2, column 'x': 'ca. 1'"),
        ("0,-Inf\n1,0\n2,1\n", "", "line 1.*'-Inf'"),
        ("1,<0.1\n2,1\n3,1\n", "", "line 1.*'<0.1'"),
        ("x,y\n1,2\n2,3\n3,abc\n", "", "line 4, column 'y'"),
        ("x,y\n1,inf\n2,3\n3,4\n", "", "line 2, column 'y': 'inf'"),
        ("x,y\n1,1_0\n2,3\n3,4\n", "", "line 2, column 'y'"),
        ("x;y\n1;1.5\n2;2,5\n", "", "line 3, column 'y': '2,5'"),
        ("x,y\n1,50%\n2,0.5\n", "", "line 3, column 'y'.*other units"),
        ("x;y\n1;1,234\n2;987\n", "", "line 2.*--decimal"),
        ("x;y\n1;1.234\n2;987\n", "", "line 2.*--decimal"),
        ("t,y\n01/02/2024,1\n01/03/2024,2\n", "", "line 2.*--dayfirst"),
        ("t,y\n13/02/2024,1\n01/30/2024,2\n", "", "line 3.*is no date"),
        ("t,y\n2024-02-30,1\n2024-02-01,2\n", "", "line 2.*is no date"),
        ("x,y\n1,2,5\n2,3,5\n", "", "line 2: more cells"),
        ("x y z\n1 2 3\n4 5\n6 7 8\n", "", "line 3: 2 cells for 3"),
        ('x,y,note\n1,2,"a\n2,3,b\n3,4,c\n', "", "quote"),
        ("x,y\n1,\n,2\n", "--x x --y y", "every row"),
        (CLEAN, "--date-format %Y%m%d", "no input"),
        (CLEAN, "--encoding nope", "--encoding nope"),
        (CLEAN, "--delimiter ab", "one character"),
        (CLEAN, "--sheet 1", "workbook"),
        (bytes(range(256)) * 4, "", "not text|not a table"),
        (b"\xd0\xcf\x11\xe0", "", "save it as .xlsx"),
        ("1," * 6000 + "1\n", "", "the limit is 5,000"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_cannot_be_read_is_named(content, options, message):
    with pytest.raises(cr.InputError, match=message):
        read(content, options)


def test_a_file_past_the_limit_is_refused_unread():
    with Path("big.csv").open("wb") as file:
        file.truncate(300_000_001)
    with pytest.raises(cr.InputError, match="limit of 300 MB"):
        read(None, name="big.csv")


@pytest.mark.slow
def test_a_damaged_table_is_read_or_refused_but_never_crashes():
    rng, refused = np.random.default_rng(0), 0
    pieces = [*',;\t "\n\r.-#%(/:', "e", "NA", "2024-01-01", "1/2/24", "Total", "\0", "Jan 5"]
    for _ in range(600):
        text = list([CLEAN, SEMI, "t,y\n13/02/2024,1\n14/02/2024,2\n"][rng.integers(3)])
        for place in rng.integers(len(text), size=rng.integers(1, 12)):
            text[place] = pieces[rng.integers(len(pieces))] * rng.integers(2)
        try:
            assert np.isfinite(table("".join(text))).all()
        except cr.InputError:
            refused += 1
    assert 100 < refused < 550


def test_dates_run_through_the_commands(capsys):
    Path("in.csv").write_text("day,y\n" + "".join(f"{n:02}.01.2024,{abs(n - 9)}\n" for n in range(1, 21)))
    assert main(["fit", "in.csv", "--refit", "--json", "--out", "fit.json"]) == 0
    assert json.loads(capsys.readouterr().out)["refitted"]["kinks"] == ["2024-01-09"]
    Path("new.csv").write_text("DAY\n2024-02-01\n")
    assert main(["predict", "fit.json", "new.csv"]) == 0
    day, value = capsys.readouterr().out.split()[1].split(",")
    assert (day, float(value)) == ("2024-02-01", pytest.approx(23))
