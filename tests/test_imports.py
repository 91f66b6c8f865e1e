"""Heavy libraries load only when they are needed."""

import subprocess
import sys

HEAVY = {"llvmlite", "polars", "rich", "typer", "scipy", "SALib", "optuna", "cloudpickle"}
HEAVY |= {"matplotlib", "PIL", "openai", "sqlite3", "asyncio"}


def heavy_modules_after(code):
    script = f"{code}\nimport sys\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return HEAVY & set(done.stdout.split())


def test_importing_hubbub_loads_no_heavy_library():
    assert heavy_modules_after("import hubbub") == set()


def test_a_python_run_loads_polars_only_for_a_table():
    run = "from hubbub.examples.schelling import Schelling\nresults = Schelling(seed=1).run(1)"
    assert heavy_modules_after(run) == set()
    assert heavy_modules_after(f"{run}\nresults.metrics") == {"polars"}


def test_the_command_line_does_not_load_the_compiler():
    assert "llvmlite" not in heavy_modules_after("import hubbub.cli.app")
