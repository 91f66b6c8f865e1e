"""How far an experiment has got."""

from hubbub.data.call_log import Usage
from hubbub.simulation.bars import Pace, Status


class Progress:
    """How many runs of an experiment are done, and how long the rest will take."""

    def __init__(self, total: int, done: int) -> None:
        self._total, self._done, self._failed, self._pace = total, done, 0, Pace()
        self._usage = Usage()

    def count(self, has_failed: bool, usage: Usage = Usage()) -> None:  # noqa: B008
        self._usage = self._usage.plus(usage)
        self._done += 1
        self._failed += has_failed
        self._pace.note(self._done)

    def text(self) -> str:
        text = f"{self._done:,} of {self._total:,} runs"
        if self._failed:
            text += f", {self._failed:,} failed"
        if self._usage.calls:
            text += f", {self._usage}"
        return text + self._pace.time_left(self._done, self._total)

    def status(self) -> Status:
        return Status(self.text(), self._done, self._total)
