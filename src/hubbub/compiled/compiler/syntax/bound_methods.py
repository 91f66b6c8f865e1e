"""Calls of methods that were kept as objects, as in `self.next = self.search`.

Such a call is written once for each function that the object could hold. Python makes any other.
"""

import inspect
from functools import partial
from types import MethodType

from hubbub.compiled import native_engine
from hubbub.compiled.compiler.cpython import dispatch, instances, objects
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.lowering.program import by_name
from hubbub.compiled.compiler.stdlib.writers import Keywords
from hubbub.compiled.compiler.syntax import attributes, calls
from hubbub.compiled.compiler.typesystem.types import ABSENT, Static, python_class
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.core.agent import HOOKS


def expect(b: Builder, owner: Value) -> None:
    """For `getattr(owner, name)` with a name that only the run knows."""
    classes = getattr(owner.type, "classes", None) or filter(None, [python_class(owner.type)])
    for cls in classes:
        names = [name for name in dir(cls) if name[:2] != "__" and name not in HOOKS]
        methods = {name for name in names if inspect.isfunction(dispatch.own(b, cls, name))}
        b.program.learn(b.program.guessed_methods, methods)


def note_name(b: Builder, found: Value, name: str) -> None:
    """If an attribute is only ever a method, a call of what was read need try no others."""
    program = b.program

    def is_method_if_any(cls: type) -> bool:
        if (entry := attributes.lookup(b, cls, name)) is not ABSENT:
            return inspect.isfunction(entry)
        return all(name not in inspect.get_annotations(base) for base in cls.__mro__)

    is_kept = name in program.methods and name not in program.assigned
    if is_kept and all(map(is_method_if_any, _classes(b))):
        b.method_names[found.parts] = name


def _classes(b: Builder) -> list[type]:
    program = b.program
    spaces = {type(space) for space in native_engine(program.model).spaces} & program.noticed
    return sorted({*program.helpers, *program.classes, program.model_class, *spaces}, key=by_name)


def _versions(b: Builder, name: str) -> dict[object, list[type]]:
    """Each method of that name, with the classes that have it, if only through `super()`."""
    versions: dict[object, list[type]] = {}
    for cls in _classes(b):
        entries = [attributes.lookup(b, base, name) for base in cls.__mro__ if name in vars(base)]
        for entry in entries:
            is_users = instances.is_users_code(entry) and not isinstance(entry, staticmethod)
            is_ours = entry is entries[0] and attributes.is_frameworks(entry)
            if (is_users or is_ours) and inspect.isfunction(getattr(entry, "__func__", entry)):
                versions.setdefault(entry, []).append(cls)
    return versions


def call(b: Builder, method: Value, positional: list[Value], keywords: Keywords) -> Value:
    program = b.program
    owner, function = (objects.get_attribute(b, method, it) for it in ("__self__", "__func__"))
    by_python = partial(objects.call, b, method, *positional, keywords=keywords)

    def is_same(value: Value, thing: object) -> str:
        return objects.is_at(value, objects.address(b, thing))

    def natively(name: str, entry: object, rest: list[Value], named: Keywords) -> Value:
        classes = versions[name][entry]

        def use(each: Value) -> Value:
            if attributes.is_frameworks(entry):
                found = attributes.read(b, each, name)
                return objects.dynamic(b, calls.call(b, found, rest, named))
            own = getattr(entry, "__func__", entry)
            return dispatch.result(b, calls.call_function(b, own, [each, *rest], named), by_python)

        if not isinstance(entry, classmethod):
            return dispatch.by_class(b, owner, name, classes, use, by_python)
        arms = [dispatch.guess(b, is_same(owner, cls), use, Value(Static(cls))) for cls in classes]
        return flow.switch(b, [*arms, ("True", by_python)])

    def arm(name: str, entry: object) -> Value:
        before, write = len(program.errors), partial(natively, name, entry)
        on_any = partial(dispatch.for_any_class, b, name, positional, keywords, write)
        try:
            with b.using(tries_methods=len(names) > 1):
                return b.speculate(on_any)
        finally:
            if len(program.errors) > before and name not in program.methods:
                program.learn(program.left_to_python, {(MethodType, name)})

    left = program.left_to_python
    guessed = {name for name in program.guessed_methods if (MethodType, name) not in left}
    known = b.method_names.get(method.parts)
    names = [known] if known else sorted(program.methods | guessed)
    versions = {name: _versions(b, name) for name in names}
    arms = [
        (is_same(function, getattr(entry, "__func__", entry)), partial(arm, name, entry))
        for name in names
        for entry in versions[name]
    ]
    return flow.switch(b, [*arms, ("True", by_python)])
