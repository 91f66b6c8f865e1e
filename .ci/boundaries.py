"""Fails if a package uses another's private attribute, unless boundaries.toml gives the reason.

A name belongs to the packages whose classes define it. If a class that users see defines it, only
the packages of such classes count, so that a coincidence elsewhere excuses nothing. This also fails
if the source says `Any` too often.
"""

import ast
import collections.abc
import re
import sys
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src" / "hubbub"
RULES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
Class = tuple[str, ast.ClassDef]  # with its package


def is_private(name: str) -> bool:
    return name[:1] == "_" and name[-1] != "_" and name.isidentifier()


def is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def is_on_self(node: ast.Attribute) -> bool:
    return ast.unparse(node.value) in ("self", "super()")


def declared(cls: ast.ClassDef) -> Iterator[tuple[str, int]]:
    for each in cls.body:
        targets = getattr(each, "targets", [getattr(each, "target", each)])
        for target in (part for it in targets for part in getattr(it, "elts", [it])):
            yield getattr(target, "id", None) or getattr(target, "name", ""), each.lineno


def defined(cls: ast.ClassDef) -> set[str]:
    stores = [it for it in ast.walk(cls) if isinstance(getattr(it, "ctx", None), ast.Store)]
    assigned = {it.attr for it in stores if isinstance(it, ast.Attribute) and is_on_self(it)}
    slots = [it for it in cls.body if ast.unparse(it).startswith("__slots__")]
    assigned |= {it.value for each in slots for it in ast.walk(each) if is_text(it)}
    return set(filter(is_private, assigned | {name for name, _ in declared(cls)}))


def ancestors(cls: ast.ClassDef, classes: dict[str, list[Class]]) -> Iterator[Class]:
    names = (ast.unparse(base).partition("[")[0].rpartition(".")[2] for base in cls.bases)
    for name in (name for name in names if name not in collections.abc.__all__):
        for found in classes[name]:
            if found[1] is not cls:
                yield from (found, *ancestors(found[1], classes))


def trespasses(source: Path) -> Iterator[tuple[str, int, str]]:
    """The file, line and name of each use."""
    trees = {
        path.relative_to(source).as_posix(): ast.parse(path.read_text("utf-8"))
        for path in sorted(source.rglob("*.py"))
    }
    classes: dict[str, list[Class]] = defaultdict(list)
    for file, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                classes[node.name].append((file.partition("/")[0], node))
    owners, shown = defaultdict(set), defaultdict(set)
    for package, cls in (each for alike in classes.values() for each in alike):
        for name in defined(cls):
            owners[name].add(package)
    for seen in (each for name in RULES["seen_by_users"] for each in classes[name]):
        for package, cls in (seen, *ancestors(seen[1], classes)):
            for name in defined(cls):
                shown[name].add(package)
    owners.update(shown)

    for file, tree in trees.items():
        package = file.partition("/")[0]
        modules = {it.name for it in ast.walk(tree) if isinstance(it, ast.alias)}
        pieces = {part for it in ast.walk(tree) if type(it) is ast.JoinedStr for part in it.values}
        for node in ast.walk(tree):
            uses: list[tuple[str, int]] = []
            if isinstance(node, ast.ClassDef):  # what it overrides or inherits
                bases = [cls for home, cls in ancestors(node, classes) if home != package]
                own = [it for it in ast.walk(node) if isinstance(it, ast.Attribute)]
                uses = [*declared(node), *((it.attr, it.lineno) for it in own if is_on_self(it))]
                theirs = set().union(*map(defined, bases))
                uses = [use for use in uses if use[0] in theirs]
            elif isinstance(node, ast.Attribute) and not is_on_self(node):
                is_sibling = ast.unparse(node.value) in modules & {Path(it).stem for it in trees}
                if package not in owners[node.attr] and not is_sibling:
                    uses = [(node.attr, node.lineno)]
            elif is_text(node) and " " not in node.value and node not in pieces:  # as for getattr
                names = [name for name in node.value.split(".") if shown[name]]
                uses = [(name, node.lineno) for name in names if package not in owners[name]]
            elif isinstance(node, ast.ImportFrom) and f"hubbub.{package}" not in str(node.module):
                uses = [(it.name, node.lineno) for it in node.names]
            for name, line in uses:
                if is_private(name) and name not in RULES["documented"]:
                    yield file, line, name


def main() -> int:
    found = sorted(set(trespasses(SOURCE)))
    counts = Counter((file, name) for file, _, name in found)
    allowed = Counter[tuple[str, str]]()
    for each in RULES["allowed"]:
        assert each["why"], each
        allowed.update({(each["file"], name): count for name, count in each["uses"].items()})
    for file, line, name in found:
        if counts[file, name] > allowed[file, name]:
            print(f"src/hubbub/{file}:{line}: {name} is private to another package.")
    for file, name in allowed - counts:
        print(f"{file} uses {name} less than boundaries.toml says. Lower the count.")
    print(f"{len(found)} uses of other packages' private attributes, of {RULES['most']} at most.")
    untyped = sum(len(re.findall(r"\bAny\b", it.read_text("utf-8"))) for it in SOURCE.rglob("*.py"))
    print(f"{untyped} times Any, of {RULES['most_any']} at most.")
    return int(counts != allowed or len(found) > RULES["most"] or untyped > RULES["most_any"])


if __name__ == "__main__":
    sys.exit(main())
