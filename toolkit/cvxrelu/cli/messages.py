"""What every command writes in the same way: JSON, tables, notes, progress, and advice that names its flags."""

import json
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager

from cvxrelu.core import views
from cvxrelu.errors import Message, Option

_PROGRESS_DELAY_SECONDS = 2


def with_flags(message: object, arguments: Container[str]) -> str:
    """Return the text of an error or warning, with the library's options written as command-line flags.

    `arguments` holds the names of the options that the command has. Any other option keeps its Python form.
    """

    def flags(option: Option) -> str:
        value = "" if option.value in (None, True) else f" {option.value}"
        return " or ".join(f"--{name.replace('_', '-')}{value}" for name in option.names if name in arguments)

    parts = message.parts if isinstance(message, Message) else (message,)
    return "".join((isinstance(part, Option) and flags(part)) or str(part) for part in parts)


def json_text(value: object) -> str:
    """Return a value as JSON. That has no infinity and no NaN, so each becomes null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2)


def listing(title: str, table: list[list[str]], max_rows: int | None) -> list[str]:
    """Return the lines of a titled table whose first row is its header. None for `max_rows` shows all."""
    shown = table if max_rows is None else table[: max_rows + 1]
    rest = len(table) - len(shown)
    return [
        "",
        title,
        *views.text_table(shown),
        *([f"and {rest} more; --all-segments lists them"] if rest else []),
    ]


def show_notes(notes: Iterable[str]) -> None:
    """Print the notes that say what was skipped or assumed."""
    for note in notes:
        print(f"cvxrelu: note: {note}", file=sys.stderr)


@contextmanager
def status_line(bar_format: str) -> Iterator[Callable[[str], None]]:
    """Yield a function that counts a step and shows its text, if standard error is a terminal.

    `bar_format` is a format of tqdm, in which {n} is the count and {desc} is the text.
    """
    from tqdm import tqdm

    with tqdm(bar_format=bar_format, delay=_PROGRESS_DELAY_SECONDS, leave=False, disable=None) as bar:

        def show(text: str) -> None:
            bar.set_description_str(text, refresh=False)
            bar.update()

        yield show
