"""`hb.load`, apart from saving.py so that `import hubbub` stays quick."""

from typing import Any, TypeVar, overload

from hubbub.data.storage import Address
from hubbub.simulation.model import Model

M = TypeVar("M", bound=Model)


@overload
def load(path: Address, /, *, allow_pickle: bool = True, **changes: object) -> Any: ...


@overload
def load(path: Address, cls: type[M], /, *, allow_pickle: bool = True, **changes: object) -> M: ...


def load(
    path: Address,
    cls: type[Model] | None = None,
    /,
    *,
    allow_pickle: bool = True,
    **changes: object,
) -> Any:
    """The model that `save` wrote, or that of a results folder's checkpoint, ready to run on.

    `changes` are parameters, or options other than `record`. A new `seed` restarts all random
    streams. `setup` does not run again. The model's classes must have been imported; `cls` says
    which model is meant if it has moved. A file that is damaged, foreign or newer raises.

    Attributes that are not plain data are pickled, and loading those runs code from the file.
    With `allow_pickle=False` such a file raises instead.
    """
    from hubbub.simulation.saving import load_with_notes

    return load_with_notes(path, cls, allow_pickle, changes)[0]
