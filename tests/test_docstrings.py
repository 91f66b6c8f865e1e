import ast
import inspect
import re
from functools import cached_property
from pathlib import Path

import pytest

import hubbub
import hubbub.patterns

API_PAGE = Path(__file__).parents[1] / "docs" / "api.md"


def has_own_docstring(thing):
    if inspect.isclass(thing):  # dataclasses and enums make up a __doc__, so ask the source
        return bool(ast.get_docstring(ast.parse(inspect.getsource(thing)).body[0]))
    return bool(thing.__doc__)


def methods(cls):
    """The public methods and properties that hubbub gives a class, inherited ones included."""
    return {
        name
        for base in cls.__mro__
        if base.__module__.startswith("hubbub.")
        for name, member in vars(base).items()
        if not name.startswith("_")
        and (inspect.isroutine(member) or isinstance(member, property | cached_property))
    }


@pytest.mark.parametrize("package", [hubbub, hubbub.patterns], ids=lambda each: each.__name__)
def test_every_public_name_and_method_has_a_docstring(package):
    missing = []
    for name in package.__all__:
        thing = getattr(package, name)
        if callable(thing) and not has_own_docstring(thing):
            missing.append(name)
        if inspect.isclass(thing):  # an override can keep the docstring of its base
            missing += [
                f"{name}.{each}"
                for each in methods(thing)
                if not inspect.getdoc(getattr(thing, each))
            ]
    assert not missing


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r"^::: hubbub\.(\w+)$", API_PAGE.read_text(), re.MULTILINE)
    assert set(listed) == {*hubbub.__all__, "patterns"} - {"__version__"}
