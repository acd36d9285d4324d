"""Read a saved result, trusting nothing about it."""

import json
import math
import os
from typing import Any

MAX_BYTES = 200_000_000


class Unreadable(ValueError):
    """The file is not a saved result."""


class Fields:
    """A JSON object whose entries are checked as they are taken."""

    def __init__(self, entries: object, name: str = "") -> None:
        if not isinstance(entries, dict):
            raise Unreadable(f"{name.rstrip('.') or 'the file'} must be a JSON object")
        self._entries, self._name = entries, name

    def has(self, key: str) -> bool:
        return self._entries.get(key) not in (None, [])

    def part(self, key: str) -> "Fields":
        return Fields(self._entries.get(key), f"{self._name}{key}.")

    def take(self, key: str, kind: type) -> Any:
        if type(self._entries.get(key)) is not kind:
            raise Unreadable(f"{self._name}{key} is missing, or is not of type {kind.__name__}")
        return self._entries[key]

    def numbers(self, key: str, *shape: int) -> Any:
        """Return a finite float, or nested lists of them in exactly this shape."""

        def checked(value: object, shape: tuple[int, ...]) -> Any:
            if shape and isinstance(value, list) and len(value) == shape[0]:
                return [checked(entry, shape[1:]) for entry in value]
            if shape or type(value) is not float or not math.isfinite(value):
                wanted = f"finite numbers of shape {list(whole)}" if whole else "a finite number"
                raise Unreadable(f"{self._name}{key} must hold {wanted}")
            return value

        whole = shape
        return checked(self._entries.get(key), shape)


def read(path: str | os.PathLike[str]) -> Fields:
    """Return the content of a file."""
    try:
        with open(path, "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_BYTES
            content = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Unreadable(f"cannot read it: {error.strerror}") from error
    if too_large or len(content) > MAX_BYTES:
        raise Unreadable(f"it is larger than the checker's limit of {MAX_BYTES // 10**6} MB")
    return parse(content)


def parse(content: bytes) -> Fields:
    """Return the content of a file's bytes. Every number stands for the nearest binary64 float."""
    try:
        fields = Fields(json.loads(content, parse_int=float, object_pairs_hook=_without_repeats))
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"it is not a saved result, or is cut short: {error}") from error
    if not fields.has("format") or fields.take("format", str) != "cvxrelu-result":
        raise Unreadable('it is not a saved result: it lacks "format": "cvxrelu-result"')
    if fields.numbers("version") not in (1, 2, 3):
        raise Unreadable(
            f"it has format version {fields.numbers('version'):g}, and this checker reads versions 1 to 3"
        )
    return fields


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        raise ValueError("a key occurs twice, which two readers could take differently")
    return entries
