"""The errors and warnings that cvxrelu raises."""


class CvxreluError(Exception):
    """Base class of every error that cvxrelu raises."""


class InputError(CvxreluError, ValueError):
    """Data, an option or a file cannot be used. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """A solve ended before it proved what was asked. Its network and bounds are still valid."""


class ScaleWarning(UserWarning):
    """The inputs are far from unit scale, which changes the problem and costs accuracy."""
