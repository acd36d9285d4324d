"""The checker's command. It exits with 0 if the claims are proved, 1 if not, and 2 for an unreadable file."""

import sys

from . import NotProved, Unreadable, check, read


def main(arguments: list[str]) -> int:
    try:
        if len(arguments) != 1:
            raise Unreadable("give the path of one saved result")
        sys.stdout.write(f"{check(read(arguments[0]))}\n")
    except (NotProved, Unreadable) as error:
        sys.stderr.write(f"{error}\n")
        return 1 if isinstance(error, NotProved) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
