"""What would make the order of turns matter, and what to do instead."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.engine import Engine
from hubbub.core.errors import RunError
from hubbub.core.identity import id_of, is_removed
from hubbub.core.store import ALL_IDS, Ids

NEWBORN = ALL_IDS  # stands in for a newborn's id until the commit


def newborn_name(cls: type) -> str:
    return f"{cls.__name__}#new"


class SharedChange(RunError):
    """A turn changed an object in place. Only one who sees all agents can tell whose it is."""


def order_matters(deed: str, cure: str, kind: type[RunError] = RunError) -> RunError:
    return kind(f'{deed}. Under "simultaneous" the order of turns would then matter. {cure}')


def wrote_other(who: str, whose: str, name: str) -> RunError:
    return order_matters(
        f"{who} wrote {name} of {whose}",
        "Send that agent a message, or let it read what it needs and change itself.",
    )


def wrote_model(who: str, name: str) -> RunError:
    return order_matters(
        f"{who} wrote the model's {name}",
        "Keep the value in the agent's own field and add those up in the model's step or a "
        "metric, or use layer.add or log.",
    )


def changed_others(whose: str) -> RunError:
    return order_matters(
        f"Another agent changed an object of {whose} in place",
        "Send that agent a message, or change a copy of your own.",
        SharedChange,
    )


def changed_uncopied(whose: str, mutable: object) -> RunError:
    return order_matters(
        f"An agent changed a {type(mutable).__name__} of {whose}, which another agent has read "
        "and could not be given a copy of",
        "Keep what others read in an attribute of its own, apart from partials, views of dicts, "
        "built-in methods and objects with both __slots__ and __del__.",
        SharedChange,
    )


def changed_shared(what: str, mutable: object) -> RunError:
    if "random" in type(mutable).__module__:
        return order_matters(
            f"An agent drew from {what}",
            "Draw from self.random, or from self.random.numpy().",
            SharedChange,
        )
    return order_matters(
        f"An agent wrote {what}",
        "Give each agent a copy of its own, or send the change to hb.ENV and make it in the "
        "model's handler, or use log. If it is a dict that only saves work, put 'cache' or "
        "'memo' in its name.",
        SharedChange,
    )


def changed_global(name: str) -> str:
    return (
        f'A turn changed the variable {name}. Under "simultaneous" that shows at once, and is not '
        "undone after an error, so no turn may rely on it. Keep the value in an agent's field."
    )


def changed_outside(name: str) -> str:
    return (
        f'A turn changed a {name} that others can reach. Under "simultaneous" that shows at once, '
        "so no turn may rely on it. If it is the model's data, keep those in the agents' fields."
    )


def wrote_array_unseen() -> RunError:
    return order_matters(
        "An agent changed an array of the model, as np.add.at does",
        "Use a layer, as in layer.add(pos, amount), or a field of its own.",
        SharedChange,
    )


def cannot_go_on(owner: Agent) -> RunError:
    return RunError(
        f"An activation failed while {owner.name} held a generator or an iterator, which "
        "cannot be wound back, so this model cannot go on. Load a checkpoint, or keep a list "
        "and an index instead."
    )


def wrote_array(actor: Agent) -> RunError:
    return order_matters(
        f"{actor.name} changed an array that others can read",
        "Use a layer, as in layer[pos] = value or layer.add(pos, amount), or a field of its own.",
        SharedChange,
    )


def removed_other(actor: Agent, other: Agent) -> RunError:
    return order_matters(
        f"{actor.name} removed {other.name}",
        "Send it hb.EndEvent(), or a message on which it removes itself.",
    )


def moved_other(actor: Agent, other: Agent) -> RunError:
    return order_matters(
        f"{actor.name} moved {other.name}", "Send it a message on which it moves itself."
    )


def no_id_yet() -> RunError:
    return RunError(
        'Under "simultaneous" a newborn gets its id when all turns are over. '
        "Keep the agent itself, or use the id in its setup."
    )


def both_wrote(first: str, second: str, what: str, cure: str) -> RunError:
    return order_matters(f"{first} and {second} both wrote {what}", cure)


def both_wrote_memory(agents: Iterable[Agent], key: object) -> RunError:
    first, second, *_ = sorted(agents, key=id_of)
    cure = "Give each agent its own key, or use log, or send the value to hb.ENV."
    return both_wrote(first.name, second.name, f"memory[{key!r}]", cure)


def find_clash(ids: Ids, cells: Ids, is_add: NDArray[np.bool_]) -> tuple[int, int, int] | None:
    """The ids of two agents, and a cell that one set and the other wrote too.

    A cell is known by its address. The writes come in order of their agents' `ids`.
    """
    if is_add.all():
        return None
    order = np.argsort(cells, kind="stable")
    ids, cells, is_add = ids[order], cells[order], is_add[order]
    shared = np.flatnonzero((cells[1:] == cells[:-1]) & (ids[1:] != ids[:-1]))
    if not len(clashes := shared[np.isin(cells[shared], cells[~is_add])]):
        return None
    place = clashes[np.argmin(ids[clashes + 1])]
    return int(ids[place]), int(ids[place + 1]), int(cells[place])


def check_layer_writes(engine: Engine, ids: Ids, cells: Ids, is_add: NDArray[np.bool_]) -> None:
    if clash := find_clash(ids, cells, is_add):
        first, second = (engine.names.living(id).name for id in clash[:2])  # type: ignore[union-attr]
        cure = "Use layer.add(pos, amount), which accumulates, or let one agent own each cell."
        raise both_wrote(first, second, _cell_at(engine.model, clash[2]), cure)


def _cell_at(model: object, address: int) -> str:
    for name, layer in vars(model).items():
        if isinstance(layer, np.ndarray) and layer.flags.c_contiguous:
            place = (address - layer.ctypes.data) // layer.itemsize
            if 0 <= place < layer.size:
                return f"{name}{[int(at) for at in np.unravel_index(place, layer.shape)]}"
    return "one cell of a layer"


# In a partition.

SLACK = 1 + 1e-9  # against rounding, in a step that is as long as the reach


def global_query(what: str) -> RunError:
    return RunError(
        f"A turn used {what}, which needs the whole model, and this one is split into partitions. "
        "Ask the neighbours, or work it out in the model's step and keep it in an attribute."
    )


def beyond_reach(actor: Agent, here: object, deed: str, reach: float) -> RunError:
    return RunError(
        f"{actor.name}, at {here}, {deed}, beyond the model's reach of {reach:g}. "
        "Raise reach, or run it without partitions."
    )


def beyond_border(agent: Agent, name: str) -> RunError:
    where = "has been removed" if is_removed(agent) else "is beyond this partition's reach"
    return RunError(
        f"A turn used {name} of {agent.name}, which {where}. In a split model, "
        "only its id and name are known: send it a message instead."
    )
