"""Read a saved result or audit, trusting nothing about it.

This is the only module of the checker that knows how results of versions 1 and 2 differ from version 3.
"""

import json
import math
import os
from typing import Any

MAX_BYTES = 200_000_000
_NEWEST_VERSIONS = {"cvxrelu-result": 3, "cvxrelu-audit": 1}
_RELU = {"name": "relu", "leak": 0.0}


class Unreadable(ValueError):
    """The file is not a saved result or audit."""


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

    def parts(self, key: str) -> list["Fields"]:
        """Return the list of JSON objects under this key."""
        return [Fields(each, f"{self._name}{key}.") for each in self.take(key, list)]

    def others(self, known: str) -> list[str]:
        """Return the paths of the entries that are neither null nor false, apart from the `known` words."""
        return [
            f"{self._name}{key}"
            for key, value in self._entries.items()
            if key not in known.split() and value is not None and value is not False
        ]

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

    def drop(self, **placeholders: object) -> None:
        """Remove each of these keys that holds its placeholder."""
        for key, value in placeholders.items():
            if self._entries.get(key) == value:
                del self._entries[key]


def read(path: str | os.PathLike[str]) -> Fields:
    """Return the fields of the file at `path`, in the newest layout."""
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
    """Return the fields of a file from its bytes, in the newest layout.

    Every number in the file stands for the nearest binary64 float.
    """
    try:
        fields = Fields(json.loads(content, parse_int=float, object_pairs_hook=_without_repeats))
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"it is not a saved result, or is cut short: {error}") from error
    kind = fields.take("format", str) if fields.has("format") else ""
    if kind not in _NEWEST_VERSIONS:
        raise Unreadable('it is not a saved result: it lacks "format": "cvxrelu-result" or "cvxrelu-audit"')
    if (version := fields.numbers("version")) not in range(1, _NEWEST_VERSIONS[kind] + 1):
        raise Unreadable(
            f"it has format version {version:g}, and this checker reads up to {_NEWEST_VERSIONS[kind]}"
        )
    if kind == "cvxrelu-result" and version < 3:
        _upgrade(fields)
    return fields


def _upgrade(fields: Fields) -> None:
    """Convert a result of version 1 or 2, which may leave out defaults and has the settings of all tasks."""
    settings = fields.part("settings")
    settings.fill(task="fit", loss="squared", activation=_RELU)
    fields.part("solution").fill(activation=_RELU)
    if (task := settings.take("task", str)) != "fit":
        settings.drop(penalty="l1", term_shapes=[])
    if task == "breakpoints":
        settings.drop(skip=True, penalize_bias=True, activation=_RELU, interactions=[[0]])
    elif task != "fit":
        settings.drop(loss="squared")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object from its pairs, refusing a key that occurs twice."""
    if len(entries := dict(pairs)) < len(pairs):
        raise ValueError("a key occurs twice, which two readers could take differently")
    return entries
