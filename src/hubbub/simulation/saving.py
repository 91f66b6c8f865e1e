"""Saving, loading and copying a model."""

import io
import os
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import IO, Any, TypeVar, cast

from hubbub.checkpoints import names
from hubbub.checkpoints.decoder import Decoder
from hubbub.checkpoints.encoder import Encoder
from hubbub.checkpoints.file import FORMAT, HEADER, STATE, ZipReader, ZipWriter
from hubbub.checkpoints.kinds import Changed
from hubbub.checkpoints.state import decode_state, encode_state
from hubbub.core.columns import Json
from hubbub.core.control import RUNNING
from hubbub.core.engine import engine_of
from hubbub.core.errors import HubbubError, InputError, RunError, StorageError
from hubbub.core.fields import schema_of
from hubbub.core.identity import id_of
from hubbub.core.version import __version__
from hubbub.data.result_files import CHECKPOINT
from hubbub.data.storage import Address, Folder, file_at, folder_at, reason
from hubbub.replay.options import take_from
from hubbub.simulation import fallback, manifest
from hubbub.simulation.model import MODELS_OWN, Model, blank_model, unknown_parameter
from hubbub.simulation.options import OPTIONS, Arguments, Assemble
from hubbub.simulation.signals import Subscription

M = TypeVar("M", bound=Model)

_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError)
_DAMAGE = (*_DAMAGED_ZIP, LookupError, ValueError, TypeError, AttributeError)


def save(model: Model, path: Address) -> None:
    folder, name = file_at(path)
    try:
        with folder.reading(name) as file:
            if file.read(1) and HEADER not in _members(file):
                raise InputError(
                    f"{path} is no checkpoint, so it is left alone. Choose another name."
                )
    except OSError:
        pass  # there is none, or else writing will say what is wrong
    folder.discard_leftovers(older_than=3600)  # newer ones may be those of a save under way
    _write_to(folder, name, model, None, {})


def save_with_results(model: Model, notes: Mapping[str, object]) -> None:
    """Write a checkpoint into the model's folder of results, whose tables it shares."""
    folder = model._runner.archive.folder
    assert folder
    _write_to(folder, CHECKPOINT, model, folder, notes)


def _members(file: IO[bytes]) -> list[str]:
    return zipfile.ZipFile(file).namelist() if zipfile.is_zipfile(file) else []


def _write_to(
    folder: Folder, name: str, model: Model, beside: Folder | None, notes: Mapping[str, object]
) -> None:
    try:
        folder.write({name: lambda file: write_checked(model, file, beside, notes)})
    except OSError as error:
        raise StorageError(
            f"Cannot write {name} to {folder}: {reason(error)}. Any earlier one is still whole. "
            "Make room, close any program that holds it open, or choose another place."
        ) from None


def write_checked(
    model: Model, file: IO[bytes], beside: Folder | None, notes: Mapping[str, object]
) -> Encoder:
    """`write`, for another process."""
    encode = write(model, file, beside, notes)
    _check_loadable(encode, file, beside)
    return encode


def _check_loadable(encode: Encoder, file: IO[bytes], beside: Folder | None) -> None:
    """What a copy within this process gets by with, and a file does not."""
    model = cast(Model, encode.engine.model)
    model._runner.outside.refuse_changes(model.steps > 0)
    counts = Counter((each.__module__, each.__qualname__) for each in encode.named)
    for _, name in (each for each, count in counts.items() if count > 1):
        raise InputError(
            f"The model uses several classes called {name}, and a checkpoint knows a class only "
            "by its name. Name them apart. If one was defined again, make the model again."
        )
    # Some objects can be pickled, and then not unpickled. But the `__del__` of a trial copy could
    # release what the original still uses.
    if encode.pickled and not any(hasattr(cls, "__del__") for cls in encode.pickled_classes):
        trial = {"partitions": 1, "engine": "python" if model.engine == "auto" else model.engine}
        try:
            rebuild(ZipReader(file, "It"), type(model), trial, beside, [*encode.named])
        except Exception as error:
            raise InputError(
                f"What is pickled ({', '.join(_pickled(encode))}) would not load again "
                f"({error!r}). Keep it as plain data, or drop it first."
            ) from None


def _pickled(encode: Encoder) -> list[str]:
    return list(dict.fromkeys(where for *_, where in encode.pickled.values()))[:5]


def write(
    model: Model,
    file: IO[bytes],
    beside: Folder | None = None,
    notes: Mapping[str, object] | None = None,
) -> Encoder:
    if not model._runner.is_between_steps:
        raise RunError(
            "A model can be saved or copied only between steps, and this one is in the middle of "
            "one. Do it in step_finished, or after a run that ended well."
        )
    engine_of(model).store.make_readable()
    model._runner.calls.settle()
    cls = type(model)
    with ZipWriter(file) as writer:
        encode = Encoder(engine_of(model), writer, model._runner.subscriptions)
        try:
            state = encode_state(encode, model._runner, MODELS_OWN, beside)
        except RecursionError:
            raise InputError(
                f"{encode.where} nests tuples or frozen records too deeply to be stored. Keep "
                "them in a list instead."
            ) from None
        state["named"] = list(map(names.name_of, encode.named))
        header = {
            "format": FORMAT,
            "hubbub": __version__,
            "model": names.name_of(cls),
            "options": {name: getattr(model, name) for name in OPTIONS},
            "steps": model.steps,
            "pickled": _pickled(encode),
            "notes": notes or {},
            "file": getattr(sys.modules.get(cls.__module__), "__file__", None),
            "opened": engine_of(model).opened_files,
            "calls": model._runner.calls.as_saved(),
        }
        writer.json(HEADER, header)
        writer.json(STATE, state)
    return encode


def duplicate(model: M, changes: Arguments, memo: dict[int, object] | None = None) -> M:
    """A copy, as if saved and loaded. `memo` is that of `copy.deepcopy`."""
    if memo is not None:
        engine_of(model).store.make_whole()
    buffer = io.BytesIO()
    encode = write(model, buffer)
    if fallback.is_auto(engine_of(model)):
        changes = {"engine": "auto"} | changes
    decode = rebuild(ZipReader(buffer, "The copy"), type(model), changes, None, [*encode.named])
    if memo is not None:  # so that what is copied along with the model refers to the copy
        twins: list[tuple[object, object]] = [
            (each, decode.agent(id_of(each))) for each in engine_of(model).store.living_objects()
        ]
        twins += zip(engine_of(model).spaces, decode.engine.spaces, strict=True)
        twins += [(each, decode.made[place]) for place, each in encode.places.values()]
        for original, twin in twins:
            memo.setdefault(id(original), twin)
        memo[id(encode)] = encode  # keeps the originals alive, and so their ids apart
    return decode.engine.model  # type: ignore[return-value]


def load_with_notes(
    path: Address, cls: type[Model] | None, allow_pickle: bool, changes: Arguments
) -> tuple[Model, dict[str, Any]]:
    folder, name = file_at(path)
    try:
        if name not in folder.sizes() and (folder_at(path).sizes() or _is_folder(path)):
            folder, name = folder_at(path), CHECKPOINT
            if name not in folder.sizes():
                raise InputError(
                    f"{folder} holds no checkpoint: its run had no --checkpoint-every, or ended "
                    "before the first. Start the run again, with --overwrite if it left results."
                )
        with folder.reading(name) as file:
            reader = ZipReader(file, f"{folder}/{name}")
            model = read(reader, cls, allow_pickle, changes, folder)
        notes = reader.header["notes"]
        if notes and len(model._runner.branches) == notes.get("branches"):
            model._runner.archive.adopt(folder, model.seed)
    except OSError as error:
        raise InputError(
            f"Cannot read {folder}/{name}: {reason(error)}. Give a file that model.save wrote, or "
            "the folder of a run with --checkpoint-every."
        ) from None
    return model, notes


def _is_folder(path: Address) -> bool:
    return os.path.isdir(os.path.expanduser(path))


def read(
    reader: ZipReader,
    cls: type[Model] | None,
    allow_pickle: bool,
    changes: Arguments,
    beside: Folder | None = None,
) -> Model:
    try:
        if reader.has_pickle and not allow_pickle:
            raise InputError(
                f"{reader.title} holds pickled objects ({', '.join(reader.header['pickled'])}), "
                "and loading those runs code. If you trust it, pass allow_pickle=True "
                "(--allow-pickle on the command line)."
            )
        model_class = _model_class(reader, cls)
        model = cast(Model, rebuild(reader, model_class, changes, beside).engine.model)
        for chunk in model._runner.archive.chunks:
            chunk.read()  # so that a missing one shows now
        return model
    except HubbubError:
        raise
    except Changed as change:
        raise InputError(
            f"The model has changed since {reader.title} was saved: {change}. Load it with the "
            "code that saved it."
        ) from None
    except _DAMAGE as error:
        raise InputError(f"{reader.title} is damaged ({error!r}). Use another copy.") from error


def _model_class(reader: ZipReader, cls: type | None) -> type[Model]:
    module, name, *mark = reader.header["model"]
    if cls is None and (cls := names.find_class(module, name, *mark)) is None:
        alike = set(names.classes_named(Model, name))
        cls = alike.pop() if len(alike) == 1 else None  # such as a script that is now imported
    if not (isinstance(cls, type) and issubclass(cls, Model)):
        raise names.missing(module, name)
    if name.rpartition(".")[2] not in (base.__name__ for base in cls.__mro__):
        raise InputError(f"{reader.title} holds a {name}, not a {cls.__name__}. Name that model.")
    return cls


def rebuild(
    reader: ZipReader,
    cls: type[Model],
    changes: Arguments,
    beside: Folder | None,
    named: list[object] | None = None,
    assemble: Assemble | None = None,
) -> Decoder:
    saved, state = {"partitions": 1} | reader.header["options"], reader.json(STATE)
    for_calls = take_from(changes := dict(changes), schema_of(cls).params)
    _check_changes(cls, saved, changes)
    if named is None:
        module, name, *mark = reader.header["model"]
        is_moved = name == cls.__qualname__
        finder = names.Resolver(cls, {module: cls.__module__} if is_moved else None, *mark)
        named = [finder.find(*each) for each in state["named"]]
    options = {name: changes.get(name, saved[name]) for name in OPTIONS}
    if "engine" not in changes and (saved["engine"], cls.engine) == ("compiled", "auto"):
        options["engine"] = "auto"

    model, is_reseeded = blank_model(cls, options, assemble), options["seed"] != saved["seed"]
    try:
        decode = _fill(model, reader, named, state, beside, is_reseeded)
    except HubbubError as refusal:
        if not fallback.is_auto(engine_of(model)):
            raise
        options["engine"] = "python"
        model = blank_model(cls, options, assemble)
        decode = _fill(model, reader, named, state, beside, is_reseeded)
        fallback.say(fallback.one_line(cls, refusal, steps=model.steps))
    engine_of(model).opened_files |= reader.header.get("opened", {})
    if "calls" in reader.header:
        is_named = beside is None or "calls" in for_calls  # a copy has been warned of already
        model._runner.calls.restore(reader.header["calls"], beside, is_named)
    model._runner.calls.configure(**for_calls)
    _branch(model, saved, changes)
    return decode


def _fill(
    model: Model,
    reader: ZipReader,
    named: list[object],
    state: Json,
    beside: Folder | None,
    is_reseeded: bool,
) -> Decoder:
    engine: Any = engine_of(model)
    decode = Decoder(engine, reader, named, state["nodes"])
    token = RUNNING.set(engine)  # and not that of a model whose hook is loading this one
    try:
        with engine.pinned() if fallback.is_auto(engine) else nullcontext():
            blank = partial(object.__new__, Subscription)
            decode_state(decode, model._runner, state, beside, is_reseeded, blank)
    finally:
        RUNNING.reset(token)
    return decode


def _check_changes(cls: type[Model], saved: Arguments, changes: Arguments) -> None:
    for name in changes.keys() - OPTIONS - schema_of(cls).params.keys():
        raise unknown_parameter(cls, name)
    if "record" in changes and list(changes["record"]) != saved["record"]:
        raise InputError("What a run records is fixed when it starts. Leave out record=.")
    if (changes.get("schedule", saved["schedule"]) == "event") != (saved["schedule"] == "event"):
        raise InputError(
            'A run cannot change to or from "event", where mail is timed in another way. '
            "Start a new one."
        )


def _branch(model: Model, saved: Arguments, changes: Arguments) -> None:
    """Set the parameters, and note for the manifest what bears on the results."""
    before = saved | manifest.parameters(model)
    for name in changes.keys() - OPTIONS:
        setattr(model, name, changes[name])
    after = {name: getattr(model, name) for name in OPTIONS} | manifest.parameters(model)
    names = [name for name in changes if name not in ("engine", "threads", "partitions")]
    changed = {name: [before[name], after[name]] for name in names if before[name] != after[name]}
    # Before any run, they are just the start.
    if changed and model._runner.first_parameters is not None:
        branch: dict[str, object] = {"step": model.steps, "changes": changed}
        if literals := manifest.literals({name: after[name] for name in changed}):
            branch["literals"] = literals
        model._runner.branches += (branch,)
