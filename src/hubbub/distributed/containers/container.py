"""A container's process: it hosts one model, and takes a step when the driver says so."""

import io
import pickle
import pkgutil
import threading
import warnings
from dataclasses import dataclass, field
from typing import Any

from hubbub.checkpoints.file import Reader
from hubbub.core.engine import RUNNING
from hubbub.core.interpreter import PythonEngine
from hubbub.distributed.containers import travel
from hubbub.distributed.containers.ledger import new_rows
from hubbub.distributed.containers.post import (
    RECEIVER,
    Passport,
    Post,
    PostWire,
    Row,
    SimultaneousPost,
)
from hubbub.distributed.host import Host
from hubbub.messaging import data_requests
from hubbub.simulation import manifest, saving
from hubbub.simulation.model import Model
from hubbub.simultaneous.engine import SimultaneousEngine

IDS_A_CONTAINER = 2**44  # of messages, so that each id is unique in the cluster
_KEPT = ("number", "former_peers", "passports", "holders", "whereabouts", "departures", "inbound")


@dataclass
class News:
    """What the driver has for a container."""

    peers: tuple[str, ...] | None = None
    code: list[bytes] = field(default_factory=list)
    whereabouts: dict[Passport, str] = field(default_factory=dict)
    travellers: list[travel.Traveller] = field(default_factory=list)
    mail: list[bytes] = field(default_factory=list)

    def has_work(self) -> bool:
        return bool(self.travellers or self.mail)


@dataclass
class Report:
    steps: int
    agents: int
    has_had_agents: bool
    is_quiet: bool
    is_set_up: bool
    can_save: bool  # not after a step that an error cut short
    mail: dict[str, bytes]
    travellers: list[tuple[str, travel.Traveller]]
    rows: Any
    stops: bool
    has_sent_end: bool
    pause: bool | None  # True to hold the run, and False if a ResumeEvent is on its way
    warnings: list[str]
    error: Any


def snapshot_of(model: Model) -> tuple[bytes, list[Any]]:
    """A checkpoint, and its classes, which the receiver may have only by value."""
    encode = saving.write(model, file := io.BytesIO())
    return file.getvalue(), [type(model), *encode.named]


class Container:
    def __init__(self, host: Host, name: str, others: list[bytes], own: bytes, saved: Any) -> None:
        """`saved` is what `save` returned, if the container is being brought back."""
        for code in others:
            host.catalog.unpack(code, is_own=False)
        self._wire = wire = PostWire(host.catalog)
        checkpoint, (cls, *named), changes = host.catalog.unpack(own)
        if saved:
            checkpoint, (cls, *named), changes = saved[0], wire.loads(saved[1]), {}
        reader = Reader(io.BytesIO(checkpoint), name)
        is_simultaneous = reader.header["options"]["schedule"] == "simultaneous"
        classes = (
            (SimultaneousEngine, SimultaneousPost) if is_simultaneous else (PythonEngine, Post)
        )
        self._model = model = saving.rebuild(
            reader, cls, changes, None, named, classes
        ).engine.model
        self._engine, self._runner = model._engine, model._runner
        self._bus: Post = model._engine.bus
        self._bus.container, self._bus.wire, self._bus.ask = name, wire, host.ask
        wire.bus = self._bus
        vars(self._bus).update(saved[2] if saved else {})
        self._bus._runner, self._runner.ends_when_empty = threading.current_thread(), False
        self._named = 0  # the ids whose names the driver has
        self._heard: list[str] = []
        self._observers: dict[str, Any] = {}
        warnings.showwarning = lambda message, *_, **__: self._heard.append(str(message))
        RUNNING.set(self._engine)

    def start(self, news: News, number: int, steps: int) -> Report:
        def begin() -> None:
            self._bus.number = number
            self._bus._next_id += number * IDS_A_CONTAINER
            self._bus._sent_otherwise -= number * IDS_A_CONTAINER
            self._engine.steps, self._engine.time = steps, float(steps)
            self._model._first_parameters = manifest.parameters(self._model)
            self._runner.start()

        return self._do(news, begin)

    def step(self, news: News) -> Report:
        def take() -> None:
            self._bus.open_inbound()
            self._runner.take_steps(self._engine.steps + 1, None, 0)

        return self._do(news, take)

    def settle(self, news: News) -> Report:
        """Take in travellers, and pass on mail that has to follow one."""
        return self._do(news, None)

    def _do(self, news: News, work: Any) -> Report:
        bus, engine, error = self._bus, self._engine, None
        mail: dict[str, list[Row]] = {}
        travellers = []
        try:
            try:
                self._hear(news)
            finally:  # an error in `on_arrival` must lose no mail
                mail = bus.accept([row for blob in news.mail for row in pickle.loads(blob)])
            if work:
                work()
                travellers = travel.depart(bus)
            for container, rows in bus.take_outbound().items():
                mail.setdefault(container, []).extend(rows)
        except Exception as failure:
            error = self._wire.pack_error(failure)
        is_idle = not (bus.inbound or self._runner.overrides("step")) and self._runner.is_quiet()
        report = Report(
            engine.steps,
            engine.next_id - engine.deaths,
            engine.next_id > 0,
            is_idle and not (bus.departures or news.travellers),  # so that a row shows each arrival
            self._runner._started,
            self._runner.is_between_steps,
            {container: pickle.dumps(rows) for container, rows in mail.items()},
            travellers,
            self._rows(),
            engine.stopping,
            bus.has_sent_end,
            not any(map(bus._lifts_pause, bus._all_pending())) if bus._paused else None,
            self._heard,
            error,
        )
        engine.stopping = bus.has_sent_end = bus._paused = False
        self._heard = []
        return report

    def _hear(self, news: News) -> None:
        bus = self._bus
        for code in news.code:
            self._wire.catalog.unpack(code, is_own=False)
        if news.peers is not None:
            bus.former_peers.update(bus.peers)
            bus.peers = news.peers
        bus.whereabouts |= news.whereabouts
        if news.travellers:
            travel.arrive(bus, news.travellers)
            self._engine.set_up_newcomers()

    def _rows(self) -> Any:
        rows, self._named = new_rows(self._model, self._wire, self._named)
        return rows

    def answer(self, rows: list[Row]) -> list[Row | None]:
        """Serve data requests that another container is waiting on."""
        bus, answers = self._bus, list[Row | None]()
        for question in bus.messages_of(rows):
            target = question._target
            if target is not None and target._removed:
                bus._dead.append(question)
                bus._dead_count += 1
                answers.append(None)
                continue
            bus._count_handled()
            content = data_requests.answer(
                self._model if target is None else target, question.content
            )
            (reply,) = bus._copies(target, [question.source], content, 0, question.conversation)
            reply.id, reply.parent = -question.id - IDS_A_CONTAINER, question.id
            for listener in bus._listeners:
                listener(reply)
            bus._sent_otherwise += 1
            answers.append(bus.row_of(reply, question.source.key))
        return answers

    def finish(self, news: News) -> tuple[Report, dict[str, Any]]:
        def end() -> None:
            self._bus.open_inbound()
            try:
                self._runner.end()
                self._bus._warn_of_losses()
            finally:
                self._engine.finish()

        self._bus.departures, wishes = {}, self._bus.departures
        report = self._do(news, end)
        self._bus.departures = wishes
        return report, self.describe()

    def describe(self) -> dict[str, Any]:
        model, wire = self._model, self._wire
        memory = {key: v if wire.can_send(v) else repr(v) for key, v in model.memory.items()}
        facts = manifest.describe(model, model.fingerprint())()
        return {
            "manifest": wire.dumps(facts | {"container": self._bus.container}),
            "memory": wire.dumps(memory),
            "counts": self._bus.counts,
        }

    def names(self, most: int) -> list[str]:
        engine = self._engine
        return [
            each.name for each in engine.objects(engine.everyone.between(0, engine.next_id)[:most])
        ]

    def observe(self, observer: str, *arguments: Any) -> Any:
        """Call an observer, named as `module:Class`. It is made from the model at first use."""
        if observer not in self._observers:
            self._observers[observer] = pkgutil.resolve_name(observer)(self._model)
        return self._observers[observer](*arguments)

    def save(self) -> Any:
        checkpoint, classes = snapshot_of(self._model)
        kept = {name: getattr(self._bus, name) for name in (*_KEPT, "peers")}
        return checkpoint, self._wire.dumps(classes), kept


def returned(blob: bytes, container: str) -> bytes:
    """Mail for a container that has left, addressed so that it becomes dead letters."""
    rows = pickle.loads(blob)
    return pickle.dumps(
        [(*r[:RECEIVER], f"{r[RECEIVER]}@{container}", *r[RECEIVER + 1 :]) for r in rows]
    )
