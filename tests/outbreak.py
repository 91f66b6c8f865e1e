"""A small dated epidemic for the tests of studies. Worker processes import this file."""

from datetime import date, timedelta

import numpy as np

import hubbub as hb


class Outbreak(hb.Model):
    """A chain-binomial SIR model, of which a share of the cases is reported."""

    rate: float = hb.param(0.4, low=0.25, high=0.6)
    reported: float = hb.param(0.5, low=0.1, high=1)
    closed: bool = hb.param(False)
    first_cases: int = hb.param(20)
    start: date = hb.param(date(2020, 3, 1))

    def setup(self):
        self.calendar = hb.Calendar(self.start)
        self.well, self.sick, self.new = 5000, self.first_cases, 0

    def step(self):
        draw = np.random.default_rng(self.random.randrange(2**60)).binomial
        force = self.rate * (0.5 if self.closed else 1) * self.sick / 5000
        self.new = int(draw(self.well, 1 - np.exp(-force)))
        self.well -= self.new
        self.sick += self.new - int(draw(self.sick, 0.2))

    @hb.metric
    def cases(self):
        return self.new * self.reported

    @hb.metric
    def infected(self):
        return self.sick


class Ramp(hb.Model):
    """Nothing in it is random: `level` is `slope` times the step."""

    slope: float = hb.param(1.0, low=0.5, high=5)
    hours: int = hb.param(24)
    lead: int = hb.param(0)  # days before the first of March

    def setup(self):
        start = date(2020, 3, 1) - timedelta(days=self.lead)
        self.calendar = hb.Calendar(start, timedelta(hours=self.hours))

    @hb.metric
    def level(self):
        return self.slope * self.steps

    @hb.metric
    def new_level(self):
        return self.slope

    @hb.metric
    def turn(self):
        return self.calendar.today if self.steps > 1 else None
