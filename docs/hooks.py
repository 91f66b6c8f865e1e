"""Called by MkDocs while it builds the manual."""

import inspect
import re

import griffe


class SharedOptions(griffe.Extension):
    """Shows the keywords that `lists_options` gives a function, which its source does not."""

    def on_function_instance(self, *, func, **others):
        if any(each.callable_path.endswith(".lists_options") for each in func.decorators):
            *own, _ = func.parameters
            shown = inspect.signature(griffe.dynamic_import(func.path)).parameters
            shared = [
                griffe.Parameter(
                    each.name, kind=griffe.ParameterKind.keyword_only, default=repr(each.default)
                )
                for each in list(shown.values())[len(own) :]
            ]
            func.parameters = griffe.Parameters(*own, *shared)


def on_page_content(html, page, **others):
    """Docstrings list options as `name: meaning`, one a line, which Markdown would run together."""
    if page.file.src_uri != "api.md":
        return html
    html = re.sub(r"\n(?=[a-z_]+: )", "</p>\n<p>", html)
    return re.sub(r"<p>([a-z_]+): ", r"<p><code>\1</code>: ", html)
