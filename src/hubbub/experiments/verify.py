"""Runs a model again from a manifest, and compares."""

import re
import tempfile
from pathlib import Path

import polars as pl

from hubbub.core.columns import frozen, plain
from hubbub.core.engine import engine_of
from hubbub.core.errors import InputError
from hubbub.core.fields import Field, schema_of
from hubbub.core.types import Choice, Fixed, Maybe, Number, Opaque, Type
from hubbub.data.fingerprint import VERSION, fingerprint_1
from hubbub.data.result_files import Manifest
from hubbub.data.results import Results, frames_of
from hubbub.experiments.changes import Verdict, changes
from hubbub.messaging.trace import CLASSES
from hubbub.simulation import manifest as manifests
from hubbub.simulation.model import Model, unknown_parameter
from hubbub.simulation.options import OPTIONS, Arguments
from hubbub.simulation.saving import duplicate


def verify_run(cls: type[Model], saved: Results, given: Arguments) -> Verdict:
    manifest = saved.manifest
    again = as_saved(model := run_again(cls, manifest, given))
    return Verdict(
        "tables, memory and fingerprint" if manifest.get("fingerprint") else "tables and memory",
        differences(saved, again, fingerprint_as_in(manifest, model)),
        changes(manifest, [*manifest.get("inputs", {}).items()], again.manifest),
    )


def run_again(cls: type[Model], manifest: Manifest, given: Arguments) -> Model:
    """`given` replaces parameters or options of the first run."""
    if manifest["unfinished_steps"]:
        raise InputError("A step of that run was cut short, which cannot be repeated. Run it anew.")
    branches, literals = manifest.get("branches", []), manifest.get("literals", {})
    first = {name: manifest[name] for name in OPTIONS if name in manifest}
    for branch in reversed(branches):
        first |= {name: old for name, (old, _) in branch["changes"].items() if name in OPTIONS}
    initial = {name: field.initial(cls) for name, field in schema_of(cls).params.items()}
    defaults = {name: plain(frozen(manifests.noted(each))) for name, each in initial.items()}
    wanted = {
        name: value
        for name, value in manifest["parameters"].items()
        if name not in given and (literals.get(name) or (name, value) not in defaults.items())
    }
    model = cls(**first | typed(cls, wanted, literals) | given)
    for branch in branches:
        _run_to(model, branch["step"])
        changed = {name: new for name, (_, new) in branch["changes"].items()}
        model = duplicate(model, typed(cls, changed, branch.get("literals", {})))
    _run_to(model, manifest["steps"])
    return model


def _run_to(model: Model, step: int) -> None:
    before = -1
    while before < model.steps and (before < 0 or model.steps < step):  # on past a `stop`
        before = model.steps
        model.run(step - before)


def typed(cls: type[Model], values: Arguments, literals: dict[str, str]) -> Arguments:
    """Parameters and options, from their form in JSON."""
    found: Arguments = {}
    for name, value in values.items():
        if name in OPTIONS:
            found[name] = value
        elif (field := schema_of(cls).params.get(name)) is None:
            raise unknown_parameter(cls, name)
        elif literals.get(name):
            found[name] = from_json(field.type, manifests.from_literal(literals[name]))
        else:
            found[name] = _parameter(field, value, name in literals)
    return found


def _parameter(field: Field, value: object, was_changed_by_json: bool) -> object:
    if isinstance(value, str) and re.fullmatch(r"<\w+>", value):
        raise InputError(
            f"The parameter {field.name} was a {value[1:-1]}, which a manifest does not hold. "
            f"Give it as a file, with --set {field.name}=PATH."
        )
    found = from_json(field.type, value)
    if was_changed_by_json and found is value and not isinstance(field.type, Number):
        raise InputError(
            f"A manifest only describes a parameter like {field.name} ({value!s:.60}). Make it "
            f"the default, or give it with --set {field.name}=..."
        )
    return found


def from_json(kind: Type, value: object) -> object:
    if isinstance(kind, Maybe) and value is not None:
        return from_json(kind.item, value)
    if isinstance(kind, Choice) and isinstance(value, str):
        return kind.enum.__members__.get(value, value)
    if isinstance(kind, Fixed) and isinstance(value, (list, tuple)):
        return tuple(map(from_json, kind.items, value))
    is_path = kind in (Opaque("Path"), Opaque("Path | None"))
    return Path(value) if is_path and isinstance(value, str) else value


def as_saved(model: Model) -> Results:
    """The results as they would read back from a folder."""
    with tempfile.TemporaryDirectory() as folder:
        Model.results_so_far(model).save(folder)
        return Results.load(folder)


def fingerprint_as_in(manifest: Manifest, model: Model) -> str:
    """The model's fingerprint, in the version that a manifest has."""
    version = manifest.get("fingerprint_version", 1)
    if version == 1:
        return fingerprint_1(engine_of(model), manifest.get("final_parameters", {}))
    if version != VERSION:
        raise InputError("A newer hubbub took that run's fingerprint. Upgrade hubbub to verify it.")
    return model.fingerprint()


def unequal_tables(expected: dict[str, pl.DataFrame], tables: dict[str, pl.DataFrame]) -> list[str]:
    found = []
    for name in expected | tables:
        one, other = (each.get(name, pl.DataFrame()) for each in (expected, tables))
        ignored = ["wall_time", *CLASSES * (name == "messages")]  # older folders have no classes
        if where := first_unequal(*(each.drop(ignored, strict=False) for each in (one, other))):
            found.append(f"{name}: {where}")
    return found


def differences(saved: Results, again: Results, fingerprint: str) -> list[str]:
    found = unequal_tables(frames_of(saved), frames_of(again))
    if repr(saved.memory) != repr(again.memory):
        found.append("the model's memory")
    if saved.manifest.get("fingerprint") not in (None, fingerprint):
        found.append(f"the fingerprint: {saved.manifest['fingerprint']} against {fingerprint}")
    return found


def first_unequal(one: pl.DataFrame, other: pl.DataFrame) -> str | None:
    if set(one.columns) != set(other.columns):
        return f"the columns {sorted(set(one.columns) ^ set(other.columns))} are in only one"
    rows, places = min(one.height, other.height), []
    for name in one.columns:
        a, b = one[name].head(rows), other[name].head(rows)
        if a.dtype == pl.String and b.dtype.is_temporal():  # older folders have text
            b = pl.Series([each and str(each) for each in b], dtype=pl.String)
        if not a.equals(b):
            pairs = enumerate(zip(a.to_list(), b.to_list(), strict=True))
            unequal = ((row, name) for row, (x, y) in pairs if x != y and repr(x) != repr(y))
            places += [place] if (place := next(unequal, None)) else []
    if not places:
        return None if one.height == other.height else f"{one.height} rows against {other.height}"
    row, name = min(places, key=lambda place: place[0])
    keys = [f"{key} {one[key][row]}" for key in ("run", "step", "name") if key in one.columns]
    was, now = (each[name].slice(row, 1).to_list()[0] for each in (one, other))
    return f"{', '.join([*keys, name])}: {was!r} against {now!r}"
