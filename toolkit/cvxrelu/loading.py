"""`load`: read a saved result. Outside the checker, only this module knows the layouts of earlier versions."""

import os
import pkgutil
from typing import Any

import msgspec
import numpy as np

from cvxrelu.activations import RELU, Activation, from_record
from cvxrelu.core import Network, Result
from cvxrelu.core.document import AUDIT_FORMAT, FORMAT, MAX_BYTES, VERSION, convert_infinities
from cvxrelu.errors import InputError
from cvxrelu.io.files import read_bytes
from cvxrelu.numerics import checks, frozen

# The type of result for each tag. Some tasks need CVXPY, so only the type that a file holds is imported.
_RESULT_TYPES = {
    "fit": "cvxrelu.fitting.result:FitResult",
    "breakpoints": "cvxrelu.segmented.result:BreakpointResult",
    "interpolate": "cvxrelu.interpolation.result:InterpolationResult",
    "classify": "cvxrelu.interpolation.result:MarginResult",
    "model": "cvxrelu.modelling.result:ModelResult",
}


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `Result.save` wrote. Its claims are read as they stand, and not checked again."""
    content, name = read_bytes(path, MAX_BYTES), os.fspath(path)
    try:
        fields = msgspec.json.decode(content.decode("utf-8-sig"))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{name} is not a saved result, or is cut short: {error}") from error
    if isinstance(fields, dict) and fields.get("format") == AUDIT_FORMAT:
        raise InputError(f"{name} is not a saved result but an audit, which only verify reads")
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f'{name} is not a saved result: it lacks "format": "{FORMAT}"')
    if fields.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{name} has format version {fields.get('version')!r}, and this cvxrelu reads versions up to "
            f"{VERSION}; upgrade cvxrelu"
        )
    try:
        return _result(_upgraded(fields) if fields["version"] < 3 else fields)
    except KeyError as error:
        raise InputError(f"{name} is damaged: the key {error} is missing") from error
    except (msgspec.ValidationError, InputError, TypeError, AttributeError) as error:
        raise InputError(f"{name} is damaged: {error}") from error


def _upgraded(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert the fields of a file of version 1 or 2 to those of version 3.

    Those versions give every task the keys of all tasks, with null or a placeholder where one does not apply.
    Such keys need not be removed, because `_result` reads only the fields that the task's types have.
    """
    settings = fields["settings"]
    # An interpolation's method is its route. For the other tasks the route was not recorded.
    route = (
        settings.get("method") if settings.setdefault("task", "fit") in ("interpolate", "classify") else None
    )
    settings["loss"] = settings.get("loss") or "squared"
    settings["noise"] = settings.get("noise") or "independent"
    settings["method"] = settings.get("method") or "auto"
    return fields | {"route": route}


def _result(fields: dict[str, Any]) -> Result:
    """Build the result that the fields of a file of the present version describe, checking every type."""
    task = checks.one_of(fields["settings"]["task"], "settings.task", _RESULT_TYPES)
    network = fields["solution"] = _network(fields["solution"])
    fields["others"] = [_network(each) for each in fields.get("others", [])]
    fields["refitted"] = fields.get("refitted") and _network(fields["refitted"])
    # A file cannot supply what is never saved.
    fields |= {"source": None, "probes": ()}
    data, certificate = fields["data"], fields["certificate"]
    if data["inputs"] == data["targets"] == certificate.get("dual", []) == []:
        # An empty list does not tell the shape of a row, so the shapes are taken from the network.
        data["inputs"], data["targets"] = network.inner[:0], network.outer[:0]
        certificate["dual"] = network.outer[:0]
    convert_infinities(fields, lambda value: float(value) if value in ("inf", "-inf") else value)
    result: Result = msgspec.convert(fields, pkgutil.resolve_name(_RESULT_TYPES[task]), dec_hook=_decoded)
    return result


def _network(fields: dict[str, Any]) -> Network:
    """Build a network from its saved fields."""
    # An empty list does not tell how many inputs or outputs a network without neurons has.
    inner = fields["inner"] or np.zeros((0, len(fields["slope"])))
    outer = fields["outer"] or np.zeros((0, *np.shape(fields["intercept"])))
    affine = {"slope": fields["slope"], "intercept": fields["intercept"]}
    activation = from_record(fields["activation"]) if "activation" in fields else RELU
    return Network(inner, fields["bias"], outer, **affine, activation=activation)


def _decoded(kind: type, values: Any) -> Any:
    """Convert a saved value of a type that msgspec does not know, which is an activation or an array."""
    return from_record(values) if kind is Activation else frozen(checks.finite_array(values, "array"))
