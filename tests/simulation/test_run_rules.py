"""How a run starts, what a step is, who acts, and when it ends."""

import copy
import gc
import signal
import threading
import traceback
import weakref

import pytest

import hubbub as hb
from hubbub.examples.schelling import Schelling
from hubbub.examples.wolf_sheep import WolfSheep


class Act(hb.Event):
    what: str


class Worker(hb.Agent):
    """Does what its fields say, so that one compiled program serves every test."""

    turns: int = 0
    leaves_at: int = -1
    breeds_at: int = -1
    stops_at: int = -1
    fails_at: int = -1
    fails_in_setup: bool = False
    heirs: int = 0
    victim: "Worker | None" = None

    def setup(self):
        self.log(Act("setup"))
        if self.fails_in_setup:
            self.turns = 1 // self.turns
        if self.heirs:
            self.model.add(Worker(heirs=self.heirs - 1))

    def step(self):
        now = self.model.steps
        self.turns += 1
        if now == self.fails_at:
            self.turns = 1 // (now - self.fails_at)
        if now == self.breeds_at:
            self.model.add(Worker(heirs=1))
        if now == self.stops_at:
            self.model.stop()
        if now == self.leaves_at:
            self.remove()
            self.remove()
        if self.victim is not None:
            self.victim.remove()
        self.log(Act("step"))

    def rest(self):
        self.log(Act("rest"))


class Stone(hb.Agent):
    pass


class Shop(hb.Model):
    schedule = "sequential"
    seed = 1

    @hb.metric
    def staff(self):
        return len(self.agents)


class Staged(Shop):
    def step(self):
        self.agents.activate()
        self.agents.activate("rest")


def shop(engine, *workers, cls=Shop, **options):
    model = cls(engine=engine, **options)
    for fields in workers:
        model.add(Worker(**fields))
    return model


def acts(results, what):
    return results.events[Act].filter(what=what).select("step", "agent").rows()


def test_the_hooks_run_in_the_stated_order():
    calls = []

    class Noisy(hb.Agent):
        def setup(self):
            calls.append(f"setup {self.id}")

        def step(self):
            calls.append(f"step {self.id}")
            self.model.add(Noisy())

    class Stage(hb.Model):
        def setup(self):
            self.add(Noisy())
            calls.append("model setup")

        def step(self):
            calls.append(f"model step {self.steps} at {self.time}")
            super().step()
            calls.append("activated")

        @hb.metric
        def watch(self):
            calls.append(f"record {self.steps}")

        def step_finished(self):
            calls.append("step finished")

        def run_finished(self):
            calls.append("run finished")

    model = Stage(seed=1)
    assert calls == []
    model.run(0)
    assert calls == ["model setup", "setup 0", "record 0", "run finished"]
    calls.clear()
    model.run(1)
    assert calls == [
        *("model step 1 at 1.0", "step 0", "activated", "setup 1"),
        *("record 1", "step finished", "run finished"),
    ]


def test_run_zero_only_sets_up_and_does_so_once(engine):
    model = shop(engine, {}, {})
    model.run(0)
    results = model.run(0)
    assert results.metrics.rows() == [(0, 0.0, 2)]
    assert (acts(results, "setup"), acts(results, "step")) == ([(0, 0), (0, 1)], [])


@pytest.mark.parametrize("every", [0, 1, 3])
def test_two_runs_equal_one_long_run(engine, every):
    options = {"seed": 3, "engine": engine, "record_every": every, "record": ["Animal.energy"]}
    parts, whole = WolfSheep(**options), WolfSheep(**options)
    parts.run(10)
    first, second = parts.run(10), whole.run(20)
    assert first.metrics.equals(second.metrics)
    assert first.agents.equals(second.agents)
    assert parts.fingerprint() == whole.fingerprint()


def test_until_ends_the_run_at_the_first_step_where_it_holds(engine):
    model = shop(engine, {})
    model.run(until=lambda model: model.agents.sum("turns") >= 4)
    assert model.steps == 4
    model.run(2, until=lambda model: False)
    assert model.steps == 6
    model.run(5, until=lambda model: True)
    assert model.steps == 6


@pytest.mark.parametrize("every", [0, 1, 5])
def test_stop_lets_the_step_finish_and_be_recorded(engine, every):
    model = shop(engine, {"stops_at": 3}, {}, record_every=every)
    assert model.run(100).metrics["step"][-1] == 3
    assert model.agents.column("turns").tolist() == [3, 3]
    model.run(2)
    assert model.steps == 5


def test_stop_works_from_another_thread():
    class Endless(hb.Model):
        def step(self):
            if self.steps == 3:
                thread = threading.Thread(target=self.stop)
                thread.start()
                thread.join()

    assert Endless().run().metrics["step"][-1] == 3


def test_a_model_runs_outside_the_main_thread(engine):
    model = shop(engine, {})
    thread = threading.Thread(target=model.run, args=(3,))
    thread.start()
    thread.join()
    assert model.agents.sum("turns") == 3


@pytest.mark.parametrize("every", [0, 1])
def test_a_run_ends_when_the_last_agent_is_gone(engine, every):
    model = shop(engine, {"leaves_at": 2}, {"leaves_at": 4}, record_every=every)
    assert model.run(100).metrics.row(-1) == (4, 4.0, 0)


def test_a_model_that_never_had_agents_takes_its_steps(engine):
    assert Shop(engine=engine).run(3).metrics["step"].to_list() == [0, 1, 2, 3]


def test_an_open_ended_run_ends_when_nobody_has_anything_to_do(engine):
    model = shop(engine, {"leaves_at": 2})
    model.add(Stone())
    model.run()
    assert (model.steps, len(model.agents)) == (2, 1)


@pytest.mark.parametrize("arguments", [{"steps": -1}, {"steps": 2.5}, {"until": True}])
def test_run_refuses_bad_arguments(arguments):
    with pytest.raises(hb.HubbubError, match=f"{next(iter(arguments))} must be"):
        Shop().run(**arguments)


def test_a_hook_cannot_start_another_run():
    class Nested(hb.Model):
        def step(self):
            self.run(1)

    with pytest.raises(hb.HubbubError, match="already running"):
        Nested().run(1)


def test_activate_outside_a_run_points_to_run(engine):
    model = shop(engine, {})
    model.run(1)
    with pytest.raises(hb.HubbubError, match=r"run\(1\)"):
        model.agents.activate()


def test_the_sequential_schedule_goes_by_id(engine):
    assert acts(shop(engine, {}, {}, {}).run(2), "step") == [
        (step, id) for step in (1, 2) for id in range(3)
    ]


def test_the_random_schedule_reshuffles_at_each_activation(engine):
    results = shop(engine, *[{}] * 20, cls=Staged, schedule="random").run(2)
    ids = results.events[Act]["agent"].to_list()[20:]
    orders = {tuple(ids[start : start + 20]) for start in range(0, 80, 20)}
    assert len(orders) == 4
    assert all(sorted(order) == list(range(20)) for order in orders)


def test_a_stage_calls_just_that_method_on_those_who_have_it(engine):
    model = shop(engine, {}, {}, cls=Staged)
    model.add(Stone())
    log = model.run(1).events[Act].filter(step=1)
    assert log.select("what", "agent").rows() == [
        ("step", 0),
        ("step", 1),
        ("rest", 0),
        ("rest", 1),
    ]


class Picky(Shop):
    def step(self):
        self.agents.where(lambda agent: agent.id % 2).activate()
        self.agents.of(Worker).sample(2).activate("rest")
        self.add_many(Worker, 2).activate()


def test_activating_a_subset_gives_turns_to_its_members_only():
    slow, fast = (
        shop(engine, *[{}] * 4, cls=Picky, schedule="random").run(2)
        for engine in ("python", "compiled")
    )
    assert sorted(acts(slow, "step")) == [(1, 1), (1, 3), (2, 1), (2, 3), (2, 5)]
    assert [step for step, _ in acts(slow, "rest")] == [1, 1, 2, 2]
    assert slow.events[Act].equals(fast.events[Act])


def test_a_stage_may_belong_to_agents_yet_to_be_born(engine):
    model = Staged(engine=engine)
    model.add(Stone())
    model.run(1)
    model.add(Worker())
    assert acts(model.run(1), "rest") == [(2, 1)]


@pytest.mark.parametrize(
    ("stage", "message"), [("resst", "Did you mean 'rest'"), (Worker, "name of a method")]
)
def test_a_stage_that_nobody_has_is_refused(stage, message):
    class Careless(Shop):
        def step(self):
            self.agents.activate(stage)

    with pytest.raises(hb.HubbubError, match=message):
        shop("python", {}, cls=Careless).run(1)


def test_a_newborn_is_set_up_in_its_step_and_first_acts_in_the_next(engine):
    results = shop(engine, {"breeds_at": 1}, cls=Staged).run(2)
    assert acts(results, "setup") == [(0, 0), (1, 1), (1, 2)]
    assert acts(results, "step") == acts(results, "rest") == [(1, 0), (2, 0), (2, 1), (2, 2)]
    assert results.metrics["staff"].to_list() == [1, 3, 3]


def test_agents_added_in_setup_are_set_up_before_step_zero_is_recorded(engine):
    results = shop(engine, {"heirs": 3}).run(0)
    assert acts(results, "setup") == [(0, id) for id in range(4)]
    assert results.metrics["staff"].to_list() == [4]


def test_an_agent_added_between_runs_is_set_up_and_acts_in_the_next_step(engine):
    model = shop(engine, {})
    model.run(1)
    model.add(Worker())
    results = model.run(1)
    assert acts(results, "setup") == [(0, 0), (1, 1)]
    assert acts(results, "step") == [(1, 0), (2, 0), (2, 1)]


@pytest.mark.parametrize("schedule", ["sequential", "random"])
def test_ten_agents_that_remove_themselves_each_finish_one_turn(engine, schedule):
    model = shop(engine, *[{"leaves_at": 1}] * 10, cls=Staged, schedule=schedule)
    results = model.run(5)
    assert sorted(acts(results, "step")) == [(1, id) for id in range(10)]
    assert (acts(results, "rest"), len(model.agents)) == ([], 0)


def test_a_removed_agent_does_not_act_whoever_still_holds_it(engine):
    model = shop(engine, {}, {}, {})
    held, snapshot = list(model.agents), model.agents.of(Worker)
    held[0].victim = held[1]
    assert acts(model.run(2), "step") == [(1, 0), (1, 2), (2, 0), (2, 2)]
    assert [agent.removed for agent in held] == [False, True, False]
    assert list(snapshot) == [held[0], held[2]]


def test_ids_are_never_reused(engine):
    model = shop(engine, {}, {"leaves_at": 1})
    model.run(3)
    newcomer = model.add(Worker())
    assert (newcomer.id, newcomer.name, newcomer.model) == (2, "Worker#2", model)


def test_removing_twice_is_harmless(engine):
    model = shop(engine, {})
    ann = model.add(Worker(), name="ann")
    for target in ("ann", "ann", ann):
        model.remove(target)
    assert (len(model.agents), ann.removed) == (1, True)
    with pytest.raises(KeyError, match="Did you mean 'ann'"):
        model.remove("anne")


def test_adding_and_removing_refuse_what_cannot_work(engine):
    model, other = Shop(engine=engine), Shop(engine=engine)
    ann = model.add(Worker(), name="ann")
    mistakes = {
        "added before": lambda: other.add(ann),
        "Call the class": lambda: model.add(Worker),
        "already is an agent named": lambda: model.add(Worker(), name="ann"),
        "reserved": lambda: model.add(Worker(), name="all"),
        "not an agent of this model": lambda: other.remove(ann),
        "whole number": lambda: model.add_many(Worker, -1),
        "at most": lambda: model.add_many(Worker, 10**12),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(hb.HubbubError, match=message):
            mistake()
    assert (len(model.agents), len(other.agents)) == (1, 0)


def test_an_agent_that_was_not_added_says_so():
    agent = Worker()
    assert (agent.pos, agent.removed) == (None, False)
    for use in (agent.remove, lambda: agent.random, lambda: agent.log(Act("x"))):
        with pytest.raises(hb.HubbubError, match=r"model\.add"):
            use()


@pytest.mark.parametrize("every", [0, 1])
def test_an_error_names_the_users_line_the_agent_and_the_step(engine, every):
    model = shop(engine, {}, record_every=every)
    model.add(Worker(fails_at=3), name="bob")
    with pytest.raises(ZeroDivisionError) as caught:
        model.run(10)
    frame = traceback.extract_tb(caught.tb)[-1]
    assert (frame.filename, frame.line) == (__file__, "self.turns = 1 // (now - self.fails_at)")
    assert caught.value.__notes__ == ["Raised in step of agent bob, at step 3."]
    results = model.results_so_far()
    assert results.metrics["step"].to_list() == ([0, 1, 2] if every else [0])
    assert results.manifest["unfinished_steps"] == [3]


def test_a_run_goes_on_after_an_error_in_an_agents_setup(engine):
    model = shop(engine, {}, {"fails_in_setup": True}, {})
    with pytest.raises(ZeroDivisionError) as caught:
        model.run(1)
    assert caught.value.__notes__ == ["Raised in setup of agent Worker#1, at step 0."]
    assert acts(model.run(1), "setup") == [(0, 0), (0, 1), (0, 2)]


def test_a_model_whose_setup_failed_does_not_run_half_built():
    model = Schelling(size=2, residents=5)
    with pytest.raises(hb.HubbubError, match="do not fit"):
        model.run(1)
    with pytest.raises(hb.HubbubError, match="setup failed"):
        model.run(1)


class Interrupted(Shop):
    presses: int = hb.param(1)

    def step(self):
        for _ in range(self.presses * (self.steps == 3)):
            signal.raise_signal(signal.SIGINT)
        self.agents.activate()


@pytest.fixture
def keyboard(monkeypatch):
    """Ctrl-C as in a terminal, and a grace that a busy machine cannot outlast."""
    monkeypatch.setattr("hubbub.simulation.interrupts.GRACE_SECONDS", 600)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_finishes_the_step_and_the_run_can_go_on(engine, keyboard):
    options = {"cls": Interrupted, "schedule": "random", "record_every": 5}
    model, calm = shop(engine, {}, {}, **options), shop(engine, {}, {}, presses=0, **options)
    with pytest.raises(KeyboardInterrupt):
        model.run(10)
    assert model.results_so_far().metrics["step"].to_list() == [0, 3]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert model.run(7).events[Act].equals(calm.run(10).events[Act])


def test_a_second_ctrl_c_raises_at_once(keyboard):
    model = shop("python", {}, cls=Interrupted, presses=2)
    with pytest.raises(KeyboardInterrupt):
        model.run(10)
    assert model.agents.sum("turns") == 2
    assert model.results_so_far().manifest["unfinished_steps"] == [3]


def test_a_third_ctrl_c_does_not_break_into_the_tidying_up(keyboard):
    class Tidy(hb.Model):
        is_tidy: bool = False

        def step(self):
            try:
                for _ in range(2):
                    signal.raise_signal(signal.SIGINT)
            finally:
                signal.raise_signal(signal.SIGINT)
                self.is_tidy = True

    model = Tidy()
    with pytest.raises(KeyboardInterrupt):
        model.run(10)
    assert model.is_tidy
    assert model.results_so_far().manifest["unfinished_steps"] == [1]


def test_a_programs_own_handler_of_ctrl_c_is_left_alone(keyboard):
    heard = []
    signal.signal(signal.SIGINT, lambda *details: heard.append(True))
    assert shop("python", {}, cls=Interrupted).run(5).metrics.height == 6
    assert heard == [True]


def test_a_deleted_model_is_collected_even_if_its_results_are_kept(engine):
    model = WolfSheep(seed=1, engine=engine, record=["Animal.energy"])
    results = model.run(3)
    watched = [weakref.ref(each) for each in (model, model.grid, model.agents.pick())]
    del model
    gc.collect()
    assert [each() for each in watched] == [None] * 3
    assert results.metrics.height == 4


def test_a_deep_copy_of_a_large_grid_runs_on_as_the_original_does(engine):
    model = Schelling(seed=1, engine=engine, size=100, residents=8000)
    model.run(1)
    before, twin = model.fingerprint(), copy.deepcopy(model)
    results = twin.run(2)
    assert model.fingerprint() == before
    assert model.run(2).metrics.equals(results.metrics)
    assert model.fingerprint() == twin.fingerprint()


def test_a_model_may_pass_unknown_attributes_on(engine):
    class Facade(hb.Model):
        def setup(self):
            self.grid = hb.Grid(3, 4)

        def __getattr__(self, name):
            return getattr(vars(self)["grid"], name)

    model = Facade(engine=engine)
    model.run(1)
    assert model.height == 4
