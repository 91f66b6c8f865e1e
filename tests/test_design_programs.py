"""The first program that a user meets runs as written."""

import hubbub as hb


class Resident(hb.Agent["Town"]):  # the type argument is optional; it types self.model
    group: int
    happy: bool = False

    def step(self) -> None:
        town = self.model
        alike = 0
        for other in town.grid.neighbors(self, radius=town.radius):
            alike += other.group == self.group
        self.happy = alike >= town.wanted
        if not self.happy:
            town.grid.move(self, town.grid.random_empty())


class Town(hb.Model):
    size: int = hb.param(40, low=10, high=500)
    residents: int = hb.param(1000)
    radius: int = hb.param(1)
    wanted: int = hb.param(3, low=0, high=24, doc="Alike neighbours needed to stay")

    def setup(self) -> None:
        self.grid = hb.Grid(self.size, self.size, capacity=1)
        for group in (0, 1):
            self.grid.scatter(self.add_many(Resident, self.residents // 2, group=group))

    @hb.metric
    def happy(self) -> float:
        return self.agents.mean("happy")


def test_the_town_gives_one_result_on_both_engines():
    slow, fast = Town(seed=1), Town(seed=1, engine="compiled")
    assert slow.run(20).metrics.equals(fast.run(20).metrics)
    assert slow.fingerprint() == fast.fingerprint()


def test_the_town_sorts_itself():
    metrics = Town(seed=1).run(20).metrics
    assert metrics.columns == ["step", "time", "happy"]
    assert metrics["step"].to_list() == list(range(21))
    assert metrics["happy"][0] == 0
    assert metrics["happy"][-1] > 0.99
