"""Cars, cyclists and pedestrians on roads from a scenario file, with trajectories to export.

Five times a second each participant predicts everyone's path 3 s ahead, and takes the highest speed
that keeps its own clear. If someone slower is in the way, it overtakes when the next lane is free.

Predictions can be wrong, so safety rests on a second rule: make only a move after which you could
still stop, clear of where the others would be if they braked now. Braking is then always possible,
and bodies never overlap.

Read `participant.py` first. `town.toml` is the default scenario; `--set scenario=FILE` takes yours.
"""

from .model import Traffic, Trajectory
from .tables import ScenarioError

__all__ = ["ScenarioError", "Traffic", "Trajectory"]
