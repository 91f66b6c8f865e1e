"""What is left over from Mesa in a ported model is explained."""

import pytest

import hubbub as hb


class Wolf(hb.Agent):
    energy: int = 1


class Sheep(hb.Agent):
    def __init__(self, model):
        super().__init__(model)
        self.wool = 1


class Goat(hb.Agent):
    def __init__(self, model):
        super().__init__(7, model)


class Breeder(hb.Agent):
    def step(self):
        self.model.add(self.model.breed(self.model))


@pytest.mark.parametrize(
    ("cls", "words"),
    [
        (Wolf, r"Wolf was given .* by name \(energy\).*Mesa.*model\.add\(Wolf\(\)\)"),
        (Sheep, r"Sheep\.__init__ gave super.*Mesa.*as in super\(\)\.__init__\(\)"),
        (Goat, r"Goat\.__init__ gave super.*Mesa.*as in super\(\)\.__init__\(\)"),
    ],
)
def test_passing_the_model_to_an_agent_is_explained(engine, cls, words):
    model = type("Farm", (hb.Model,), {"breed": cls})(engine=engine)
    with pytest.raises(TypeError, match=words):
        cls(model)
    model.add(Breeder())
    with pytest.raises(TypeError, match=words):
        model.run(1)
    assert len(model.agents) == 1


def test_passing_the_model_by_name_is_explained():
    with pytest.raises(ValueError, match=r"gets its model from model\.add"):
        Wolf(model=hb.Model())
