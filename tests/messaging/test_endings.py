"""An EndEvent to all is heard once by every agent, whenever it was born."""

import pytest

import hubbub as hb


class Parent(hb.Agent):
    heard: int = 0
    luck: float = 0.0

    def step(self):
        if self.id == 0:
            self.model.add(Parent())
            if self.model.steps == 2:
                self.broadcast(hb.EndEvent(), delay=self.model.delay)
            self.model.add(Parent())

    @hb.on(hb.EndEvent)
    def end(self, message):
        self.heard += 1
        self.luck = self.random.random()


class Town(hb.Model):
    delay: float = hb.param(0.0)

    def setup(self):
        self.add(Parent())


@pytest.mark.parametrize("schedule", ["random", "event", "simultaneous"])
@pytest.mark.parametrize("delay", [0, 2.5])
def test_agents_born_after_the_send_hear_it_too(schedule, delay, tmp_path):
    fingerprints = set()
    for engine in ("python", "compiled"):
        model = Town(seed=1, engine=engine, schedule=schedule, delay=delay)
        if delay:
            model.run(3)
            model.save(tmp_path / "town.hubbub")
            model = hb.load(tmp_path / "town.hubbub")
        model.run(9)
        assert model.steps == (5 if delay else 2 if schedule == "event" else 3)
        assert list(model.agents.column("heard")) == [1] * (1 + 2 * model.steps)
        assert model.event_bus.counts["pending"] == 0
        fingerprints.add(model.fingerprint())
        model.run(2)
        assert model.agents.max("heard") == 1
    assert len(fingerprints) == 1
