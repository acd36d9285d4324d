"""The manual: its commands run, its links lead somewhere, and its API page is the interface.

Its Python examples are doctests.
"""

import re
import shlex
from operator import attrgetter
from pathlib import Path

import pytest

import cvxrelu as cr
from cvxrelu.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "notebooks/README.md",
    ROOT / "CONTRIBUTING.md",
]


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_every_command_succeeds(page):
    for language, block in blocks(page):
        assert language in ("sh", "pycon")  # no test would run any other
        for line in block.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program == "cvxrelu":
                assert main(arguments) == 0, line
            elif program == "make":  # .ci/run and the benchmarks run these
                assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
            else:
                assert program == "pip", line


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("notebooks/*.py"))], ids=name_of)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*\.[a-z]+)?(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.is_file(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], anchor


def test_the_readme_lists_every_page():
    assert {page.name for page in ROOT.glob("docs/*.md")} == set(
        re.findall(r"^\| \[.*\]\(docs/([\w-]+\.md)\)", PAGES[0].read_text(), re.MULTILINE)
    )


def test_the_api_page_lists_exactly_the_public_names():
    page = (ROOT / "docs/api.md").read_text()
    assert set(re.findall(r"`cr\.(\w+)", page)) == {*cr.__all__, "estimators", "types"}
    modules = re.findall(r"^\| `cr\.([\w.]+)` \|(.*)", page.split("## Modules")[1], re.MULTILINE)
    assert modules
    for module, names in modules:
        assert set(re.findall(r"`(\w+)`", names)) == set(attrgetter(module)(cr).__all__)
