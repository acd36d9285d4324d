"""The notebooks: each runs from a fresh kernel, and the committed copy is its source, executed.

A notebook's solutions go on in its kernel, in place of their first cell, which would run it again.
"""

import re
from pathlib import Path

import jupytext
import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
SOURCES = sorted(FOLDER.glob("*.py"))
each_source = pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
OFFLINE = """
import sys
def offline(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("a notebook must not use the network")
sys.addaudithook(offline)
"""
QUIET = """
import logging
logging.getLogger("cvxrelu").addFilter(lambda record: "compiling for" not in record.getMessage())
"""  # that notice depends on what is in the cache


def text(notebook):
    return [(cell.cell_type, cell.source) for cell in notebook.cells]


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def solutions_of(source):
    return FOLDER / "solutions" / source.name


def execute(cells, folder):
    """Run the cells in a fresh kernel, and return them with their outputs."""
    client = NotebookClient(
        nbformat.v4.new_notebook(cells=cells),
        kernel_name="python3",
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": folder}},
        extra_arguments=[f"--IPKernelApp.code_to_run={OFFLINE}{QUIET}", "--HistoryManager.enabled=False"],
    )
    return client.execute().cells


def renumber(notebook):
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
    for count, cell in enumerate(code_cells(notebook), 1):
        for each in (cell, *cell.outputs):
            if "execution_count" in each:
                each.execution_count = count


def assert_clean(notebook, pictures):
    cells = code_cells(notebook)
    outputs = [output for cell in cells for output in cell.outputs]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= pictures
    for output in outputs:
        assert output.output_type != "error"
        assert output.get("name") != "stderr", output.text
        assert not re.search(r"/\w+/\w+/", output.get("text") or output.data.get("text/plain", ""))  # a path


@each_source
def test_the_committed_notebook_is_its_source_executed(source):
    for path, pictures in ((source, 1), (solutions_of(source), 0)):
        committed = nbformat.read(path.with_suffix(".ipynb"), as_version=4)
        assert text(committed) == text(jupytext.read(path)), "run `make notebooks REFRESH=1`"
        assert_clean(committed, pictures)


@each_source
def test_every_exercise_is_solved_apart(source):
    notebook, solutions = source.read_text(), solutions_of(source).read_text()
    exercises = re.findall(r"^# (\d+)\. ", notebook.split("## Exercises")[1], re.MULTILINE)
    assert exercises
    assert re.findall(r"## Solution (\d+)", solutions) == exercises
    assert "## Solution" not in notebook


@pytest.mark.notebook
def test_the_first_cell_of_the_solutions_runs_their_notebook_quietly(tmp_path):
    (tmp_path / "solutions").mkdir()
    cells = []
    for source in SOURCES:
        (tmp_path / source.name).write_text(f"ran = open({source.name!r}).name\nprint(ran)")
        opening = code_cells(jupytext.read(solutions_of(source)))[0].source
        cells.append(nbformat.v4.new_code_cell(f"{opening}\nassert ran == {source.name!r}"))
    assert not any(cell.outputs for cell in execute(cells, tmp_path / "solutions"))


@pytest.mark.notebook
@each_source
def test_the_notebook_and_its_solutions_run(source, request, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook, solutions = jupytext.read(source), jupytext.read(solutions_of(source))
    size = len(notebook.cells)
    cells = execute(notebook.cells + solutions.cells[2:], FOLDER)  # without their title and first cell
    notebook.cells, solutions.cells[2:] = cells[:size], cells[size:]
    for each, path, pictures in ((notebook, source, 1), (solutions, solutions_of(source), 0)):
        renumber(each)
        assert_clean(each, pictures)
        if request.config.getoption("refresh_notebooks"):
            each.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
            nbformat.write(each, path.with_suffix(".ipynb"))
