"""Recheck a saved result in exact rational arithmetic."""

import argparse
import json
from dataclasses import asdict

from cvxrelu.auditing.verification import verify
from cvxrelu.errors import ProofError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE.json", help="a result saved with --out")
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")


def run(arguments: argparse.Namespace) -> int:
    try:
        proof = verify(arguments.file)
    except ProofError as error:
        print(json.dumps({"proved": False, "reason": str(error)}, indent=2) if arguments.json else error)
        return 1
    print(
        json.dumps({"proved": True, **asdict(proof), "gap": proof.gap}, indent=2) if arguments.json else proof
    )
    return 0
