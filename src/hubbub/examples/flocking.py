"""Reynolds' boids: birds that only heed their neighbours form flocks."""

import math

import hubbub as hb

COHESION, SEPARATION, ALIGNMENT = 0.03, 0.015, 0.05


class Bird(hb.Agent["Flocking"]):
    vx: float = 0.0
    vy: float = 0.0

    def setup(self) -> None:
        self.head(self.random.uniform(-1, 1), self.random.uniform(-1, 1))

    def step(self) -> None:
        sky, here = self.model.sky, self.pos
        flock = sky.neighbors(self, radius=self.model.vision)
        if flock:
            steer_x = steer_y = 0.0
            for other in flock:
                dx, dy = sky.offset(here, other.pos)
                pull = COHESION - SEPARATION if dx * dx + dy * dy < 1 else COHESION
                steer_x += pull * dx + ALIGNMENT * other.vx
                steer_y += pull * dy + ALIGNMENT * other.vy
            self.head(self.vx + steer_x / len(flock), self.vy + steer_y / len(flock))
        sky.move(self, (here[0] + self.vx, here[1] + self.vy))

    def head(self, x: float, y: float) -> None:
        length = math.sqrt(x * x + y * y)
        self.vx, self.vy = x / length, y / length


class Flocking(hb.Model):
    default_steps = 100

    size: float = hb.param(100.0, low=1, high=100_000, doc="Length of each side of the torus")
    birds: int = hb.param(200, low=0, high=10_000_000, doc="Number of birds")
    vision: float = hb.param(5.0, low=0, high=100, doc="How far a bird sees")

    @property
    def reach(self) -> float:
        """How far a bird sees or flies in a step, which partitions need to know."""
        return max(self.vision, 1.0)

    def setup(self) -> None:
        self.sky = hb.Continuous(self.size, self.size, torus=True)
        self.sky.scatter(self.add_many(Bird, self.birds))

    @hb.metric
    def polarization(self) -> float:
        return math.hypot(self.agents.mean("vx"), self.agents.mean("vy"))
