"""Simulated time."""


class Clock:
    def __init__(self) -> None:
        self.steps = 0  # the number of the step under way, or of the last one taken
        self.time = 0.0
        self.stopping = False  # whether the run ends with this step
