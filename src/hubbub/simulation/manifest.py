"""What a run's manifest says of how it was made."""

import ast
import enum
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hubbub.core.columns import frozen, plain
from hubbub.core.engine import engine_of
from hubbub.core.fields import FRAMEWORK, has_schema, schema_of
from hubbub.core.machine import machine
from hubbub.core.version import __version__
from hubbub.data.fingerprint import VERSION
from hubbub.data.result_files import FORMAT
from hubbub.data.storage import file_hash
from hubbub.simulation.options import OPTIONS

if TYPE_CHECKING:
    from hubbub.simulation.model import Model


def describe(model: "Model", fingerprint: str | None = None) -> Callable[[], dict[str, Any]]:
    """The manifest as of now. What is slow to find out is left until it is called for."""
    engine, latest, cls = engine_of(model), parameters(model), type(model)
    classes = [cls, *engine.store.classes]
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
        "inputs": dict(engine.input_files),
    }
    return lambda: {
        **facts,
        "literals": literals(facts["parameters"]),
        "sources": sources(classes),
        "versions": versions(facts["engine"]),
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
                found[name] = text if ast.literal_eval(text) == value else None
    return found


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


def sources(classes: Iterable[type]) -> dict[str, dict[str, str]]:
    """The file, and its hash, of each module that defines one of the classes or their bases."""
    bases = [base for cls in classes for base in cls.__mro__ if has_schema(base)]
    found = {base.__module__: _source(base) for base in bases}
    return {name: each for name, each in found.items() if each and not name.startswith(FRAMEWORK)}


@lru_cache(maxsize=256)  # by class, so that editing a file does not change what is said of old code
def _source(cls: type) -> dict[str, str] | None:
    with suppress(OSError, TypeError):  # a notebook has no file
        path = Path(getattr(sys.modules.get(cls.__module__), "__file__", None))  # type: ignore[arg-type]
        is_bundled = cls.__module__.startswith("hubbub.")
        return {"file": path.name if is_bundled else str(path), "sha256": file_hash(path)}
    return None


def versions(engine: object) -> dict[str, str]:
    import platform
    from importlib.metadata import version

    libraries = ["numpy", "polars", *["llvmlite"] * (engine != "python")]
    own = {"hubbub": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in libraries}
