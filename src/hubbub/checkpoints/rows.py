"""What has been recorded so far."""

from typing import Any, Protocol

from hubbub.checkpoints.decoder import Decoder
from hubbub.checkpoints.encoder import Encoder
from hubbub.checkpoints.kinds import Changed, decode_type, encode_type
from hubbub.core.columns import Column, Json
from hubbub.core.fields import schema_of
from hubbub.data.archive import Archive
from hubbub.data.collector import Collector, Recording, RowBuffer
from hubbub.data.result_files import Chunk
from hubbub.data.storage import Folder
from hubbub.messaging.trace import COLUMNS


class Run(Protocol):
    """What a model keeps of its run, beside its engine."""

    collector: Collector
    archive: Archive
    subscriptions: list[Any]


def encode_rows(encode: Encoder, run: Run, beside: Folder | None) -> dict[str, object]:
    """Chunks of tables that lie `beside` the checkpoint are only referred to."""
    collector, archive = run.collector, run.archive
    encode.where = "A recorded value"

    def table(it: RowBuffer) -> dict[str, object]:
        return {"rows": it.rows, "columns": {n: column(each) for n, each in it.columns.items()}}

    def column(it: Column) -> dict[str, object]:
        kind = encode_type(encode, it.type)
        if it.objects is not None:
            return {"type": kind, "values": encode.each(it.objects)}
        return {"type": kind, "parts": list(map(encode.writer.array, it.parts()))}

    def by_class(tables: dict[Any, RowBuffer]) -> list[object]:
        return [[encode.name(cls), table(each)] for cls, each in tables.items()]

    def chunk(it: Chunk) -> list[object]:
        blob = None if it.source is beside else encode.writer.blob(it.read(), "parquet")
        return [it.table, it.number, it.size, it.crc32, blob]

    return {
        "sheets": [
            sheet and {"metrics": table(sheet.metrics), "agents": by_class(sheet.agents)}
            for sheet in (collector.on_beat, collector.off_beat)
        ],
        "events": by_class(collector.events),
        "messages": collector.messages,
        "last_metrics": encode(collector.forgotten_metrics),
        "parts": list(map(chunk, archive.chunks)),
    }


def decode_rows(decode: Decoder, run: Run, stored: Json, beside: Folder | None) -> None:
    model, collector = decode.engine.model, run.collector

    def table(it: Json) -> RowBuffer:
        types = {name: decode_type(decode, each["type"]) for name, each in it["columns"].items()}
        made = RowBuffer(types)
        for column, each in zip(made.columns.values(), it["columns"].values(), strict=True):
            if "values" in each:
                column.objects = decode.each(each["values"])
            else:
                column.extend_parts(map(decode.reader.array, each["parts"]))
        made.rows = it["rows"]
        return made

    def sheet(it: Json) -> Recording:
        made = Recording([])
        made.metrics = table(it["metrics"])
        made.agents = {decode.named[cls]: table(each) for cls, each in it["agents"]}
        if (names := list(made.metrics.columns)[2:]) != schema_of(model).metrics:
            raise Changed(f"its metrics were {names}")
        return made

    on_beat, off_beat = stored["sheets"]
    collector.on_beat, collector.off_beat = sheet(on_beat), off_beat and sheet(off_beat)
    collector.events = {decode.named[cls]: table(each) for cls, each in stored["events"]}
    if collector.messages is not None:
        rows = stored["messages"] or ()  # those of format 1 have no classes
        collector.messages += ((*row, None, None)[: len(COLUMNS)] for row in rows)
    collector.forgotten_metrics = decode(stored["last_metrics"])
    for name, number, size, crc32, blob in stored["parts"]:
        source: Any = decode.reader.blob(blob) if blob else beside
        run.archive.chunks.append(Chunk(name, number, size, crc32, source))
