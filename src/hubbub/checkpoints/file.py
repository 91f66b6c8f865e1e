"""A checkpoint's container: a zip file of JSON and NumPy arrays, each with a checksum."""

import base64
import io
import json
import math
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core import spool
from hubbub.core.errors import InputError
from hubbub.core.spool import Spool

FORMAT = 2
HEADER, STATE, PICKLE = "checkpoint.json", "state.json", "objects.pickle"
_SMALL = 1024  # bytes; a smaller array goes into the JSON

Tagged = list[object]  # a value or a type in JSON: a tag that says what it is, then what it holds


class ZipWriter(zipfile.ZipFile):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, "w")

    def json(self, name: str, data: object) -> None:
        self.writestr(name, json.dumps(data, separators=(",", ":")), zipfile.ZIP_DEFLATED, 1)

    def blob(self, content: bytes, ending: str, name: str = "") -> str:
        name = name or f"data/{len(self.filelist)}.{ending}"
        self.writestr(name, content)
        return name

    def array(self, array: NDArray[np.generic] | Spool) -> object:
        if isinstance(array, Spool):
            return self._spooled(array)
        # Only .npy keeps Fortran order, on which views and the rounding of sums depend.
        if array.nbytes < _SMALL and array.dtype.kind in "biuf" and not array.flags.fnc:
            return [array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()]
        name = f"data/{len(self.filelist)}.npy"
        with self.open(name, "w", force_zip64=True) as member:
            np.save(member, array, allow_pickle=False)
        return name

    def _spooled(self, spool: Spool) -> str:
        name = f"data/{len(self.filelist)}.npy"
        header = {"descr": spool.dtype.str, "fortran_order": False, "shape": spool.shape}
        with self.open(name, "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, header)
            member.writelines(piece.tobytes() for piece in spool.pieces())
        return name


class ZipReader:
    def __init__(self, file: IO[bytes], title: str) -> None:
        self.title = title
        try:
            self._zip = zipfile.ZipFile(file)
            self.header = self.json(HEADER)
            is_newer = self.header["format"] > FORMAT
        except (zipfile.BadZipFile, KeyError, ValueError, TypeError):
            raise InputError(
                f"{title} is no checkpoint, or is cut short. Give a file that model.save or "
                "--checkpoint-every wrote."
            ) from None
        if is_newer:
            raise InputError(f"A newer hubbub wrote {title}. Upgrade hubbub to read it.")
        self.has_pickle = PICKLE in self._zip.NameToInfo

    def json(self, name: str) -> Any:
        return json.loads(self._zip.read(name))

    def blob(self, name: str) -> bytes:
        return self._zip.read(name)

    def array(self, stored: Any) -> NDArray[Any]:
        if isinstance(stored, str):
            array: NDArray[np.generic] = np.load(io.BytesIO(self.blob(stored)), allow_pickle=False)
            return array if array.flags.owndata else array.copy("K")  # else it could not be resized
        dtype, shape, text = stored
        return np.frombuffer(base64.b64decode(text), dtype).reshape(shape).copy()

    def pieces(self, stored: Any) -> Iterator[NDArray[Any]]:
        """A column, `ROWS` at a time. There is at least one piece."""
        if not isinstance(stored, str):
            yield self.array(stored)
            return
        with self._zip.open(stored) as member:
            np.lib.format.read_magic(member)
            (rows, *shape), is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
            whole, width = self.array(stored) if is_fortran else None, math.prod(shape)
            for start in range(0, max(rows, 1), spool.ROWS):
                count = min(spool.ROWS, rows - start)
                if whole is None:
                    data = bytearray(member.read(count * width * dtype.itemsize))
                    yield np.frombuffer(data, dtype).reshape(count, *shape)
                else:
                    yield whole[start : start + count]
