"""Whole-file reads and atomic writes, with errors that name the file."""

import os
import shutil
import uuid
from pathlib import Path

from cvxrelu.errors import InputError


def read_bytes(path: str | os.PathLike[str], most: int = 1_000_000_000) -> bytes:
    """Return a file's content, unless it has more than `most` bytes."""
    try:
        with Path(path).open("rb") as file:
            if os.fstat(file.fileno()).st_size <= most and len(content := file.read(most + 1)) <= most:
                return content
    except OSError as error:
        raise InputError(f"cannot read {os.fspath(path)}: {error.strerror}") from error
    raise InputError(f"{os.fspath(path)} is larger than the limit of {most // 10**6:,} MB")


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file so that it is either complete or as it was before."""
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or device must not be replaced
            Path(path).write_bytes(content)
        else:
            _replace(Path(path).resolve(), content)
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(path)}: {error.strerror}") from error


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
