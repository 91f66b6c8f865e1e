"""Carries a job to another process, even if its model lives in a script or a notebook."""

import pickle
import sys
from pathlib import Path

from hubbub.core.errors import InputError, RunError
from hubbub.distributed.code import Catalog, can_import
from hubbub.experiments.tasks import Columns, Job, Outcome, Task
from hubbub.simulation.options import assembler

_NUMBERS = (bool, int, float)


class Shipment:
    """A job, with each value of its points that is no number, so that a task stays small.

    Raises if they cannot leave this process.
    """

    def __init__(self, job: Job, points: Columns, is_remote: bool = False) -> None:
        if Delivery.is_loading:  # each worker would start workers, without end
            raise RunError(
                "Importing the model starts an experiment. Put that call under "
                '`if __name__ == "__main__":`.'
            )
        values = (each for column in points.values() for each in column)
        self._objects = {id(each): each for each in values if type(each) not in _NUMBERS}
        self.packed = _pack(job, self._objects, is_remote)

    def encode(self, task: Task) -> bytes:
        keys = {name: id(each) for name, each in task.point.items() if id(each) in self._objects}
        point = task.point | dict.fromkeys(keys)
        return pickle.dumps((task.run, task.seed, point, keys))


class Delivery:
    """A shipment at its destination."""

    job: Job
    is_loading = False  # whether this process is importing a job's modules

    def __init__(self, packed: bytes) -> None:
        files, code = pickle.loads(packed)
        for path, content in files.items():
            if _content(path) not in (content, None):
                raise RunError(f"{path} was edited while its model was being run. Undo the edit.")
        Delivery.is_loading = True
        try:
            self.job, self._objects = Catalog().unpack(code)
        finally:
            Delivery.is_loading = False
        assembler(self.job.options["engine"])  # so that no run's time includes importing the engine

    def run(self, encoded: bytes) -> Outcome:
        """Do a task, given what `Shipment.encode` made of it."""
        run, seed, point, keys = pickle.loads(encoded)
        objects = {name: self._objects[key] for name, key in keys.items()}
        return self.job.run(Task(run, seed, point | objects))


def _pack(job: Job, objects: dict[int, object], is_for_other_machines: bool) -> bytes:
    home = sys.modules.get(job.model.__module__)
    path = home.__file__ if home and can_import(home) and not is_for_other_machines else None
    try:
        code = Catalog().pack((job, objects), is_for_other_machines)
    except Exception as error:
        raise InputError(
            f"{job.model.__name__} cannot be sent to other processes ({error}). If it uses a "
            "global or a parameter such as an open file or a lock, make that in setup instead. "
            "Or stay in this process, with processes=0."
        ) from None
    files = {path: _content(path)} if path else {}
    return pickle.dumps((files, code))


def _content(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except OSError:
        return None
