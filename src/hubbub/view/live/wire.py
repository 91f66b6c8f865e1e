"""A frame as bytes, with only the panels and arrays that its browser does not have yet.

The layout is the length of a JSON header, the header, and then the arrays, each at a multiple of
8 bytes. static/wire.js reads it.
"""

import json
from dataclasses import dataclass, field

import numpy as np

from hubbub.core.columns import Json
from hubbub.view.colors import Array


@dataclass
class Frame:
    panels: Json = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)  # named "panel.part"


class Encoder:
    """Remembers what one browser has been sent."""

    def __init__(self) -> None:
        self._last = Frame()

    def encode(self, frame: Frame) -> bytes:
        last, self._last = self._last, frame
        panels = {
            name: frame.panels.get(name)
            for name in {**last.panels, **frame.panels}
            if frame.panels.get(name) != last.panels.get(name)
        }
        places: dict[str, object] = dict.fromkeys(last.arrays.keys() - frame.arrays.keys())
        chunks: list[bytes | memoryview] = []
        offset = 0
        for name, array in frame.arrays.items():
            if array is last.arrays.get(name):  # a map's shapes, which are too many to compare
                continue
            data = _bytes_of(array)
            if name in last.arrays and np.array_equal(data, _bytes_of(last.arrays[name])):
                continue
            places[name] = array.dtype.name, offset, array.size
            chunks += [data.data, bytes(-len(data) % 8)]
            offset += len(data) + len(chunks[-1])
        header = json.dumps({"panels": panels, "arrays": places}, allow_nan=False).encode()
        header += b" " * (-(len(header) + 4) % 8)
        return b"".join([len(header).to_bytes(4, "little"), header, *chunks])


def _bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
