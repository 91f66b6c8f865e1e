"""Writes a whole model from a seed, by the rules in grammar.txt."""

import random
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

STEPS = 8
DEPTH = 2  # how often an expression can nest within another

CHANCES = {
    **{"subclass": 0.5, "births": 0.5, "deaths": 0.6, "mail": 0.6, "errors": 0.35, "nan": 0.2},
    **{"sees": 0.15, "staged": 0.25, "replaces": 0.4, "torus": 0.5, "roomy": 0.4, "marked": 0.2},
}
SPACES = [
    *("", "space cells lattice grid", "space cells lattice grid", "space cells lattice hex"),
    *("space plane", "space cells network places", "space cells network web"),
]
STATES = [
    *("", "", "", "inferred", "inferred init"),
    *["inferred init objects"] * 3,
    *["inferred init objects nested"] * 2,
]
REPLACED = [
    *("model_method", "model_method", "class_method", "hook", "class_number", "class_tuple"),
    *("function", "inner_function", "held_function", "helper"),
    *("global", "global_list", "global_array", "array"),
]
FIELDS = ["n", "x", "flag", "mood", "pair", "span", "best", "friend", "child", "timer"]
INFERRED = ["luck", "word", "idol", "spot", "wish", "since"]
OBJECTS = [
    *("history", "purse", "tally", "diary", "visits", "met", "pals", "marks"),
    *("words", "book", "kept", "letter", "ranks", "route", "vec"),
]
EXPRESSIONS = ("int", "float", "bool", "array")


class Choice(NamedTuple):
    code: str
    weight: int
    needs: set
    shuns: set


@dataclass
class Case:
    """A model, and how to run it."""

    seed: int
    traits: set
    source: str
    options: dict
    stops: list  # the steps at which one run ends and the next begins
    saved_at: int  # one of the stops


def read_rules(text):
    rules = {}
    for rule in re.sub(r"(?m)^#.*\n", "", text).split("\n== ")[1:]:
        name, *choices = re.split(r"\n\| ?", rule)
        rules[name] = []
        for choice in choices:
            tags, code = re.fullmatch(r"(?s)(?:\{([\w !]+)\} ?)?(.*)", choice.rstrip()).groups("")
            weight = next((int(tag) for tag in tags.split() if tag.isdigit()), 1)
            needs = {tag for tag in tags.split() if tag[0].isalpha()}
            shuns = {tag[1:] for tag in tags.split() if tag[0] == "!"}
            rules[name].append(Choice(code.replace("\n  ", "\n"), weight, needs, shuns))
    return rules


RULES = read_rules(Path(__file__).with_name("grammar.txt").read_text())


def expand(name, traits, draw, depth=0):
    depth += name in EXPRESSIONS
    fitting = [
        choice
        for choice in RULES[name]
        if choice.needs <= traits
        and not choice.shuns & traits
        and not (depth >= DEPTH and name in EXPRESSIONS and "$" in choice.code)
    ]
    (choice,) = draw.choices(fitting, [choice.weight for choice in fitting])

    def fill(match):
        count = draw.randint(int(match[2]), int(match[3])) if match[2] else 1
        return "\n".join(expand(match[1], traits, draw, depth) for _ in range(count))

    lines = []
    for line in choice.code.split("\n"):
        code = line.lstrip()
        filled = re.sub(r"\$(\w+)(?:\*(\d)-(\d))?", fill, code)
        if filled or not code:
            lines.append(textwrap.indent(filled, line.removesuffix(code)))
    return "\n".join(lines)


def choose_traits(draw):
    traits = {name for name, chance in CHANCES.items() if draw.random() < chance}
    traits |= {*draw.choice(SPACES).split()}
    traits |= {*draw.choice(["direct", "direct event", "simultaneous", "simultaneous"]).split()}
    if draw.random() < (0.75 if "direct" in traits else 0.4):  # a simultaneous step stays Python
        traits.add("governs")
    if {"governs", "direct"} <= traits and draw.random() < 0.45:
        traits = (traits | {"quiet"}) - {"mail", "event", "replaces"}
    if "replaces" in traits:
        traits.add(draw.choice(REPLACED))
    traits |= {*draw.choice(STATES).split()}
    if "simultaneous" in traits and draw.random() < 0.2:
        traits.add("split")
    if "split" in traits and "space" not in traits:  # nobody is within reach
        traits.discard("sees")
    if "space" in traits and not traits & {"split", "sees"} and draw.random() < 0.2:
        traits.add("sky")  # a second space
    if {"objects", "simultaneous"} <= traits and draw.random() < 0.25:
        traits.add("trespasses")  # it changes what is not its own, which must be refused
    if {"objects", "simultaneous"} <= traits and draw.random() < 0.15:
        traits.add("uncompiled")  # agents make arrays and send lists, so only Python can run it
    if "cells" in traits and "web" not in traits:
        traits |= {name for name in ("capacity", "layers") if draw.random() < 0.5}
    if "init" in traits and draw.random() < 0.4:
        traits.add("arrays")
    return traits


def generate(seed):
    draw = random.Random(seed)
    traits = choose_traits(draw)
    source = f"{expand('agents', traits, draw)}\n\n\n{expand('world', traits, draw)}\n"
    source = re.sub(r"\n+(?=    (def |@))", "\n\n", source)
    source = re.sub(r"(@.*\n)\n", r"\1", re.sub(r"\n+(?=class |def chore)", "\n\n\n", source))
    schedules = traits & {"event", "simultaneous"} or {"random", "sequential"}
    fields = FIELDS if "sky" in traits else [*FIELDS, "pos"]
    if "inferred" in traits:
        fields = [*fields, "word", "luck", *["history"] * ("objects" in traits)]
    options = {
        "seed": seed,
        "schedule": draw.choice(sorted(schedules)),
        "record": [f"Animal.{name}" for name in fields if draw.random() < 0.7],
        "record_every": draw.choice([1, 1, 3]),
        "trace_messages": draw.random() < 0.3,
    }
    if "quiet" in traits:
        options |= {"record": [], "trace_messages": False}
    stops = sorted(draw.sample(range(STEPS), 2))
    return Case(seed, traits, source, options, [*stops, STEPS], draw.choice(stops))
