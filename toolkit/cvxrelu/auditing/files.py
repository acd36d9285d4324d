"""Read a model's weights from a file. No format that can run code is read."""

import io
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from cvxrelu.errors import InputError
from cvxrelu.io.files import read_bytes
from cvxrelu.io.tables import Table, quoted
from cvxrelu.loading import load
from cvxrelu.numerics.process import silenced

_MAX_BYTES = 200_000_000
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".ckpt", ".bin")
_COLUMN_NAME = re.compile(r"(inner|outer)[ _]?\d*|bias|(knot|value)s?")


def read_model(path: str | os.PathLike[str]) -> Any:
    """Return what a model file holds: a saved result, one array, or a dictionary of arrays."""
    name, suffix = os.fspath(path), Path(path).suffix.lower()
    if suffix in _PICKLE_SUFFIXES:
        raise InputError(
            f"{name} is a pickle, which can run code and is not read. Save the weights with numpy.savez, as in "
            "np.savez('model.npz', **{key: value.numpy() for key, value in module.state_dict().items()})"
        )
    if suffix == ".json":
        return load(path)
    content = read_bytes(path, _MAX_BYTES)
    if suffix not in (".npz", ".npy", ".mat"):
        return _from_table(Table.read(path))
    try:
        with silenced():
            return (_from_matlab if suffix == ".mat" else _from_numpy)(content)
    # On a damaged file, these readers raise errors of many kinds.
    except Exception as error:
        raise InputError(
            f"{name} cannot be read as a {suffix} file of numbers: {str(error)[:200]}"
        ) from error


def _from_numpy(content: bytes) -> Any:
    """Read the array of a .npy file, or the dictionary of arrays of an .npz file."""
    if content.startswith(b"\x93NUMPY"):
        return np.load(io.BytesIO(content), allow_pickle=False)
    if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()) > _MAX_BYTES:
        raise ValueError(f"unpacked, it is larger than {_MAX_BYTES // 10**6} MB")
    return dict(np.load(io.BytesIO(content), allow_pickle=False))


def _from_matlab(content: bytes) -> Any:
    """Read a .mat file in a separate process, because SciPy's reader can crash on a damaged file."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("matlab.py")), str(_MAX_BYTES)]
    done = subprocess.run(command, input=content, capture_output=True, timeout=60, check=False)
    if done.returncode:
        raise ValueError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it is damaged")
    return _from_numpy(done.stdout)


def _from_table(table: Table) -> Any:
    """Read a table that has one neuron or one knot in each row.

    Without a header, the columns are the inner weights, the bias and the outer weight.
    """
    if not table.has_header and len(table.names) > 2:
        return table.numbers(range(len(table.names)))
    groups: dict[str, list[int]] = {}
    for index, name in enumerate(table.names):
        if not (found := _COLUMN_NAME.fullmatch(name.lower())):
            raise InputError(
                f"{table.source} has the columns {quoted(table.names)}; a network has inner_1, ..., bias, outer, and "
                "a broken line has knot, value"
            )
        groups.setdefault(found[1] or (f"{found[2]}s" if found[2] else "bias"), []).append(index)
    for columns in groups.values():
        columns.sort(key=lambda index: int("0" + re.sub(r"\D", "", table.names[index])))
    return {name: table.numbers(columns) for name, columns in groups.items()}
