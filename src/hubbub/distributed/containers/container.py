"""A container's process: it hosts one model, and takes a step when the driver says so."""

import io
import pickle
import pkgutil
import threading
import warnings
from dataclasses import dataclass, field
from typing import Any, cast

from hubbub.checkpoints.file import Reader
from hubbub.core.control import RUNNING
from hubbub.core.engine import engine_of
from hubbub.core.identity import is_removed
from hubbub.distributed.containers import travel
from hubbub.distributed.containers.ledger import new_rows
from hubbub.distributed.containers.router import RECEIVER, ClusterRouter, MailWire, Passport, Row
from hubbub.distributed.host import Host
from hubbub.messaging import data_requests
from hubbub.messaging.message import target_of
from hubbub.simulation import manifest, saving
from hubbub.simulation.model import Model
from hubbub.simulation.options import python_engine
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
        self._wire = wire = MailWire(host.catalog)
        checkpoint, (cls, *named), changes = host.catalog.unpack(own)
        if saved:
            checkpoint, (cls, *named), changes = saved[0], wire.loads(saved[1]), {}
        reader = Reader(io.BytesIO(checkpoint), name)
        decode = saving.rebuild(reader, cls, changes, None, named, python_engine)
        self._model = model = cast(Model, decode.engine.model)
        self._engine, self._runner = engine_of(model), runner_of(model)
        self._router = ClusterRouter(self._engine, name, wire, host.ask)
        self._queue, control = self._router.queue, self._engine.control
        vars(self._router).update(saved[2] if saved else {})
        control.runner, control.waits_in_pause = threading.current_thread(), False
        self._runner.ends_when_empty = False
        self._named = 0  # the ids whose names the driver has
        self._heard: list[str] = []
        self._observers: dict[str, Any] = {}
        warnings.showwarning = lambda message, *_, **__: self._heard.append(str(message))
        RUNNING.set(self._engine)

    def start(self, news: News, number: int, steps: int) -> Report:
        def begin() -> None:
            self._router.number = number
            self._queue.next_id += number * IDS_A_CONTAINER
            self._queue.sent_otherwise -= number * IDS_A_CONTAINER
            self._engine.clock.steps, self._engine.clock.time = steps, float(steps)
            runner_of(self._model).first_parameters = manifest.parameters(self._model)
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

    def _do(self, news: News, work: Any) -> Report:
        router, engine, error = self._router, self._engine, None
        mail: dict[str, list[Row]] = {}
        travellers = []
        try:
            try:
                self._hear(news)
            finally:  # an error in `on_arrival` must lose no mail
                mail = router.accept([row for blob in news.mail for row in pickle.loads(blob)])
            if work:
                work()
                travellers = travel.depart(router)
            for container, rows in router.take_outbound().items():
                mail.setdefault(container, []).extend(rows)
        except Exception as failure:
            error = self._wire.pack_error(failure)
        is_idle = not (router.inbound or self._runner.overrides("step")) and self._runner.is_quiet()
        report = Report(
            engine.clock.steps,
            engine.store.next_id - engine.store.deaths,
            engine.store.next_id > 0,
            is_idle
            and not (router.departures or news.travellers),  # so that a row shows each arrival
            self._runner.started,
            self._runner.is_between_steps,
            {container: pickle.dumps(rows) for container, rows in mail.items()},
            travellers,
            self._rows(),
            engine.clock.stopping,
            router.has_sent_end,
            not self._queue.lifts_pause() if engine.control.paused else None,
            self._heard,
            error,
        )
        engine.clock.stopping = router.has_sent_end = engine.control.paused = False
        self._heard = []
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

    def _rows(self) -> Any:
        rows, self._named = new_rows(self._model, self._wire, self._named)
        return rows

    def answer(self, rows: list[Row]) -> list[Row | None]:
        """Serve data requests that another container is waiting on."""
        router, queue, answers = self._router, self._queue, list[Row | None]()
        for question in router.messages_of(rows):
            target = target_of(question)
            if target is not None and is_removed(target):
                queue.dead.append(question)
                queue.dead_count += 1
                answers.append(None)
                continue
            queue.count_handled()
            content = data_requests.answer(
                self._model if target is None else target, question.content
            )
            (reply,) = queue.copies(target, [question.source], content, 0, question.conversation)
            reply.id, reply.parent = -question.id - IDS_A_CONTAINER, question.id
            for listener in queue.listeners:
                listener(reply)
            queue.sent_otherwise += 1
            answers.append(router.row_of(reply, question.source.key))
        return answers

    def finish(self, news: News) -> tuple[Report, dict[str, Any]]:
        def end() -> None:
            self._router.open_inbound()
            try:
                self._runner.end()
                self._queue.warn_of_losses()
            finally:
                self._engine.schedule.finish()

        self._router.departures, wishes = {}, self._router.departures
        report = self._do(news, end)
        self._router.departures = wishes
        return report, self.describe()

    def describe(self) -> dict[str, Any]:
        model, wire = self._model, self._wire
        memory = {key: v if wire.can_send(v) else repr(v) for key, v in model.memory.items()}
        facts = manifest.describe(model, model.fingerprint())()
        return {
            "manifest": wire.dumps(facts | {"container": self._router.container}),
            "memory": wire.dumps(memory),
            "counts": model.event_bus.counts,
        }

    def names(self, most: int) -> list[str]:
        engine = self._engine
        return [
            each.name
            for each in engine.store.objects(
                engine.store.everyone.between(0, engine.store.next_id)[:most]
            )
        ]

    def observe(self, observer: str, *arguments: Any) -> Any:
        """Call an observer, named as `module:Class`. It is made from the model at first use."""
        if observer not in self._observers:
            self._observers[observer] = pkgutil.resolve_name(observer)(self._model)
        return self._observers[observer](*arguments)

    def save(self) -> Any:
        checkpoint, classes = snapshot_of(self._model)
        kept = {name: getattr(self._router, name) for name in (*_KEPT, "peers")}
        return checkpoint, self._wire.dumps(classes), kept


def returned(blob: bytes, container: str) -> bytes:
    """Mail for a container that has left, addressed so that it becomes dead letters."""
    rows = pickle.loads(blob)
    return pickle.dumps(
        [(*r[:RECEIVER], f"{r[RECEIVER]}@{container}", *r[RECEIVER + 1 :]) for r in rows]
    )
