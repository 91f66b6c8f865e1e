"""The flags and the TOML file that `sweep`, `sensitivity` and `calibrate` share."""

import inspect
import re
import sys
import tomllib
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import typer
from typer import Argument, Option

from hubbub.cli import flags
from hubbub.cli.failures import INTERRUPTED, reporting
from hubbub.cli.models import find_function
from hubbub.cli.settings import as_identifier, read_settings
from hubbub.cli.starts import find_start
from hubbub.core.dates import read_date
from hubbub.core.errors import InputError, suggest
from hubbub.core.fields import schema_of
from hubbub.core.types import FLOAT, INT, Maybe
from hubbub.experiments.designs import check_size
from hubbub.experiments.options import Function, with_keywords
from hubbub.experiments.storage import local_folder
from hubbub.experiments.tasks import Point
from hubbub.simulation.model import Model, unknown_parameter

Result = TypeVar("Result")

_MAY_BE_OFF = ("dayfirst", "replay")  # the flags that have a negative form

Source = Annotated[
    str,
    Argument(metavar="MODEL", help="As for run; or a checkpoint to go on from; or plan.toml."),
]
Ranges = Annotated[
    list[str] | None,
    Option(metavar="NAME[=LOW:HIGH]", help="Repeatable. Default: all parameters with bounds."),
]
_Address = Annotated[str | None, Option(metavar="HOST:PORT", help="Run on this Ray cluster.")]


class _SharedFlags(NamedTuple):
    """In the order of --help. A command has those that its function has an option for."""

    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Fix a parameter. Repeatable.")
    ] = None
    replicates: Annotated[int | None, Option(metavar="N", help="Runs at each point.")] = None
    steps: Annotated[
        int | None, Option(metavar="N", help="Default: the model's default_steps.")
    ] = None
    seed: Annotated[
        int | None, Option(metavar="S", help="Default: the folder's, or else drawn.")
    ] = None
    engine: flags.Engine = None
    schedule: flags.Schedule = None
    processes: flags.Processes = None
    address: _Address = None
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Give up a run after this long.")
    ] = None
    out: Annotated[
        str | None, Option(metavar="DIR", help="Save each run here, and resume from it.")
    ] = None
    csv: Annotated[bool, Option("--csv", help="Also write the tables as CSV.")] = False
    record_every: flags.RecordEvery = None
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Repeat the runs that failed in DIR.")
    ] = False
    calls: flags.Calls = None
    replay: flags.Replay = None
    token_budget: flags.TokenBudget = None
    code: Annotated[
        str | None, Option("--model", metavar="FILE.py", help="The code of a checkpoint's model.")
    ] = None
    allow_pickle: flags.AllowPickle = False
    as_json: flags.AsJson = False


def takes_flags_of(function: Callable[..., object]) -> Callable[[Function], Function]:
    """Give a command the shared flags, which reach it in its `**` parameter."""
    wanted = {
        "settings",
        "code",
        "allow_pickle",
        "as_json",
        *inspect.signature(function).parameters,
    }
    shared = inspect.signature(_SharedFlags).parameters.values()
    return lambda command: with_keywords(command, [flag for flag in shared if flag.name in wanted])


def call(
    function: Callable[..., Result], source: str, **given: object
) -> tuple[Result, str | None]:
    """Call `function` as a command's flags say. Returns its result and its folder."""
    off = [name for name, each in given.items() if each is False and name not in _MAY_BE_OFF]
    given = {name: each for name, each in given.items() if each is not None and name not in off}
    given.pop("as_json", None)
    out = None
    try:
        with reporting(), redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: print(f"Warning: {text}", file=sys.stderr)
            model, options = _read(function, source, given)
            out = options.get("out")
            return function(model, **options), out
    except KeyboardInterrupt:
        if out:
            print(f"The finished runs are in {out}. The same command resumes.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None


def _read(
    function: Callable[..., object], source: str, given: dict[str, Any]
) -> tuple[type[Model] | Model, dict[str, Any]]:
    """A flag wins over the file."""
    options, known = {}, list(inspect.signature(function).parameters)
    if source.lower().endswith(".toml"):
        options = _read_file(Path(source), known)
        source = options.pop("model")
    start = find_start(source, given.pop("code", None), given.pop("allow_pickle", False))
    model = start if isinstance(start, type) else type(start)
    for table in (each for each in map(options.get, ("fixed", "vary")) if isinstance(each, dict)):
        for name in (name for name in table if name not in schema_of(model).params):
            if name in known:  # TOML put it in the table above
                raise InputError(f"{name} is no parameter. Move it above the first [heading].")
    vary, points, settings = (given.pop(name, []) for name in ("vary", "point", "settings"))
    options |= given
    if function.__name__ == "calibrate" and "observed" not in options:
        raise InputError("Calibration needs a table to fit. Give --observed FILE.")
    if ":" in str(options.get("loss")):
        options["loss"] = find_function(options["loss"])
    is_grid = function.__name__ == "sweep" and options.get("design", "factorial") == "factorial"

    options["fixed"] = _typed(model, options.get("fixed", {})) | read_settings(model, settings)
    if points:
        options["points"] = [read_settings(model, _split(point)) for point in points]
    elif isinstance(options.get("points"), list):
        options["points"] = [_typed(model, point) for point in options["points"]]
    varied = options.get("vary")
    if isinstance(varied, dict):
        varied = {name: _file_values(model, name, each, is_grid) for name, each in varied.items()}
    if vary:
        pairs = [_flag_values(model, text, is_grid) for text in vary]
        if len(dict(pairs)) < len(pairs):
            raise InputError("--vary names a parameter twice. Give all its values at once.")
        earlier = dict.fromkeys(varied) if isinstance(varied, list) else varied
        varied = (earlier if isinstance(earlier, dict) else {}) | dict(pairs)
    return start, options | {"vary": varied}


def _read_file(path: Path, known: list[str]) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        options = {key.replace("-", "_"): value for key, value in tomllib.loads(text).items()}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes."
        ) from None
    for key, value in options.items():
        if key not in known:
            cure = "Call it fixed." if key == "set" else suggest(key, known)
            raise InputError(f"{path}: there is no option {key!r}. {cure}")
        if key in ("csv", "retry_failed", "progress", *_MAY_BE_OFF) and not isinstance(value, bool):
            raise InputError(f"{path}: {key} must be true or false, without quotes.")
    if not isinstance(options.get("model"), str):
        raise InputError(f'{path} names no model. Begin it with a line like model = "schelling".')
    # Its paths start from its own folder, so that it means the same from anywhere.
    for key in "model", "loss":
        if re.search(r"\.(py(:\w+)?|hubbub)$", str(options.get(key)), re.IGNORECASE):
            options[key] = str(path.parent / options[key])
    if "out" in options:
        options["out"] = str(path.parent / local_folder(options["out"]))
    for key in (it for it in ("observed", "calls") if isinstance(options.get(it), str)):
        options[key] = str(path.parent / Path(options[key]).expanduser())
    return options


def _typed(model: type[Model], values: object) -> Point:
    """TOML has no enums, paths or None, so its text is read as `--set` reads it."""
    if not isinstance(values, dict):
        raise InputError(f"Expected a table of parameters, like {{size = 10}}, not {values!r}.")
    return {name: _value(model, name, value) for name, value in values.items()}


def _value(model: type[Model], name: str, value: object) -> object:
    if not isinstance(value, str) or name not in schema_of(model).params:
        return value
    return read_settings(model, [f"{name}={value}"])[name]


def _file_values(model: type[Model], name: str, values: object, is_grid: bool) -> object:
    if isinstance(values, str):
        return _flag_values(model, f"{name}={values}", is_grid)[1]
    return [_value(model, name, each) for each in values] if isinstance(values, list) else values


def _flag_values(model: type[Model], flag: str, is_grid: bool) -> tuple[str, object]:
    typed, equals, text = flag.partition("=")
    params, typed = schema_of(model).params, as_identifier(typed)
    name = typed if typed in params else {each.lower(): each for each in params}.get(typed.lower())
    if name is None:
        raise unknown_parameter(model, typed)
    if not is_grid:
        if equals and len(text.split(":")) != 2:
            raise InputError(f"Give {name} a range to sample, as in {name}=0:10, not {text!r}.")
        return name, [_value(model, name, end) for end in text.split(":")] if equals else None
    if not text.strip():
        raise InputError(
            f"Give {name} its values, as in --vary {name}=1,2,3 or {name}=0:10:2. To sample "
            "between its bounds, add --design lhs and --samples."
        )
    kind = params[name].type
    is_number = (kind.item if isinstance(kind, Maybe) else kind) in (INT, FLOAT)
    items = _split(text.strip().removeprefix("[").removesuffix("]") if is_number else text)
    texts = [each for item in items for each in (_steps(item) if is_number else [item])]
    if params[name].shape.dates:
        texts = [each for item in texts for each in _days(item)]
    return name, [_value(model, name, each) for each in texts]


def _steps(text: str) -> list[str]:
    """FIRST:LAST[:STEP], in decimals, so that 0:1:0.1 holds 0.3 and ends on 1."""
    if ":" not in text:
        return [text]
    try:
        first, last, step = map(Decimal, [*text.split(":"), "1"][: max(3, text.count(":") + 1)])
        if (span := (last - first) / step) < 0:
            raise ValueError
        count = int(min(span, Decimal(10) ** 100)) + 1
    except (ValueError, ArithmeticError):
        raise InputError(f"{text!r} is no range. Write FIRST:LAST:STEP, as in 0:1:0.25.") from None
    if text.count(":") == 1 and (first % 1 or last % 1):
        raise InputError(f"The range {text} needs a step, as in {text}:{(last - first) / 4}.")
    check_size(count)
    return [str(first + step * place) for place in range(count)]


def _days(text: str) -> list[str]:
    """FIRST:LAST[:DAYS]."""
    if not (match := re.fullmatch(r"(\d{4}-\d\d-\d\d):(\d{4}-\d\d-\d\d)(:\d+)?", text)):
        return [text]
    first, last = (read_date(each).toordinal() for each in match.group(1, 2))
    return [str(date.fromordinal(int(it))) for it in _steps(f"{first}:{last}{match[3] or ''}")]


def _split(text: str) -> list[str]:
    """At the commas outside brackets."""
    items, depth = [""], 0
    for letter in text:
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += letter
    return [item.strip() for item in items if item.strip()]
