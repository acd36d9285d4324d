"""A kernel comes from the cache on disk only while everything that it was compiled from is unchanged."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cvxrelu.numerics import compiling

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

    def run(name="kernel_constants", old="", new=""):
        path = tmp_path / f"{name}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        importlib.invalidate_caches()
        try:
            kernel = importlib.import_module("kernel_outer").bound
            return kernel(10.0), bool(kernel.stats.cache_hits)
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
