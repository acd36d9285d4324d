"""What happens when an option is given twice. By default argparse silently keeps only the last."""

import argparse
from typing import Any


class Once(argparse.Action):
    """Store an option's value, and refuse a second one that differs."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        flag: str | None = None,
    ) -> None:
        given = vars(namespace).setdefault("given_once", {})
        if given.setdefault(self.dest, values) != values:
            parser.error(f"{flag} was given twice, as {given[self.dest]} and as {values}; give it once")
        setattr(namespace, self.dest, values)


class InOrder(argparse.Action):
    """Add the pair (option, value) to the list `shape_options`, for options whose order says what they apply to."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        flag: str | None = None,
    ) -> None:
        vars(namespace).setdefault("shape_options", []).append((self.dest, values))
