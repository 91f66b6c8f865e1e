"""The Clarke tax: residents choose how many street lights to have, and lying does not pay.

Each reports what 0, 1, 2 or 3 lights are worth to it, net of its share of the cost. The option with
the largest total wins. That alone would reward exaggeration, so each is taxed what its report cost
the others: their total for the option that they would have chosen alone, less their total for the
one that won. A resident's gain then rises and falls with everyone's, and the truth is its best
report. Try `--set "lies={'a': [0, 20, 10, 70]}"`: a gets its three lights, and is 15 worse off.
"""

from collections.abc import Sequence

import hubbub as hb


class Report(hb.Event):
    values: tuple[int, ...]


class Decision(hb.Event):
    lights: int
    tax: int


class Resident(hb.Agent["ClarkeTax"]):
    values: tuple[int, ...]
    claims: tuple[int, ...]
    tax: int = 0
    gain: int = 0

    @hb.on("report")
    def answer(self, message: hb.Message[str]) -> None:
        self.reply(message, Report(self.claims))

    @hb.on(Decision)
    def pay(self, message: hb.Message[Decision]) -> None:
        self.tax = message.content.tax
        self.gain = self.values[message.content.lights] - self.tax
        print(f"{self.name} reported {self.claims}, pays a tax of {self.tax} and gains {self.gain}")


class Council(hb.Agent["ClarkeTax"]):
    reports: dict[str, tuple[int, ...]] = {}
    lights: int = 0

    def setup(self) -> None:
        self.broadcast("report")

    @hb.on(Report)
    def collect(self, message: hb.Message[Report]) -> None:
        self.reports[message.sender] = message.content.values
        if len(self.reports) == len(self.model.values):
            self.decide()

    def decide(self) -> None:
        totals = [sum(option) for option in zip(*self.reports.values(), strict=True)]
        self.lights = totals.index(max(totals))  # on a tie, the fewest
        print(f"the totals are {totals}, so the number of lights is {self.lights}")
        for name, report in sorted(self.reports.items()):
            others = [total - own for total, own in zip(totals, report, strict=True)]
            self.send(name, Decision(self.lights, tax=max(others) - others[self.lights]))


class ClarkeTax(hb.Model):
    values: dict[str, Sequence[int]] = hb.param(
        {"a": [0, 20, 10, 35], "b": [0, 40, 40, 20], "c": [0, 80, 120, 100]},
        doc="For each resident, the net value of 0, 1, 2... lights",
    )
    lies: dict[str, Sequence[int]] = hb.param({}, doc="What some of them report instead")

    def setup(self) -> None:
        lengths = row_lengths("values", self.values) | row_lengths("lies", self.lies)
        if len(lengths) != 1 or not self.values:
            raise hb.InputError("Give one resident or more, and rows of the same length for all.")
        if strangers := [name for name in self.lies if name not in self.values]:
            raise hb.InputError(f"lies names {strangers[0]!r}, who is not among the values.")
        self.council = self.add(Council(), name="council")
        for name, values in self.values.items():
            claims = self.lies.get(name, values)
            self.add(Resident(values=tuple(values), claims=tuple(claims)), name=name)

    @hb.metric
    def lights(self) -> int:
        return self.council.lights

    @hb.metric
    def taxes(self) -> int:
        return int(self.agents.of(Resident).sum("tax"))

    @hb.metric
    def gain(self) -> int:
        return int(self.agents.of(Resident).sum("gain"))


def row_lengths(parameter: str, table: object) -> set[int]:
    if not isinstance(table, dict) or not all(
        isinstance(row, list | tuple) and row and all(isinstance(each, int) for each in row)
        for row in table.values()
    ):
        raise hb.InputError(
            f"{parameter} takes whole numbers by name, as {{'a': [0, 20]}}, not {table!r}."
        )
    return {len(row) for row in table.values()}
