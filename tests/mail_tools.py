"""What the tests of mail share."""

import hubbub as hb

SCHEDULES = ["sequential", "random", "event"]
PATIENCE = 30  # seconds after which a wait that should end at once is a failure


class Ear(hb.Agent):
    """Keeps what it gets."""

    def __init__(self, **fields):
        super().__init__(**fields)
        self.mail, self.heard = [], []

    def receive(self, message):
        self.mail.append(message)
        self.heard.append((self.model.time, message.content))

    @property
    def contents(self):
        return [message.content for message in self.mail]


def world(schedule="sequential", cls=hb.Model, **agents):
    """A model, followed by the agents, which are added under their keywords' names."""
    model = cls(seed=1, schedule=schedule)
    return model, *(model.add(agent, name=name) for name, agent in agents.items())


def balanced(model):
    """The counts, having checked that they account for every message."""
    counts = model.event_bus.counts
    assert counts["sent"] == sum(counts[key] for key in ("handled", "pending", "cancelled", "dead"))
    return counts
