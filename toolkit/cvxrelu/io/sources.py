"""Open a data file and choose its reader. Text, workbooks and arrays are recognised by their content."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cvxrelu import dates
from cvxrelu.errors import InputError
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.files import read_bytes
from cvxrelu.io.sheet import MAX_BYTES, MAX_COLUMNS, PREVIEW_ROWS, Sheet, as_text
from cvxrelu.io.text import read_text
from cvxrelu.numerics.process import silenced

# Windows-1252 is the only code page here. A table has too few words to tell it from the others, so a detector
# that may choose among them turns £ into Ł and año into ańo.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-le", "utf-16-be", "cp1252"]
_OPENERS_BY_SIGNATURE: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}


def open_source(path: str | os.PathLike[str], source: str, dialect: Dialect) -> Callable[[bool], Sheet]:
    """Load a file, and return a function that parses it into a sheet.

    The function takes one argument, which is True for a preview and False for the whole sheet. A `path` of
    "-" means standard input. `source` names the file in messages.
    """
    content = sys.stdin.buffer.read(MAX_BYTES + 1) if path == "-" else read_bytes(path, MAX_BYTES)
    content = _decompress(content, source)
    if len(content) > MAX_BYTES:
        raise InputError(f"{source} holds more than the limit of {MAX_BYTES // 10**6} MB")
    # These are the signatures of old Office files, Parquet and PDF.
    if content.startswith((b"\xd0\xcf\x11\xe0", b"PAR1", b"%PDF")):
        raise InputError(f"{source} is an .xls or other binary file; save it as .xlsx or as CSV")
    is_workbook, is_array = content.startswith(b"PK\x03\x04"), content.startswith(b"\x93NUMPY")
    if dialect.sheet is not None and not is_workbook:
        raise InputError(f"--sheet is for an .xlsx workbook, which {source} is not")
    if not (is_workbook or is_array):
        return partial(read_text, _decode(content, source, dialect.encoding), source, dialect)
    if dialect.encoding or dialect.delimiter:
        raise InputError(f"--encoding and --delimiter are for text, which {source} is not")

    def read(preview: bool) -> Sheet:
        try:
            with silenced():
                sheet = (
                    _read_workbook(content, dialect.sheet, preview)
                    if is_workbook
                    else _read_array(content, preview)
                )
        except Exception as error:
            # The readers of workbooks and arrays raise errors of many types on a damaged file.
            kind = "an .xlsx workbook" if is_workbook else "a NumPy array"
            raise InputError(f"{source} cannot be read as {kind}: {str(error)[:200]}") from error
        return sheet._replace(rows=[row for row in sheet.rows if not 0 < row[0] <= dialect.skip_rows])

    return read


def _decompress(content: bytes, source: str) -> bytes:
    """Decompress gzip, bzip2 or xz content up to one byte past the limit. Other content is unchanged."""
    unpack = next((each for start, each in _OPENERS_BY_SIGNATURE.items() if content.startswith(start)), None)
    try:
        return content if unpack is None else bytes(unpack(io.BytesIO(content)).read(MAX_BYTES + 1))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{source} is compressed, and damaged or cut short: {error}") from error


def _decode(content: bytes, source: str, encoding: str | None) -> str:
    """Decode text, detecting its encoding if none is given.

    A byte order mark at the start, and DOS end-of-file characters at the end, are removed.
    """
    import chardet

    encoding = (
        encoding or chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    )
    try:
        text = content.decode(encoding or "utf-8")
        if "\0" in text:
            raise UnicodeError("it holds zero bytes")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{source} is not text that --encoding {encoding or 'utf-8'} reads ({error}); "
            "save it as UTF-8, or give its own --encoding"
        ) from error
    return text.removeprefix("\ufeff").rstrip("\x1a")


def _read_workbook(content: bytes, sheet_name: str | None, preview: bool) -> Sheet:
    # The import is deferred because openpyxl is slow to load.
    from cvxrelu.io.workbook import read_workbook

    return read_workbook(content, sheet_name, preview)


def _read_array(content: bytes, preview: bool) -> Sheet:
    """Read an .npy file as a sheet. The field names of a structured array become its header."""
    array = np.load(io.BytesIO(content), allow_pickle=False)
    names = array.dtype.names
    if array.ndim not in ((1,) if names else (1, 2)) or array[:1].size > MAX_COLUMNS:
        raise ValueError(f"it has shape {array.shape}; save one row for each point")
    stride = 1 + len(array) // PREVIEW_ROWS if preview else 1
    columns = [array[name][::stride] for name in names] if names else list(np.atleast_2d(array[::stride].T))
    texts = [
        dates.as_text(dates.as_days(column)[0]) if column.dtype.kind == "M" else map(as_text, column.tolist())
        for column in columns
    ]
    rows = [(line, list(cells)) for line, cells in enumerate(zip(*texts, strict=True), start=1)]
    return Sheet([(0, list(names)), *rows] if names else rows, [], None, stride=stride)
