"""Copy the example data sets, which the manual uses, into a folder."""

import argparse
from importlib import resources

from cvxrelu.errors import InputError
from cvxrelu.io.files import writable_folder, write_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", default="data", help="the folder (default: data)")


def run(arguments: argparse.Namespace) -> int:
    folder, bundled = writable_folder(arguments.out), resources.files("cvxrelu_data").iterdir()
    contents = {folder / each.name: each.read_bytes() for each in sorted(bundled, key=lambda each: each.name)}
    for path, content in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise InputError(
                f"{path} exists and differs, so nothing was copied; name another folder with --out"
            )
    for path, content in contents.items():
        if not path.exists():
            write_bytes(path, content)
        print(path)
    return 0
