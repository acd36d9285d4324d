"""Read a saved result, trusting nothing about it.

This is the only module of the checker that knows how files of versions 1 and 2 differ from version 3.
"""

import json
import math
import os
from typing import Any

MAX_BYTES = 200_000_000


class Unreadable(ValueError):
    """The file is not a saved result."""


class Fields:
    """A JSON object whose entries are checked as they are read. `name` is its path, for error messages."""

    def __init__(self, entries: object, name: str = "") -> None:
        if not isinstance(entries, dict):
            raise Unreadable(f"{name.rstrip('.') or 'the file'} must be a JSON object")
        self._entries, self._name = entries, name

    def has(self, key: str) -> bool:
        """Whether the key is present, with a value other than null or an empty list."""
        return self._entries.get(key) not in (None, [])

    def part(self, key: str) -> "Fields":
        """Return the JSON object under this key."""
        return Fields(self._entries.get(key), f"{self._name}{key}.")

    def take(self, key: str, kind: type) -> Any:
        """Return the value under this key, which must have exactly the type `kind`."""
        if type(self._entries.get(key)) is not kind:
            raise Unreadable(f"{self._name}{key} is missing, or is not of type {kind.__name__}")
        return self._entries[key]

    def numbers(self, key: str, *shape: int) -> Any:
        """Return a finite float, or nested lists of them in exactly this shape."""

        def checked(value: object, axes: tuple[int, ...]) -> Any:
            if axes and isinstance(value, list) and len(value) == axes[0]:
                return [checked(entry, axes[1:]) for entry in value]
            if axes or type(value) is not float or not math.isfinite(value):
                wanted = f"finite numbers of shape {list(shape)}" if shape else "a finite number"
                raise Unreadable(f"{self._name}{key} must hold {wanted}")
            return value

        return checked(self._entries.get(key), shape)

    def fill(self, **defaults: object) -> None:
        """Give a default value to each of these keys that has no value."""
        self._entries.update({key: value for key, value in defaults.items() if not self.has(key)})


def read(path: str | os.PathLike[str]) -> Fields:
    """Return the fields of the saved result at `path`, in the layout of version 3."""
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
    """Return the fields of a saved result from its bytes, in the layout of version 3.

    Every number in the file stands for the nearest binary64 float.
    """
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
    if fields.numbers("version") < 3:
        # Versions 1 and 2 may leave out the squared loss and the ReLU. They also give every task the keys of
        # all tasks, but those need not be removed: the checker ignores them, or finds that they are null.
        relu = {"name": "relu", "leak": 0.0}
        fields.part("settings").fill(loss="squared", activation=relu)
        fields.part("solution").fill(activation=relu)
    return fields


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object from its pairs, refusing a key that occurs twice."""
    if len(entries := dict(pairs)) < len(pairs):
        raise ValueError("a key occurs twice, which two readers could take differently")
    return entries
