import io
import pickle
import warnings

import pytest

import hubbub as hb

SCHEDULES = ["random", "sequential", "simultaneous", "event"]
every_schedule = pytest.mark.parametrize("schedule", SCHEDULES)
no_dead_letters = pytest.mark.filterwarnings("error::UserWarning")


def model_of(schedule="sequential", **agents):
    model = hb.Model(seed=1, schedule=schedule, trace_messages=True)
    for name, agent in agents.items():
        model.add(agent, name=name)
    return model


def last(results):
    return results.metrics.drop("step", "time").row(-1, named=True)


class Puppet(hb.Agent):
    """Sends what its script says, as (delay, to, content), and notes what it hears."""

    script: list = []
    heard: list = []

    def setup(self):
        for delay, to, content in self.script:
            self.send(to, content, delay=delay)

    def receive(self, message):
        self.heard.append(message.content)

    def acts(self):
        return [each.performative for each in self.heard]


def dead_letters_allowed():
    return warnings.catch_warnings(action="ignore", category=UserWarning)


class StrictPickler(pickle.Pickler):
    def persistent_id(self, value):
        assert not isinstance(value, hb.Model | hb.Agent | hb.Message), value


FRAMEWORK = {*vars(hb.Model().add(hb.Agent(), name="plain"))}


def repickle(agent):
    """Replace an agent's own state by a pickled copy, which must drag no other agent along."""
    state = {name: value for name, value in vars(agent).items() if name not in FRAMEWORK}
    StrictPickler(file := io.BytesIO()).dump(state)
    vars(agent).update(pickle.loads(file.getvalue()))
