"""However a file is edited, an independent computation confirms all that the checker then prints as proved."""

import functools
import json
import re
from fractions import Fraction

import numpy as np
import pytest
from independent import Problem
from kinds import CONVEX, OTHERS, saved

from cvxrelu import checker, losses, penalties
from cvxrelu.checker.reading import parse

# The two kinds that are left out have too many points in the plane for the independent search. Smaller kinds
# of two inputs take the same path through the checker.
KINDS = [kind for kind in CONVEX | OTHERS if kind not in ("plane", "pairs")]
# The independent computation is exact but for roots and logarithms, and the checker rounds eta at 100 bits.
SLACK = 1 + Fraction(1, 10**24)
CHOICES = {
    "loss": list(losses.KINDS),
    "penalty": list(penalties.NAMES),
    "task": ["fit", "interpolate", "classify", "breakpoints"],
    "name": ["relu", "leaky", "absolute", "squared"],
    "status": ["optimal", "stalled", "locally_optimal", "best_found"],
    "verdict": ["within tolerance", "better point found", "undecided"],
}


def leaves(content, path=()):
    if isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(len(content)):
            yield from leaves(content[key], (*path, key))
    else:
        yield path, content


def put(content, path, value):
    functools.reduce(lambda part, key: part[key], path[:-1], content)[path[-1]] = value


def edits(content, rng, rounds):
    """Yield lists of (path, value): each option changed, each number changed, and pairs that cancel."""
    numbers = {}
    for path, value in leaves(content):
        if isinstance(value, bool):
            yield [(path, not value)]
        elif isinstance(value, str):
            yield from ([(path, other)] for other in CHOICES.get(path[-1], ["other"]) if other != value)
        elif value is None:
            yield [(path, 0.5)]
        elif path[0] != "history" or path[1] == 0:
            numbers[path] = value
    for _ in range(rounds):
        for path, value in numbers.items():
            size = float(
                rng.choice([-1, 1]) * 10 ** rng.uniform(*[(-16, -4), (-4, 1), (1, 20)][rng.integers(3)])
            )
            yield [(path, value * (1 + size) if rng.random() < 0.5 else value + size)]
            # The partner is in the same part of the file, and one pair in two cancels as a product.
            partners = [other for other in numbers if other[0] == path[0] and other != path] or [path]
            other = partners[rng.integers(len(partners))]
            if rng.random() < 0.5:
                yield [(path, value + size), (other, numbers[other] - size)]
            else:
                yield [(path, value * abs(size)), (other, numbers[other] / abs(size))]
        for name in sorted({"solution", "audited", "reference"} & set(content)):
            yield from (
                [((name,), each)] for each in cancelling_networks(content[name], 10 ** rng.uniform(0, 20))
            )


def cancelling_networks(network, size):
    """Yield the same function with large terms that cancel: two equal neurons, or a constant neuron."""
    inner, ones = np.ones(len(network["slope"])), np.ones(np.shape(network["intercept"]))

    def extended(inner, bias, outer, **changes):
        new = {"inner": inner, "bias": bias, "outer": outer}
        return (
            network | {key: network[key] + np.array(value).tolist() for key, value in new.items()} | changes
        )

    yield extended([inner, inner], [0.5, 0.5], [size * ones, -size * ones])
    yield extended(
        [0 * inner], [1.0], [-size * ones], intercept=(network["intercept"] + size * ones).tolist()
    )


def without_claims(content):
    """Return a file that claims as little as it can, so that the checker prints its own figures."""
    if "verdict" not in content:
        modest = {"lower_bound": 0, "gap_floor": 0, "epsilon": 1e250}
        return content | {
            "status": "stalled",
            "objective": 1e250,
            "certificate": content["certificate"] | modest,
        }
    try:
        objective = float(Problem(content).objective(content["audited"]))
    except (ArithmeticError, ValueError, KeyError, TypeError):
        return content
    return content | {
        "verdict": "undecided",
        "objective": objective,
        "best_objective": 1e250,
        "lower_bound": 0,
    }


def proof_of(content):
    try:
        return checker.check(parse(json.dumps(content).encode()))
    except (checker.NotProved, checker.CannotCheck, checker.Unreadable):
        return None


def confirm(content, proof, witness, bounds):
    """Confirm every number in the text of a proof. `bounds` remembers the independent bounds."""
    problem, is_audit = Problem(content), "verdict" in content
    networks = [content[name] for name in (("audited", "reference") if is_audit else ("solution",))]
    objectives, bound = [problem.objective(each) for each in networks], 0
    certificates = content["certificates"] if is_audit else [content["certificate"]]
    is_concave = problem.settings.get("penalty", "l1") != "l1"
    for certificate in certificates if proof.lower_bound else []:
        given = [content[key] for key in ("settings", "scaling", "data")]
        given += [certificate.get(key) for key in ("dual", "eta", "masses")]
        if (key := json.dumps([given, is_concave and networks])) not in bounds:
            bounds[key] = problem.bound(certificate, min(objectives))
        bound = max(bound, bounds[key])
    gap, saving = (
        max(1 - each / objectives[0], 0) if objectives[0] else 0 for each in (bound, min(objectives))
    )
    at_most = {
        r"the (?:audited )?network's objective is at most (\S+)": objectives[0],
        r"the other network's objective is at most (\S+)": objectives[-1],
        r"the objective is below (\S+),": objectives[0],
        r"the gap is at most (\S+),": gap,
        r"within the tolerance ([^\s;]+)": 0 if "not within" in str(proof) else gap,
        r"at most (\S+)% of": 100 * gap,
        r"by at most (\S+) ": max(map(problem.violation, networks)),
    }
    at_least = {r"is below (\S+), whatever": bound, r"at least (\S+)%": 100 * saving}
    text = str(proof).partition("NOT CHECKED")[0]
    for pattern, truth in at_most.items():
        assert all(truth <= Fraction(each) * SLACK + SLACK - 1 for each in re.findall(pattern, text)), text
    for pattern, truth in at_least.items():
        assert all(Fraction(each) <= truth * SLACK for each in re.findall(pattern, text)), text
    assert objectives[0] <= Fraction(proof.objective) * SLACK
    assert Fraction(proof.lower_bound) <= bound * SLACK
    if content.get("status") == "optimal" or content.get("verdict") == "within tolerance":
        assert gap <= proof.tolerance or proof.unchecked or objectives[0] < 1e-9
    # Weak duality is tested too: the network of the unedited file is never below the bound, if it is allowed.
    if content["settings"] == witness[0] and not problem.violation(witness[1]):
        assert proof.lower_bound <= problem.objective(witness[1]) * SLACK


def confirm_edits(kind, rounds, count=None):
    """Edit a file, and return the number of edits and the number of proofs that were confirmed."""
    original, rng, bounds, confirmed = saved(kind), np.random.default_rng(KINDS.index(kind)), {}, 0
    witness = original["settings"], original.get("solution") or original["reference"]
    chosen = list(edits(original, rng, rounds))
    chosen = chosen if count is None else [[], *(chosen[k] for k in rng.choice(len(chosen), count, False))]
    for edit in chosen:
        content = saved(kind)
        for path, value in edit:
            put(content, path, value)
        if proof := proof_of(content) or proof_of(content := without_claims(content)):
            confirm(content, proof, witness, bounds)
            confirmed += 1
    return len(chosen), confirmed


@pytest.mark.parametrize("kind", KINDS)
def test_a_few_edits(kind):
    assert confirm_edits(kind, rounds=1, count=6)[1] >= 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_number_and_every_option(kind):
    count, confirmed = confirm_edits(kind, rounds=1)
    assert confirmed > count / 3
