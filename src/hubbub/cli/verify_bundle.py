"""`hubbub verify` on a bundle: each folder in a process of its own, among the bundle's files."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hubbub.cli.printing import escaped, print_list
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
        print_list(
            "Left out as secret. If the model needs one, unzip the bundle and add yours:", absent
        )
        print_list("A secret is masked in these, so they will count as changed:", index.masked)
        failed = [it.results for it in index.entries if not _verify(it, unpacked, options)]
    print()
    print_list("The bundle has been altered since it was packed:", altered)
    print_list("Not verified:", failed)
    if not (altered or failed):
        print("The bundle is verified.")
    return not (altered or failed)


def _verify(entry: bundles.Entry, unpacked: Path, options: dict[str, object]) -> bool:
    print(f"\n{escaped(entry.results)}", flush=True)
    home, results, directory = unpacked.parent, unpacked / entry.results, unpacked / entry.directory
    directory.mkdir(parents=True, exist_ok=True)
    places = {os.path.normpath(name): str(unpacked / it) for name, it in entry.files.items()}
    moved = home / "moved.json"
    moved.write_text(json.dumps(places))
    imports = [*(str(unpacked / each) for each in entry.imports), os.environ.get("PYTHONPATH")]
    environment = os.environ | {relocation.VARIABLE: str(moved), "TMPDIR": str(home)}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, imports))
    names = options if (results / storage.MANIFEST).exists() else options.keys() & {"engine"}
    words = [str(results), "--allow-pickle", *(f"--{name}={options[name]}" for name in names)]
    command = [sys.executable, "-m", "hubbub", "verify", *words]
    # Through this process, so that it reaches wherever our own output goes.
    with subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.PIPE) as child:
        has_matched = False  # the status alone would pass a script that ends its process
        for line in child.stdout or ():
            has_matched |= line.startswith(b"The results match")
            text = line.decode(errors="replace").rstrip()
            print(text.replace(f"{unpacked}{os.sep}", ""), flush=True)
    return has_matched and child.returncode == 0
