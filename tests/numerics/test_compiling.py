"""A kernel comes from the cache on disk only while everything that it was compiled from is unchanged."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cvxrelu.numerics import compiling
from cvxrelu.oracles import cones
from cvxrelu.oracles.branch_and_bound import BranchAndBound

SOURCES = {
    "kernel_constants": "MARGIN = 1.0\nUNUSED = 5.0\n",
    "kernel_inner": """
import kernel_constants
from cvxrelu.numerics.compiling import compiled

@compiled(inner=True)
def widen(value):
    return value + kernel_constants.MARGIN
""",
    "kernel_outer": """
from cvxrelu.numerics.compiling import compiled
from kernel_inner import widen

@compiled()
def bound(value):
    return _twice(value)

@compiled(inner=True)
def _twice(value):
    return 2 * widen(value)

def rehearse(value):
    bound(float(value))

def fail():
    raise ValueError
""",
}


@pytest.fixture
def upgraded(tmp_path, monkeypatch):
    """A function that edits one source, imports all anew, and returns bound(10) and whether it was cached."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(compiling._COMPILE_NOTICE, "announced", True)
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source)

    def run(name="kernel_constants", old="", new="", before=lambda module: None):
        path = tmp_path / f"{name}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        importlib.invalidate_caches()
        try:
            before(module := importlib.import_module("kernel_outer"))
            return module.bound(10.0), bool(module.bound.stats.cache_hits)
        finally:
            for each in SOURCES:
                del sys.modules[each]

    assert run() == (22, False)
    return run


def test_a_change_in_another_file_compiles_a_kernel_anew_only_if_the_kernel_depends_on_it(upgraded):
    assert upgraded("kernel_constants", "5.0", "6.0") == (22, True)
    assert upgraded("kernel_inner", "    return", "    # A comment.\n    return") == (22, True)
    assert upgraded("kernel_constants", "1.0", "3.0") == (26, False)
    assert upgraded("kernel_inner", "value +", "value -") == (14, False)
    assert upgraded("kernel_inner", "inner=True", "inner=True, reorder=True") == (14, False)


def test_a_change_in_the_decorator_compiles_a_kernel_anew(upgraded, monkeypatch):
    source = Path(compiling.__file__).read_text()
    assert '{"reassoc", "contract"}' in source
    edited = {}
    exec(source.replace('{"reassoc", "contract"}', '{"reassoc"}'), edited)
    edited["_COMPILE_NOTICE"].announced = True
    monkeypatch.setattr(compiling, "compiled", edited["compiled"])
    assert upgraded() == (22, False)


@pytest.mark.slow
def test_another_process_compiles_ahead_and_its_failure_does_no_harm(upgraded, monkeypatch):
    def ahead(module):
        compiling.compile_ahead(module.bound, module.rehearse, 1)

    def failing(module):
        compiling.compile_ahead(module.bound, module.fail)

    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    assert upgraded("kernel_constants", "1.0", "2.0", ahead) == (24, True)
    assert upgraded("kernel_constants", "2.0", "3.0", failing) == (26, False)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("a process was started"))
    assert upgraded(before=ahead) == (26, True)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert upgraded("kernel_constants", "3.0", "4.0", ahead) == (28, False)


@pytest.mark.slow
def test_the_rehearsal_of_a_proof_compiles_what_the_proof_needs():
    cones._rehearse(3, 1)
    before = set(cones._explore.signatures)
    points = np.column_stack([np.random.default_rng(0).normal(size=(9, 2)), np.ones(9)])
    assert BranchAndBound(points, np.ones(3)).attempt(points[:, 0], 100.0, 1e6, bool).proved
    assert set(cones._explore.signatures) == before


@pytest.mark.slow
def test_another_process_finds_the_same_fingerprints():
    script = """
from cvxrelu.bounds.concave_program import proposals
from cvxrelu.numerics.compiling import compiled
from cvxrelu.numerics.fingerprints import fingerprint
from cvxrelu.oracles import cones
print(fingerprint(cones._explore, proposals.propose, compiled.__code__))
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
