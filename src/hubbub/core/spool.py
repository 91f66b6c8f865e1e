"""An array that is too large to hold, as a column of a split model can be."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

ROWS = 2**18  # that are read at a time


class Spool:
    """Pieces of one array, at least one, kept in a temporary file."""

    def __init__(self, pieces: Iterable[NDArray[np.generic]]) -> None:
        self._file, rows = tempfile.TemporaryFile(), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for piece in pieces:
            self._file.write(np.ascontiguousarray(piece).tobytes())
            rows += len(piece)
        self.dtype, self.shape = piece.dtype, (rows, *piece.shape[1:])
        self._row_bytes = self.dtype.itemsize * int(np.prod(self.shape[1:]))
        self.nbytes = rows * self._row_bytes

    def pieces(self) -> Iterator[NDArray[np.generic]]:
        for start in range(0, self.shape[0], ROWS):
            self._file.seek(start * self._row_bytes)
            piece = np.frombuffer(self._file.read(ROWS * self._row_bytes), self.dtype)
            yield piece.reshape(-1, *self.shape[1:])


def pieces_of(array: NDArray[np.generic] | Spool) -> Iterator[NDArray[np.generic]]:
    return array.pieces() if isinstance(array, Spool) else iter([array])
