"""The errors and warnings that cvxrelu raises."""


class Option:
    """An option that a message names, or several alternatives. The command prints its own flags for them."""

    def __init__(self, *names: str, value: object = None) -> None:
        self.names, self.value = names, value

    def __str__(self) -> str:
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return " or ".join(self.names) + ("" if value is None else f"={value}")


class Message(Exception):
    """An error or warning whose text is joined from `parts`."""

    def __init__(self, *parts: str | Option) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts


class CvxreluError(Message):
    """Base class of every error that cvxrelu raises."""


class InputError(CvxreluError, ValueError):
    """Data, an option or a file cannot be used. The message names the cause and the remedy."""


class ConflictingRows(InputError):
    """Two `rows` of the data, counted from 0, cannot both be interpolated."""

    def __init__(self, rows: tuple[int, int], fault: str) -> None:
        super().__init__(f"rows {rows[0]} and {rows[1]} {fault}")
        self.rows, self.fault = rows, fault

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.rows, self.fault)


class ProofError(CvxreluError):
    """A saved result is readable, but the exact checker did not prove its claims."""


class InternalError(CvxreluError):
    """A solve contradicted its own bound. That is a bug in cvxrelu, so no result is returned."""


class ConvergenceWarning(Message, UserWarning):
    """A solve ended before it proved what was asked. Its network and bounds are still valid."""


class CorrelationWarning(Message, UserWarning):
    """Some of the kinks that were chosen may be only correlated noise."""


class ScaleWarning(Message, UserWarning):
    """The inputs are far from unit scale, which changes the problem and costs accuracy."""
