"""Nobody sees another's death before the commit."""

import pytest

import hubbub as hb


class Link(hb.Agent):
    before: "Link | None" = None
    sights: int = 0

    def step(self):
        other, model = self.before, self.model
        if other is not None:
            self.sights += other.removed
            self.sights += other not in model.agents
            self.sights += len(model.agents) != model.size
            self.sights += other.pos is None
            self.sights += other not in model.grid.neighbors(self)
        if self.id % 2 == 0:
            self.remove()


class Chain(hb.Model):
    schedule = "simultaneous"
    size: int = 600

    def setup(self):
        self.grid, before = hb.Grid(self.size, 1), None
        for x in range(self.size):
            self.grid.place(before := self.add(Link(before=before)), (x, 0))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_death_shows_only_in_the_next_activation(engine, threads):
    model = Chain(engine=engine, threads=threads)
    model.run(1)
    assert set(model.agents.column("sights")) == {0}
    model.run(1)
    assert set(model.agents.column("sights")) == {5}
