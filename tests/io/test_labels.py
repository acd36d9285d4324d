"""Columns of text in a file, as the classes of y or as factors."""

from pathlib import Path

import pytest

import cvxrelu as cr
from cvxrelu.cli import fit
from files import read


def read_for_fit(header, rows, options):
    Path("in.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in [header.split(), *rows]))
    return read(None, options, add_arguments=fit.add_arguments)


@pytest.mark.parametrize("options", ["--y failed --loss logistic", "--loss hinge"])
@pytest.mark.parametrize(
    ("no", "yes"), [("No", "Yes"), ("FALSE", "TRUE"), ("nein", "ja"), ("not hit", "hit"), ("a", "b")]
)
def test_two_labels_are_classes(no, yes, options):
    labels = [yes, no, "NA", no, yes, no.swapcase(), yes, no, no]
    columns = read_for_fit("load age failed", [(n, n % 4, label) for n, label in enumerate(labels)], options)
    assert (columns.targets.tolist(), columns.missing) == ([1, 0, 0, 1, 0, 1, 0, 0], 1)
    assert (columns.target_name, columns.classes) == (f"failed={yes}", (no, yes))
    assert columns.header.column_names == ["load", "age"]


def test_labels_need_a_loss_that_takes_them():
    rows = list(enumerate("cabcab"))
    for options in ("", "--loss logistic"):
        with pytest.raises(cr.InputError, match=r"'a', 'b', 'c'.*--loss softmax"):
            read_for_fit("x y", rows, options)
    with pytest.raises(cr.InputError, match="--loss logistic"):
        read_for_fit("x y", enumerate("abab"), "--y y")
    assert read_for_fit("x y", rows, "--loss softmax").targets.tolist() == [2, 0, 1, 2, 0, 1]


def test_case_tells_more_than_two_classes_apart():
    assert read_for_fit("x y", enumerate(["aa", "Aa", "AA"] * 2), "--loss softmax").classes == (
        "AA",
        "Aa",
        "aa",
    )


def test_classes_that_are_numbers_stay_y_beside_a_later_column_of_text():
    rows = [(n, n % 2, "ab"[n // 4]) for n in range(8)]
    assert read_for_fit("x y site", rows, "--loss logistic").target_name == "y"


@pytest.mark.parametrize("options", ["--interactions 1", "--interactions 2 --y y", "--group dose site"])
def test_text_is_a_factor_in_a_sum_of_terms(options, capsys):
    rows = [(f"p{n}", "abc"[n % 3], n, n * n, "odd" * (n == 3), "UK", "uv"[n % 2]) for n in range(12)]
    header = read_for_fit("id site dose y remark land arm", rows, options).header
    assert header.names == ("site=b", "site=c", "dose", "arm=v")
    assert "passed over the column(s) 'id', 'remark', 'land'" in capsys.readouterr().err
    assert read_for_fit("id site dose y remark land arm", rows, "").header.names == ("dose",)
