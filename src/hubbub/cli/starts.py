"""Finds what an experiment's command starts from: a model's class, or a checkpoint."""

import os
from pathlib import Path

from hubbub.cli.models import bundled, find_model, spec_of
from hubbub.cli.scripts import sparing
from hubbub.core.errors import InputError
from hubbub.data.result_files import CHECKPOINT
from hubbub.simulation.loading import load
from hubbub.simulation.model import Model


def is_checkpoint(source: str) -> bool:
    if source.lower().endswith(".py") or source.lower().replace("_", "-") in bundled():
        return False
    return source.lower().endswith(".hubbub") or os.path.isfile(_file(source))


def find_start(source: str, code: str | None, allow_pickle: bool) -> type[Model] | Model:
    """`code` names the class of a checkpoint."""
    if not is_checkpoint(source):
        if code:
            raise InputError(f"--model names the code of a checkpoint, and {source} is none.")
        return find_model(source)
    with sparing(source):  # a script may be the one that saved it
        cls = find_model(code or _code_of(source))
    return load(source, cls, allow_pickle=allow_pickle, partitions=1)


def _file(source: str) -> Path:
    path = Path(source).expanduser()
    return path / CHECKPOINT if path.is_dir() else path


def _code_of(source: str) -> str:
    """A checkpoint may have come from anyone, so it cannot choose a file in some other folder."""
    from hubbub.checkpoints.file import ZipReader

    try:
        with _file(source).open("rb") as file:
            header = ZipReader(file, source).header
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    module, name, *_ = header["model"]
    beside = _file(source).parent / Path(header.get("file") or f"{module}.py").name
    is_known = module.startswith("hubbub.examples.") or "." not in module
    if is_known and (spec := spec_of(module, name, str(beside))):
        return spec
    raise InputError(
        f"{source} holds a {name}, whose code is neither beside it nor here. Name it, as in: "
        f"--model file.py:{name}"
    )
