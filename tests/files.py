"""Read a table as the command does."""

import argparse
from pathlib import Path

import numpy as np

from cvxrelu.cli.reading import Columns, add_file_arguments


def read(content, options="", name="in.csv", add_arguments=add_file_arguments):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    return Columns.read(parser.parse_args([name, *options.split()]))


def table(*arguments, **keywords):
    columns = read(*arguments, **keywords)
    return np.column_stack([columns.inputs, columns.targets]).tolist()
