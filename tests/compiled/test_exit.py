"""Python reads a built-in function's definition as it frees the function, even while it exits."""

import subprocess
import sys

PROGRAM = """
import os
from hubbub.compiled.backend import cpython
from hubbub.examples.wealth import Wealth

cpython._MethodDef.__del__ = lambda _, write=os.write: write(1, b"freed ")
model = Wealth(engine="compiled")
model.run(1)
print(model.steps, flush=True)
"""


def test_no_definition_of_a_built_in_function_is_freed_at_exit():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "1\n"
