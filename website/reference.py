"""MkDocs hooks that make a reference page for each public module, from the docstrings of its names."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from mkdocs.structure.files import File, Files

_SUBMODULES = "types estimators losses penalties activations plot interpolation functions experiments"
_SUBMODULES += " experiments.problems exports dates"
_MODULES = ["cvxrelu", *(f"cvxrelu.{name}" for name in _SUBMODULES.split())]


def on_config(config: Any) -> None:
    """Put the reference into the table of contents, before the last section."""
    config.nav.insert(-1, {"Reference": ["api.md", *({name: f"reference/{name}.md"} for name in _MODULES)]})


def on_files(files: Files, config: Any) -> None:
    """Add the page of each module."""
    for name in _MODULES:
        files.append(File.generated(config, f"reference/{name}.md", content="\n\n".join(_blocks(name))))


def _blocks(name: str) -> Iterator[str]:
    """Yield a module's heading, and the directive of mkdocstrings for each function and then each class."""
    module = import_module(name)
    yield f"# {name}\n\n{inspect.getdoc(module)}"
    values = [getattr(module, each) for each in module.__all__]
    for value in sorted(filter(callable, values), key=inspect.isclass):
        yield f"::: {value.__module__}.{value.__qualname__}"
