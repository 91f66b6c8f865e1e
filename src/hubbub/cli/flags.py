"""The arguments and flags that mean the same in several commands."""

from typing import Annotated, Any

from typer import Argument, Option

ModelName = Annotated[str, Argument(help="A bundled name, file.py[:Class] or module:Class.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set a parameter. Repeatable.")
]
Engine = Annotated[str | None, Option(metavar="E", help="python, compiled or auto.")]
Schedule = Annotated[
    str | None, Option(metavar="S", help="random, sequential, simultaneous or event.")
]
Address = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Put partitions or containers on Ray.")
]
Record = Annotated[
    list[str] | None, Option(metavar="Class.field", help="Record agents' values. Repeatable.")
]
RecordEvery = Annotated[
    int | None, Option(metavar="N", help="Steps between rows; 0 keeps the first and last.")
]
Processes = Annotated[
    int | None, Option(metavar="N", help="Default: one a core. 0 stays in this process.")
]
Calls = Annotated[
    str | None,
    Option(metavar="FILE", help="Keep outside calls' answers here. Default: in the --out folder."),
]
Replay = Annotated[
    bool | None, Option("--replay/--no-replay", help="Use only recorded answers, and never call.")
]
TokenBudget = Annotated[
    int | None, Option(min=0, metavar="N", help="Replace each language model's budget.")
]
AllowPickle = Annotated[bool, Option("--allow-pickle", help="Trust the checkpoint to run code.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def given_flags(**flags: object) -> dict[str, Any]:
    """Those that are on the command line."""
    return {name: value for name, value in flags.items() if value is not None}
