"""The errors and warnings that cvxrelu raises."""


class CvxreluError(Exception):
    """Base class of every error that cvxrelu raises."""


class InputError(CvxreluError, ValueError):
    """Data, an option or a file cannot be used. The message names the cause and the remedy."""


class ConflictingRows(InputError):
    """Two `rows` of the data, counted from 0, cannot both be interpolated."""

    def __init__(self, rows: tuple[int, int], fault: str) -> None:
        super().__init__(rows, fault)
        self.rows, self.fault = rows, fault

    def __str__(self) -> str:
        return f"rows {self.rows[0]} and {self.rows[1]} {self.fault}"


class ProofError(CvxreluError):
    """A saved result is readable, but the exact checker did not prove its claims."""


class ConvergenceWarning(UserWarning):
    """A solve ended before it proved what was asked. Its network and bounds are still valid."""


class ScaleWarning(UserWarning):
    """The inputs are far from unit scale, which changes the problem and costs accuracy."""
