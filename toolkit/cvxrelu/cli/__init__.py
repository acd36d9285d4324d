"""The `cvxrelu` command. It exits with 0 on success, 1 if a claim is not proved, and 2 on bad input.

`verify` exits with 1 only for a claim that it rejects, and with 3 for one that it cannot check.

Each subcommand is a module with the functions `add_arguments` and `run`. The docstring of that module is the
text that `--help` shows.
"""

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence

import cvxrelu
from cvxrelu.cli import audit, breakpoints, crosscheck, data, fit, interpolate, predict, reproduce, verify
from cvxrelu.cli.messages import with_flags
from cvxrelu.cli.repeats import Once
from cvxrelu.errors import ConvergenceWarning, CvxreluError, InternalError, ScaleWarning


def _version(_: argparse.Namespace) -> int:
    print(f"cvxrelu {cvxrelu.__version__}")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    parser = argparse.ArgumentParser(prog="cvxrelu", description=cvxrelu.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in (breakpoints, fit, interpolate, predict, audit, crosscheck, verify, reproduce, data):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        # Before Python 3.13, argparse takes a negative number such as -1e-3 for an option.
        command._negative_number_matcher = re.compile(r"-\.?\d")
        command.register("action", None, Once)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    # Printing a column's name must not fail if the terminal's encoding lacks some of its letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    run = _version if arguments.version else getattr(arguments, "run", None)
    if run is None:
        parser.print_help(sys.stderr)
        return 2

    with warnings.catch_warnings(record=True) as caught:
        for category in (ConvergenceWarning, ScaleWarning):
            warnings.simplefilter("always", category)
        try:
            code = int(run(arguments))
            # Flushing makes a full disk raise its error here, and not while the interpreter exits.
            print(end="", flush=True)
            return code
        except CvxreluError as error:
            print(f"cvxrelu: error: {with_flags(error, vars(arguments))}", file=sys.stderr)
            return 1 if isinstance(error, InternalError) else 2
        except MemoryError:
            print("cvxrelu: error: this machine has too little memory for the data", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("cvxrelu: interrupted", file=sys.stderr)
            return 130
        except OSError as error:
            # Errors of named files arrive as InputError, so this one comes from standard output. That stream
            # is redirected so that the flush at exit does not fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            # A closed pipe means that the reader, such as `head`, has all the output that it wants.
            if isinstance(error, BrokenPipeError):
                return 0
            print(f"cvxrelu: error: cannot write the output: {error.strerror or error}", file=sys.stderr)
            return 2
        finally:
            for warning in caught:
                print(f"cvxrelu: warning: {with_flags(warning.message, vars(arguments))}", file=sys.stderr)
