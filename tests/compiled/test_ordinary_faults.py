"""Small cases of ordinary state in which the generated models found the engines to differ."""

import pytest

import hubbub as hb


def test_a_simultaneous_turn_with_objects_can_outgrow_the_engines_own_arrays(load, agree):
    module = load("""
        class Seed(hb.Agent):
            def step(self):
                self.notes = [self.id]
                if self.id == 0:
                    self.model.add_many(Seed, 3000)

        class World(hb.Model):
            def setup(self):
                self.add(Seed())
    """)
    agree(module.World, 1, schedule="simultaneous")


TOLLS = """
def double(n):
    return 2 * n

class Policy:
    def __init__(self, toll):
        self.toll = toll

    def fee(self, n):
        return self.toll + n

class Driver(hb.Agent):
    paid: int = 0

    def step(self):
        self.paid += self.model.policies[self.id].fee(5)

class World(hb.Model):
    def setup(self):
        self.policies = [Policy(1), Policy(2), Policy(3)]
        self.add_many(Driver, 3)
        self.add(Clerk())

class Clerk(hb.Agent):
    def step(self):
        self.policies = policies = self.model.policies
        if self.model.steps == 3:
            {line}
"""


@pytest.mark.parametrize("replacement", ["double", "policies[2].fee"])
def test_an_attribute_of_a_helper_object_hides_its_method(load, agree, replacement):
    agree(load(TOLLS.format(line=f"policies[0].fee = {replacement}")).World)


def test_a_method_that_is_hidden_from_outside_the_model_is_refused(load):
    model = load(TOLLS.format(line="pass")).World(engine="compiled")
    model.run(2)
    model.policies[1].fee = abs
    with pytest.raises(hb.HubbubError, match="hides its method fee"):
        model.run(1)


@pytest.mark.parametrize("hider", ["self.fee = double", "setattr(self, ['fee'][0], double)"])
def test_a_hidden_method_that_is_passed_on_is_the_attribute(load, agree, hider):
    source = TOLLS.format(line="policies[0].hide()").replace(".fee(5)", ".total()")
    more = f"""
    def hide(self):
        {hider}

    def total(self):
        return sum(map(self.fee, [1, 5]))

class Driver"""
    agree(load(source.replace("\nclass Driver", more)).World)


def test_an_attribute_that_only_the_class_sets_is_recorded(load, agree):
    module = load("""
        class Grazer(hb.Agent):
            diet = "grass"

        class Hunter(Grazer):
            diet = "meat"

        class World(hb.Model):
            def setup(self):
                self.add(Grazer())
                self.add(Hunter())
    """)
    rows = agree(module.World, 1, record=["Grazer.diet"]).results_so_far().agents
    assert rows.filter(step=1)["diet"].to_list() == ["grass", "meat"]


def test_an_error_from_a_partition_keeps_its_wording(load):
    module = load("""
        class Broke(Exception):
            def __init__(self, missing):
                super().__init__(f"{missing} short")

        class Payer(hb.Agent):
            def step(self):
                raise Broke(2)

        class World(hb.Model):
            def setup(self):
                self.add_many(Payer, 2)
    """)
    with pytest.raises(module.Broke) as caught:
        module.World(schedule="simultaneous", partitions=2).run(1)
    assert str(caught.value) == "2 short"


@pytest.mark.parametrize(
    "failing",
    [
        "self.random.randint(self.n, 0)",
        "self.random.randrange(0, -self.n, 2)",
        "[self.n].index(9)",
        "self.model.agents.where(lambda each: each.n > 9).max('n')",
    ],
)
def test_a_handler_catches_the_error_of_the_python_engine(load, agree, failing):
    module = load(f"""
        class Careful(hb.Agent):
            n: int = 2

            def step(self):
                try:
                    self.n = {failing}
                except ValueError as error:
                    self.caught = repr(error)

        class World(hb.Model):
            def setup(self):
                self.add(Careful())
    """)
    assert agree(module.World, 1).agents.pick().caught
