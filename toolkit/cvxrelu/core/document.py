"""The saved-result format: a dataclass as JSON, under a format name and a version.

The keys are the names of the dataclasses' fields. Renaming or removing a field therefore needs a
new version and a migration here; the saved samples in the tests fail otherwise.
"""

import dataclasses
import math
import os
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import numpy as np

from cvxrelu.activations import RELU, Activation, as_record, from_record
from cvxrelu.core.network import Network
from cvxrelu.errors import InputError
from cvxrelu.io.files import read_bytes, write_bytes
from cvxrelu.numerics import checks, frozen

FORMAT = "cvxrelu-result"
VERSIONS = (1, 2)
_MOST_BYTES = 1_000_000_000

T = TypeVar("T")


def write_document(path: str | os.PathLike[str], content: object) -> None:
    """Save a dataclass."""
    if len(encoded := encode(content)) > _MOST_BYTES:
        raise InputError(
            f"the file would be above the limit of {_MOST_BYTES // 10**6} MB; save it with data=False"
        )
    write_bytes(path, encoded)


def encode(content: Any) -> bytes:
    """Return a dataclass as JSON. Floats are written so that they read back bit for bit."""
    saved = {
        f.name: getattr(content, f.name) for f in dataclasses.fields(content) if f.metadata.get("saved", True)
    }
    fields = msgspec.to_builtins(saved, enc_hook=_encoded)
    _convert_scalars(fields, lambda value: str(value) if value in (math.inf, -math.inf) else value)
    return msgspec.json.encode({"format": FORMAT, "version": _version(content), **fields}) + b"\n"


def _version(result: Any) -> int:
    """Return the first version whose readers understand the whole file. Earlier ones would ignore these keys."""
    other_activation = any(each.activation != RELU for each in (result.solution, *result.others))
    return 2 if other_activation or result.settings.interactions or result.data.categories else 1


def read_document(path: str | os.PathLike[str], kind: type[T]) -> T:
    """Read a saved dataclass, checking the type of every field."""
    content, name = read_bytes(path, _MOST_BYTES), os.fspath(path)
    try:
        fields = msgspec.json.decode(content.decode("utf-8-sig"))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{name} is not a saved result, or is cut short: {error}") from error
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f'{name} is not a saved result: it lacks "format": "{FORMAT}"')
    if fields.get("version") not in VERSIONS:
        raise InputError(
            f"{name} has format version {fields.get('version')!r}, and this cvxrelu reads versions up to "
            f"{VERSIONS[-1]}; upgrade cvxrelu"
        )
    try:
        fields["solution"] = _network_fields(fields["solution"])
        fields["others"] = [_network_fields(network) for network in fields.get("others", [])]
        fields["refitted"] = fields.get("refitted") and _network_fields(fields["refitted"])
        fields.pop("source", None)
        _restore_empty(fields)
        _convert_scalars(fields, lambda value: float(value) if value in ("inf", "-inf") else value)
        return msgspec.convert(fields, kind, dec_hook=_decoded)
    except KeyError as error:
        raise InputError(f"{name} is damaged: the key {error} is missing") from error
    except (msgspec.ValidationError, InputError, TypeError) as error:
        raise InputError(f"{name} is damaged: {error}") from error


def _convert_scalars(fields: dict[str, Any], convert: Callable[[Any], Any]) -> None:
    """JSON has no infinity, so where an objective or a bound can be infinite it is written as text."""
    for part in (fields, fields["certificate"], *fields["history"]):
        for key in ("objective", "lower_bound", "gap", "estimated_gap", "peak"):
            if key in part:
                part[key] = convert(part[key])


def _restore_empty(fields: dict[str, Any]) -> None:
    """An empty list does not tell the shape of a row."""
    network, data = fields["solution"], fields["data"]
    if data["inputs"] == data["targets"] == fields["certificate"]["dual"] == []:
        data["inputs"], data["targets"] = network.inner[:0], network.outer[:0]
        fields["certificate"]["dual"] = network.outer[:0]


def _network_fields(fields: dict[str, Any]) -> Network:
    # An empty list does not tell how many inputs or outputs a network without neurons has.
    inner = fields["inner"] or np.zeros((0, len(fields["slope"])))
    outer = fields["outer"] or np.zeros((0, *np.shape(fields["intercept"])))
    affine = {"slope": fields["slope"], "intercept": fields["intercept"]}
    activation = from_record(fields["activation"]) if "activation" in fields else RELU
    return Network(inner, fields["bias"], outer, **affine, activation=activation)


def _encoded(value: Any) -> Any:
    return as_record(value) if isinstance(value, Activation) else value.tolist()


def _decoded(kind: type, values: Any) -> Any:
    return from_record(values) if kind is Activation else frozen(checks.finite_array(values, "array"))
