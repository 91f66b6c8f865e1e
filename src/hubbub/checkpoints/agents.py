"""The agents: for each class, the same columns that the fingerprint covers."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from hubbub.checkpoints.decoder import Decoder
from hubbub.checkpoints.encoder import Encoder
from hubbub.checkpoints.kinds import Changed, decode_type, encode_type
from hubbub.core.agent import HIDDEN, defines
from hubbub.core.columns import Column, Json
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.core.fields import REQUIRED, Field, schema_of
from hubbub.core.identity import id_of
from hubbub.core.reflection import attributes_of
from hubbub.core.store import ALL_IDS, Ids, Members
from hubbub.core.types import INT_MAX, INT_MIN, Choice, Fixed, Maybe, Number, Ref, Type, leaves


def encode_agents(encode: Encoder) -> dict[str, object]:
    engine, store, array = encode.engine, encode.engine.store, encode.writer.array
    everyone = store.everyone.between(0, ALL_IDS)
    living = cache(partial(store.ids, everyone))
    if isinstance(everyone, list):
        _refuse_changed_classes(engine, everyone)
    groups = [
        {
            "class": encode.name(cls),
            "ids": array(store.spool(members, store.ids)),
            "streams": array(store.spool(members, store.stream_states)),
            "fields": {
                name: _encode_field(encode, cls, members, field, living)
                for name, field in schema_of(cls).fields.items()
            },
        }
        for cls, members in store.by_class(everyone).items()
    ]
    undeclared = []
    for agent in store.living_objects():
        attributes = attributes_of(agent)
        encode.owners.append(agent)
        if names := attributes.keys() - HIDDEN - schema_of(agent).fields.keys():
            own = {name: value for name, value in attributes.items() if name in names}
            undeclared.append([id_of(agent), encode.attributes(agent.name, own)])
    given: Any = engine.names.given
    return {
        "classes": list(map(encode.name, store.classes)),
        "next_id": store.next_id,
        "groups": groups,
        "undeclared": undeclared,
        "names": list(given.single.items()),
        "name_columns": [
            [first, encode(column.series.to_frame())]
            for first, column in zip(given.firsts, given.columns, strict=True)
        ],
    }


def _refuse_changed_classes(engine: Engine, everyone: Members) -> None:
    """An agent whose `__class__` was set stays in the rosters of the class that it was added as."""
    engine.hooks.notice_changes()
    present = set(map(type, everyone))
    strangers = present.difference(engine.store.classes)
    strays = [agent for agent in everyone if type(agent) in strangers] if strangers else []
    for (base, stage), roster in engine.store.rosters.items():
        wanted = {c for c in present if issubclass(c, base) and (not stage or defines(c, stage))}
        due = {id(agent): agent for agent in everyone if type(agent) in wanted}
        strays += [each for each in roster.between(0, ALL_IDS) if due.pop(id(each), None) is None]
        strays += due.values()
    if strays:
        raise InputError(
            f"The agent {strays[0].name} has changed its class, which a checkpoint cannot hold. "
            "Remove it and add one of the other class, or keep its kind in a field."
        )


def _encode_field(
    encode: Encoder, cls: type, members: Members, field: Field, living: Callable[[], Ids]
) -> dict[str, object]:
    engine, kind = encode.engine, field.type
    encode.where = f"{cls.__name__}.{field.name}"
    if spools := engine.store.spooled_parts(members, field):
        encode.each(engine.store.removed_in(members, field))
        return {"type": encode_type(encode, kind), "parts": list(map(encode.writer.array, spools))}
    if not kind.parts or isinstance(members, list):  # Python lets a field hold anything
        values = [getattr(agent, field.name) for agent in engine.store.objects(members)]
        if not (kind.parts and all(is_exactly(kind, value, engine.model) for value in values)):
            return {"values": encode.each(values)}
    column = Column(kind)
    engine.store.read(members, field, column)
    parts = column.parts()
    for leaf, ids in zip(leaves(kind), parts, strict=True):
        if isinstance(leaf, Ref):  # those removed agents are stored that something refers to
            _, places = np.unique(ids, return_index=True)
            for place in places[(ids[places] >= 0) & ~np.isin(ids[places], living())].tolist():
                encode(getattr(engine.store.objects(members[place : place + 1])[0], field.name))
    return {"type": encode_type(encode, kind), "parts": list(map(encode.writer.array, parts))}


def is_exactly(kind: Type, value: object, model: object) -> bool:
    """Whether packing and unpacking gives the very same value."""
    if isinstance(kind, Number):
        is_too_large = type(value) is int and not INT_MIN <= value <= INT_MAX
        return type(value) is kind.python and not is_too_large
    if isinstance(kind, Maybe):
        return value is None or is_exactly(kind.item, value, model)
    if isinstance(kind, Choice):
        return type(value) is kind.enum and value in kind.members
    if isinstance(kind, Ref):
        is_ours = getattr(value, "model", None) is model
        return value is None or (is_ours and isinstance(value, tuple(kind.classes)))
    assert isinstance(kind, Fixed)
    if type(value) is not (kind.record or tuple):
        return False
    items = [getattr(value, name) for name in kind.names] if kind.record else value
    pairs = zip(kind.items, items, strict=False)
    return len(items) == len(kind.items) and all(is_exactly(k, v, model) for k, v in pairs)


def revive_agents(decode: Decoder, stored: Json, with_streams: bool) -> None:
    """Make the agents, still without attributes, so that values can refer to them."""
    engine, pieces = decode.engine, decode.reader.pieces
    for place in stored["classes"]:
        engine.store.register(decode.named[place])
    for id, name in stored["names"]:
        engine.names.give(name, id)
    for first, frame in stored["name_columns"]:
        from hubbub.data.name_column import SeriesOfNames

        engine.names.give_column(SeriesOfNames(decode(frame).to_series()), first)
    groups = stored["groups"]
    columns = {stored["classes"].index(each["class"]): pieces(each["ids"]) for each in groups}
    engine.store.revive(_in_order(columns, min(stored["next_id"], ALL_IDS)), stored["next_id"])
    for group in groups if with_streams else ():
        for each in zip(decode.pieces(group["ids"]), pieces(group["streams"]), strict=True):
            engine.store.restore_streams(*each)
    decode.make_removed()


def _in_order(columns: dict[int, Iterator[Ids]], end: int) -> Iterator[tuple[Ids, Ids]]:
    """Merge the ids of all classes, piece by piece. Each comes with its class's number."""
    last, waiting = -1, {kind: np.empty(0, np.int64) for kind in columns}
    while True:
        waiting = {k: ids if len(ids) else next(columns[k], ids) for k, ids in waiting.items()}
        if not (waiting := {kind: ids for kind, ids in waiting.items() if len(ids)}):
            return
        limit = min(ids[-1] for ids in waiting.values())
        due = [ids[ids <= limit] for ids in waiting.values()]
        kinds, every = np.repeat([*waiting], [*map(len, due)]), np.concatenate(due)
        every = every[order := np.argsort(every, kind="stable")]
        if not (np.diff(every, prepend=last, append=end) > 0).all():
            raise ValueError("its ids are out of order")
        yield every, kinds[order]
        last, waiting = limit, {kind: ids[ids > limit] for kind, ids in waiting.items()}


def decode_agents(decode: Decoder, stored: Json) -> None:
    engine = decode.engine
    for group in stored["groups"]:
        cls = decode.named[group["class"]]
        for name in group["fields"].keys() - schema_of(cls).fields.keys():
            raise Changed(f"{cls.__name__} had a field {name!r}")
        for name, field in schema_of(cls).fields.items():
            if name in group["fields"]:
                _decode_field(
                    decode, cls, decode.pieces(group["ids"]), field, group["fields"][name]
                )
            elif field.default is REQUIRED:
                raise Changed(f"{cls.__name__} had no field {name!r}, which needs a default")
            else:
                for some in decode.pieces(group["ids"]):
                    engine.store.write(some, field, True, [field.initial(cls) for _ in some])
    for id, attributes in stored["undeclared"]:
        engine.store.check_attributes(decode.agent(id), attributes)
        decode.set_attributes(decode.agent(id), attributes)


def _decode_field(
    decode: Decoder, cls: type, pieces: Iterator[Members], field: Field, stored: Json
) -> None:
    store = decode.engine.store
    if "values" in stored:
        values = iter(decode.each(stored["values"]))
        for members in pieces:
            store.write(members, field, True, list(islice(values, len(members))))
        return
    kind = decode_type(decode, stored["type"])
    if list(map(_plain, leaves(kind))) != list(map(_plain, leaves(field.type))):
        raise Changed(f"{cls.__name__}.{field.name} was declared as {kind}")
    for members, *parts in zip(pieces, *map(decode.reader.pieces, stored["parts"]), strict=True):
        store.restore(members, field, parts, decode.agent)


def _plain(leaf: Type) -> object:
    return Ref if isinstance(leaf, Ref) else leaf
