"""An MkDocs hook that points links to the model card at the page that shows it.

The card lies outside docs/, beside its weights. Pages link to that file, which works on GitHub.
"""

from typing import Any


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Return a page's `markdown`, with its links to the card rewritten for the site."""
    return markdown.replace("../pvcap/weights/indoor.md", "results/indoor.md")
