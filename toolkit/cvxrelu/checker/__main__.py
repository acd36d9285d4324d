"""The checker's command."""

import sys

from . import CannotCheck, NotProved, Unreadable, check, read

_USAGE = """usage: python -m checker FILE.json

Prove the claims of a result or an audit that cvxrelu saved. The exit code is
  0 if every claim is proved,
  1 if a claim is false, or the file's own certificate does not support it,
  2 if the file is unreadable,
  3 if some or all of its claims cannot be checked.
"""


def main(arguments: list[str]) -> int:
    if len(arguments) != 1 or arguments[0] in ("-h", "--help"):
        sys.stderr.write(_USAGE)
        return 2
    try:
        proof = check(read(arguments[0]))
    except Unreadable as error:
        sys.stderr.write(f"{arguments[0]} is unreadable: {error}\n")
        return 2
    except NotProved as error:
        sys.stderr.write(f"{arguments[0]} is rejected: {error}\n")
        return 1
    except CannotCheck as error:
        sys.stderr.write(f"{arguments[0]} cannot be checked: {error}\n")
        return 3
    sys.stdout.write(f"{proof}\n")
    return 3 if proof.unchecked else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
