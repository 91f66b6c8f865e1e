"""A mobile agent goes to where the answers are, and brings them home.

Three containers, each a process of its own, hold 1, 2 and 3 residents. The traveller asks those of
one container, counts their answers, and migrates to the next. What it has learned travels with it,
and `on_arrival` takes the place of `setup`. A container that has left is skipped.
"""

import hubbub as hb


class Answer(hb.Event):
    text: str


class Resident(hb.Agent):
    @hb.on("question")
    def answer(self, message: hb.Message[str]) -> None:
        self.reply(message, Answer(f"{self.name} of {self.model.container}"))


class Traveller(hb.Agent):
    route: list[str] = []
    answers: list[str] = []
    awaited: int = 0
    moves: int = 0

    def setup(self) -> None:
        self.route = [*self.model.peers, self.model.container]
        self.ask()

    def on_arrival(self) -> None:
        self.moves += 1
        print(f"{self.name} arrives in {self.model.container} with {len(self.answers)} answers")
        if self.route:
            self.ask()
        else:
            self.model.memory.update(answers=self.answers, moves=self.moves)

    def ask(self) -> None:
        residents = self.model.agents.of(Resident)
        self.awaited = len(residents)
        self.send(residents, "question")

    @hb.on(Answer)
    def note(self, message: hb.Message[Answer]) -> None:
        self.answers.append(message.content.text)
        self.awaited -= 1
        if not self.awaited:
            while self.route and not self.can_migrate(self.route[0]):
                del self.route[0]
            if self.route:
                self.migrate(self.route.pop(0))


class Village(hb.Model):
    residents: int = hb.param(1, low=1)
    is_home: bool = hb.param(False)

    def setup(self) -> None:
        self.add_many(Resident, self.residents)
        if self.is_home:
            self.add(Traveller(), name="traveller")

    @hb.metric
    def travellers(self) -> int:
        return len(self.agents.of(Traveller))


class Tour(hb.Cluster):
    def setup(self) -> None:
        self.add("home", Village(residents=1, is_home=True))
        self.add("hill", Village(residents=2))
        self.add("coast", Village(residents=3))
