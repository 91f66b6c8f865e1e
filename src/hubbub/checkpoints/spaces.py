"""The spaces: what makes each again, and who is where. A space says itself what those are."""

from hubbub.checkpoints.decoder import Decoder
from hubbub.checkpoints.encoder import Encoder
from hubbub.core.columns import Json
from hubbub.core.protocols import SpaceLike
from hubbub.core.reflection import attributes_of
from hubbub.core.store import ALL_IDS
from hubbub.space import interface
from hubbub.space.base import Space
from hubbub.space.protocols import Codec


def encode_space(encode: Encoder, space: SpaceLike) -> dict[str, object]:
    assert isinstance(space, Space)
    store, save = encode.engine.store, Codec(encode.writer.array, encode.each)
    everyone, rebuilt = store.everyone.between(0, ALL_IDS), interface.rebuilt_attributes(space)
    own = {name: value for name, value in attributes_of(space).items() if name not in rebuilt}
    encode.where = repr(space)
    return {
        "class": encode.name(type(space)),
        "shape": interface.saved_shape(space, save),
        "ids": save.array(interface.placed_ids(space, everyone)),
        **interface.saved_positions(space, everyone, save),
        "attributes": encode.attributes(repr(space), own),
    }


def revive_space(decode: Decoder, stored: Json) -> None:
    """A subclass's own constructor is not called: its attributes are stored instead."""
    cls = decode.named[stored["class"]]
    space = cls.__new__(cls)
    interface.rebuild(space, stored["shape"], Codec(decode.reader.array, decode.keys))
    interface.join_engine(space, decode.engine)


def decode_space(decode: Decoder, space: SpaceLike, stored: Json) -> None:
    assert isinstance(space, Space)
    load = Codec(decode.reader.array, decode.each, decode.reader.pieces)
    decode.set_attributes(space, stored["attributes"])
    interface.restore_positions(space, decode.pieces(stored["ids"]), stored, load)
