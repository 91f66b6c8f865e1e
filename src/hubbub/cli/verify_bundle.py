"""`hubbub verify` on a bundle: each folder in a process of its own, among the bundle's files."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hubbub.cli.printing import escaped
from hubbub.data import relocation
from hubbub.experiments import bundles, storage


def verify_bundle(bundle: str, options: dict[str, object]) -> bool:
    """`options` are the command's flags."""
    with tempfile.TemporaryDirectory(prefix="hubbub-bundle-") as temporary:
        home = Path(temporary).resolve()
        (unpacked := home / "bundle").mkdir()
        index = bundles.unpack(bundle, unpacked)
        print(
            f"This runs the code in {bundle}, which can do all that you can. It is unpacked in a "
            "temporary folder, which is then deleted."
        )
        altered = bundles.altered(index, unpacked)
        if not altered:
            print(f"All its {len(index.sha256):,} files are as they were packed.")
        absent = [name for name in index.left_out if not (unpacked / name).exists()]
        _show("Left out as secret. If the model needs one, unzip the bundle and add yours:", absent)
        _show("A secret is masked in these, so they will count as changed:", index.masked)
        failed = [it.results for it in index.entries if not _verify(it, unpacked, options)]
    print()
    _show("The bundle has been altered since it was packed:", altered)
    _show("Not verified:", failed)
    if not (altered or failed):
        print("The bundle is verified.")
    return not (altered or failed)


def _show(title: str, names: list[str]) -> None:
    if names:
        print(title, *map(escaped, names), sep="\n  ")


def _verify(entry: bundles.Entry, unpacked: Path, options: dict[str, object]) -> bool:
    print(f"\n{escaped(entry.results)}", flush=True)
    home, results, directory = unpacked.parent, unpacked / entry.results, unpacked / entry.directory
    directory.mkdir(parents=True, exist_ok=True)
    moved = home / "moved.json"
    moved.write_text(json.dumps({name: str(unpacked / it) for name, it in entry.files.items()}))
    imports = [*(str(unpacked / each) for each in entry.imports), os.environ.get("PYTHONPATH")]
    environment = os.environ | {relocation.VARIABLE: str(moved), "TMPDIR": str(home)}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, imports))
    names = options if (results / storage.MANIFEST).exists() else options.keys() & {"engine"}
    words = [str(results), "--allow-pickle", *(f"--{name}={options[name]}" for name in names)]
    command = [sys.executable, "-m", "hubbub", "verify", *words]
    # Through this process, so that it reaches wherever our own output goes.
    with subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.PIPE) as child:
        for line in child.stdout or ():
            text = line.decode(errors="replace").rstrip()
            print(text.replace(f"{unpacked}{os.sep}", ""), flush=True)
    return child.returncode == 0
