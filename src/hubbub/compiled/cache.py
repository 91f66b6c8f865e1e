"""Where machine code is kept between processes."""

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path
from types import ModuleType

import numba
import platformdirs

from hubbub.core import random, types
from hubbub.space import continuous_index

# Native code takes constants from these, and Numba writes their values into the machine code.
BORROWED = (random, types, continuous_index)


@cache
def folder() -> Path:
    """A folder for this very version of the native code, since Numba only notices an edit to a
    function's own file and not to what it calls."""
    digest = hashlib.sha256(f"{numba.__version__} {sys.version}".encode())
    native = sorted(Path(__file__).with_name("native").glob("*.py"))
    for source in [*native, *(Path(str(module.__file__)) for module in BORROWED)]:
        digest.update(source.read_bytes())
    root = os.environ.get("HUBBUB_CACHE_DIR") or platformdirs.user_cache_dir("hubbub")
    path = Path(root).absolute() / digest.hexdigest()[:16]
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        warn_of(root, error)
        path = Path(tempfile.mkdtemp(prefix="hubbub-"))
        atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


def warn_of(root: str | Path, error: OSError) -> None:
    warnings.warn(
        f"Cannot keep machine code in {root} ({error.strerror}), so each process compiles "
        "anew. Set HUBBUB_CACHE_DIR to a folder that you can write to.",
        stacklevel=2,
    )


def load(text: str) -> ModuleType:
    """Import generated source. Its hash names the file, and so keys Numba's cache."""
    name = "hubbub_" + hashlib.sha256(text.encode()).hexdigest()[:24]
    if name not in sys.modules:
        path = folder() / f"{name}.py"
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder(), delete=False) as aside:
            aside.write(text.encode())
        os.replace(aside.name, path)  # another process may be reading it
        module = ModuleType(name)
        module.__file__ = str(path)
        exec(compile(text, path, "exec"), vars(module))
        sys.modules[name] = module
    return sys.modules[name]
