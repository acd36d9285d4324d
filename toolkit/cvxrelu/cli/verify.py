"""Recheck a saved result or audit in exact rational arithmetic."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

import cvxrelu
from cvxrelu.cli.messages import json_text
from cvxrelu.errors import CannotCheckError, InputError, ProofError

if TYPE_CHECKING:
    from cvxrelu.checker import Proof


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE.json", help="a result or an audit that was saved with --out")
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")
    parser.epilog = (
        "The exit code is 0 if every claim is proved, 1 if one is false or not supported by the file's "
        "certificate, 2 if the file is unreadable, and 3 if some or all of its claims cannot be checked."
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        proof = cvxrelu.verify(arguments.file)
    except InputError as error:
        if arguments.json:
            print(json_text({"proved": False, "outcome": "unreadable", "reason": str(error)}))
        raise
    except CannotCheckError as error:
        outcome = "partly proved" if error.proof else "cannot be checked"
        code, text = 3, str(error.proof or error)
        summary = {"proved": False, "outcome": outcome, "reason": str(error), **_as_json(error.proof)}
    except ProofError as error:
        code, text, summary = 1, str(error), {"proved": False, "outcome": "rejected", "reason": str(error)}
    else:
        code, text, summary = 0, str(proof), {"proved": True, "outcome": "proved", **_as_json(proof)}
    print(json_text(summary) if arguments.json else text)
    return code


def _as_json(proof: "Proof | None") -> dict[str, object]:
    return {} if proof is None else {**asdict(proof), "gap": proof.gap}
