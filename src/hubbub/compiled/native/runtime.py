"""The names that generated code can use. A kind of space can register kernels instead."""

# ruff: noqa: F401, F403

from math import inf, isfinite, isinf, isnan, nan

from hubbub.compiled.native import arrays, geometry, roads
from hubbub.compiled.native.bins import z_of
from hubbub.compiled.native.chains import is_placed
from hubbub.compiled.native.continuous import *
from hubbub.compiled.native.deferred import *
from hubbub.compiled.native.directory import agent_of, name_of, object_of, rename_transient
from hubbub.compiled.native.dynamic import *
from hubbub.compiled.native.grid import *
from hubbub.compiled.native.hashes import *
from hubbub.compiled.native.heaps import heappop, heappush
from hubbub.compiled.native.instances import finds_method, get_attribute, set_attribute
from hubbub.compiled.native.intrinsics import *
from hubbub.compiled.native.intrinsics import c_functions
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_BITS, SLOT_MASK, UPCALL, Fault
from hubbub.compiled.native.lists import *
from hubbub.compiled.native.locality import fetch_bins, fetch_cells, fetch_empties, fetch_layer
from hubbub.compiled.native.mail import *
from hubbub.compiled.native.network import *
from hubbub.compiled.native.numbers import *
from hubbub.compiled.native.objects import *
from hubbub.compiled.native.partition import has_layer_cell, is_readable
from hubbub.compiled.native.paths import (
    as_cells,
    as_search,
    cheapest,
    note_write,
    path_found,
    search_for,
)
from hubbub.compiled.native.python_api import *
from hubbub.compiled.native.requests import NO_SITE, ask_python, spend, unwind
from hubbub.compiled.native.rosters import *
from hubbub.compiled.native.routines import (
    activate_within,
    are_floats_within,
    are_within,
    headroom,
    take_turns_within,
)
from hubbub.compiled.native.rows import *
from hubbub.compiled.native.turns import begin_turn, shuffle_order
from hubbub.compiled.spaces import space_kernels
from hubbub.core.types import INT_MIN

minus_inf = -inf
globals().update(c_functions)
