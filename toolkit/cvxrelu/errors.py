"""The errors and warnings that cvxrelu raises."""

import inspect
import warnings
from itertools import takewhile
from traceback import walk_stack
from typing import Any


class Option:
    """The name of an option, or of several alternative options, as a part of a message.

    It prints as a Python argument, with its `value` if it has one. The command line prints the corresponding
    flags instead.
    """

    def __init__(self, *names: str, value: object = None) -> None:
        self.names, self.value = names, value

    def __str__(self) -> str:
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return " or ".join(self.names) + ("" if value is None else f"={value}")


class Message(Exception):
    """Base class of the errors and warnings, whose text is joined from `parts`.

    The parts are kept so that the command line can print each `Option` among them as a flag.
    """

    def __init__(self, *parts: str | Option) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts


class CvxreluError(Message):
    """Base class of every error that cvxrelu raises."""


class InputError(CvxreluError, ValueError):
    """An error for data, an option or a file that cannot be used. It names the cause and the remedy."""


class ConflictingRows(InputError):
    """An error for two `rows` of the data, counted from 0, that cannot both be interpolated."""

    def __init__(self, rows: tuple[int, int], fault: str) -> None:
        super().__init__(f"rows {rows[0]} and {rows[1]} {fault}")
        self.rows, self.fault = rows, fault

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.rows, self.fault)


class ProofError(CvxreluError):
    """An error for a saved result or audit that is readable, but whose claims the exact checker did not prove."""


class CannotCheckError(ProofError):
    """An error for a saved file with a claim that the exact checker can neither prove nor refute.

    `proof` holds the `Proof` of what was proved nevertheless, which lists the rest as `unchecked`. It is None
    if nothing was proved.
    """

    proof: Any = None


class InternalError(CvxreluError):
    """An error for a solve that contradicted its own bound.

    Such a contradiction is a bug in cvxrelu, so no result is returned.
    """


class ConvergenceWarning(Message, UserWarning):
    """A warning that a solve ended before it proved what was asked.

    The network and the bounds that it returns are still valid.
    """


class ScaleWarning(Message, UserWarning):
    """A warning that the inputs are far from unit scale, which changes the problem and costs accuracy."""


def warn_caller(warning: Warning) -> None:
    """Give a warning that points at the line from which this package was called."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(inspect.currentframe()))
    # A context manager that decorates a function puts a frame of contextlib between it and its caller.
    ours = takewhile(lambda module: module.startswith("cvxrelu.") or module == "contextlib", modules)
    warnings.warn(warning, stacklevel=len(list(ours)) + 1)
