"""What the drivers of both engines keep track of: the code that their workers have, and how often
the model has had to be gathered."""

import warnings

from hubbub.core.engine import Engine
from hubbub.core.errors import InputError, RunError
from hubbub.core.schedule import Stage
from hubbub.distributed.code import Catalog
from hubbub.distributed.links import Transport, checked_interval, transport_for
from hubbub.distributed.partitions import constants
from hubbub.distributed.partitions.mirror import survey_of

_GATHERS_BEFORE_WARNING = 3
_MOST_WHOLE = 100  # activations in the driver, before the partitions get another try


class Session:
    def __init__(self, engine: Engine, address: str | None, checkpoint_every: object) -> None:
        self._engine, self._address = engine, address
        self.every = checked_interval(checkpoint_every)
        self._transport: Transport | None = None
        self._code: dict[constants.Key, object] = {}
        self._origins: dict[constants.Key, object] = {}
        self._gathers = 0  # how often this run has needed the model whole
        self._stay_whole = 0  # for how many more activations

    def begin_run(self) -> None:
        self._gathers = self._stay_whole = 0

    def transport(self, is_new: bool = False) -> Transport:
        if is_new or not self._transport:
            self._transport = transport_for(self._address)
        return self._transport

    def pack_code(self, catalog: Catalog, engine: str) -> bytes:
        """What a worker begins with: the model's class, its options and the agents' classes."""
        model, classes = self._engine.model, self._engine.store.classes
        options = {name: getattr(model, name) for name in ("seed", "schedule", "threads")}
        options |= {"engine": engine, "partitions": 1, "record": ()}
        try:
            code = catalog.pack((type(model), options, classes), self.transport().is_remote)
        except Exception as error:
            raise InputError(
                f"{type(model).__name__} cannot be sent to other processes ({error}). If it uses "
                "a global such as an open file or a lock, do without that."
            ) from None
        self._code = constants.code(survey_of(self._engine))
        self._origins = constants.origins(self._code)
        return code

    def forget_code(self) -> None:
        self._code = {}

    def obstacle(self, stage: Stage) -> str:
        """Why the workers cannot take an activation, if they cannot."""
        if not isinstance(stage, str):
            return "activate was given a function, and not the name of a method"
        return self.replaced()

    def replaced(self) -> str:
        if self._code:
            now = constants.code(survey_of(self._engine))
            origins = constants.origins(now)
            for key, value in self._code.items():
                if now.get(key) is not value or origins[key] != self._origins[key]:
                    return f"{key[2]} has been replaced"
            self._code, self._origins = now, origins
        return ""

    def stays_whole(self) -> bool:
        """For one more activation."""
        was, self._stay_whole = self._stay_whole, max(self._stay_whole - 1, 0)
        return bool(was)

    def back_off(self, why: str) -> None:
        """After an activation that the partitions could not take, as each attempt wastes turns."""
        self._stay_whole = min(self._gathers, _MOST_WHOLE)
        self.count_gather(why)

    def count_gather(self, why: str) -> None:
        self._gathers += bool(why)
        if why and self._gathers == _GATHERS_BEFORE_WARNING:
            warnings.warn(
                f"The partitions keep being gathered in one process, because {why}. That is slow. "
                "In the model's hooks, keep to activate, len, column, set and the aggregates.",
                stacklevel=3,
            )


def broken() -> RunError:
    return RunError(
        "This model's partitions ended in the middle of a step, with its agents. "
        "results_so_far() has the rows; to go on, make a new model or load a checkpoint."
    )
