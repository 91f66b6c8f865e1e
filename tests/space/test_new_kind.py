"""A new built-in space takes one file in hubbub/space/ and one in hubbub/compiled/spaces/."""

import importlib
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import hubbub as hb
from hubbub import space
from hubbub.compiled import spaces
from hubbub.compiled.native import jit
from hubbub.view.scene import Painter

FILES = Path(__file__).with_name("new_kind")


@pytest.fixture(scope="module", autouse=True)
def added_files():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(space, "__path__", [*space.__path__, str(FILES / "python")])
        without_kernels = jit._version()
        patch.setattr(spaces, "__path__", [*spaces.__path__, str(FILES / "native")])
        patch.setattr(jit, "_VERSION", jit._version())
        assert without_kernels != jit._VERSION
        kind = importlib.import_module("hubbub.space.triangle").TriangleGrid
        patch.setattr(hb, "TriangleGrid", kind, raising=False)
        spaces.native_sides.cache_clear()
        yield


class Walker(hb.Agent):
    score: float = 0.0

    def step(self):
        grid = self.model.grid
        goal = grid.random_adjacent(self.pos)
        seen = [*grid.neighbors(self, 2), *grid.agents_near(goal, 3, include_center=False)]
        for place, other in enumerate(seen):
            self.score += place * other.id + grid.distance(self.pos, other.pos)
        self.score += grid.adjacent(goal, 2)[1][0] + self.model.food[goal]
        if grid.is_empty(goal):
            grid.move(self, goal)


class Walk(hb.Model):
    torus: bool = hb.param(False)

    def setup(self):
        self.grid = hb.TriangleGrid(10, 6, torus=self.torus, capacity=1)
        self.food = self.grid.layer(np.arange(60).reshape(10, 6))
        self.grid.scatter(self.add_many(Walker, 20))


@pytest.mark.parametrize("torus", [False, True])
def test_its_queries_follow_from_its_steps(torus):
    grid = hb.TriangleGrid(8, 6, torus=torus)
    graph = nx.Graph((cell, other) for cell in grid.cells for other in grid.adjacent(cell))
    assert max(degree for _, degree in graph.degree) == 3
    for cell, hops in nx.all_pairs_shortest_path_length(graph):
        assert {other: grid.distance(cell, other) for other in grid.cells} == hops


@pytest.mark.parametrize("torus", [False, True])
@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
def test_the_engines_agree_across_a_checkpoint(schedule, torus, tmp_path):
    slow, fast = (
        Walk(seed=1, engine=engine, schedule=schedule, torus=torus)
        for engine in ("python", "compiled")
    )
    slow.run(6)
    fast.run(3)
    fast.save(tmp_path / "walk.hubbub")
    loaded = hb.load(tmp_path / "walk.hubbub")
    loaded.run(3)
    assert (loaded.engine, repr(loaded.grid)) == ("compiled", "TriangleGrid(10, 6)")
    assert loaded.fingerprint() == slow.fingerprint()


def test_it_is_drawn_as_it_says(engine):
    model = Walk(seed=1, engine=engine)
    model.run(0)
    (picture,) = Painter(model).paint()
    assert np.allclose(abs(picture.xy - [agent.pos for agent in model.agents]), (0, 1 / 6))
    assert [layer.name for layer in picture.layers] == ["food"]
    assert model.plot().axes
