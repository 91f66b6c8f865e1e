"""A container's process: it hosts one model, and takes a step when the driver says so."""

import io
import pickle
import pkgutil
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, cast

from hubbub.checkpoints.file import ZipReader
from hubbub.core.control import RUNNING
from hubbub.core.engine import engine_of
from hubbub.core.identity import is_removed
from hubbub.data.call_log import Usage
from hubbub.distributed.containers import travel
from hubbub.distributed.containers.ledger import Summary, new_rows
from hubbub.distributed.containers.router import ClusterRouter, MailWire, Packet, Passport
from hubbub.distributed.host import Host
from hubbub.distributed.wire import PackedError
from hubbub.messaging import data_requests
from hubbub.messaging.message import Mail, Message, target_of
from hubbub.simulation import manifest, saving
from hubbub.simulation.model import Model
from hubbub.simulation.options import Assemble, python_engine
from hubbub.simulation.runner import runner_of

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
    """What a container has for the driver."""

    steps: int
    agents: int
    has_had_agents: bool
    is_quiet: bool
    is_set_up: bool
    can_save: bool  # not after a step that an error cut short
    mail: dict[str, bytes]
    travellers: list[tuple[str, travel.Traveller]]
    rows: bytes  # for its ledger
    stops: bool
    has_sent_end: bool
    pause: bool | None  # True to hold the run, and False if a ResumeEvent is on its way
    warnings: list[str]
    error: PackedError | None
    usage: Usage
    summary: Summary | None = None  # at the end of a run


class Observer(Protocol):
    """Watches a container's model for the driver. Its constructor takes the model."""

    def before_moves(self) -> None:
        """Called when a step has been recorded, and its travellers are about to leave."""


class Backup(NamedTuple):
    """What brings a container back after a death."""

    checkpoint: bytes
    classes: bytes
    routing: dict[str, object]  # the router's attributes


def snapshot_of(model: Model) -> tuple[bytes, list[object]]:
    """A checkpoint, and its classes, which the receiver may have only by value."""
    encode = saving.write(model, file := io.BytesIO())
    return file.getvalue(), [type(model), *encode.named]


def _assembler(engine: str) -> Assemble:
    if engine == "python":
        return python_engine
    from hubbub.distributed.containers.compiled import ContainerEngine  # this loads LLVM

    return ContainerEngine


class Container:
    def __init__(
        self, host: Host, name: str, others: list[bytes], own: bytes, saved: Backup | None
    ) -> None:
        """`own` is its packed model. `others` are those of the rest, for their classes."""
        for code in others:
            host.catalog.unpack(code, is_own=False)
        self._wire = wire = MailWire(host.catalog)
        checkpoint, (cls, *named), changes, for_calls = host.catalog.unpack(own)
        if saved:
            checkpoint, (cls, *named), changes = saved.checkpoint, wire.loads(saved.classes), {}
        reader = ZipReader(io.BytesIO(checkpoint), name)
        engine = reader.header["options"]["engine"]  # whatever the class's default is
        changes, assemble = changes | {"engine": engine}, _assembler(engine)
        decode = saving.rebuild(reader, cls, changes, None, named, assemble)
        self._model = model = cast(Model, decode.engine.model)
        self._engine, self._runner = engine_of(model), runner_of(model)
        self._runner.calls.home.options = for_calls
        self._router = ClusterRouter(self._engine, name, wire, host.ask)
        self._queue, control = self._router.queue, self._engine.control
        vars(self._router).update(saved.routing if saved else {})
        self._queue.listeners_changed()  # as after a death there is no start
        control.runner, control.waits_in_pause = threading.current_thread(), False
        self._runner.ends_when_empty = False
        self._named = 0  # the ids whose names the driver has
        self._warnings: list[str] = []
        self._observers: dict[str, Observer] = {}
        warnings.showwarning = lambda message, *_, **__: self._warnings.append(str(message))
        RUNNING.set(self._engine)

    def start(self, news: News, number: int, steps: int) -> Report:
        def begin() -> None:
            self._router.number = number
            self._queue.next_id += number * IDS_A_CONTAINER
            self._queue.sent_otherwise -= number * IDS_A_CONTAINER
            self._engine.clock.steps, self._engine.clock.time = steps, float(steps)
            self._runner.first_parameters = manifest.parameters(self._model)
            self._runner.start()

        return self._do(news, begin)

    def step(self, news: News) -> Report:
        def take() -> None:
            self._router.open_inbound()
            self._runner.take_steps(self._engine.clock.steps + 1, None, 0)

        return self._do(news, take)

    def settle(self, news: News) -> Report:
        """Take in travellers, and pass on mail that has to follow one."""
        return self._do(news, None)

    def _do(self, news: News, work: Callable[[], None] | None) -> Report:
        router, engine, error = self._router, self._engine, None
        mail: dict[str, list[Packet]] = {}
        travellers = []
        try:
            with self._runner.calling():
                try:
                    self._hear(news)
                finally:  # an error in `on_arrival` must lose no mail
                    mail = router.accept([it for blob in news.mail for it in pickle.loads(blob)])
                if work:
                    work()
                    for observer in self._observers.values():
                        observer.before_moves()
                    travellers = travel.depart(router)
            for container, packets in router.take_outbound().items():
                mail.setdefault(container, []).extend(packets)
            if router.refusal:
                refusal, router.refusal = router.refusal, None
                raise refusal
        except Exception as failure:
            error = self._wire.pack_error(failure)
        is_idle = not (router.inbound or self._runner.overrides("step")) and self._runner.is_quiet()
        has_moves = router.departures or news.travellers  # so that a row shows each arrival
        report = Report(
            steps=engine.clock.steps,
            agents=engine.store.next_id - engine.store.deaths,
            has_had_agents=engine.store.next_id > 0,
            is_quiet=is_idle and not has_moves,
            is_set_up=self._runner.started,
            can_save=self._runner.is_between_steps,
            mail={container: pickle.dumps(packets) for container, packets in mail.items()},
            travellers=travellers,
            rows=self.rows(),
            stops=engine.clock.stopping,
            has_sent_end=router.has_sent_end,
            pause=not self._queue.lifts_pause() if engine.control.paused else None,
            warnings=self._warnings,
            error=error,
            usage=self._runner.calls.usage,
        )
        engine.clock.stopping = router.has_sent_end = engine.control.paused = False
        self._warnings = []
        return report

    def _hear(self, news: News) -> None:
        router = self._router
        for code in news.code:
            self._wire.catalog.unpack(code, is_own=False)
        if news.peers is not None:
            router.former_peers.update(router.peers)
            router.peers = news.peers
        router.whereabouts |= news.whereabouts
        if news.travellers:
            travel.arrive(router, news.travellers)
            self._engine.schedule.set_up_newcomers()

    def answer(self, packet: Packet) -> list[Packet | None]:
        """Serve a data request that another container is waiting on. Each receiver answers."""
        return list(map(self._answer, self._router.messages_of([packet])))

    def _answer(self, question: Mail) -> Packet | None:
        queue, target = self._queue, target_of(question)
        if target is not None and is_removed(target):
            queue.dead.append(question)
            queue.dead_count += 1
            return None
        queue.count_handled()
        content = data_requests.answer(self._model if target is None else target, question.content)
        id, now = -question.id - IDS_A_CONTAINER, self._engine.clock.time
        reply = Message(
            id, now, target, question.source, content, question.conversation, question.id
        )
        for listener in queue.listeners:
            listener(reply)
        queue.sent_otherwise += 1
        return self._router.packet_of(reply, question.source.key)

    def finish(self, news: News) -> Report:
        def end() -> None:
            self._router.open_inbound()
            try:
                self._runner.end()
                self._queue.warn_of_losses()
            finally:
                self._engine.schedule.finish()

        self._router.departures, departures = {}, self._router.departures
        report = self._do(news, end)
        self._router.departures = departures
        model, wire = self._model, self._wire
        memory = {key: v if wire.can_send(v) else repr(v) for key, v in model.memory.items()}
        facts = manifest.describe(model, model.fingerprint())()
        facts = facts | {"container": self._router.container, "mail": model.event_bus.counts}
        report.summary = Summary(wire.dumps(facts), wire.dumps(memory))
        return report

    def names(self, most: int) -> list[str]:
        return [each.name for each in self._engine.store.all_objects()[:most]]

    def observe(self, observer: str, method: str, *arguments: object) -> object:
        """Call a method of an observer, named as `module:Class`. It is made at first use."""
        if observer not in self._observers:
            self._observers[observer] = pkgutil.resolve_name(observer)(self._model)
        return getattr(self._observers[observer], method)(*arguments)

    def rows(self) -> bytes:
        """Take what has been recorded since the last time."""
        rows, self._named = new_rows(self._model, self._wire, self._named)
        return rows

    def save(self) -> Backup:
        checkpoint, classes = snapshot_of(self._model)
        kept = {name: getattr(self._router, name) for name in (*_KEPT, "peers")}
        return Backup(checkpoint, self._wire.dumps(classes), kept)
