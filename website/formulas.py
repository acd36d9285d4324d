"""An MkDocs hook that renders formulas as MathML, which browsers show without scripts or downloads."""

import html
import re
from typing import Any

from latex2mathml.converter import convert

# This is how the extension arithmatex marks a formula: a span within a line, or a div for a displayed one.
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(page_html: str, **_: Any) -> str:
    """Replace the TeX of each formula by its MathML."""
    return _FORMULA.sub(
        lambda found: convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline"),
        page_html,
    )
