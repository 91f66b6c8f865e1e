"""A model's options: their checks, and the engine that they call for."""

from collections.abc import Callable
from functools import cache
from typing import Any

from hubbub.core.engine import Engine, Settings
from hubbub.core.errors import CompileError, InputError, suggest
from hubbub.core.protocols import ModelLike
from hubbub.core.python_store import PythonStore, collecting_seldom
from hubbub.messaging.python_queue import PythonQueue
from hubbub.messaging.python_schedule import PythonSchedule
from hubbub.simulation import fallback

OPTIONS = (
    "seed",
    "schedule",
    "engine",
    "threads",
    "partitions",
    "record",
    "record_every",
    "trace_messages",
)
SCHEDULES = ("random", "sequential", "simultaneous", "event")
ENGINES = ("python", "compiled", "auto")
MAX_THREADS = 1024
MAX_PARTITIONS = 512

Arguments = dict[str, Any]  # a model's parameters and options, as its constructor takes them
Assemble = Callable[[ModelLike, Settings], Engine]


def one_of(option: str, value: object, known: tuple[str, ...]) -> str:
    if value not in known:
        raise InputError(f"There is no {option} {value!r}. {suggest(str(value), known)}")
    return str(value)


def checked_count(option: str, count: Any, most: int, schedule: str) -> int:
    """The number of threads or of partitions."""
    if not (hasattr(count, "__index__") and 1 <= count <= most):
        raise InputError(f"{option} must be a whole number from 1 to {most}, not {count!r}.")
    if count > 1 and schedule != "simultaneous":
        raise InputError(
            f'{option}={count} needs schedule="simultaneous". Under {schedule!r} each turn '
            "sees the one before, so they cannot run at once."
        )
    return int(count)


def may_compile(model: type, partitions: int) -> bool:
    """For engine="auto", as far as can be told before setup. If not, this says why."""
    why: object = "To compile a model in partitions, pass engine='compiled'."
    if partitions == 1:
        from hubbub.compiled.compiler.reading.hooks import read_hooks

        try:
            read_hooks(model)
        except CompileError as refusal:
            why = refusal
        else:
            return True
    fallback.say(fallback.one_line(model, why))
    return False


def python_engine(model: ModelLike, settings: Settings) -> Engine:
    engine = Engine(model, settings)
    engine.store = store = PythonStore(engine)
    if engine.is_simultaneous:
        from hubbub.simultaneous.queue import SimultaneousQueue
        from hubbub.simultaneous.schedule import SimultaneousSchedule

        engine.queue = deferring = SimultaneousQueue(engine)
        engine.schedule = SimultaneousSchedule(engine, store, deferring)
    else:
        engine.queue = queue = PythonQueue(engine)
        engine.schedule = PythonSchedule(engine, store, queue)
    return engine


def assembler(engine: str) -> Assemble:
    return python_engine if engine == "python" else _compiled_class(engine == "auto")


@cache
def _compiled_class(is_auto: bool) -> Assemble:
    with collecting_seldom():  # this loads LLVM, and many modules whose objects all stay
        if is_auto:
            from hubbub.simulation.auto_engine import AutoEngine

            return AutoEngine
        from hubbub.compiled.engine import CompiledEngine

        return CompiledEngine
