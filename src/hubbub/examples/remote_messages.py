"""Mail reaches another process by an address with an @, and a plain reply finds its way back.

Ping, in one container, writes to `pong@other`. The sender that pong sees is `ping@first`, so
neither agent does anything that it would not do at home. Their mail keeps its order.
"""

import hubbub as hb


class Ping(hb.Agent):
    def setup(self) -> None:
        self.send("pong@other", "ping")

    def receive(self, message: hb.Message[str]) -> None:
        print(f"step {self.model.steps}: {message}")
        self.model.memory.setdefault("answers", []).append(message.content)


class Pong(hb.Agent):
    @hb.on("ping")
    def answer(self, message: hb.Message[str]) -> None:
        print(f"step {self.model.steps}: {message}")
        self.reply(message, "pong 1")
        self.reply(message, "pong 2")


class Table(hb.Model):
    @hb.metric
    def handled(self) -> int:
        return self.event_bus.counts["handled"]


class RemoteMessages(hb.Cluster):
    def setup(self) -> None:
        first, other = Table(), Table()
        first.add(Ping(), name="ping")
        other.add(Pong(), name="pong")
        self.add("first", first)
        self.add("other", other)
