"""Finds the model that a command names."""

import importlib
import importlib.util
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from hubbub import examples
from hubbub.cli.scripts import run_as_needed
from hubbub.core.errors import InputError, suggest
from hubbub.data.relocation import places
from hubbub.data.storage import may_write
from hubbub.distributed.containers.cluster import Cluster
from hubbub.simulation.model import Model

Runnable = type[Model] | type[Cluster]


def bundled() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(examples.__path__)]


def find_model(spec: str) -> type[Model]:
    """The class for a bundled name, `file.py[:Class]`, a package's folder or `module:Class`."""
    found = find_model_or_cluster(spec)
    if issubclass(found, Cluster):
        raise InputError(f"{spec} is a cluster, and this needs one model. Name it: file.py:Class.")
    return found


def find_model_or_cluster(spec: str) -> Runnable:
    source, _, wanted = spec.rpartition(":")
    if not (source and wanted.isidentifier()):
        source, wanted = spec, ""
    is_module = wanted and source.isidentifier()
    if source.lower().endswith(".py"):
        module = _import_file(Path(source), wanted)
    elif (name := source.lower().replace("_", "-")) in bundled() and not wanted:
        module = importlib.import_module(f"{examples.__name__}.{name.replace('-', '_')}")
    elif os.path.isfile(package := Path(source, "__init__.py")) and not is_module:
        module = _import_file(package)
    elif wanted:
        module = _import_module(source)
    else:
        raise InputError(
            f"There is no bundled model {spec!r}. {suggest(spec, bundled())} "
            "For your own, give file.py, file.py:Class or module:Class."
        )
    return _model_in(module, source, wanted)


def spec_of(module: str, name: str, file: str | None, directory: str | None = None) -> str | None:
    """How a command would name a class that was in that module and file, if it is still there."""
    if module.startswith("hubbub.examples."):
        return module.split(".")[2].replace("_", "-")
    if "." in module:  # part of a package, whose relative imports need its name
        return f"{module}:{name}"
    found = [*places(file, directory), *places(Path(file).name, None)] if file else []
    return f"{found[0]}:{name}" if found else None


def find_function(spec: str) -> Callable[..., object]:
    """For `file.py:function` or `module:function`."""
    source, _, name = spec.rpartition(":")
    if source.lower().endswith(".py"):
        file = str(Path(source).resolve())  # the model's own may have been imported by now
        known = (it for it in list(sys.modules.values()) if getattr(it, "__file__", "") == file)
        module = next(known, None) or _import_file(Path(source), name)
    else:
        module = _import_module(source)
    if not callable(function := getattr(module, name, None)):
        names = [it for it, each in vars(module).items() if inspect.isfunction(each)]
        raise InputError(f"{source} has no function {name!r}. {suggest(name, names)}")
    return function  # type: ignore[no-any-return]


def _import_file(path: Path, wanted: str = "") -> ModuleType:
    if not path.is_file():
        nearby = [each.name for each in path.parent.glob("*.py")]
        raise InputError(f"There is no file {path}. {suggest(path.name, nearby) if nearby else ''}")
    home = path.resolve()
    home, stem = (home.parent, home.parent.name) if path.stem == "__init__" else (home, path.stem)
    sys.path.insert(0, str(home.parent))  # as `python file.py` does
    name = stem if stem not in sys.modules else f"{stem}_model"
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if spec is None or spec.loader is None:
        raise InputError(f"Python cannot load {path}. Give it the ending .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if may_write():
        spec.loader.exec_module(module)
    elif not run_as_needed(module, path.resolve(), wanted):
        import cloudpickle

        cloudpickle.register_pickle_by_value(module)  # or workers would run it again
    return module


def _import_module(name: str) -> ModuleType:
    if name.startswith("."):
        raise InputError(f"{name!r} is no module's name. If it is a file, add the ending .py.")
    sys.path.insert(0, str(Path.cwd()))  # as `python -m` does
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # something that the module itself imports
        raise InputError(
            f"There is no module {name!r}. Run this from its folder, or give the path of its file."
        ) from None


def _model_in(module: ModuleType, source: str, wanted: str) -> Runnable:
    models = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type)
        and issubclass(value, (Model, Cluster))
        and value not in (Model, Cluster)
    }
    if not models:
        raise InputError(f"{source} defines no model. Write a subclass of hb.Model in it.")
    if wanted:
        if wanted not in models:
            raise InputError(f"{source} has no model {wanted!r}. {suggest(wanted, models)}")
        return models[wanted]
    own = [name for name, cls in models.items() if cls.__module__ == module.__name__] or [*models]
    own = [name for name in own if issubclass(models[name], Cluster)] or own
    if len({models[name] for name in own}) > 1:
        raise InputError(
            f"{source} has several models: {', '.join(own)}. Name one, as in {source}:{own[0]}."
        )
    return models[own[0]]
