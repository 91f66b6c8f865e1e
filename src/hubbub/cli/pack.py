"""`hubbub pack`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hubbub.cli.failures import reporting
from hubbub.cli.printing import escaped, print_list


def pack(
    folders: Annotated[list[str], Argument(help="Folders of runs or experiments.")],
    out: Annotated[
        str | None, Option("--out", "-o", metavar="FILE", help="Default: the first, with .zip.")
    ] = None,
    add: Annotated[
        list[str] | None, Option(metavar="PATH", help="Also pack a file or folder. Repeatable.")
    ] = None,
    not_secret: Annotated[
        list[str] | None, Option(metavar="PATH", help="Pack it though it looks secret. Repeatable.")
    ] = None,
) -> None:
    """Bundle results with their code, data and versions, for hubbub verify. Lists what goes in."""
    from hubbub.experiments.packing import Bundle

    with reporting():
        bundle = Bundle(folders, add or [], not_secret or [])
        file = Path(out or f"{Path(folders[0]).resolve().name}.zip").expanduser()
        bundle.write(file)
    print(f"Packed in {file}:")
    for member in bundle.members:
        note = f" ({member.note})" * bool(member.note)
        print(escaped(f"{member.size():>13,} bytes  {member.name}{note}"))
    print_list("Left out, as secret:", bundle.index.left_out)
    if bundle.index.left_out or bundle.index.masked:
        print("If one of these files holds no secret, pack again with --not-secret FILE.")
    print(f"Before you send it, try: hubbub verify {file}")
