"""What some code does with the names in it, as far as its instructions show."""

import dis
from collections.abc import Iterable
from itertools import pairwise
from types import CodeType

Steps = list[dis.Instruction]

_SINKS = frozenset({"append", "appendleft", "extend", "add", "update", "clear", "write"})
_COMPARISONS = frozenset({"IS_OP", "COMPARE_OP", "CONTAINS_OP", "BINARY_SUBSCR"})


class Uses:
    def __init__(self, codes: Iterable[CodeType], owners: list[str], past: set[CodeType]) -> None:
        """`owners` are the names of the user's classes and modules. `past` will not run again."""
        self.read: set[str] = set()  # and not only added to
        self.compared: set[str] = set()
        self.globals: set[str] = set()
        self.pairs: set[tuple[str, str | None]] = set()  # a module and its attribute
        self.rebound: set[str] = set()  # globals, closures' variables and class attributes
        self.assigned: set[str] = set()  # attributes of any object, once it has been made
        self._owners = {"type", "__class__", "cls", *owners}
        for code in codes:
            steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
            stores = [each for each in steps if each.opname.startswith(("STORE_", "DELETE_"))]
            self._note_stores(code, steps, stores)
            if code not in past:
                self._note_loads(steps, set(map(_start, stores)))

    def _note_stores(self, code: CodeType, steps: Steps, stores: Steps) -> None:
        names = {*code.co_names, *code.co_varnames, *code.co_freevars}
        on_self = {_start(each) for each in steps if each.argval == "self"}
        on_self -= {_start(each) for each in steps if each.argval == "__class__"}
        for step in stores:
            if step.opname.endswith(("GLOBAL", "DEREF")):
                self.rebound.add(step.argval)
            elif step.opname.endswith("ATTR"):
                if names & self._owners and _start(step) not in on_self:
                    self.rebound.add(step.argval)
                if code.co_name not in ("__init__", "__post_init__"):
                    self.assigned.add(step.argval)
        if names & {"setattr", "globals"}:
            self.rebound.update(each for each in code.co_consts if type(each) is str)

    def _note_loads(self, steps: Steps, targets: set[object]) -> None:
        """A load that begins where a store does is a part of it, as in `seen[key] += 1`."""
        on_globals = set()
        for step, after in pairwise(steps):
            if not step.opname.startswith("LOAD_") or step.opname == "LOAD_CONST":
                continue
            follows = after.argval if after.opname in ("LOAD_ATTR", "LOAD_METHOD") else None
            if follows not in _SINKS and _start(step) not in targets:
                self.read.add(step.argval)
            if after.opname in _COMPARISONS:
                self.compared.add(step.argval)
            if step.opname == "LOAD_GLOBAL":
                self.globals.add(step.argval)
                self.pairs.add((step.argval, follows))
                on_globals.add(_start(step))
            elif step.argval == "random" and _start(step) in on_globals:
                self.pairs.add(("numpy.random", follows))


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)
