"""What a command says on standard error: notes, progress, and advice in its own options."""

import sys
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager

from cvxrelu.core import Round
from cvxrelu.errors import Message, Option

_DELAY = 2  # seconds of work before progress is shown


def with_flags(message: object, arguments: Container[str]) -> str:
    """Return an error or a warning, with each option that it names as the flag that this command has for it."""

    def flags(option: Option) -> str:
        value = "" if option.value in (None, True) else f" {option.value}"
        return " or ".join(f"--{name.replace('_', '-')}{value}" for name in option.names if name in arguments)

    parts = message.parts if isinstance(message, Message) else (message,)
    return "".join((isinstance(part, Option) and flags(part)) or str(part) for part in parts)


def show_notes(notes: Iterable[str]) -> None:
    """Say what was passed over or assumed in a file."""
    for note in notes:
        print(f"cvxrelu: note: {note}", file=sys.stderr)


@contextmanager
def status_line(form: str) -> Iterator[Callable[[str], None]]:
    """Count steps and show the latest on a terminal."""
    from tqdm import tqdm

    with tqdm(bar_format=form, delay=_DELAY, leave=False, disable=None) as bar:

        def show(text: str) -> None:
            bar.set_description_str(text, refresh=False)
            bar.update()

        yield show


@contextmanager
def progress() -> Iterator[Callable[[Round], None]]:
    """Show the latest round."""
    with status_line("round {n} after {elapsed}: {desc}") as show:
        yield lambda latest: show(f"{latest.stage}, width {latest.width}, gap {latest.gap:.1e}")
