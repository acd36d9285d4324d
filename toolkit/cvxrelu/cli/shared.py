"""What the commands that solve have in common: reading columns, showing progress, reporting."""

import argparse
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import cvxrelu
from cvxrelu.arrays import Floats
from cvxrelu.certificate import rounded_down
from cvxrelu.errors import InputError
from cvxrelu.io.tables import Table, quoted
from cvxrelu.result import Result, Round

_FLAGS = {
    "standardize=True": "--standardize",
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


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the data file and its columns."""
    parser.add_argument("file", metavar="FILE", help="a CSV file")
    parser.add_argument(
        "--x",
        metavar="COL",
        action="append",
        help="an input column, by name or number from 1 (default: all but y)",
    )
    parser.add_argument(
        "--y", metavar="COL", help="the target column (default: the last that is not an input)"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the files that a result can be written to."""
    parser.add_argument("--out", metavar="FILE.json", help="save the result, with the data and the proof")
    parser.add_argument(
        "--model-only", action="store_true", help="leave the data and the proof out of that file"
    )
    parser.add_argument("--plot", metavar="FILE.png", help="save a picture; also .pdf or .svg")


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str]) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy another file in use."""
    taken = [Path(name).resolve() for name in inputs]
    for name in filter(None, outputs):
        path = Path(name).resolve()
        if any(
            path == other or (path.exists() and other.exists() and path.samefile(other)) for other in taken
        ):
            raise InputError(f"{name} is also an input or another output; choose a different name")
        if (
            path.is_dir()
            or not path.parent.is_dir()
            or not os.access(path if path.exists() else path.parent, os.W_OK)
        ):
            raise InputError(f"cannot write {name}: it must name a file in an existing, writable folder")
        taken.append(path)


def _check_result_outputs(arguments: argparse.Namespace) -> None:
    check_outputs([arguments.out, arguments.plot], [arguments.file])
    if arguments.model_only and not arguments.out:
        raise InputError("--model-only applies to the file that --out names; give one")
    if arguments.plot:
        from cvxrelu.plot.figure import picture_format

        picture_format(arguments.plot)


@dataclass(frozen=True)
class Job:
    """The columns that a command solves for, and where its answers go."""

    arguments: argparse.Namespace
    inputs: Floats
    targets: Floats
    input_names: tuple[str, ...]
    target_name: str
    lines: list[int]
    weights: Floats | None

    @classmethod
    def read(cls, arguments: argparse.Namespace, weights: str | None = None) -> Self:
        """Check the outputs and read the columns."""
        if "out" in arguments:
            _check_result_outputs(arguments)
        table = Table.read(arguments.file)
        chosen = [table.find(column) for column in arguments.x or []]
        weighting = [] if weights is None else [table.find(weights)]
        others = [index for index in range(len(table.names)) if index not in chosen + weighting]
        if len(table.names) < 2 + len(weighting) or not others:
            raise InputError(
                f"{table.source} needs a column for x and another for y, separated by a comma, semicolon or "
                f"tab; it has {quoted(table.names)}"
            )
        target = others[-1] if arguments.y is None else table.find(arguments.y)
        if target in chosen:
            raise InputError(f"column {table.names[target]!r} cannot be both x and y")
        inputs = chosen or [index for index in others if index != target]
        names = tuple(table.names[index] for index in inputs)
        values = table.numbers([*inputs, target])
        return cls(
            arguments,
            values[:, :-1],
            values[:, -1],
            names,
            table.names[target],
            [line for line, _ in table.rows],
            table.numbers(weighting)[:, 0] if weighting else None,
        )

    def report(self, result: Result, details: dict[str, str], extra: dict[str, Any]) -> int:
        """Print the summary, write the files asked for, and return the exit code."""
        result = replace(
            result, data=replace(result.data, input_names=self.input_names, target_name=self.target_name)
        )
        try:
            if self.arguments.out:
                result.save(self.arguments.out, data=not self.arguments.model_only)
            if self.arguments.plot:
                cvxrelu.plot.save(result, self.arguments.plot)
        finally:
            print(self._json(result, extra) if self.arguments.json else self._text(result, details))
        return 0 if result.status.proved else 1

    def _json(self, result: Result, extra: dict[str, Any]) -> str:
        summary = {
            "status": result.status,
            "objective": result.objective,
            "lower_bound": result.lower_bound,
            "gap": result.gap,
            "width": result.network.width,
            **({"error_rate": result.error_rate} if result.classifies else {"rmse": result.rmse}),
            "rows": len(self.targets),
            "standardize": result.settings.standardize,
        }
        return json.dumps(summary | extra, indent=2)

    def _text(self, result: Result, details: dict[str, str]) -> str:
        units = "standardised (the problem, objective and bound are in those units)"
        lines = {
            "data": f"{self.target_name} against {', '.join(self.input_names)}, {len(self.targets)} row"
            + "s" * (len(self.targets) > 1),
            "units": units if result.settings.standardize else "as in the file, not standardised",
            **details,
            "width": result.network.width,
            "error": f"{result.error_rate:.2%} misclassified"
            if result.classifies
            else f"{result.rmse:.6g} (RMSE, in the units of the file)",
            "objective": f"{result.objective:.10g}",
            "bound": f"{rounded_down(result.lower_bound)} (no network of any width is below this)",
            "gap": f"{result.gap:.2g}",
            "status": result.status,
        }
        if result.estimated_gap is not None:
            lines["gap"] = (
                f"{lines['gap']} proven; the search suggests {result.estimated_gap:.2g}, which is no proof"
            )
        return "\n".join(f"{name:<10} {value}" for name, value in lines.items())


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
