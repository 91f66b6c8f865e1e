"""Called by MkDocs while it builds the manual."""

import re


def on_page_content(html, page, **others):
    """Docstrings list options as `name: meaning`, one a line, which Markdown would run together."""
    if page.file.src_uri != "api.md":
        return html
    html = re.sub(r"\n(?=[a-z_]+: )", "</p>\n<p>", html)
    return re.sub(r"<p>([a-z_]+): ", r"<p><code>\1</code>: ", html)
