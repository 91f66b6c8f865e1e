"""Small cases of ordinary state in which the generated models found the engines to differ."""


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
