"""Gets a model out of a script with no `__main__` guard, without letting it do its work again."""

import ast
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from hubbub.data.storage import WriteRefusedError, check_may_write, refusing_writes

_DESTROYERS = frozenset({"os.remove", "os.rmdir", "os.rename", "shutil.rmtree", "shutil.move"})


@contextmanager
def sparing(results: str) -> Iterator[None]:
    """In this block hubbub writes nothing, and nobody deletes or overwrites these results."""
    kept = [Path(results).expanduser().resolve()]

    def guard(event: str, arguments: tuple[Any, ...]) -> None:
        if kept and (event in _DESTROYERS or (event == "open" and arguments[2] & os.O_CREAT)):
            named = [it for it in arguments[:1] if isinstance(it, (str, os.PathLike))]
            for path in (Path(each).resolve() for each in named):
                if path.is_relative_to(kept[0]) or kept[0].is_relative_to(path):
                    check_may_write()

    sys.addaudithook(guard)
    words, sys.argv = sys.argv, sys.argv[:1]  # the script may read its own flags
    try:
        with refusing_writes():
            yield
    finally:
        sys.argv = words
        kept.clear()  # a hook cannot be taken back


def run_as_needed(module: ModuleType, path: Path, wanted: str) -> bool:
    """Whether all of it has run. It stops at its first write or exit once `wanted` is defined.

    It goes on after a statement that fails, which may be one that the model does not need.
    """
    statements = ast.parse(path.read_bytes(), path).body
    futures = [it for it in statements if getattr(it, "module", "") == "__future__"]
    statements = [each for each in statements if each not in futures]
    errors: list[BaseException] = []
    is_whole = True
    while statements:
        code = compile(ast.Module([*futures, *statements], []), path, "exec")
        try:
            exec(code, vars(module))
            break
        except (Exception, SystemExit) as error:
            is_whole, is_its_work = False, isinstance(error, (WriteRefusedError, SystemExit))
            if is_its_work and (not wanted or wanted in vars(module)):
                break
            errors += [error] * (not is_its_work)
            frames = traceback.walk_tb(error.__traceback__)
            line = next(line for frame, line in frames if frame.f_code is code)
            statements = [each for each in statements if each.lineno > line]
    if errors and wanted not in vars(module):
        raise errors[0]
    if errors:
        print(f"Going on, though {path.name} has raised {errors[0]!r}.", file=sys.stderr)
    return is_whole
