"""A helicopter patrols a forest and puts out fires: beliefs, desires and intentions.

It acts by message, and the terrain (the model) answers with what is in sight: its own cell and
both neighbours. From those beliefs arise desires. Putting out a fire outranks the patrol, so it
interrupts it; the patrol stays on the stack of intentions, and resumes in its old direction.
"""

import hubbub as hb
from hubbub.patterns import BdiAgent, Outcome, desire


class Sight(hb.Event):
    position: int
    loaded: bool
    cells: dict[int, str]  # "water", "fire" or "forest"


class Helicopter(BdiAgent["FirePatrol"]):
    waiting: bool = True  # for the terrain's answer

    def setup(self) -> None:
        self.beliefs.update(position=0, water=0, fires=set(), loaded=False)
        self.send(hb.ENV, "look")

    @hb.on(Sight)
    def revise_beliefs(self, message: hb.Message[Sight]) -> None:
        sight, beliefs, self.waiting = message.content, self.beliefs, False
        beliefs.update(position=sight.position, loaded=sight.loaded)
        for cell, kind in sight.cells.items():
            beliefs["fires"].discard(cell)
            if kind == "fire":
                beliefs["fires"].add(cell)
            elif kind == "water":
                beliefs["water"] = cell

    def step(self) -> None:
        if not self.waiting:
            super().step()

    @desire(priority=1, when=lambda self: self.beliefs["fires"])
    def extinguish(self) -> list[object]:
        water, fire = self.beliefs["water"], min(self.beliefs["fires"])
        print(f"from cell {self.beliefs['position']} the helicopter sets out for cell {fire}")
        return [(self.fly_to, water), (self.do, "take"), (self.fly_to, fire), (self.do, "drop")]

    @desire(when=lambda self: self.beliefs["position"] < self.model.length - 1)
    def patrol_right(self) -> list[object]:
        return [(self.fly_to, self.model.length - 1)]

    @desire(when=lambda self: self.beliefs["position"] == self.model.length - 1)
    def patrol_left(self) -> list[object]:
        return [(self.fly_to, 0)]

    def fly_to(self, cell: int) -> Outcome:
        if self.beliefs["position"] == cell:
            return Outcome.ALREADY
        self.do("left" if cell < self.beliefs["position"] else "right")
        return Outcome.AGAIN

    def do(self, action: str) -> None:
        self.send(hb.ENV, action)
        self.waiting = True


class FirePatrol(hb.Model):
    length: int = hb.param(15, low=2, high=1000, doc="Cells in the row; the first holds water")
    fires: dict[int, int] = hb.param({5: 4, 21: 7, 51: 9}, doc="For a move, the cell it ignites")

    loaded: bool = False
    moves: int = 0
    acts: int = 0

    def setup(self) -> None:
        if not isinstance(self.fires, dict) or not all(
            move in range(1, 100_001) and cell in range(1, self.length)
            for move, cell in self.fires.items()
        ):
            raise hb.InputError(
                f"fires is {self.fires!r}. Give moves from 1 to 100,000 with cells from 1 to "
                f"{self.length - 1}, as in {{5: 1}}."
            )
        self.grid = hb.Grid(self.length, 1)
        self.water, self.fire = self.grid.layer(False, bool), self.grid.layer(False, bool)
        self.water[0, 0] = True
        self.helicopter = self.add(Helicopter(), name="helicopter")
        self.grid.place(self.helicopter, (0, 0))
        self.memory["out_after"] = []

    @hb.on("look", "left", "right", "take", "drop")
    def carry_out(self, message: hb.Message[str]) -> None:
        action, here = message.action, self.helicopter.pos
        self.acts += action != "look"
        if action in ("left", "right"):
            here = here[0] + (1 if action == "right" else -1), 0
            self.grid.move(self.helicopter, here)
            self.moves += 1
            if cell := int(self.fires.get(self.moves, 0)):
                self.fire[cell, 0] = True
                print(f"move {self.moves}: a fire starts in cell {cell}")
        elif action == "take":
            self.loaded = bool(self.water[here])
        elif action == "drop" and self.loaded:
            self.loaded = self.fire[here] = False
            self.memory["out_after"].append(self.acts)
            print(f"action {self.acts}: the fire in cell {here[0]} is out")
        cells = {cell[0]: self.kind_of(cell) for cell in [here, *self.grid.adjacent(here)]}
        self.reply(message, Sight(here[0], self.loaded, cells))
        if self.moves >= max(self.fires, default=0) and not self.burning():
            self.stop()

    def kind_of(self, cell: tuple[int, int]) -> str:
        return "fire" if self.fire[cell] else "water" if self.water[cell] else "forest"

    def portray(self, pen: hb.Pen) -> None:
        pen.layer("water", "sky")
        pen.layer("fire", "white", "red")
        pen.agents(color="blue" if self.loaded else "black", shape="diamond")

    @hb.metric
    def actions(self) -> int:
        return self.acts

    @hb.metric
    def burning(self) -> int:
        return int(self.fire.sum())

    @hb.metric
    def extinguished(self) -> int:
        return len(self.memory["out_after"])
