"""What was released still works: every public name, argument, default, flag and JSON key."""

import json
import re
from importlib import import_module

import pytest

import cvxrelu as cr
import interface

RELEASED = json.loads((interface.SAVED / "interface.json").read_text())
# These differences from the release are deliberate, and the changelog gives the upgrade step for each.
ANNOUNCED = (
    r"/audit/y: 2: required became 2: None",
    r"/(CorrelationWarning|types.KinkChoice/if_correlated) is gone",
    r".*/refitted: \d: False became \d: None",
    r".*interpolate/(method|--method/takes): .*'socp' became .*'auto'",
    r"/fit/(skip|standardize): keyword_only: False became keyword_only: None",
    r"/estimators.*/__init__/(alpha|skip|standardize|tol): .* became .*",
)


def differences(released, present, path=""):
    """Yield what was removed or changed, and each new argument that a caller would have to give."""
    if not isinstance(released, dict) or not isinstance(present, dict):
        yield from [f"{path}: {released} became {present}"] if released != present else []
        return
    for key, value in released.items():
        yield from (
            differences(value, present[key], f"{path}/{key}") if key in present else [f"{path}/{key} is gone"]
        )
    for key in present.keys() - released.keys():
        if str(present[key]).endswith(": required") and not present[key].startswith("var_"):
            yield f"{path}/{key} is required"


@pytest.mark.parametrize("part", ["names", "results", "instances", "flags", "json_keys"])
def test_the_released_interface_is_kept(part):
    assert RELEASED[part]
    found = differences(RELEASED[part], getattr(interface, part)())
    assert [each for each in found if not re.fullmatch("|".join(ANNOUNCED), each)] == []


def test_a_break_would_be_noticed():
    released = {"fit": {"tol": "3: 1e-06", "seed": "4: 0"}}
    present = {"fit": {"tol": "3: 0.001", "new": "keyword_only: required", "extra": "keyword_only: None"}}
    assert len(list(differences(released, present))) == 3


def test_an_addition_is_allowed():
    released = {"fit": {"tol": "3: 1e-06"}}
    present = {"fit": {"tol": "3: 1e-06", "extra": "keyword_only: None"}, "new": {"x": "0: required"}}
    assert list(differences(released, present)) == []


@pytest.mark.parametrize("task", interface.SAMPLE_OF_TASK)
def test_the_result_of_every_task_has_the_public_types(task):
    result = cr.load(interface.SAVED / interface.SAMPLE_OF_TASK[task])
    assert isinstance(result, cr.Result)
    assert isinstance(result.settings, cr.types.Settings)
    assert isinstance(result.certificate, cr.types.Bound)


@pytest.mark.parametrize("module", interface.MODULES)
def test_public_modules_can_be_imported_by_name(module):
    assert import_module(f"cvxrelu.{module}").__all__
