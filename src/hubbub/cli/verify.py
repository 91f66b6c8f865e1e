"""`hubbub verify`."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from hubbub.cli.failures import report
from hubbub.cli.models import find_model
from hubbub.cli.settings import read_settings
from hubbub.core.errors import InputError
from hubbub.data.results import Results


def verify(
    folder: Annotated[str, Argument(help="Results that --out or save wrote.")],
    model: Annotated[
        str | None, Argument(help="As for run. Default: the file that the manifest names.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Replace a parameter, such as a file's path."),
    ] = None,
    engine: Annotated[str | None, Option(metavar="E", help="Default: the manifest's.")] = None,
) -> None:
    """Run again from a manifest. Say whether the results match, and what has changed."""
    try:
        matches = _verify(folder, model, settings or [], engine)
    except Exception as error:
        report(error)
        raise typer.Exit(1) from None
    raise typer.Exit(0 if matches else 1)


def _verify(folder: str, spec: str | None, settings: list[str], engine: str | None) -> bool:
    from hubbub.experiments import verify

    saved = Results.load(folder)
    manifest = saved.manifest
    spec = spec or _spec(manifest)
    print(f"Running {spec} again: {manifest['steps']:,} steps, seed {manifest['seed']}", flush=True)
    with redirect_stdout(io.StringIO()):
        cls = find_model(spec)
        given = read_settings(cls, settings) | ({"engine": engine} if engine else {})
        model = verify.run_again(cls, manifest, given)
    again = verify.as_saved(model)
    differences = verify.differences(saved, again, model.fingerprint())
    changes = verify.changes(manifest, again.manifest)
    compared = (
        "tables, memory and fingerprint" if manifest.get("fingerprint") else "tables and memory"
    )
    print("The results differ:" if differences else f"The results match: {compared}.")
    print(*(f"  {line}\n" for line in differences), sep="", end="")
    if changes:
        print("Since they were saved:", *changes, sep="\n  ")
    elif differences:
        print(
            "No source, input or version has changed. Either the model is not reproducible (try "
            "hubbub check), or code outside it changed the run or the files."
        )
    return not differences


def _spec(manifest: dict[str, Any]) -> str:
    module, name = str(manifest.get("module")), manifest["model"]
    if module.startswith("hubbub.examples."):
        return module.split(".")[2].replace("_", "-")
    file = Path(manifest.get("sources", {}).get(module, {}).get("file", ""))
    if "." in module:  # part of a package, whose relative imports need its name
        return f"{module}:{name}"
    for path in (file, Path(file.name)):
        if path.is_file():
            return f"{path}:{name}"
    raise InputError(
        f"Cannot find the code of {name}{f', which was in {file}' * bool(file.name)}. "
        "Name it, as in: hubbub verify FOLDER model.py"
    )
