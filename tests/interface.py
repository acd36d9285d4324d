"""Describe the public interface as plain data, to hold against that of a release in `saved/`."""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
from operator import attrgetter
from unittest import mock

import cvxrelu as cr
from cvxrelu.cli import main

MODULES = ["penalties", "losses", "plot", "interpolation", "functions", "experiments", "experiments.problems"]
MODULES += ["estimators", "exports", "dates", "types"]
COMMANDS = {
    "fit": "fit data/nile.csv --max-width 1 --refit --out fit.json",
    "fit labels": "fit labels.csv --alpha 0.1 --loss logistic",
    "fit l1": "fit data/nile.csv --alpha 0.01 --out l1.json",
    "interpolate": "interpolate labels.csv",
    "predict": "predict fit.json data/nile.csv",
    "verify": "verify l1.json",
    "verify unproved": "verify fit.json",
    "audit": "audit l1.json data/nile.csv --alpha 0.001",
    "crosscheck": "crosscheck labels.csv --interpolate",
    "reproduce": "reproduce biases-figure-2 --out figures",
}


def arguments(function):
    """Each argument's position or kind, and its default."""
    described = {}
    for index, (name, each) in enumerate(inspect.signature(function).parameters.items()):
        place = index if each.kind is each.POSITIONAL_OR_KEYWORD else each.kind.name.lower()
        default = "required" if each.default is each.empty else repr(each.default)
        described[name] = f"{place}: {default}"
    return described


def member(value, built_by_callers=True):
    if not inspect.isclass(value):
        return arguments(value) if inspect.isfunction(value) else {}
    ours = [kind for kind in value.__mro__ if kind.__module__.startswith("cvxrelu")]
    names = {name for kind in ours for name in vars(kind) if name == "__call__" or name[0] != "_"}
    names |= {field.name for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else set()
    described = {name: member(inspect.getattr_static(value, name, None)) for name in sorted(names)}
    if issubclass(value, Exception):
        bases = (cr.CvxreluError, ValueError, UserWarning)
        return {base.__name__: {} for base in bases if issubclass(value, base)}
    if built_by_callers and any("__init__" in vars(kind) for kind in ours):
        described["__init__"] = arguments(value.__init__)
    return described


def names():
    found = {name: member(getattr(cr, name), name != "Result") for name in cr.__all__}
    for path in MODULES:
        module = attrgetter(path)(cr)
        found |= {f"{path}.{name}": member(getattr(module, name), path != "types") for name in module.__all__}
    return found


def flags():
    """Each command's flags, with their defaults and choices."""
    with (
        mock.patch.object(
            argparse.ArgumentParser, "parse_args", autospec=True, side_effect=EOFError
        ) as parse,
        contextlib.suppress(EOFError),
    ):
        main([])
    parser = parse.call_args.args[0]
    return {
        name: {
            flag: {
                "takes": f"{action.nargs} {action.default!r}",
                **{each: {} for each in action.choices or ()},
            }
            for action in command._actions
            for flag in action.option_strings or [action.dest]
        }
        for name, command in {"": parser, **parser._actions[-1].choices}.items()
    }


def keys(value):
    if isinstance(value, list):
        return keys(value[0]) if value else {}
    return {key: keys(each) for key, each in value.items()} if isinstance(value, dict) else {}


def json_keys():
    """The keys that each command prints, and those of a saved file. It needs data/ in the working folder."""
    with open("labels.csv", "w") as file:
        file.write("x,y\n0,0\n1,1\n2,0\n3,1\n")
    found = {}
    for name, command in COMMANDS.items():
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main([*command.split(), "--json"])
        found[name] = keys(json.loads(printed.getvalue()))
    with open("fit.json") as file:
        return found | {"saved": keys(json.load(file))}
