"""Machine code is reused while it is right, and only then. Source is found wherever it is."""

import errno
import re
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.caching import IndexDataCacheFile

import hubbub as hb
from hubbub.compiled import cache

MODEL = """
import hubbub as hb
import rules

class Saver(hb.Agent):
    cash: int = 0

    def step(self):
        self.cash += rules.income(self.model.wage)

class Bank(hb.Model):
    wage: int = hb.param(1)

    def setup(self):
        self.add(Saver())

if __name__ == "__main__":
    import sys
    from numba.core import event

    with event.install_recorder("numba:compile") as recorder:
        bank = Bank(wage=int(sys.argv[1]), engine="compiled")
        bank.run(2)
    print(bank.agents.sum("cash"), "compiled" if recorder.buffer else "cached")
"""

INLINE = """
import hubbub as hb
class Counter(hb.Agent):
    n: int = 0
    def step(self):
        self.n += 21

model = hb.Model(engine="compiled"); counter = model.add(Counter()); _ = model.run(2)
print("total", counter.n)
"""


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    return (done.stdout + done.stderr).strip()


def test_a_later_process_compiles_only_after_an_edit(tmp_path):
    (tmp_path / "bank.py").write_text(MODEL)
    rules = tmp_path / "rules.py"
    unique = abs(hash(tmp_path)) % 10**9  # so that no earlier test run has cached this

    def run(wage):
        return python("-B", "bank.py", str(wage), cwd=tmp_path)

    rules.write_text(f"TAX = 1\ndef income(wage):\n    return (wage - TAX) % {unique}\n")
    assert run(10) == "18 compiled"
    assert run(20) == "38 cached"
    rules.write_text(rules.read_text().replace("TAX = 1", "TAX = 2"))
    assert run(10) == "16 compiled"
    rules.write_text(rules.read_text().replace("wage -", "wage +"))
    assert run(10) == "24 compiled"


SAVER = """
    RATE = 1
    STEPS = [0]

    class Saver(hb.Agent):
        bonus = 0
        cash: int = 0

        def step(self):
            self.cash += RATE + self.bonus + STEPS[0]
"""


def test_globals_and_class_attributes_that_change_are_followed(load, engine):
    module = load(SAVER)
    model = hb.Model(engine=engine)
    saver = model.add(module.Saver())
    model.run(1)
    module.RATE = 10
    model.run(1)
    module.Saver.bonus = 100
    model.run(1)
    module.STEPS[0] = 1000
    model.run(1)
    assert saver.cash == 1 + 10 + 110 + 1110


def test_what_the_models_step_swaps_is_followed_within_the_run(load, agree):
    module = load("""
        class Season(enum.Enum):
            SUMMER, WINTER = 1, 10

        NOW = Season.SUMMER

        class Farmer(hb.Agent):
            crop: float = 0.0

            def effort(self):
                return 1

            def step(self):
                self.crop += NOW.value * self.effort() * self.model.price

        class Farm(hb.Model):
            def setup(self):
                self.farmer, self.price = self.add(Farmer()), 1

            def step(self):
                global NOW
                NOW = Season.WINTER if self.steps > 1 else Season.SUMMER
                Farmer.effort = hard if self.steps > 2 else easy
                self.price = 0.5 if self.steps > 3 else 1
                self.agents.activate()

        easy = Farmer.effort

        def hard(self):
            return 100
    """)
    assert agree(module.Farm, steps=4).farmer.crop == 1 + 10 + 1000 + 500


def test_a_function_that_a_notebook_reloads_is_followed(load):
    old, new = load(SAVER), load(SAVER.replace("+= RATE", "-= RATE"))

    def cash():
        model = hb.Model(engine="compiled")
        saver = model.add(old.Saver())
        model.run(1)
        return saver.cash

    assert cash() == 1
    old.Saver.step.__code__ = new.Saver.step.__code__
    assert cash() == -1


def test_a_file_that_changed_since_its_import_is_refused(load):
    module = load(SAVER)
    with open(module.__file__, "r+") as file:
        text = file.read()
        file.seek(0)
        file.write(text.replace("+= RATE", "-= RATE"))
    model = hb.Model(engine="compiled")
    model.add(module.Saver())
    with pytest.raises(hb.CompileError, match="has changed"):
        model.run(1)


def test_source_is_found_under_python_c_and_ipython(tmp_path):
    assert python("-c", INLINE) == "total 42"
    shell = "from IPython.core.interactiveshell import InteractiveShell as S; import sys\n"
    shell += "S.instance(ipython_dir=sys.argv[1]).run_cell(sys.stdin.read(), store_history=True)"
    assert "total 42" in python("-c", shell, str(tmp_path), input=INLINE)


def test_without_source_the_error_says_where_to_put_the_code():
    scope = {}
    with pytest.raises(hb.CompileError, match="Define it in a file"):
        exec(compile(INLINE, "<typed>", "exec"), scope)


def test_an_unwritable_cache_folder_costs_only_a_warning(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HUBBUB_CACHE_DIR", str(tmp_path / "file"))
    with pytest.warns(UserWarning, match="HUBBUB_CACHE_DIR"):
        assert cache.folder.__wrapped__().is_dir()


def test_the_cache_notices_an_edit_to_any_file_that_native_code_imports(tmp_path, monkeypatch):
    monkeypatch.setenv("HUBBUB_CACHE_DIR", str(tmp_path))
    native, read = Path(cache.__file__).with_name("native"), Path.read_bytes
    text = "".join(file.read_text() for file in native.glob("*.py"))
    files = set()
    for module, name in re.findall(r"^from hubbub\.(?!compiled)(\S+) import (\w*)", text, re.M):
        path = native.parents[1].joinpath(*module.split("."))
        files.add((path / name if path.is_dir() else path).with_suffix(".py"))
    before = cache.folder.__wrapped__()
    assert files
    for file in files:
        monkeypatch.setattr(Path, "read_bytes", lambda it, f=file: read(it) + b"#" * (it == f))
        assert cache.folder.__wrapped__() != before, file


DOUBLING = """
from hubbub.compiled.native.jit import exported

@exported
def double(x: int) -> int:
    return 2 * x
"""


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_cache_file_that_is_cut_short_is_made_again(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(cache, "folder", lambda: tmp_path)

    def afresh():
        double = cache.load(DOUBLING).double
        assert double(21) == 42
        del sys.modules[double.__module__]  # as in a new process
        return "cached" if double.stats.cache_hits else "compiled"

    assert afresh() == "compiled"
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:40])
    assert [afresh(), afresh()] == ["compiled", "cached"]


def test_a_disk_with_no_room_for_machine_code_costs_only_a_warning(tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache, "folder", lambda: tmp_path)
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", fail)
    with pytest.warns(UserWarning, match="No space left"):
        assert cache.load(DOUBLING.replace("2 *", "3 *")).double(2) == 6
