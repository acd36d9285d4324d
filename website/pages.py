"""MkDocs hooks that add the pages from outside docs/: the README, the notebooks and a few more.

Links in the sources are written for the repository, so that they work there too. They are converted here.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

import nbformat
from mkdocs.structure.files import File, Files
from nbconvert import MarkdownExporter

_ROOT = Path(__file__).parents[1]
_TEXTS = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "data/README.md", "notebooks/README.md")


def _notebooks(folder: str) -> list[str]:
    """Return the paths of a folder's notebooks, in the order of their numbers."""
    paths = sorted((_ROOT / folder).glob("*.ipynb"), key=lambda path: int(path.name.split("-")[0]))
    return [path.relative_to(_ROOT).as_posix() for path in paths]


def _in_site(path: str) -> str:
    """Return the place in the site of a file of the repository."""
    return re.sub(r"\.ipynb$", ".md", path.removeprefix("docs/").replace("README.md", "index.md"))


def on_config(config: Any) -> None:
    """Put the course into the table of contents, after the first two pages."""
    lessons, solutions = (
        list(map(_in_site, _notebooks(each))) for each in ("notebooks", "notebooks/solutions")
    )
    config.nav.insert(2, {"Course": ["notebooks/index.md", *lessons, {"Solutions": solutions}]})


def on_files(files: Files, config: Any) -> None:
    """Add the other pages. A notebook shows the outputs that it was committed with, and is not run."""
    files.append(File.generated(config, "style.css", abs_src_path=str(_ROOT / "website/style.css")))
    for path in _TEXTS:
        files.append(File.generated(config, _in_site(path), abs_src_path=str(_ROOT / path)))
    for path in _notebooks("notebooks") + _notebooks("notebooks/solutions"):
        notebook = nbformat.read(_ROOT / path, as_version=4)
        notebook.metadata["language_info"] = {"name": "python"}
        text, made = MarkdownExporter().from_notebook_node(notebook, {"output_files_dir": Path(path).stem})
        files.append(File.generated(config, _in_site(path), content=text))
        for name, picture in made["outputs"].items():
            files.append(
                File.generated(config, posixpath.join(posixpath.dirname(path), name), content=picture)
            )


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Convert each relative link from the layout of the repository to that of the site."""
    folder = posixpath.dirname(page.file.src_uri)
    source_folder = "docs" if page.file.generated_by is None else folder

    def converted(link: re.Match[str]) -> str:
        target = _in_site(posixpath.normpath(posixpath.join(source_folder, link[0])))
        return posixpath.relpath(target, folder or ".")

    return re.sub(r"(?<=\]\()[\w./-]+\.[a-z]+(?=[#)])", converted, markdown)
