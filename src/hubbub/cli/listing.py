"""`hubbub list`."""

import inspect
import textwrap

from hubbub.cli.models import bundled, find_model_or_cluster
from hubbub.cli.settings import as_setting
from hubbub.core.fields import schema_of


def list_models() -> None:
    """Show the bundled models and their parameters."""
    width = max(map(len, bundled())) + 2
    for name in bundled():
        cls = find_model_or_cluster(name)
        summary = (inspect.getdoc(inspect.getmodule(cls)) or "").partition("\n")[0]
        params = schema_of(cls).params
        defaults = " ".join(f"{key}={as_setting(field.default)}" for key, field in params.items())
        print(f"{name:{width}}{summary}")
        for line in textwrap.wrap(defaults, 100 - width):
            print(" " * width + line)
