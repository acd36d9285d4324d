"""Runs every example in the README, the docs and the docstrings from a scratch folder."""

import shutil
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("agg")


def pytest_addoption(parser):
    parser.addoption(
        "--verify-all", action="store_true", help="run the exact checker on the large results too"
    )
    parser.addoption(
        "--refresh-notebooks", action="store_true", help="write each notebook that ran as .ipynb"
    )


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
