"""A folder on this machine or in an S3 bucket. A failure of either is an OSError."""

import hashlib
import os
import re
import secrets
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from hubbub.core.errors import InputError, need

Address = str | os.PathLike[str]
Dump = Callable[[IO[bytes]], object]  # writes a file's content to it
_ASIDE = re.compile(r"\.[0-9a-f]{16}\.partial")
_MAY_WRITE = ContextVar("may_write", default=True)


class WriteRefusedError(InputError):
    """Raised under `refusing_writes`."""


@contextmanager
def refusing_writes() -> Iterator[None]:
    """For importing a script that would write its results again, over those being looked at."""
    token = _MAY_WRITE.set(False)
    try:
        yield
    finally:
        _MAY_WRITE.reset(token)


def may_write() -> bool:
    return _MAY_WRITE.get()


def check_may_write() -> None:
    if not may_write():
        raise WriteRefusedError(
            'Importing the model writes results. Put that code under if __name__ == "__main__":'
        )


class Folder(ABC):
    address: str  # absolute

    def __str__(self) -> str:
        return self.address

    def read(self, name: str) -> bytes:
        with self.reading(name) as file:
            return file.read()

    def move(self, source: str, target: str, dump: Dump) -> None:
        """Put a file in another's place. `dump` makes it again, where files cannot move."""
        self.write({target: dump})
        self.delete(source)

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The size of each file, by name. Empty if there is no such folder."""

    @abstractmethod
    def reading(self, name: str) -> AbstractContextManager[IO[bytes]]: ...

    @abstractmethod
    def write(self, files: dict[str, Dump]) -> None:
        """Make all of the files aside, then put each in place whole, in order."""

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def discard_leftovers(self, older_than: float = 0) -> None:
        """Delete what killed processes were making aside, if untouched for so many seconds."""


class LocalFolder(Folder):
    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().resolve()
        self.address = str(self._path)

    def sizes(self) -> dict[str, int]:
        found = {}
        for file in self._path.iterdir() if self._path.exists() else ():
            with suppress(FileNotFoundError):  # a run is writing there
                if file.is_file():
                    found[file.name] = file.stat().st_size
        return found

    def reading(self, name: str) -> IO[bytes]:
        return (self._path / name).open("rb")

    def write(self, files: dict[str, Dump]) -> None:
        check_may_write()
        self._path.mkdir(parents=True, exist_ok=True)
        aside = {name: self._path / f".{secrets.token_hex(8)}.partial" for name in files}
        try:
            for name, dump in files.items():
                with aside[name].open("x+b") as file:
                    dump(file)
                    file.flush()
                    os.fsync(file.fileno())
            for name, path in aside.items():
                path.replace(self._path / name)
        finally:
            for path in aside.values():
                path.unlink(missing_ok=True)

    def move(self, source: str, target: str, dump: Dump) -> None:
        (self._path / source).replace(self._path / target)

    def delete(self, name: str) -> None:
        (self._path / name).unlink(missing_ok=True)

    def discard_leftovers(self, older_than: float = 0) -> None:
        for path in self._path.glob(".*.partial"):
            with suppress(OSError):
                is_old = not older_than or time.time() - path.stat().st_mtime > older_than
                if is_old and _ASIDE.fullmatch(path.name):
                    path.unlink()


class S3Folder(Folder):
    """The endpoint and the credentials are whatever boto3 finds."""

    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        self._bucket, _, prefix = self.address[len("s3://") :].partition("/")
        self._prefix = prefix and f"{prefix}/"
        self._client: object = None

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return S3Folder, (self.address,)

    @contextmanager
    def _asking(self) -> Iterator[Any]:
        boto3 = need("boto3", "s3", "An s3:// address")
        errors = need("botocore.exceptions", "s3", "An s3:// address")
        transfers = need("s3transfer.exceptions", "s3", "An s3:// address")
        failures = errors.BotoCoreError, errors.ClientError, boto3.exceptions.Boto3Error
        try:
            self._client = self._client or boto3.session.Session().client("s3")
            yield self._client
        except (*failures, transfers.RetriesExceededError) as error:
            raise OSError(str(error)) from None

    def sizes(self) -> dict[str, int]:
        with self._asking() as client:
            pages = client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix, Delimiter="/"
            )
            found = [each for page in pages for each in page.get("Contents", ())]
        return {each["Key"].removeprefix(self._prefix): each["Size"] for each in found}

    @contextmanager
    def reading(self, name: str) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile() as file:
            with self._asking() as client:
                client.download_fileobj(self._bucket, self._prefix + name, file)
            file.seek(0)
            yield file

    def write(self, files: dict[str, Dump]) -> None:
        with tempfile.TemporaryDirectory() as aside, self._asking() as client:
            LocalFolder(Path(aside)).write(files)
            for name in files:
                client.upload_file(str(Path(aside, name)), self._bucket, self._prefix + name)

    def delete(self, name: str) -> None:
        with self._asking() as client:
            client.delete_object(Bucket=self._bucket, Key=self._prefix + name)

    def discard_leftovers(self, older_than: float = 0) -> None:
        """There are none in the bucket, where a file appears only once it is whole."""


def folder_at(address: Address) -> Folder:
    if not isinstance(address, (str, os.PathLike)) or not os.fspath(address):
        raise InputError(f"Expected a path or an s3:// address, not {address!r}.")
    text = os.fspath(address)
    if text.lower().startswith("s3://"):
        return S3Folder(text)
    if "://" in text or text.lower().startswith("s3:"):  # pathlib drops the second slash
        raise InputError(f"Cannot use {text}. Give a path, or a text like 's3://bucket/name'.")
    return LocalFolder(Path(text))


def file_at(address: Address) -> tuple[Folder, str]:
    parent, _, name = folder_at(address).address.replace(os.sep, "/").rpartition("/")
    return folder_at(parent or "/"), name


def file_hash(path: Address) -> str:
    with open(os.path.expanduser(path), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")
