"""Read whole files and write files atomically, with errors that name the file."""

import os
import shutil
import uuid
from pathlib import Path

from cvxrelu.errors import InputError


def read_bytes(path: str | os.PathLike[str], max_bytes: int) -> bytes:
    """Return the content of a file. Raise `InputError` if it is unreadable or larger than `max_bytes`."""
    try:
        with Path(path).open("rb") as file:
            if (
                os.fstat(file.fileno()).st_size <= max_bytes
                and len(content := file.read(max_bytes + 1)) <= max_bytes
            ):
                return content
    except OSError as error:
        raise InputError(f"cannot read {os.fspath(path)}: {error.strerror}") from error
    raise InputError(f"{os.fspath(path)} is larger than the limit of {max_bytes // 10**6:,} MB")


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file atomically, so that after a failure it is either complete or unchanged."""
    try:
        # A pipe or a device must not be replaced by a regular file, so it is written to directly.
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(content)
        else:
            _replace_atomically(Path(path).resolve(), content)
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(path)}: {error.strerror}") from error


def writable_folder(name: str) -> Path:
    """Create the output folder if it does not exist, and check that it can be written to."""
    try:
        os.makedirs(name, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {name!r}: {error.strerror}") from error
    if not os.access(name, os.W_OK):
        raise InputError(f"cannot write in the folder {name!r}")
    return Path(name)


def _replace_atomically(target: Path, content: bytes) -> None:
    """Write a temporary file beside `target` and rename it, keeping the permissions of any old file."""
    temporary = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
