"""Ten agents answer every message that they get: a measure of how fast mail is."""

import hubbub as hb


class Player(hb.Agent["PingPong"]):
    handled: int = 0

    def setup(self) -> None:
        for other in self.model.agents:
            if other is not self and self.model.sent < self.model.messages:
                self.model.sent += 1
                self.send(other, "ping")

    @hb.on("ping")
    def answer(self, message: hb.Message[str]) -> None:
        self.handled += 1
        model = self.model
        if model.sent < model.messages:
            model.sent += 1
            self.reply(message, "ping")


class PingPong(hb.Model):
    record_every = 0
    cascade_limit = 10**12  # under "event", the whole game takes no time

    players: int = hb.param(10, low=2, high=1000, doc="Number of agents")
    messages: int = hb.param(10_000_000, low=0, high=10**12, doc="Messages to send in all")
    sent: int = 0

    def setup(self) -> None:
        self.add_many(Player, self.players)

    @hb.metric
    def handled(self) -> int:
        return int(self.agents.sum("handled"))
