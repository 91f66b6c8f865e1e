"""A crowd leaves a walled quarter by its gates, and a queue at one sends people on to another.

A cell holds one person, and an exit lets out at most one a step. Everyone takes the cheapest path
to any exit, and a cell costs more for having been crowded lately. All go by the same costs, and
only ever to a cell from which the rest is cheaper. So two people never want each other's place,
which would block an alley for good. Whoever has no way out is counted as trapped.

`buildings` is a file of polygons, and `exits` a file of points. A cell is a wall if its centre is
in a building. Both default to the made-up town in the folder `town`, and need the extra `geo`.
People walk on the grid, and are also put on the map, to be drawn and exported where they are.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

import hubbub as hb

TOWN = Path(__file__).parent / "town"
MOST_CELLS = 10_000_000
RIM = 1.0  # the spare metre around a map, which would be a path around an outer wall
MEMORY = 5  # steps between changes of the costs, each of which needs a new search for each exit

Cell = tuple[int, int]


class Person(hb.Agent["Evacuation"]):
    trapped: bool = False

    def step(self) -> None:
        if self.trapped:
            return
        model, grid, cost = self.model, self.model.grid, self.model.cost
        goal = min(model.gates, key=lambda gate: grid.path_cost(self, gate, cost))
        way = grid.path(self, goal, cost)
        if way is None:
            self.trapped = True
        elif len(way) == 1:
            self.remove()
        else:
            model.crowd.add(way[0], 1)
            if grid.is_empty(way[1]):
                grid.move(self, way[1])
            else:
                self.sidestep(way[0], goal)

    def sidestep(self, here: Cell, goal: Cell) -> None:
        grid, cost = self.model.grid, self.model.cost
        best, least = here, grid.path_cost(here, goal, cost)
        for x, y in grid.adjacent(here):
            is_clear = max(cost[x, y], cost[x, here[1]], cost[here[0], y]) < math.inf  # corners too
            if is_clear and grid.is_empty((x, y)):
                rest = grid.path_cost((x, y), goal, cost)
                if rest < least:
                    best, least = (x, y), rest
        if best != here:
            grid.move(self, best)

    def show(self) -> None:
        """A stage of its own, as a simultaneous move can still lose its cell to another."""
        model = self.model
        model.town.place(self, model.centre(model.grid.position(self)))


class Evacuation(hb.Model):
    people: int = hb.param(400, low=1, high=10_000_000, doc="Placed at random in the open")
    crowding: float = hb.param(20.0, low=0, high=50, doc="Extra cost of a cell that stays taken")
    cell: float = hb.param(2.0, low=0.1, high=1000, doc="Metres along the side of a cell")
    buildings: Any = hb.param(None, doc="A file of polygons")
    exits: Any = hb.param(None, doc="A file of points")
    margin: float = hb.param(0.0, low=0, high=10_000, doc="Metres of open ground around them")

    def setup(self) -> None:
        self.read()
        self.cost, self.crowd = self.grid.layer(self.ground), self.grid.layer(0.0)
        spots = [cell for cell in self.grid.cells if self.ground[cell] < math.inf]
        if self.people > len(spots):
            raise hb.InputError(
                f"{self.people:,} people do not fit in {len(spots):,} open cells. Give fewer "
                "people, or a smaller cell."
            )
        for spot in self.random.sample(spots, self.people):
            self.grid.place(person := self.add(Person()), spot)
            person.show()

    def read(self) -> None:
        if (self.buildings is None) != (self.exits is None):
            raise hb.InputError("Give both buildings and exits, as two files of the same place.")
        buildings = TOWN / "buildings.geojson" if self.buildings is None else self.buildings
        exits = TOWN / "exits.geojson" if self.exits is None else self.exits
        self.town = town = hb.Map(buildings, margin=self.margin)
        if town.areas.is_empty():
            raise hb.InputError("buildings has no polygons. Give a file of the buildings' areas.")
        size = np.array(town.extent) - 2 * RIM
        width, height = (max(1, round(side / self.cell)) for side in size.tolist())
        if width * height > MOST_CELLS:
            raise hb.InputError(f"That is over {MOST_CELLS:,} cells. Give a larger cell.")
        self.across, self.up = (size / (width, height)).tolist()  # stretched a little, to fit
        self.grid = hb.Grid(width, height, capacity=1)
        self.ground = self.grid.layer(1.0)
        for cell in self.grid.cells:
            if town.area_at(self.centre(cell)) is not None:
                self.ground[cell] = math.inf
        cells = (np.array(town.points(exits)) - RIM) // (self.across, self.up)
        self.gates = [(int(x), int(y)) for x, y in cells.clip(0, (width - 1, height - 1))]
        for row, gate in enumerate(self.gates):
            if all(self.ground[cell] == math.inf for cell in [gate, *self.grid.adjacent(gate)]):
                raise hb.InputError(f"The exit in row {row} is inside a building. Move it out.")
            self.ground[gate] = 1.0  # a door on a building's outline can fall in a wall's cell

    def centre(self, cell: Cell) -> tuple[float, float]:
        return RIM + (cell[0] + 0.5) * self.across, RIM + (cell[1] + 0.5) * self.up

    def step(self) -> None:
        self.agents.activate()
        self.agents.activate("show", shuffle=False)
        if self.steps % MEMORY == 0:
            self.cost[:] = self.ground + self.crowd * (self.crowding / MEMORY)
            self.crowd[:] = 0
        if self.agents.sum("trapped") == len(self.agents):
            self.stop()

    def portray(self, pen: hb.Pen) -> None:
        pen.areas("#c9c2b6")
        for x, y in map(self.centre, self.gates):
            pen.line([(x - self.cell, y), (x + self.cell, y)], width=2 * self.cell, color="green")
        pen.agents(color="trapped", colors={False: "blue", True: "red"})
        pen.layer("cost", "white", "orange")
        pen.hide("ground")
        pen.hide("crowd")

    @hb.metric
    def escaped(self) -> int:
        return self.people - len(self.agents)

    @hb.metric
    def leaving(self) -> int:
        return len(self.agents) - int(self.agents.sum("trapped"))

    @hb.metric
    def trapped(self) -> int:
        return int(self.agents.sum("trapped"))
