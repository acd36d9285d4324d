import json
import os
from pathlib import Path

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.experiments.problems import five_points
from problems import plain_fit

SAMPLES = Path(__file__).parents[1] / "saved"
PREDICTIONS = json.loads((SAMPLES / "predictions.json").read_text())


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 100}, {"penalty": "log", "standardize": True, "skip": True}]
)
def test_a_result_comes_back_bit_for_bit(options):
    result = plain_fit(*five_points(), **options)
    result.save("first.json")
    loaded = cr.load("first.json")
    for name in ("status", "objective", "lower_bound", "gap", "settings", "history", "rmse"):
        assert getattr(loaded, name) == getattr(result, name)
    assert loaded.status is result.status
    assert loaded.certificate.local == result.certificate.local
    assert loaded.certificate.dual.tolist() == result.certificate.dual.tolist()
    loaded.save(Path("second.json"))
    assert Path("first.json").read_bytes() == Path("second.json").read_bytes()


def test_an_interpolation_comes_back_bit_for_bit():
    result = cr.interpolate(*five_points(), check=True)
    result.save("first.json")
    loaded = cr.load("first.json")
    assert (loaded.check, loaded.settings) == (result.check, result.settings)
    assert loaded.certificate.eta.tolist() == result.certificate.eta.tolist()


@pytest.mark.parametrize("name", PREDICTIONS)
def test_the_earliest_files_predict_as_in_the_release_that_saved_them(name):
    result = cr.load(SAMPLES / name)
    further = (getattr(result, "refitted", None), *getattr(result, "others", ()))
    for network, stored in zip(filter(None, (result.network, *further)), PREDICTIONS[name], strict=True):
        np.testing.assert_allclose(network(stored["X"]), stored["values"], rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: "[" * 100_000, "not a saved result"),
        (lambda text: "[1]", "not a saved result"),
        (lambda text: text.replace('"version":1', '"version":99'), "version 99.*upgrade"),
        (lambda text: text.replace('"solution"', '"other"'), "'solution' is missing"),
        (lambda text: text.replace('"skip":false', '"skip":3'), r"damaged.*settings\.skip"),
        (lambda text: text.replace('"dual":[', '"dual":[1,'), "damaged.*number of rows"),
        (lambda text: text.replace('"bias":[', '"bias":["a",'), "damaged.*bias"),
    ],
)
def test_a_damaged_file_is_refused(damage, message):
    Path("bad.json").write_text(damage((SAMPLES / "v1_fit.json").read_text()))
    with pytest.raises(cr.InputError, match=message):
        cr.load("bad.json")


def test_a_failed_write_leaves_the_old_file_and_no_draft(monkeypatch):
    result = cr.load(SAMPLES / "v1_fit.json")
    Path("out").mkdir()
    Path("out/model.json").write_text("old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(cr.InputError, match="No space left"):
        result.save("out/model.json")
    assert [(path.name, path.read_text()) for path in Path("out").iterdir()] == [("model.json", "old")]
