"""A declared type as data."""

from typing import Any

from hubbub.checkpoints.decoder import Decoder
from hubbub.checkpoints.encoder import Encoder
from hubbub.checkpoints.file import Tagged
from hubbub.core.agent import Agent
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Fixed, Maybe, Number, Opaque, Ref, Type


def encode_type(encode: Encoder, kind: Type) -> Tagged:
    if isinstance(kind, Choice):
        return ["enum", encode.name(kind.enum), [member.name for member in kind.members]]
    if isinstance(kind, Fixed):
        items = [encode_type(encode, item) for item in kind.items]
        return ["fixed", items, encode(kind.record), list(kind.names)]
    if isinstance(kind, Maybe):
        return ["maybe", encode_type(encode, kind.item)]
    return [str(kind) if isinstance(kind, Number) else "agent" if isinstance(kind, Ref) else "any"]


def decode_type(decode: Decoder, stored: list[Any]) -> Type:
    match stored:
        case ["enum", place, names]:
            kind = Choice(decode.named[place])
            if [member.name for member in kind.members][: len(names)] != names:
                raise Changed(f"the members of {kind} were {', '.join(names)}")
            return kind
        case ["fixed", items, record, names]:
            kinds = tuple(decode_type(decode, item) for item in items)
            return Fixed(kinds, decode(record), tuple(names))
        case ["maybe", item]:
            return Maybe(decode_type(decode, item))
    simple = {"bool": BOOL, "int": INT, "float": FLOAT, "agent": Ref(frozenset({Agent}))}
    return simple.get(stored[0], Opaque("any"))


class Changed(Exception):
    """The model's code no longer fits the checkpoint. The argument says what it was like."""
