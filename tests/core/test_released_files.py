"""Every kind of file that a release wrote opens whole, and gives the answers that it gave in that release.

`saved/answers.json` holds what `answers` returned under the release, except that `verify` proves more
today. No released file is rejected. These tests use only public attributes of a loaded result,
so they say nothing about the layout in which a file is written today.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cvxrelu as cr
from interface import CERTIFICATE_FIELDS, SAVED, SETTINGS_FIELDS

SAMPLES = sorted(SAVED.glob("v*.json"))
ANSWERS = json.loads((SAVED / "answers.json").read_text())

# These answers are computed from the file, and may differ by rounding between machines. All others are exact.
# `predict` centres x first, and so keeps a digit for dates that the release lost.
TOLERANCES = {"predictions": 1e-11, "networks": 1e-12, "intervals": 1e-6}

each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)


def new_rows(data):
    """Return three rows at which to predict, in the form in which the caller gave the `data` of a file."""
    season, names = data.get("season"), data["input_names"]
    count = data["count"] - (season["count"] if season else 0)
    rows = np.array([[-0.7], [0.3], [1.3]]) - 0.25 * np.arange(count)
    if not names:
        return rows
    table = pd.DataFrame(rows, columns=names[:count])
    for index in data.get("dates", ()):
        table[names[index]] = pd.to_datetime(["2024-01-03", "2024-01-15", "2024-02-01"])
    for category in data.get("categories", ()):
        start, levels = category["start"], category["levels"]
        table = table.drop(columns=names[start : start + len(levels) - 1])
        table[category["name"]] = np.resize(levels, 3)
    return table


def verdict(path):
    """Return "proved", or the name of the error with which the exact checker refuses a file."""
    try:
        cr.verify(path)
    except (cr.ProofError, cr.InputError) as error:
        return type(error).__name__
    return "proved"


def answers(path, content):
    """Return what the file at `path` gives a user. `content` is the sample's JSON, which says what to ask."""
    result, settings = cr.load(path), content["settings"]
    networks = [result.network]
    networks += [result.refitted] if content.get("refitted") else []
    networks += result.others if content.get("others") else []
    rows = new_rows(content["data"] | {"count": result.network.n_inputs})
    found = {
        "status": str(result.status),
        **{name: repr(float(getattr(result, name))) for name in ("objective", "lower_bound", "gap")},
        "verify": verdict(path),
        "predictions": result.predict(rows, refitted=False).ravel().tolist(),
        "networks": [
            value
            for network in networks
            for value in network(np.linspace(-1, 2, 3 * network.n_inputs).reshape(3, -1)).ravel().tolist()
        ],
    }
    # The release describes a classifier and a `Problem` as interpolations, which is false and so is not pinned.
    if settings["task"] not in ("classify", "model"):
        found["describe"] = result.describe()
    has_likelihood = settings.get("loss") in ("squared", "logistic", "poisson") and not settings.get("shape")
    if settings["task"] == "breakpoints" and has_likelihood and content["data"]["targets"]:
        table = result.intervals()
        found["interval_names"] = table.index.tolist()
        found["intervals"] = [
            each.timestamp() / 86_400 if isinstance(each, pd.Timestamp) else float(each)
            for each in table[["estimate", "low", "high"]].to_numpy().ravel()
        ]
    return found


def meaningful(content):
    """Return the JSON of a file without its header, and without the placeholders for other tasks' fields."""
    task = content["settings"]["task"]
    kept = {key: value for key, value in content.items() if key not in ("format", "version")}
    for part, fields in (("settings", SETTINGS_FIELDS), ("certificate", CERTIFICATE_FIELDS)):
        kept[part] = {key: value for key, value in content[part].items() if key in fields[task].split()}
    if task == "model":
        del kept["data"], kept["scaling"]
    return kept


def lost(stored, loaded, path="result"):
    """Yield the path of each value in the `stored` JSON that the attributes of `loaded` do not hold."""
    if isinstance(loaded, np.ndarray | np.generic):
        loaded = loaded.tolist()
    if isinstance(stored, dict):
        for key, value in stored.items():
            # A null says that the key does not apply, and a file without further networks lists none.
            if value is not None and (key, value) != ("others", []):
                yield from lost(value, getattr(loaded, key, "missing"), f"{path}.{key}")
    elif isinstance(stored, list) and isinstance(loaded, list | tuple) and len(stored) == len(loaded):
        for index, pair in enumerate(zip(stored, loaded, strict=True)):
            yield from lost(*pair, f"{path}[{index}]")
    elif loaded != (float(stored) if stored in ("inf", "-inf") else stored):
        yield path


def assert_as_released(path, sample):
    """Assert that the file at `path` holds every value of the sample, and gives its recorded answers."""
    content = json.loads(sample.read_text())
    assert list(lost(meaningful(content), cr.load(path))) == []
    recorded = dict(ANSWERS[sample.name])
    # The release predicted log odds for the logistic loss, where `predict` now gives probabilities.
    if content["settings"].get("loss") == "logistic":
        recorded["predictions"] = expit(recorded["predictions"]).tolist()
    expected = {
        key: pytest.approx(value, rel=TOLERANCES[key], abs=TOLERANCES[key]) if key in TOLERANCES else value
        for key, value in recorded.items()
    }
    assert answers(path, content) == expected


def test_every_sample_has_answers_and_is_named_by_its_version():
    assert [sample.name for sample in SAMPLES] == sorted(ANSWERS)
    for sample in SAMPLES:
        assert sample.name.startswith(f"v{json.loads(sample.read_text())['version']}_")


@each_sample
def test_a_released_file_opens_whole_and_gives_the_same_answers(sample):
    assert_as_released(sample, sample)


@each_sample
def test_saving_and_loading_again_changes_nothing(sample):
    cr.load(sample).save("once.json")
    assert_as_released("once.json", sample)
    cr.load("once.json").save("twice.json")
    assert Path("twice.json").read_bytes() == Path("once.json").read_bytes()


def test_a_lost_value_would_be_noticed():
    sample = SAVED / "v1_fit_shape.json"
    content = meaningful(json.loads(sample.read_text()))
    content["settings"]["shape"]["slope"][1] += 1
    content["certificate"]["masses"].pop()
    content["unknown"] = 1
    assert list(lost(content, cr.load(sample))) == [
        "result.settings.shape.slope[1]",
        "result.certificate.masses",
        "result.unknown",
    ]
