"""The live page's controls. What is typed in one is read as `--set` reads it."""

from hubbub.cli.models import Runnable
from hubbub.cli.settings import as_setting, read_settings
from hubbub.core.errors import InputError
from hubbub.core.fields import Field, schema_of
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Maybe
from hubbub.simulation.model import Model
from hubbub.simulation.options import ENGINES, SCHEDULES, Arguments
from hubbub.view.colors import label
from hubbub.view.live.worker import Settings

WIDEST_SLIDER = 1000  # a wider range leaves a slider no useful positions


def _options_of(cls: Runnable) -> dict[str, tuple[str, ...]]:
    """In a cluster, each model has its own."""
    return {"schedule": SCHEDULES, "engine": ENGINES} if issubclass(cls, Model) else {}


def controls_of(cls: Runnable) -> list[dict[str, object]]:
    """One for each parameter, then for the options. No parameter can have an option's key."""
    options: list[dict[str, object]] = [
        {"key": "seed", "doc": "Empty draws a new one", "is_number": True},
        {"key": "last step", "doc": "Empty runs until the model ends", "is_number": True},
    ]
    options += ({"key": key, "choices": choices} for key, choices in _options_of(cls).items())
    params = map(_control, schema_of(cls).params.values())
    return [*params, *(each | {"is_option": True} for each in options)]


def _control(field: Field) -> dict[str, object]:
    param, kind = field.param, field.type
    assert param is not None
    control: dict[str, object] = {"key": field.name, "doc": param.doc or param.bounds}
    inner, nothing = (kind.item, ["None"]) if isinstance(kind, Maybe) else (kind, [])
    control["is_number"] = inner in (INT, FLOAT)
    if inner == BOOL:
        control["choices"] = [*nothing, "False", "True"]
    elif isinstance(inner, Choice):
        control["choices"] = [*nothing, *(member.name for member in inner.members)]
    elif kind in (INT, FLOAT) and param.low is not None and param.high is not None:
        low, high = float(param.low), float(param.high)
        if 0 < high - low <= WIDEST_SLIDER:
            step = 1 if kind == INT else float(f"1e{int(f'{high - low:e}'.split('e')[1]) - 2}")
            control["slider"] = {"start": low, "end": high, "step": step}
    return control


def default_settings(cls: Runnable) -> Settings:
    params = schema_of(cls).params
    settings = {name: label(as_setting(field.default)) for name, field in params.items()}
    for key, value in ("seed", getattr(cls, "seed", None)), ("last step", cls.default_steps):
        settings[key] = "" if value is None else str(value)
    return settings | {key: getattr(cls, key) for key in _options_of(cls)}


def arguments_for(cls: Runnable, settings: Settings) -> Arguments:
    """The constructor's arguments. A default that was left alone need not be readable."""
    defaults = default_settings(cls)
    changed = [name for name in schema_of(cls).params if settings[name] != defaults[name]]
    arguments = read_settings(cls, [f"{name}={settings[name]}" for name in changed])
    try:
        seed = int(settings["seed"]) if settings["seed"].strip() else None
    except ValueError:
        raise InputError(
            f"A seed is a whole number, or empty to draw one, not {settings['seed']!r}."
        ) from None
    return arguments | {"seed": seed} | {key: settings[key] for key in _options_of(cls)}
