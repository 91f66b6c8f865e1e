"""What has changed since some results were saved, and what can be known of that."""

from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from pathlib import PurePath

from hubbub.core.machine import differing_maths
from hubbub.data.reads import Hashes, hashes_at
from hubbub.data.relocation import places
from hubbub.data.result_files import Manifest

Files = list[tuple[str, str]]  # each one's name and SHA-256


@dataclass
class Verdict:
    """What `hubbub verify` has found, in words."""

    compared: str
    differences: list[str]
    changes: list[str]
    unchecked: list[str] = field(default_factory=list)


def sources_of(manifest: Manifest) -> Files:
    return [(each["file"], each["sha256"]) for each in manifest.get("sources", {}).values()]


def changes(then: Manifest, inputs: Files, now: Manifest) -> list[str]:
    """`now` is that of the new runs, and is empty if they have failed."""
    found = _changed_files(then, inputs, now)
    if not now:
        return found
    old, new = then["versions"], now["versions"]
    found += [f"{n} was {old[n]}, and is {new[n]}" for n in old if new.get(n, old[n]) != old[n]]
    added = now.get("parameters", {}).keys() - then.get("parameters", {}).keys()
    found += [f"the parameter {name} is new" for name in sorted(added)]
    return found + _of_machine(then, now)


def _changed_files(then: Manifest, inputs: Files, now: Manifest) -> list[str]:
    """One that the new runs have read may be anywhere. Any other is looked for."""
    code, found = dict(sources_of(then)), []
    read, old = dict(sources_of(now)) | now.get("inputs", {}), dict(inputs) | code
    new = {name: hashed for name, hashed in read.items() if name not in old}
    strangers = [name for name, hashed in new.items() if hashed not in old.values()]
    for name, hashed in dict.fromkeys([*code.items(), *inputs]):
        file = f"the {'source' if name in code else 'input'} file {name}"
        if twin := name if name in read else _twin(name, hashed, new):
            found += [f"{file} has changed"] * (read[twin] != hashed)
            continue
        if name in code and PurePath(name).name == name:  # a bundled model, or a notebook
            continue
        there = next(hashes_at(places(name, then.get("directory"))), None)
        others = [each for each in strangers if PurePath(each).suffix == PurePath(name).suffix]
        if others:
            found.append(f"{file} has changed: {others[0]} was read in its place")
        elif there != hashed:
            found.append(f"{file} {'has changed' if there else 'is missing'}")
    return found


def _twin(name: str, hashed: str, new: Hashes) -> str | None:
    """What a file has become, among those with new names: by its path's end, or by its content."""

    def likeness(other: str) -> tuple[int, bool]:
        ends = map(eq, reversed(PurePath(name).parts), reversed(PurePath(other).parts))
        return len([*takewhile(bool, ends)]), new[other] == hashed

    return max((each for each in new if any(likeness(each))), key=likeness, default=None)


def _of_machine(then: Manifest, now: Manifest) -> list[str]:
    """Nothing if a manifest is too old to name its machine."""
    old, new = (now | then)["machine"], now["machine"]
    found = []
    if old["platform"] != new["platform"]:
        found.append(f"the platform was {old['platform']}, and is {new['platform']}")
    if differing := differing_maths(old, new):
        found.append(
            f"the machine's maths has changed: in {differing}, functions such as "
            "exp, log and sin round their last bit otherwise here. That alone can change the "
            "results of a sound model. For the same bits, use the same kind of processor and system"
        )
    return found
