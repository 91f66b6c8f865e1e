"""What a run's manifest says of how it was made."""

import ast
import copy
import datetime
import enum
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from hubbub.core.columns import frozen, plain
from hubbub.core.engine import engine_of
from hubbub.core.fields import schema_of
from hubbub.core.machine import machine
from hubbub.core.version import __version__
from hubbub.data.fingerprint import VERSION
from hubbub.data.reads import Hashes, cells_run
from hubbub.data.result_files import FORMAT
from hubbub.simulation.options import OPTIONS
from hubbub.simulation.sources import Code, code_of

if TYPE_CHECKING:
    from hubbub.simulation.model import Model


def describe(model: "Model", fingerprint: str | None = None) -> Callable[[], dict[str, Any]]:
    """The manifest as of now. What is slow to find out is left until it is called for."""
    engine, latest, cls = engine_of(model), parameters(model), type(model)
    things, read = made_of(model), engine.opened_files | engine.input_files
    facts = {
        "format": FORMAT,
        "model": cls.__name__,
        "module": cls.__module__,
        "parameters": dict(model._runner.first_parameters or latest),
        "final_parameters": latest,
        **{name: getattr(model, name) for name in OPTIONS},
        "steps": engine.clock.steps,
        "unfinished_steps": list(model._runner.unfinished_steps),
        "branches": list(model._runner.branches),
        "fingerprint": fingerprint,
        "fingerprint_version": VERSION,
    }
    early = cells_run() and code_of(things)  # as later cells are no part of this run
    return lambda: {
        **facts,
        "literals": literals(facts["parameters"]),
        **provenance(early or code_of(things), read, facts["engine"]),
    }


def as_json(manifest: Mapping[str, object]) -> dict[str, Any]:
    """As it reads back from a file."""
    return dict(plain(frozen(manifest)))


def made_of(model: "Model") -> list[object]:
    """What leads to the user's code: the classes, and what was given as a parameter."""
    given = [getattr(model, name) for name in schema_of(model).params]
    return [type(model), *engine_of(model).store.classes, *given]


def inputs(code: Code, read: Hashes) -> Hashes:
    """Those of these files that are data, and not the code itself."""
    modules = {each["file"] for each in code.sources.values()}
    return {name: it for name, it in read.items() if name not in modules}


def provenance(code: Code, read: Hashes, engine: object) -> dict[str, Any]:
    """What a result was made from, and where."""
    return {
        "sources": copy.deepcopy(code.sources),
        "inputs": inputs(code, code.inputs() | read),
        "directory": os.getcwd(),
        "versions": code.versions() | _versions(engine),
        "machine": dict(machine()),
    }


def literals(values: Mapping[str, object]) -> dict[str, str | None]:
    """The parameters that JSON would change, such as a dict with ints for keys.

    Each is given as Python, or as None if it is no literal.
    """
    found: dict[str, str | None] = {}
    for name, value in values.items():
        if not isinstance(value := frozen(value), float) and _is_changed(value):
            found[name] = None
            text = repr(set(value) if isinstance(value, frozenset) else value)
            with suppress(ValueError, SyntaxError):
                found[name] = text if from_literal(text) == value else None
    return found


def from_literal(text: str) -> Any:
    """`ast.literal_eval`, which also takes dates as `repr` spells them."""
    return ast.literal_eval(_Dates().visit(ast.parse(text, mode="eval")))


class _Dates(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        module, _, name = ast.unparse(node.func).partition(".")
        if module != "datetime" or name not in ("date", "datetime", "timedelta"):
            return node
        keywords = {str(each.arg): ast.literal_eval(each.value) for each in node.keywords}
        return ast.Constant(getattr(datetime, name)(*map(ast.literal_eval, node.args), **keywords))


def _is_changed(value: object) -> bool:
    return type(stored := plain(value)) is not type(value) or stored != value


def parameters(model: "Model") -> dict[str, object]:
    return {name: noted(getattr(model, name)) for name in schema_of(model).params}


def noted(value: object) -> object:
    """A table or a graph is named, not copied."""
    if isinstance(value, (list, tuple, dict, set)):
        return frozen(value)
    is_small = isinstance(value, (str, enum.Enum)) or not hasattr(value, "__len__")
    return value if is_small else f"<{type(value).__name__}>"


def _versions(engine: object) -> dict[str, str]:
    import platform
    from importlib.metadata import version

    libraries = ["numpy", "polars", *["llvmlite"] * (engine != "python")]
    own = {"hubbub": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in libraries}
