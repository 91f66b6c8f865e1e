"""Machine code is reused while it is right, and only then. Source is found wherever it is."""

import ctypes
import errno
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hubbub as hb
from hubbub.compiled.backend import cache, host
from hubbub.compiled.native import jit
from hubbub.examples.flocking import Flocking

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
    from hubbub.compiled.backend import host

    compiled, compile = [], host.object_code
    host.object_code = lambda text: compiled.append(text) or compile(text)
    bank = Bank(wage=int(sys.argv[1]), engine="compiled")
    bank.run(2)
    print(bank.agents.sum("cash"), "compiled" if compiled else "cached")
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


def test_the_cache_notices_an_edit_to_any_file_that_native_code_is_made_from(monkeypatch):
    native = Path(jit.__file__).parent
    files = {*native.glob("*.py"), *native.with_name("backend").glob("*.py")}
    text = "".join(file.read_text() for file in files)
    borrowed = re.findall(r"^from hubbub\.(?!compiled)(\S+) import (\w*)", text, re.M)
    for module, name in borrowed:
        path = native.parents[1].joinpath(*module.split("."))
        files.add((path / name if path.is_dir() else path).with_suffix(".py"))
    before, read = jit._version(), jit._source
    assert borrowed
    for file in files:
        monkeypatch.setattr(jit, "_source", lambda it, f=file: read(it) + b"#" * (it == str(f)))
        assert jit._version() != before, file


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HUBBUB_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def times(folder, monkeypatch):
    """Loads and runs a program that multiplies, as a new process would, and says what that took."""
    compiled, compile = [], host.object_code
    monkeypatch.setattr(host, "object_code", lambda text: compiled.append(text) or compile(text))

    def times(factor):
        compiled.clear()
        code = jit.load_program(f"def f(x: int) -> int:\n    return {factor} * x", {})
        result = ctypes.c_int64()
        function = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(code.address)
        function(21, ctypes.byref(result))
        assert result.value == 21 * factor
        return "compiled" if compiled else "cached"

    return times


DAMAGES = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "a bit flipped": lambda content: content[:100] + bytes([content[100] ^ 1]) + content[101:],
    "longer": lambda content: content + b"\n",
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_made_again(folder, times, damage):
    assert times(2) == "compiled"
    (file,) = folder.iterdir()
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    assert [times(2), times(2)] == ["compiled", "cached"]


def test_a_sound_file_under_another_name_is_not_run(folder, times):
    times(2), times(3)
    first, second = folder.iterdir()
    second.write_bytes(first.read_bytes())
    assert sorted([times(2), times(3)]) == ["cached", "compiled"]


def test_a_sound_file_is_never_written_again(folder):
    def outrun():
        cache.fetch("key", lambda: b"first")
        return b"second"

    assert cache.fetch("key", outrun) == b"second"
    assert cache.fetch("key", lambda: b"third") == b"first"
    assert len(list(folder.iterdir())) == 1


@pytest.mark.filterwarnings("error")
def test_losing_the_race_for_a_file_is_no_cause_for_a_warning(folder, times, monkeypatch):
    def as_on_windows(aside, target):
        target.write_bytes(aside.read_bytes())  # another process has made it, and has it open
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(Path, "replace", as_on_windows)
    assert [times(2), times(2)] == ["compiled", "cached"]
    assert len(list(folder.iterdir())) == 1


def test_a_full_disk_costs_one_warning_and_leaves_nothing_behind(folder, times, monkeypatch):
    def fail(path, content, write=Path.write_bytes):
        write(path, content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.warns(UserWarning, match="No space left.*HUBBUB_CACHE_DIR") as caught:
        assert [times(2), times(3), times(2)] == ["compiled"] * 3
    assert len(caught) == 1
    assert not list(folder.iterdir())


def test_a_read_only_cache_serves_what_it_has_and_warns_of_the_rest(times, monkeypatch, recwarn):
    def fail(*arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    times(2)
    monkeypatch.setattr(Path, "write_bytes", fail)
    assert (times(2), len(recwarn)) == ("cached", 0)
    assert times(3) == "compiled"
    assert "Read-only" in str(recwarn.pop().message)


def test_a_folder_that_cannot_be_made_costs_only_a_warning(folder, times):
    folder.touch()
    with pytest.warns(UserWarning, match="HUBBUB_CACHE_DIR"):
        assert times(2) == "compiled"


def test_the_folder_can_be_deleted_while_a_process_uses_it(folder, times):
    times(2)
    shutil.rmtree(folder)
    assert [times(2), times(2)] == ["compiled", "cached"]


def test_another_processor_or_llvm_gets_code_of_its_own(times, monkeypatch):
    name, features = host.processor()
    assert times(2) == "compiled"
    for other in [("generic", features), (name, ""), ("generic", "")][: 3 if features else 1]:
        monkeypatch.setattr(host, "processor", lambda other=other: other)
        assert [times(2), times(2)] == ["compiled", "cached"]
    monkeypatch.setattr(host.llvm, "llvm_version_info", (1, 0, 0))
    assert times(2) == "compiled"


ON_A_PROCESSOR = """
import sys
from hubbub.compiled.backend import host
from hubbub.examples.flocking import Flocking

if sys.argv[1] == "oldest":  # which lacks instructions for floor, among much else
    host.processor = lambda: ("generic", "")
model = Flocking(seed=1, engine="compiled")
model.run(3)
print(model.fingerprint())
"""


def test_processes_on_two_kinds_of_processor_can_fill_one_cache_at_once(folder):
    expected = Flocking(seed=1)
    expected.run(3)

    def run(kind):
        return python("-c", ON_A_PROCESSOR, kind)

    def files():
        return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in folder.iterdir()}

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run, ["oldest", "own"] * 2)) == {expected.fingerprint()}
        written = files()
        assert set(pool.map(run, ["oldest", "own"])) == {expected.fingerprint()}
    assert files() == written
    assert {file.suffix for file in written} == {".code"}
