"""`@hb.python`."""

import cloudpickle
import pytest

import hubbub as hb

MODEL = """
import networkx as nx


class Seen(hb.Event):
    place: int


@hb.python
def degree(graph, node) -> int:
    return np.int64(graph.degree[node])


class Walker(hb.Agent):
    place: int = 0
    total: float = 0.0

    @hb.python
    def marked(self) -> {result}:
        {body}

    def step(self):
        self.total += degree(self.model.roads, self.place)
        self.got = self.marked()


class Town(hb.Model):
    def setup(self):
        self.roads, self.count = nx.cycle_graph(7), 0
        self.add_many(Walker, 5)
"""


@pytest.mark.parametrize(
    ("result", "body"),
    [
        ("int", "return self.random.choice(sorted(self.model.roads[self.place]))"),
        ("float", "return self.id"),
        ("tuple[int, float]", "return self.place, 1"),
        ("'Walker | None'", "return self.model.agents.pick() if self.id else None"),
        ("list", "return nx.shortest_path(self.model.roads, 0, self.id)"),
        ("None", "self.place = (self.place + self.id) % 7; self.extra = [self.total]"),
        ("None", "self.model.count += 1; self.log(Seen(place=self.place))"),
        ("None", "self.model.add(Walker()); self.remove()"),
    ],
)
def test_a_marked_method_runs_as_python_within_a_turn(load, agree, result, body):
    model = agree(load(MODEL.format(result=result, body=body)).Town)
    text = hb.explain(model)
    assert "Walker.step" in text.partition("Python:")[0]
    assert "Walker.marked\n    It is marked with @hb.python." in text


def test_the_result_has_to_fit_its_annotation(load, engine):
    module = load(MODEL.format(result="int", body="return 'seven'"))
    with pytest.raises(hb.InputError, match="annotated to return int, but returned 'seven'"):
        module.Town(engine=engine).run(1)


def test_in_a_simultaneous_turn_it_can_read_and_not_act(load, agree):
    reads = load(MODEL.format(result="int", body="return self.random.randrange(9)"))
    agree(reads.Town, schedule="simultaneous")
    acts = load(MODEL.format(result="None", body="self.remove()"))
    with pytest.raises(hb.HubbubError, match="Let it return what it has found"):
        acts.Town(engine="compiled", schedule="simultaneous").run(1)


def test_the_refusal_of_a_library_names_it(load):
    source = MODEL.format(result="int", body="return nx.diameter(self.model.roads)")
    with pytest.raises(hb.CompileError, match=r"cannot call diameter.*@hb\.python"):
        load(source.replace("    @hb.python\n", "")).Town(engine="compiled").run(1)


def test_it_can_be_sent_to_another_process():
    @hb.python
    def half(n) -> float:
        return n // 2

    assert [half(5), repr(cloudpickle.loads(cloudpickle.dumps(half))(5))] == [2, "2.0"]


def test_it_goes_only_on_functions():
    with pytest.raises(hb.HubbubError, match="goes on a function or a method"):
        hb.python(hb.Agent)
