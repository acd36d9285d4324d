"""Describe the public interface as plain data, to hold against that of a release in `saved/`."""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
from operator import attrgetter
from pathlib import Path
from unittest import mock

import cvxpy as cp
import numpy as np

import cvxrelu as cr
from cvxrelu.cli import main

SAVED = Path(__file__).parent / "saved"
MODULES = ["penalties", "losses", "plot", "interpolation", "functions", "experiments", "experiments.problems"]
MODULES += ["estimators", "exports", "dates", "types", "activations"]
COMMANDS = {
    "fit": "fit data/nile.csv --max-width 1 --refit --out fit.json",
    "fit labels": "fit labels.csv --alpha 0.1 --loss logistic",
    "fit l1": "fit data/nile.csv --alpha 0.01 --out l1.json",
    "fit terms": "fit data/elnino.csv --interactions 1 --alpha 0.01 --skip",
    "breakpoints": "breakpoints data/nile.csv --kinks 1",
    "breakpoints chosen": "breakpoints data/nile.csv --noise ar1 --no-intervals",
    "breakpoints by": "breakpoints groups.csv --x x --y y --by site --kinks 1 --no-intervals",
    "interpolate": "interpolate labels.csv",
    "predict": "predict fit.json data/nile.csv",
    "verify": "verify l1.json",
    "verify unproved": "verify fit.json",
    "audit": "audit l1.json data/nile.csv --alpha 0.001",
    "crosscheck": "crosscheck labels.csv --interpolate",
    "reproduce": "reproduce biases-figure-2 --out figures",
}

# The members of these types depend on the task, so `results` describes them on instances of each kind.
TYPES_BY_TASK = ("Result", "types.Settings", "types.Certificate")

# The next three tables list, for each task as a file names it, the names that mean something for that task.
_NETWORK_CLASS = "skip intercept penalize_bias interactions activation"
SETTINGS_FIELDS = {
    "fit": f"task tol alpha penalty gamma loss delta quantile shape term_shapes {_NETWORK_CLASS} "
    "standardize solver method seed proof_budget",
    "breakpoints": "task tol n_kinks min_points flat noise observations loss delta quantile shape "
    "seed proof_budget",
    "interpolate": "task tol skip penalize_bias standardize solver method grid",
    "classify": "task tol standardize",
    "model": f"task tol penalty gamma {_NETWORK_CLASS} solver seed proof_budget",
}
_ANY_BOUND = "lower_bound gap_floor basis epsilon"
CERTIFICATE_FIELDS = {
    "fit": f"{_ANY_BOUND} dual peak threshold local masses",
    "breakpoints": _ANY_BOUND,
    "interpolate": f"{_ANY_BOUND} dual peak threshold eta",
    "classify": f"{_ANY_BOUND} dual peak threshold eta",
    "model": f"{_ANY_BOUND} peak",
}
_ANY_RESULT = "status objective lower_bound gap network solution certificate settings history predict save"
_WITH_DATA = f"{_ANY_RESULT} data scaling describe segments"
_TERMS = "terms coefficients contributions"
RESULT_NAMES = {
    "fit": f"{_WITH_DATA} {_TERMS} rmse error_rate classifies response cut_short "
    "alpha penalty selection refitted estimated_gap source",
    "breakpoints": f"{_WITH_DATA} {_TERMS} rmse error_rate classifies response cut_short "
    "choice trend intervals band test_no_kink",
    "interpolate": f"{_WITH_DATA} rmse check",
    "classify": f"{_WITH_DATA} error_rate classifies",
    "model": f"{_ANY_RESULT} others",
}
_SETTINGS_METHODS = {
    "fit": "describe restriction shapes",
    "breakpoints": "describe",
    "interpolate": "describe",
}
_DATA_FIELDS = "inputs targets weights input_names target_name dates"
_FURTHER_DATA_FIELDS = {"fit": "categories", "breakpoints": "categories season"}

# Each sample classifies if its task can, so that `error_rate` has a value.
SAMPLE_OF_TASK = {
    "fit": "v1_fit_logistic.json",
    "breakpoints": "v1_breakpoints_proportions.json",
    "interpolate": "v1_interpolate_checked.json",
    "classify": "v1_max_margin.json",
    "model": "v1_model_networks.json",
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
    """Every public function and class, with its arguments or its members."""
    found = {name: member(getattr(cr, name)) for name in cr.__all__}
    for path in MODULES:
        module = attrgetter(path)(cr)
        found |= {f"{path}.{name}": member(getattr(module, name), path != "types") for name in module.__all__}
    return found | {name: {} for name in TYPES_BY_TASK if name in found}


def attributes(instance, wanted):
    """Those of the `wanted` names that an instance has, each with its arguments if it is a method."""
    values = {name: getattr(instance, name) for name in wanted.split() if hasattr(instance, name)}
    return {name: arguments(value) if inspect.ismethod(value) else {} for name, value in values.items()}


def results():
    """The attributes of each task's result and of its parts, on a loaded sample."""
    found = {}
    for task, sample in SAMPLE_OF_TASK.items():
        result = cr.load(SAVED / sample)
        parts = {
            "settings": f"{SETTINGS_FIELDS[task]} {_SETTINGS_METHODS.get(task, '')}",
            "certificate": CERTIFICATE_FIELDS[task],
            "data": f"{_DATA_FIELDS} {_FURTHER_DATA_FIELDS.get(task, '')}",
            "scaling": "input_shift input_scale target_shift target_scale",
        }
        found[task] = attributes(result, RESULT_NAMES[task])
        found[task] |= {
            part: attributes(getattr(result, part), wanted)
            for part, wanted in parts.items()
            if part in found[task]
        }
    return found


def instances():
    """The documented attributes that no public class declares, on the objects that have them."""
    x = np.linspace(-1, 1, 9)
    y, f = np.abs(x), cr.NetworkVariable(1, skip=True)
    problem = cr.Problem(cp.Minimize(f.norm()), [f(x) == y])
    problem.solve()
    finite = cr.grid_problem(cr.fit(x, y, 0.01))
    regressor = cr.estimators.SparseReLURegressor().fit(x[:, None], y)
    data = cr.load(SAVED / "v2_breakpoints_covariates.json").data
    return {
        "Problem": attributes(problem, "value status bound result"),
        "Problem.result": attributes(problem.result, f"{RESULT_NAMES['model']} source probes"),
        "NetworkVariable.on": attributes(f.on(-1, 1), "has derivative"),
        "GridProblem.networks": attributes(finite.networks[0], "nodes weights value __call__"),
        "Path": attributes(cr.path(x, y, n_alphas=2), "__getitem__ __len__"),
        "Audit.insertion": attributes(cr.audit(([1], [0], [1]), x, y, 0.01).insertion, "gain"),
        "Crosscheck.rows": attributes(
            cr.crosscheck(x, y, task="interpolate").rows[0], "route status claimed objective gap width time"
        ),
        "SparseReLURegressor": attributes(regressor, "result_ network_"),
        "data.categories": attributes(data.categories[0], "name levels start"),
        "data.season": attributes(data.season, "period origin count"),
    }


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
    with open("groups.csv", "w") as file:
        file.write("x,y,site\n")
        file.writelines(f"{x},{abs(x - 4) + x % 3 / 10},{site}\n" for site in "ab" for x in range(10))
    found = {}
    for name, command in COMMANDS.items():
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main([*command.split(), "--json"])
        found[name] = keys(json.loads(printed.getvalue()))
    # A new format version may lay out the rest of a file anew. These keys suffice to predict without cvxrelu.
    saved = keys(json.loads(Path("fit.json").read_text()))
    stable = ("format", "version", "status", "objective", "scaling", "solution")
    return found | {"saved": {key: saved[key] for key in stable if key in saved}}
