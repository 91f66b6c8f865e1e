"""A model with a calendar, for the tests of what shows one."""

from datetime import date, timedelta

import hubbub as hb


class Walker(hb.Agent):
    def step(self):
        if self.model.calendar.now.hour == 12:
            self.model.outings += 1


class Park(hb.Model):
    start: str = hb.param("2020-02-28")
    hours: int = hb.param(6)
    outings: int = 0

    def setup(self):
        self.calendar = hb.Calendar(self.start, timedelta(hours=self.hours))
        self.grid = hb.Grid(5, 5)
        self.grid.scatter(self.add_many(Walker, 3))

    @hb.metric
    def walks(self):
        return self.outings

    @hb.metric
    def month_began(self) -> date:
        return self.calendar.today.replace(day=1)
