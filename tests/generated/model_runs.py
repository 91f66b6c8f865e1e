"""Runs a generated model in every way that must give one result, and compares the outcomes."""

import importlib.util
import itertools
import sys
import traceback
import warnings
from collections import deque
from contextlib import suppress

import numpy as np
from model_generator import FIELDS, INFERRED, OBJECTS

import hubbub as hb
from hubbub.core.errors import RunError


def ways(case):
    """The options of each run. `resumed` is the engine that a checkpoint of it is loaded on."""
    engines = ["python"] if "uncompiled" in case.traits else ["python", "compiled"]
    for engine in engines:
        yield {"engine": engine}
    for engine in engines:
        yield {"engine": engine, "resumed": engines[case.seed // 2 % len(engines)]}
    yield {"engine": "auto", "moves_at": case.seed % 19}
    if "simultaneous" in case.traits:
        for engine in engines:
            yield {"engine": engine, "threads": 2 + case.seed % 4}
        if not case.traits & {"errors", "trespasses"}:  # the first error in order is raised
            yield {"engine": engines[case.seed % len(engines)], "shuffled": True}
    if "split" in case.traits:
        for engine in engines:
            yield {"engine": engine, "partitions": 2 + (case.seed % 5 == 0)}


def load(case, folder):
    """Imports the model from a file, since the compiler reads source."""
    name = f"generated_{case.seed}"
    path = folder / f"{name}.py"
    path.write_text(case.source)
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.World


def is_planned(error, traits):
    """Whether the grammar means a model to raise this."""
    if isinstance(error, hb.InputError):
        return any(words in str(error) for words in ("is full", "do not fit", "no empty"))
    if isinstance(error, RunError):
        return "order of turns" in str(error) and bool(traits & {"errors", "trespasses"})
    planned = ("RuntimeError", "ZeroDivisionError", "IndexError", "KeyError", "Broke")
    return type(error).__name__ in planned and "errors" in traits


def run_to(model, stop, traits):
    """Runs on after each error, and yields its step and what it says."""
    last = None
    while True:
        try:
            model.run(stop - model.steps)
        except Exception as error:
            found = model.steps, repr(error), getattr(error, "__notes__", [])[:1]
            if not is_planned(error, traits):
                raise
            if found == last:  # it would never get on
                if model.steps == stop and "in recording" in "".join(found[2]):
                    return  # each run tries again to record its last step
                raise
            yield (last := found)
        else:
            return


def resume(model, case, path, engine):
    """The model from its checkpoint, or itself if that rightly cannot be saved."""
    try:
        model.save(path)
    except hb.InputError as error:
        if "replaces" in case.traits and "a checkpoint does not hold it" in str(error):
            return model  # it has changed a global or a class
        raise
    return hb.load(path, type(model), allow_pickle=False, engine=engine)


def refuse_link(engine, number):
    """Has a model stop compiling at some point where it asks for machine code, even in mid-step."""
    usual, calls = engine.links, itertools.count()

    def links(stage):
        if next(calls) >= number:
            with suppress(hb.CompileError):  # an error may have left its mail half delivered
                engine.give_way(hb.CompileError("It is time."))
                return False
        return usual(stage)

    engine.links = links


def play(cls, case, folder, resumed=None, shuffled=False, moves_at=None, **options):
    """Returns the model at its end, its errors by step, and its states at the stops."""
    model = cls(**case.options, **options)
    if shuffled:  # the order of simultaneous turns, which threads vary only by luck
        model._engine.schedule.shuffles = True
    if moves_at is not None and model.engine == "auto":
        refuse_link(model._engine, moves_at)
    errors, states = {}, []
    for stop in case.stops:
        for step, *error in run_to(model, stop, case.traits):
            errors.setdefault(step, []).append(error)  # several newborns may fail in their setup
        if options.get("engine") == "compiled" and model.partitions == 1 and stop == case.stops[0]:
            assert model._engine.linker.program.code.address, "it has no machine code"
        if resumed and stop >= case.saved_at and model.steps not in errors:  # or `save` refuses
            model = resume(model, case, folder / "checkpoint.hubbub", resumed)
            resumed = None
        bus = model.event_bus
        mail = [[(m.id, m.receiver) for m in each] for each in (bus.pending, bus.dead_letters)]
        states.append((f"mail at step {stop}", (dict(bus.counts), mail)))
        states.append((f"fingerprint at step {stop}", model.fingerprint()))
        model.between_runs()
    return model, errors, states


def outcome(model, errors, states):
    """Pairs of a label and a value, which are the same for every way to run a case."""
    for step, error in errors.items():
        yield f"error in step {step}", error
    results = model.results_so_far()
    tables = {"agents": results.agents, "metrics": results.metrics}
    tables |= sorted(results.events.items())
    if model.trace_messages:
        tables["messages"] = results.messages.drop("wall_time")
    for name, table in tables.items():
        yield f"columns of {name}", table.schema
        for row in table.iter_rows(named=True):
            yield f"row of {name}", row
    for agent in model.agents:
        yield agent.name, {name: _plain(getattr(agent, name)) for name in FIELDS}
        for name in (*INFERRED, *OBJECTS):
            yield f"{agent.name}.{name}", _plain(getattr(agent, name, "not set"))
    for name in ("prices", "diary", "purse", "news", "roll", "flow", "rate", "quota"):
        yield f"model.{name}", _plain(getattr(model, name, None))
    for name in ("total", "level", "leader", "extra", "spare", "table", "counts", "food", "marks"):
        yield f"model.{name}", _plain(getattr(model, name, None))
    yield "memory", _plain(dict(model.memory))
    yield from states  # last, as a row says more about a difference than a hash does


def _plain(value):
    if isinstance(value, hb.Agent):
        return value.name, value.removed
    if isinstance(value, set):
        return sorted(value)
    if isinstance(value, (list, deque)):
        return type(value).__name__, [_plain(each) for each in value]
    if isinstance(value, dict):
        return type(value).__name__, {key: _plain(each) for key, each in value.items()}
    if type(value).__name__ == "Diary":
        return vars(value)
    return (value.dtype, value.tolist()) if isinstance(value, (np.ndarray, np.generic)) else value


def difference(case, folder):
    """A report of the first way to run the case that fails or differs, or None."""
    cls, expected = load(case, folder), None
    for way in ways(case):
        try:
            with warnings.catch_warnings(action="ignore"):  # of dead letters, mostly
                pairs = outcome(*play(cls, case, folder, **way))
                # As text, NaN equals NaN, while 1, 1.0 and True all differ.
                found = [f"{what}: {value!r}" for what, value in pairs]
        except Exception:
            return _report(case, way, traceback.format_exc())
        expected = expected or found
        for first, second in itertools.zip_longest(expected, found):
            if first != second:
                return _report(case, way, f"expected {first}\nbut got  {second}")
    return None


def _report(case, way, problem):
    return (
        f"{case.source}\nWorld(**{case.options})\n"
        f"runs to the steps {case.stops}, with any checkpoint at {case.saved_at}.\n"
        f"Seed {case.seed} fails with {way}:\n{problem}"
    )
