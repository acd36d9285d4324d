"""What a command says on standard error: notes, progress, and advice in its own options."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from cvxrelu.result import Round

_FLAGS = {
    "standardize=True": "--standardize",
    'method="socp"': "--method socp",
    "raise time_limit": "raise --time-limit",
    "raise max_rounds or tol": "raise --tol",
    "raise proof_budget or tol": "raise --proof-budget or --tol",
    "raise tol": "raise --tol",
}


def as_flags(message: str) -> str:
    """Reword the library's advice in the command's options."""
    for option, flag in _FLAGS.items():
        message = message.replace(option, flag)
    return message


def show_notes(notes: Iterable[str]) -> None:
    """Say what was passed over or assumed in a file."""
    for note in notes:
        print(f"cvxrelu: note: {note}", file=sys.stderr)


@contextmanager
def status_line(form: str) -> Iterator[Callable[[str], None]]:
    """Count steps and show the latest on standard error, once the work has taken two seconds."""
    from tqdm import tqdm

    with tqdm(bar_format=form, delay=2, leave=False) as bar:

        def show(text: str) -> None:
            bar.set_description_str(text, refresh=False)
            bar.update()

        yield show


@contextmanager
def progress() -> Iterator[Callable[[Round], None]]:
    """Show the latest round."""
    with status_line("round {n} after {elapsed}: {desc}") as show:
        yield lambda latest: show(f"{latest.stage}, width {latest.width}, gap {latest.gap:.1e}")
