"""Write a result or an audit as one JSON file, under a format name and a version.

`cvxrelu.loading` reads a result back, and the exact checker reads both.

The keys are the names of the dataclasses' fields. Renaming or removing a field therefore needs a
new version, and a conversion of the old files in `cvxrelu.loading`.
"""

import dataclasses
import math
import os
from collections.abc import Callable
from typing import Any

import msgspec

from cvxrelu.activations import Activation, as_record
from cvxrelu.errors import InputError
from cvxrelu.io.files import write_bytes

FORMAT = "cvxrelu-result"
VERSION = 3
AUDIT_FORMAT = "cvxrelu-audit"
AUDIT_VERSION = 1
MAX_BYTES = 1_000_000_000


def write_document(path: str | os.PathLike[str], result: Any) -> None:
    """Save a result, or refuse if the file would be too large to load."""
    if len(encoded := encode(result)) > MAX_BYTES:
        raise InputError(
            f"the file would be above the limit of {MAX_BYTES // 10**6} MB; save it with data=False"
        )
    write_bytes(path, encoded)


def encode(result: Any) -> bytes:
    """Return a result as JSON. Floats are written so that they read back bit for bit."""
    saved = (field.name for field in dataclasses.fields(result) if field.metadata.get("saved", True))
    fields = msgspec.to_builtins({name: getattr(result, name) for name in saved}, enc_hook=_encoded)
    fields["settings"] = {"task": result.settings.task, **fields["settings"]}
    convert_infinities(fields, lambda value: str(value) if value in (math.inf, -math.inf) else value)
    return msgspec.json.encode({"format": FORMAT, "version": VERSION, **fields}) + b"\n"


def encode_audit(settings: Any, further_settings: dict[str, Any], fields: dict[str, Any]) -> bytes:
    """Return an audit as JSON. `further_settings` add to the `settings` of its task, or replace some."""
    plain = msgspec.to_builtins({"settings": settings, **fields}, enc_hook=_encoded)
    plain["settings"] = {"task": settings.task, **plain["settings"], **further_settings}
    return msgspec.json.encode({"format": AUDIT_FORMAT, "version": AUDIT_VERSION, **plain}) + b"\n"


def convert_infinities(fields: dict[str, Any], convert: Callable[[Any], Any]) -> None:
    """Apply `convert` to every entry that can be infinite. JSON has no infinity, so a file holds it as text."""
    for part in (fields, fields["certificate"], *fields["history"]):
        for key in part.keys() & {"objective", "lower_bound", "gap", "estimated_gap", "peak"}:
            part[key] = convert(part[key])


def _encoded(value: Any) -> Any:
    return as_record(value) if isinstance(value, Activation) else value.tolist()
