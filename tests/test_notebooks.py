"""The notebooks: each runs from a fresh kernel, and the committed copy is its source, executed."""

import re
from pathlib import Path

import jupytext
import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
each_source = pytest.mark.parametrize("source", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
OFFLINE = """
import sys
def offline(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("a notebook must not use the network")
sys.addaudithook(offline)
"""


def text(notebook):
    return [(cell.cell_type, cell.source) for cell in notebook.cells]


def assert_clean(notebook):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for output in outputs:
        assert output.output_type != "error"
        assert output.get("name") != "stderr", output.text
        assert not re.search(r"/\w+/\w+/", output.get("text") or output.data.get("text/plain", ""))  # a path


@each_source
def test_the_committed_notebook_is_its_source_executed(source):
    committed = nbformat.read(source.with_suffix(".ipynb"), as_version=4)
    assert text(committed) == text(jupytext.read(source)), "run `make notebooks REFRESH=1`"
    assert_clean(committed)


@pytest.mark.notebook
@each_source
def test_the_notebook_runs(source, request, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = jupytext.read(source)
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        record_timing=False,
        resources={"metadata": {"path": FOLDER}},
        extra_arguments=[f"--IPKernelApp.code_to_run={OFFLINE}", "--HistoryManager.enabled=False"],
    )
    client.execute()
    assert_clean(notebook)
    if request.config.getoption("refresh_notebooks"):
        for index, cell in enumerate(notebook.cells):
            cell.id = f"cell-{index}"
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(notebook, source.with_suffix(".ipynb"))
