"""Watching a cluster. Each container describes its own model, and the driver joins the parts."""

from collections.abc import Callable
from dataclasses import replace

from hubbub.core.columns import Json
from hubbub.core.engine import engine_of
from hubbub.data.results import Results
from hubbub.distributed.containers.cluster import Cluster, cluster_runner
from hubbub.distributed.containers.ledger import common_date
from hubbub.messaging.queue import queue_of
from hubbub.simulation.model import Model
from hubbub.view.live import panels
from hubbub.view.live.mail import MailLog, Row
from hubbub.view.live.panels import Wishes
from hubbub.view.live.subject import Subject
from hubbub.view.live.wire import Frame
from hubbub.view.scene import Painter


class Observer:
    """Describes a container's model, in that container's process."""

    def __init__(self, model: Model) -> None:
        self._model, self._painter, self._mail = model, Painter(model), MailLog()
        with engine_of(model).streams.observing():
            for message in model.event_bus.pending:
                self._mail.note(message)
        queue_of(engine_of(model)).listen(self._mail.note, True)

    def __call__(self, wishes: Wishes, draws: bool) -> tuple[Frame, list[Row], bool]:
        """The panels, the mail since the last call, and whether some of that was missed."""
        model, mail, frame = self._model, self._mail, Frame()
        panels.add_agents(frame, model, wishes, MailLog())
        if draws:
            panels.add_space(frame, self._painter, wishes)
        frame.panels["has_space"] = bool(engine_of(model).spaces)
        rows = [
            row._replace(sender=self._full(row.sender), receiver=self._full(row.receiver))
            for row in mail.take()
        ]
        return frame, rows, mail.has_gaps

    def _full(self, name: str) -> str:
        return name if "@" in name else f"{name}@{self._model.container}"


class WatchedCluster(Subject):
    watched: Cluster

    def __init__(self, cluster: Cluster) -> None:
        self.watched, self._runner = cluster, cluster_runner(cluster)
        self._coordinator, self._mail = self._runner.coordinator, MailLog()
        self._seen: dict[str, Frame] = {}  # the latest of each container

    def options(self) -> dict[str, str]:
        return {"seed": str(self.watched.seed)}

    def run(self, steps: int | None, watch: Callable[[], None]) -> None:
        self._runner.watchers.append(watch)
        try:
            self.watched.run(steps)
        finally:
            self._runner.watchers.remove(watch)

    def attend(self, every_step: bool, is_watched: bool, by_hand: bool) -> None:
        for name in self._coordinator.members.keys() - self._seen.keys():  # to hear its mail
            self._note_mail(self._look(name, Wishes(), False))

    def is_ending(self) -> bool:
        return self._coordinator.stops and not self._coordinator.has_sent_end

    def has_paused_itself(self) -> bool:
        return self._runner.is_paused

    def release(self) -> None:
        self.watched.resume()

    def close(self) -> None:
        self.watched.close()

    def _look(self, name: str, wishes: Wishes, draws: bool) -> list[Row]:
        """One that keeps its own pace is not waited for: its last picture has to do."""
        member = self._coordinator.members[name]
        if self._coordinator.is_busy(member) or not member.report:
            return []
        where = f"{__name__}:{Observer.__name__}"
        self._seen[name], rows, gaps = self._coordinator.call(
            member, "observe", where, wishes, draws
        )
        self._mail.has_gaps |= gaps
        return list(rows)

    def _note_mail(self, rows: list[Row]) -> None:
        for row in sorted(rows, key=lambda row: row.time):
            self._mail.add(row)

    def describe(self, frame: Frame, wishes: Wishes) -> None:
        coordinator, rows = self._coordinator, []
        for name, ledger in coordinator.ledgers.items():
            panels.add_metrics(frame, ledger, f" in {name}")
        if date := common_date(coordinator.ledgers.values(), self.steps):
            frame.panels["date"] = date
        if usage := str(coordinator.usage()):
            frame.panels["usage"] = usage
        agent, _, home = wishes.inspect.partition("@")
        for name in coordinator.members.keys() - self._seen.keys():
            rows += self._look(name, Wishes(), False)
        names = [name for name in coordinator.members or self._seen if name in self._seen]
        spatial = [name for name in names if self._seen[name].panels["has_space"]]
        drawn = wishes.space if wishes.space in spatial else next(iter(spatial), None)
        if agent.startswith("#"):  # it was picked in the picture
            home = drawn or ""
        for name in coordinator.members:
            wanted = agent if "#" not in agent or name == home else ""
            rows += self._look(name, replace(wishes, space="", inspect=wanted), name == drawn)
        self._note_mail(rows)
        seen = {name: self._seen[name].panels for name in names}
        frame.panels |= {"cluster": [], "values": []}
        for name, own in seen.items():
            model = coordinator.ledgers[name].manifest["model"]
            frame.panels["cluster"].append({"name": name, "model": model, **own["roster"]})
            frame.panels["values"] += [(f"{key} in {name}", text) for key, text in own["values"]]
        if self._mail.count:
            frame.panels["mail"] = self._mail.panel(wishes.agent, wishes.conversation, wishes.flow)
        if agent:
            frame.panels["agent"] = self._inspected(agent, home, seen, drawn)
        if drawn and "space" in seen[drawn]:
            frame.panels["space"] = seen[drawn]["space"] | {"name": drawn, "spaces": spatial}
            frame.panels["legend"] = seen[drawn]["legend"]
            frame.arrays |= self._seen[drawn].arrays

    def _inspected(self, agent: str, home: str, seen: dict[str, Json], drawn: str | None) -> Json:
        """The agent of that name at `home`, or else wherever it has migrated to."""
        found = {name: own["agent"] for name, own in seen.items() if "id" in own.get("agent", ())}
        if not found:
            return panels.absent(f"{agent}@{home}" if home else agent)
        where = home if home in found else next(iter(found))
        name = f"{found[where]['name']}@{where}"
        id = found[where]["id"] if where == drawn else -1  # marks it in the picture
        return {**found[where], "name": name, "id": id, "mail": self._mail.of_agent(name)}

    def results(self) -> dict[str, Results]:
        return dict(self.watched.results_so_far())
