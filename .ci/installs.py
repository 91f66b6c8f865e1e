"""Installs hubbub from a wheel and from a git URL, and runs a compiled model with each.

Git gives the last commit. A version of Python that is not on this machine is left out.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1].resolve()
PYTHONS = ("3.11", "3.13")
UV = [sys.executable, "-m", "uv", "--quiet", "--no-python-downloads"]
PAGE = (
    "import importlib.resources as r; "
    "assert (r.files('hubbub') / 'view/live/static/index.html').is_file()"
)


def interpreter(version: str) -> str | None:
    managed = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    for candidate in (version, *managed):
        found = subprocess.run(
            [*UV[:3], "python", "find", candidate], capture_output=True, text=True
        )
        if not found.returncode:
            return found.stdout.strip()
    return None


def fingerprint(python: str, source: str, folder: str) -> str:
    subprocess.run([*UV, "venv", "--clear", f"--python={python}", "venv"], cwd=folder, check=True)
    scripts = Path(folder, "venv/bin")
    subprocess.run([*UV, "pip", "install", f"--python={scripts}/python", source], check=True)
    subprocess.run([scripts / "python", "-c", PAGE], cwd=folder, check=True)
    words = "run epidemic --engine compiled --seed 1 --json"  # it reads bundled files
    done = subprocess.check_output([scripts / "hubbub", *words.split()], cwd=folder)
    return json.loads(done)["fingerprint"]


def main() -> int:
    found = set()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*UV, "build", "--wheel", f"--out-dir={folder}", ROOT], check=True)
        sources = {"a wheel": str(*Path(folder).glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
        for version in PYTHONS:
            if not (python := interpreter(version)):
                print(f"Python {version}: not on this machine")
                continue
            for name, source in sources.items():
                found.add(hashed := fingerprint(python, source, folder))
                print(f"Python {version}, from {name}: {hashed}", flush=True)
    return len(found) != 1


if __name__ == "__main__":
    sys.exit(main())
