"""A write that fails, as when a spreadsheet holds a file open or a server is busy."""

import time
import warnings
from collections.abc import Callable

from hubbub.core.errors import StorageError

PAUSES = (0.05, 0.25, 1.0)  # seconds before each further try


class Retries:
    """For one thing that is written again and again. Waits and warns once a spell of failures."""

    def __init__(self) -> None:
        self._is_failing = False

    def periodic(self, write: Callable[[], object]) -> None:
        """What still fails is left to the next write."""
        try:
            write() if self._is_failing else self.final(write)
        except StorageError as error:
            if not self._is_failing:
                warnings.warn(f"{error} The run goes on, and will try again.", stacklevel=2)
            self._is_failing = True
        else:
            self._is_failing = False

    def final(self, write: Callable[[], object]) -> None:
        """Raises if the last try fails."""
        failure = None
        for pause in (*PAUSES, None):
            try:
                write()
                break
            except StorageError as error:
                if pause is None:
                    raise
                failure = error
                time.sleep(pause)
        self._is_failing = False
        if failure:
            warnings.warn(
                f"A write succeeded only on another try. At first: {failure}", stacklevel=2
            )
