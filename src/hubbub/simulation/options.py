"""A model's options: their checks, and the engine that they call for."""

from collections.abc import Callable
from typing import Any

from hubbub.core.engine import Engine, Settings
from hubbub.core.errors import CompileError, InputError, suggest
from hubbub.core.protocols import ModelLike
from hubbub.core.python_store import PythonStore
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

Assemble = Callable[[ModelLike, Settings], Engine]


def one_of(option: str, value: Any, known: tuple[str, ...]) -> str:
    if value not in known:
        raise InputError(f"There is no {option} {value!r}. {suggest(str(value), known)}")
    return str(value)


def checked_threads(threads: Any, schedule: str) -> int:
    if not (hasattr(threads, "__index__") and 1 <= threads <= MAX_THREADS):
        raise InputError(
            f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}."
        )
    if threads > 1 and schedule != "simultaneous":
        raise InputError(
            f'threads={threads} needs schedule="simultaneous". Under {schedule!r} each turn '
            "sees the one before, so they cannot run at once."
        )
    return int(threads)


def checked_partitions(partitions: Any, engine: str, schedule: str) -> int:
    if not (hasattr(partitions, "__index__") and 1 <= partitions <= MAX_PARTITIONS):
        raise InputError(
            f"partitions must be a whole number from 1 to {MAX_PARTITIONS}, not {partitions!r}."
        )
    if partitions > 1 and schedule != "simultaneous":
        raise InputError(
            f'partitions={partitions} needs schedule="simultaneous". Under {schedule!r} each turn '
            "sees the one before, so they cannot run at once."
        )
    if partitions > 1 and engine == "compiled":
        raise InputError(
            f"The compiled engine cannot be split into partitions. Use threads={partitions} "
            'instead, or engine="python".'
        )
    return int(partitions)


def may_compile(model: type, partitions: int) -> bool:
    """For engine="auto", as far as can be told before setup. If not, this says why."""
    why: object = "The compiled engine cannot be split into partitions."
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
    if engine == "python":
        return python_engine
    if engine == "auto":
        from hubbub.simulation.auto_engine import AutoEngine

        return AutoEngine
    from hubbub.compiled.engine import CompiledEngine  # this loads LLVM

    return CompiledEngine
