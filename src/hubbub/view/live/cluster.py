"""Watching a cluster. Each container describes its own model, and the driver joins the parts."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

from hubbub.core.columns import Json
from hubbub.core.engine import engine_of
from hubbub.core.names import DEFAULT_NAME
from hubbub.core.store import ALL_IDS
from hubbub.data.results import Results
from hubbub.distributed.containers.cluster import Cluster, cluster_runner
from hubbub.distributed.containers.coordinator import Member
from hubbub.distributed.containers.ledger import Ledger, common_date
from hubbub.distributed.containers.router import ClusterRouter
from hubbub.distributed.links import Died, Link
from hubbub.messaging.queue import queue_of
from hubbub.simulation.model import Model
from hubbub.view.live import panels
from hubbub.view.live.history import History
from hubbub.view.live.mail import Batch, Listener, MailLog, Row
from hubbub.view.live.sources import Sources
from hubbub.view.live.subject import Subject, add_mail, has_end_hook, record_present_step
from hubbub.view.live.wire import Frame
from hubbub.view.live.wishes import Wishes
from hubbub.view.scene import Painter


class Observer:
    """Describes a container's model, in that container's process."""

    def __init__(self, model: Model) -> None:
        self._model, self._painter, self._listener = model, Painter(model), Listener(model)
        self._leaving: list[tuple[str, str]] = []  # each one's name, and where it goes
        self._first_arrival, self._step = ALL_IDS, -1
        Sources().pin()
        self._listener.note_pending()
        self._listener.listen(True)

    def has_end_hook(self) -> bool:
        return has_end_hook(self._model)

    def before_moves(self) -> None:
        """The metrics have been recorded by now, so this is who the roster lists too."""
        engine = engine_of(self._model)
        if self._step == engine.clock.steps:  # the end of a run, which comes after the moves
            return
        self._step = engine.clock.steps
        router = cast(ClusterRouter, queue_of(engine).router)
        going = ((engine.names.living(id), to) for id, to in sorted(router.departures.items()))
        self._leaving = [(it.name, to) for it, to in going if it is not None and to in router.peers]
        self._first_arrival = engine.store.next_id
        self._listener.can_afford_more()

    def look(self, wishes: Wishes, draws: bool) -> tuple[Frame, Batch]:
        """The panels, and the mail since the last look."""
        model, frame = self._model, Frame()
        panels.add_agents(frame, model, wishes, self._first_arrival)
        roster = frame.panels["roster"]
        roster["leaving"] = self._leaving[: wishes.most(roster["key"], panels.NAMES)]
        roster["count"] += len(self._leaving)
        if draws:
            panels.add_space(frame, self._painter, wishes)
        frame.panels |= {"has_space": bool(engine_of(model).spaces), "step": model.steps}
        batch = self._listener.take()
        for row in batch.rows:
            row.sender, row.receiver = self._full(row.sender), self._full(row.receiver)
        return frame, batch

    def record(self) -> None:
        record_present_step(self._model)

    def _full(self, name: str) -> str:
        return name if "@" in name else f"{name}@{self._model.container}"


_OBSERVER = f"{__name__}:{Observer.__name__}"


class WatchedCluster(Subject):
    watched: Cluster

    def __init__(self, cluster: Cluster) -> None:
        self.watched, self._runner = cluster, cluster_runner(cluster)
        self._coordinator, self._mail = self._runner.coordinator, MailLog()
        self._runner.visitors.append(self._visit)
        self._links: dict[Member, Link] = {}  # to the processes that have an observer
        self._owed: dict[Member, tuple[Wishes, bool]] = {}  # looks at those that were busy
        self._recovery = ""
        self._has_end_hook = False
        self._seen: dict[str, Frame] = {}  # the latest of each container
        self._batches: list[Batch] = []
        self._histories: dict[tuple[str, Ledger], History] = {}

    def options(self) -> dict[str, str]:
        return {"seed": str(self.watched.seed)}

    def run(self, steps: int | None, watch: Callable[[], None]) -> None:
        self._runner.watchers.append(watch)
        try:
            self.watched.run(steps)
        finally:
            self._runner.watchers.remove(watch)

    def _visit(self, member: Member) -> None:
        self._greet(member)
        if member in self._owed:
            try:
                self._look(member, *self._owed[member])
            except Died:
                raise
            except Exception:  # in its `portray`. A frame at rest will show that.
                self._owed.pop(member, None)

    def _greet(self, member: Member) -> None:
        """The first call makes its observer, which hears its mail from then on."""
        known, self._links[member] = self._links.get(member), member.link
        if known is member.link:
            return
        self._has_end_hook |= self._coordinator.call(member, "observe", _OBSERVER, "has_end_hook")
        if known:
            self._mail.roll_back(self.steps)
            self._recovery = (
                "A container has crashed, so the run went back to a checkpoint and took some "
                "steps again."
            )

    def has_end_hook(self) -> bool:
        return self._has_end_hook

    def _at_rest(self) -> list[Member]:
        members = self._coordinator.members.values()
        return [each for each in members if each.report and not self._coordinator.is_busy(each)]

    def attend(self, every_step: bool, is_watched: bool, by_hand: bool) -> None:
        for member in self._at_rest():
            self._greet(member)  # after a death, it has a new process

    def come_to_rest(self) -> None:
        self._coordinator.wait_for(self._free())

    def _free(self) -> list[Member]:
        return [each for each in self._coordinator.members.values() if not each.lockstep]

    def is_ending(self) -> bool:
        return self._coordinator.stops and not self._coordinator.has_sent_end

    def is_paused(self) -> bool:
        return self._runner.is_paused

    has_paused_itself = is_paused

    def release(self) -> None:
        self.watched.resume()

    def close(self) -> None:
        self.watched.close()

    def _look(self, member: Member, wishes: Wishes, draws: bool) -> None:
        self._greet(member)
        self._owed.pop(member, None)
        frame, batch = self._coordinator.call(member, "observe", _OBSERVER, "look", wishes, draws)
        self._seen[member.name] = frame
        self._batches.append(batch)

    def describe(self, frame: Frame, wishes: Wishes) -> None:
        coordinator = self._coordinator
        for name, ledger in coordinator.ledgers.items():
            history = self._histories.setdefault((name, ledger), History(ledger, f" in {name}"))
            history.describe(frame, wishes)
        if date := common_date(coordinator.ledgers.values(), self.steps):
            frame.panels["date"] = date
        if usage := str(coordinator.usage()):
            frame.panels["usage"] = usage
        for member in self._at_rest():
            if member.name not in self._seen:
                self._look(member, Wishes(), False)
        names = [name for name in coordinator.members or self._seen if name in self._seen]
        spatial = [name for name in names if self._seen[name].panels["has_space"]]
        drawn = wishes.space if wishes.space in spatial else next(iter(spatial), None)
        agent, _, home = wishes.inspect.partition("@")
        if agent.startswith("#"):  # it was picked in the picture
            home = drawn or ""
        for member in coordinator.members.values():
            own = replace(wishes, space="", inspect=_name_in(member.name, agent, home))
            self._owed[member] = own, member.name == drawn
        for member in self._at_rest():  # the rest keep their own pace, and are not waited for
            self._look(member, *self._owed[member])
        batches, self._batches = self._batches, []
        self._mail.add(_joined(batches))
        seen = {name: self._seen[name].panels for name in names}
        free = {each.name for each in self._free()}
        frame.panels["cluster"] = [
            {"name": name, "model": coordinator.ledgers[name].manifest["model"], **own["roster"]}
            | {"own_step": own["step"] if name in free else None}
            for name, own in seen.items()
        ]
        frame.panels["recovery"] = self._recovery
        frame.panels["values"] = _values(seen)
        if agent:
            frame.panels["agent"] = _inspected(wishes.inspect, home, seen, drawn)
        add_mail(frame, self._mail, wishes)
        if drawn and "space" in seen[drawn]:
            frame.panels["space"] = seen[drawn]["space"] | {"name": drawn, "spaces": spatial}
            frame.panels["legend"] = seen[drawn]["legend"]
            frame.arrays |= self._seen[drawn].arrays

    def results(self) -> dict[str, Results]:
        for member in self._at_rest():
            assert member.report
            self._coordinator.call(member, "observe", _OBSERVER, "record")
            member.ledger.add(self._coordinator.call(member, "rows"), member.report.steps)
        return dict(self.watched.results_so_far())


def _name_in(container: str, agent: str, home: str) -> str:
    """What an agent from `home` would be called in a container."""
    if container == home or not home:
        return agent
    if DEFAULT_NAME.fullmatch(agent):
        return f"{agent}/{home}"
    return "" if agent.startswith("#") else agent


def _inspected(wanted: str, home: str, seen: dict[str, Json], drawn: str | None) -> Json:
    """The agent of that name at `home`, or else wherever it has migrated to."""
    found = {name: own["agent"] for name, own in seen.items() if "id" in own.get("agent", ())}
    if not found:
        return panels.absent(wanted)
    where = home if home in found else next(iter(found))
    id = found[where]["id"] if where == drawn else -1  # marks it in the picture
    name = found[where]["name"]
    moves = [(at, *move) for at, own in seen.items() for move in own["roster"]["leaving"]]
    origins = (at for at, who, to in moves if (_name_in(to, who, at), to) == (name, where))
    return {**found[where], "name": f"{name}@{where}", "id": id, "origin": next(origins, "")}


def _values(seen: dict[str, Json]) -> Json:
    tables = {name: own["values"] for name, own in seen.items()}
    rows = [r | {"name": f"{r['name']} in {at}"} for at, it in tables.items() for r in it["rows"]]
    return {"key": "values", "rows": rows, "count": sum(it["count"] for it in tables.values())}


def _joined(batches: list[Batch]) -> Batch:
    rows = sorted((row for each in batches for row in each.rows), key=lambda row: row.time)
    return Batch(
        list(_causes_first(rows)),
        sum(each.forgotten for each in batches),
        any(each.has_gaps for each in batches),
        [id for each in batches for id in each.dead],
        sum(each.dead_count for each in batches),
    )


def _causes_first(rows: list[Row]) -> Iterator[Row]:
    """A request for data and its answer are sent at one time, by two containers."""
    to_come, waiting = {row.id for row in rows}, defaultdict[int, list[Row]](list)
    for row in rows:
        if row.parent is not None and row.parent in to_come:
            waiting[row.parent].append(row)
            continue
        free = [row]
        for each in free:  # which grows meanwhile
            to_come.discard(each.id)
            free += waiting.pop(each.id, ())
        yield from free
