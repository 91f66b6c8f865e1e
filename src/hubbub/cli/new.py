"""`hubbub new`."""

import ast
import importlib.util
import keyword
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hubbub import examples
from hubbub.cli.failures import reporting
from hubbub.cli.models import bundled, find_model_or_cluster
from hubbub.core.errors import InputError, suggest

TEST = '''\
"""Run these with pytest. As the model grows, add a test for each thing that it must get right."""

from {module} import {model}

STEPS = 5


def test_the_model_takes_steps_and_records_the_last():
    model = {model}(seed=1)
    results = model.run(STEPS)
    assert model.steps > 0
    assert results.metrics["step"][-1] == model.steps


def test_one_seed_gives_one_result():
    first, second = {model}(seed=1), {model}(seed=1)
    assert first.run(STEPS).metrics.equals(second.run(STEPS).metrics)
    assert first.fingerprint() == second.fingerprint()
'''


def new(
    name: Annotated[Path, Argument(metavar="NAME", help="The folder to make.")],
    example: Annotated[
        str, Option("--from", metavar="EXAMPLE", help="A name from `hubbub list`.")
    ] = "schelling",
) -> None:
    """Copy a bundled model into a new folder, with a test. Nothing is ever overwritten."""
    with reporting(InputError):
        source, module = _source_of(example), _module_for(name)
        files = _copy_of(source, module)
        test = TEST.format(module=module, model=find_model_or_cluster(source.stem).__name__)
        _write(name, files | {Path(f"test_{module}.py"): test.encode()})
    print(f"Made {name}, a copy of {example} for you to edit. Run it and test it with:")
    for command, path in ("hubbub run", name / (module + source.suffix)), ("pytest", name):
        for words in _spellings(path):
            print(f"  {command} {words}")


def _spellings(path: Path) -> list[str]:
    """As one word of a command: for every shell at once if possible, or else for this system's."""
    text = re.sub("^-", "./-", path.as_posix())  # Git Bash would swallow a backslash
    if re.fullmatch(r"[\w./:-]+", text):
        return [text]
    if not re.search(r'[$`%!"\\\u201c-\u201e]', text):  # PowerShell takes curly quotes for plain
        return [f'"{text}"']
    if sys.platform != "win32":
        return [shlex.quote(text)]
    in_cmd = '"{}"'.format(text.replace("%", '"^%"'))
    in_powershell = "'{}'".format(re.sub(r"['\u2018-\u201b]", r"\g<0>\g<0>", text))
    return [f"{in_cmd}  & rem in cmd", f"{in_powershell}  # in PowerShell"]


def _source_of(example: str) -> Path:
    """The file of a bundled model, or the folder of one that is a package."""
    name = example.lower().replace("_", "-")
    if name not in bundled():
        raise InputError(f"There is no bundled model {example!r}. {suggest(example, bundled())}")
    module = importlib.import_module(f"{examples.__name__}.{name.replace('-', '_')}")
    file = Path(str(module.__file__))
    return file.parent if file.name == "__init__.py" else file


def _module_for(folder: Path) -> str:
    if os.path.lexists(folder):
        raise InputError(f"{folder} exists already, and stays as it is. Choose another name.")
    module = re.sub(r"[-\s]", "_", folder.name)
    if not (module.isidentifier() and module[0].isalpha()):
        raise InputError(
            f"{folder.name!r} cannot name a Python module. Begin with a letter, and use only "
            "letters, digits, - and _, as in my-model."
        )
    is_reserved = keyword.iskeyword(module) or module in {"conftest", *sys.stdlib_module_names}
    if is_reserved or _is_installed(module):
        raise InputError(
            f"{module} means something else to Python here, so your model could not be imported "
            f"by that name. Choose another, such as my-{folder.name}."
        )
    return module


def _is_installed(module: str) -> bool:
    spec = importlib.util.find_spec(module)
    return spec is not None and spec.origin is not None  # any plain folder has a spec too


def _copy_of(source: Path, module: str) -> dict[Path, bytes]:
    """The contents of the copy, by their paths in the new folder."""
    if source.is_dir():  # a package imports its parts relatively, so it can take any name
        return _contents(source, Path(module))
    files = _contents(source, Path(f"{module}.py"))
    for data in _data_of(source):
        files |= _contents(data, Path(data.name))
    return files


def _data_of(source: Path) -> list[Path]:
    """The files and folders beside an example that a text in it names, other than examples."""
    nodes = ast.walk(ast.parse(source.read_bytes()))
    named = {str(node.value).partition("/")[0] for node in nodes if isinstance(node, ast.Constant)}
    beside = (each for each in source.parent.iterdir() if each.name in named)
    return [each for each in beside if each.suffix != ".py" and not (each / "__init__.py").exists()]


def _contents(source: Path, target: Path) -> dict[Path, bytes]:
    files = [each for each in (source, *source.rglob("*")) if each.is_file()]
    return {
        target / file.relative_to(source): file.read_bytes()
        for file in files
        if file.parent.name != "__pycache__"
    }


def _write(folder: Path, files: dict[Path, bytes]) -> None:
    """All of the files or, on failure, none."""
    try:
        folder.mkdir(parents=True)  # raises if it has appeared meanwhile
        try:
            for path, content in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    except OSError as error:
        raise InputError(f"Cannot make {folder}: {error.strerror}. Choose another place.") from None
