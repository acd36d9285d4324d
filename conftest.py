"""Runs every example in the README, the docs and the docstrings from a scratch folder."""

import shutil
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
