"""`cvxrelu data` copies the example files, and never replaces a user's own."""

from pathlib import Path

from cvxrelu.cli import main


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_copies_equal_the_files_of_the_repository():
    assert main(["data", "--out", "copies"]) == main(["data", "--out", "copies"]) == 0
    assert contents("copies") == contents("data")


def test_a_different_file_of_the_same_name_is_kept(capsys):
    Path("mine").mkdir()
    Path("mine/nile.csv").write_text("my own")
    assert main(["data", "--out", "mine"]) == 2
    assert "nile.csv exists and differs" in capsys.readouterr().err
    assert contents("mine") == {"nile.csv": b"my own"}
