"""Adds an agent for each row of a table. All is checked before the first is added."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hubbub.core.agent import Agent, field_of
from hubbub.core.annotations import read_type
from hubbub.core.columns import Packed
from hubbub.core.constructors import UNANNOTATED, Constructor
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.core.fields import Field, schema_of
from hubbub.core.identity import set_name
from hubbub.core.missing import MISSING_TEXTS, is_optional, warn_of_no_data
from hubbub.core.names import DEFAULT_NAME, RESERVED_NAMES
from hubbub.core.store import ALL_IDS
from hubbub.core.types import FLOAT, INT, Misfit, Opaque, Ref, Type, leaves
from hubbub.data.name_column import FEW, SeriesOfNames, canonical_forms, ids_of, look_up, nobody
from hubbub.data.tables import values
from hubbub.data.tables.dates import checked_order, date_values, looks_dated
from hubbub.data.tables.header import Ignore, Matching, key
from hubbub.data.tables.lists import Lists, can_read
from hubbub.data.tables.numbers import Numbers
from hubbub.data.tables.sheet import Sheet
from hubbub.data.tables.sources import open_table
from hubbub.data.tables.table import BadCell, Cells, Table


def add_population(
    engine: Engine,
    cls: type[Agent],
    source: object,
    fields: dict[str, object],
    *,
    ignore: Ignore,
    sheet: str | None,
    decimal: str | None,
) -> None:
    """See `Model.add_from`."""
    if not (isinstance(cls, type) and issubclass(cls, Agent)):
        raise InputError(f"Expected a subclass of hb.Agent, not {cls!r:.60}.")
    constructor = Constructor(cls)
    # Not in the signature, so that a field of this name gets whatever was given.
    dayfirst = None if "dayfirst" in constructor.arguments else fields.pop("dayfirst", None)
    dayfirst = checked_order(dayfirst)
    for name, value in fields.items():
        if name != "name":
            constructor.check_name(name)
        elif not isinstance(value, str):
            field_of(cls, name)
    # The fields, and the parameters of `__init__`. A `name` column always names the agents.
    declared = {name: each for name, each in constructor.arguments.items() if name != "name"}
    table = open_table(source, ["name", *declared], sheet, decimal)
    columns = _match(table, constructor, fields, ignore)
    fields = {name: value for name, value in fields.items() if name not in columns}
    count, given = _read(table, constructor, columns, decimal, dayfirst)
    names = given.pop("name", None)
    if names is not None:
        _check_names(engine, table, columns["name"], names)
    among_themselves = {}
    for name, column in given.items():
        lists = column if isinstance(column, Lists) else None
        if isinstance(kind := lists.item if lists else declared[name].type, Ref):
            refer = partial(_referred, engine, cls, kind, names)
            with table.locating(columns[name]):
                ids = (
                    lists.read(refer, table.place(columns[name])) if lists else refer(Cells(column))
                )
            agents = None if ids is None else Packed(kind, [ids], engine)
            if ids is not None and (ids >= engine.store.next_id).any():
                among_themselves[name], given[name] = (agents, lists), None
            else:
                given[name] = _agents(agents, lists)
    file = table.file
    del table  # it may hold a whole file

    store = engine.store
    store.add_many(cls, count, given | fields)
    first = store.next_id - count
    if names is not None:
        _give_names(engine, cls, names, first, [*given, *fields])
    for name, later in among_themselves.items():
        store.write(store.everyone.between(first, ALL_IDS), declared[name], True, _agents(*later))
    engine.input_files.update(file)


def _agents(agents: Packed | None, lists: Lists | None) -> object:
    """A column of agents, or of lists of them, once they all exist."""
    return lists.joined(None if agents is None else agents.tolist()) if lists else agents


def _match(
    table: Table, constructor: Constructor, fields: dict[str, object], ignore: Ignore
) -> dict[str, int]:
    """The column of each field that has one, and of the names."""
    title, declared = constructor.cls.__name__, constructor.arguments
    matching, known = Matching(table, ignore), list(dict.fromkeys(["name", *declared]))
    found = {name: matching.take(name, rivals=known) for name in known}
    columns = {name: column for name, column in found.items() if column is not None}
    chosen = _chosen(matching, declared, fields)
    for name in known:
        if name in columns and name in fields and chosen.get(name) != columns[name]:
            raise table.header_fault(
                f"{name!r} is both a column and an argument. Leave the argument out, or give "
                f"ignore={table.headings[columns[name]]!r}."
            )
    columns |= chosen
    for name in constructor.required:
        if name != "name" and name in declared and name not in columns | fields:
            raise matching.missing(
                name,
                f'Name its column with {name}="...", or if the table has none, pass a value or '
                f"give {title}.{name} a default.",
            )
    if not columns and table.header_row:  # then nothing tells a header from a title or from data
        raise table.header_fault(
            f"none of the headings {table.headings!r:.300} is a field of {title}. Put a row "
            f"above the data that names its columns, out of {', '.join(known)}."
        )
    matching.finish(f"a field of {title}", known, "To fill a field from it, give <field>={}.")
    return columns


def _chosen(
    matching: Matching, declared: dict[str, Field], fields: dict[str, object]
) -> dict[str, int]:
    """The columns that arguments name, as in `code="Country code"`."""
    table, chosen = matching.table, {}
    for name, text in fields.items():
        if type(text) is not str or not key(text):
            continue
        could_be_value = name != "name" and _takes(declared[name], text)
        if (column := matching.take(text)) is not None:
            if could_be_value and matching.ignores_unknown:
                raise table.header_fault(
                    f"{name}={text!r} could name a column, or be the text for every agent. In "
                    "place of ignore=True, list the columns to pass over: if that one is not "
                    "among them, it is read."
                )
            chosen[name] = column
            continue
        alike = [place for place, each in enumerate(table.headings) if key(each) == key(text)]
        if alike and not could_be_value:
            chosen[name] = alike[0]
        elif alike:
            warnings.warn(
                f"Every agent gets the text {text!r} for {name}, as the column of that name is "
                "ignored or fills another field. If that is meant, give the text in a list, once "
                "for each row.",
                stacklevel=5,
            )
        elif name == "name":
            raise matching.missing(text, "name= takes the heading of the agents' names.")
    return chosen


def _takes(field: Field, text: str) -> bool:
    if field.shape.dates or _item_of(field):
        return looks_dated(text)
    try:
        field.type.coerce(text)
    except Misfit:
        return False
    return True


def _read(
    table: Table,
    constructor: Constructor,
    columns: dict[str, int],
    decimal: str | None,
    dayfirst: bool | None,
) -> tuple[int, dict[str, Any]]:
    """The number of rows, and the columns. Names of agents are not yet looked up."""
    filled = {name: constructor.arguments[name] for name in columns if name != "name"}
    kinds = {name: field.type for name, field in filled.items()}
    numeric = [columns[name] for name, kind in kinds.items() if {INT, FLOAT} & {*leaves(kind)}]
    numbers = Numbers(table, numeric, decimal)
    # One cell of these can tell how to read the others, so they wait for the last batch.
    whole = {name for name, field in filled.items() if _item_of(field) or _is_date(field)}

    def convert(name: str, cells: Cells) -> Cells | pl.Series | Sequence[object]:
        kind = kinds.get(name)
        if name in whole:
            return cells
        if kind is None or isinstance(kind, Ref) or _is_text(kind):
            return values.without_errors(cells)
        if filled[name].annotation is UNANNOTATED:
            return _as_they_are(constructor.cls, name, cells)
        if isinstance(kind, Opaque):
            return values.objects(kind, cells)
        return values.parts(kind, cells, numbers, columns[name])

    count = 0
    pieces: dict[str, list[Any]] = {name: [] for name in columns}
    for batch in table.batches():
        count += batch.size
        faults = []
        for name, column in columns.items():
            try:
                pieces[name].append(convert(name, batch.columns[column]))
            except BadCell as bad:
                faults.append((batch.start + bad.args[0], column, bad.args[1]))
        if faults:
            raise table.fault(*min(faults))

    def read_items(name: str, lists: Lists) -> list[object]:
        column, wanted = columns[name], filled[name].shape.dates

        def read(items: Cells) -> list[object]:
            if wanted:
                return date_values(wanted, [items], dayfirst, table.place(column))
            return Packed(lists.item, values.parts(lists.item, items, numbers, column)).tolist()

        return lists.joined(lists.read(read, table.place(column)))

    def joined(name: str, each: list[Any]) -> pl.Series | list[object] | Packed | Lists:
        if name in whole:
            with table.locating(column := columns[name]):
                if item := _item_of(filled[name]):
                    lists = Lists(filled[name].shape, item, each, decimal)
                    return lists if isinstance(item, Ref) else read_items(name, lists)
                return _dates(filled[name], each, dayfirst, table.place(column))
        if isinstance(each[0], pl.Series):
            text: pl.Series = pl.concat(each, rechunk=False)
            if isinstance(kind := kinds.get(name), Opaque):
                if values.unwrapped(kind)[1]:
                    return values.without_missing(table, columns[name], text).to_list()
                return text.fill_null("").to_list()
            return text
        if isinstance(kinds[name], Opaque):
            return [value for piece in each for value in piece]
        parts = [np.concatenate(part) for part in zip(*each, strict=True)]
        for part in parts:
            warn_of_no_data(part, table.place(columns[name]))
        return Packed(kinds[name], parts)

    if count and len(table.headings) == 1 and any(map(is_optional, kinds.values())):
        _warn_of_empty_rows(table, count)
    return count, {name: joined(name, pieces.pop(name)) for name in columns}


def _is_date(field: Field) -> bool:
    return bool(field.shape.dates) and not field.shape.collection


def _item_of(field: Field) -> Type | None:
    """The type of a field's items, if it is a list that cells can fill."""
    shape = field.shape
    if not (isinstance(field.type, Opaque) and shape.collection) or isinstance(shape.item, str):
        return None
    item = read_type(shape.item, field.owner)
    return item if shape.dates or can_read(item) else None


def _dates(field: Field, batches: list[Cells], dayfirst: bool | None, where: str) -> list[object]:
    wanted = field.shape.dates
    assert wanted is not None
    found = date_values(wanted, batches, dayfirst, where)
    if not field.shape.is_optional and None in found:
        cure = f"Fill it, or declare the field as {wanted.__name__} | None."
        raise BadCell(found.index(None), f"the cell is empty. {cure}")
    return found


def _as_they_are(cls: type[Agent], name: str, cells: Cells) -> list[object]:
    """The cells for a parameter of no known type. Text is refused, as it may spell a number."""
    found = values.objects(Opaque("object"), cells)
    cells.refuse(
        pl.Series([isinstance(each, str) for each in found], dtype=pl.Boolean),
        f"nothing says how to read the text {{}}. Annotate the parameter of {cls.__name__}."
        f"__init__, as in `{name}: float` or `{name}: str`.",
    )
    return found


def _warn_of_empty_rows(table: Table, count: int) -> None:
    if isinstance(table, Sheet) and table.row_number(count - 1) - table.row_number(0) >= count:
        warnings.warn(
            f"{table.label} has one column, and its empty rows are passed over. If each is an "
            "agent whose value is missing, add a column that is filled, such as 'name'.",
            stacklevel=5,
        )


def _is_text(kind: Type) -> bool:
    return isinstance(kind, Opaque) and values.unwrapped(kind)[0] == "str"


def _check_names(engine: Engine, table: Table, column: int, names: pl.Series) -> None:
    cells = Cells(names)
    with table.locating(column):
        cells.refuse(names.is_null(), "the name is empty. Fill it, or drop the row.")
        cells.refuse(
            values.without_missing(table, column, names).is_null(),
            "{} marks a missing value, so is no name. Fill in the name, or drop the row.",
        )
        cells.refuse(
            names.is_in(RESERVED_NAMES) | names.str.contains(f"@|^{DEFAULT_NAME.pattern}$"),
            "the name {} is reserved, as are 'ENV', 'all', names with '@' and names like "
            "'Sheep#7'. Choose another.",
        )
        if engine.names.given:
            taken = ids_of(engine, names).is_not_null()
            cells.refuse(taken, "there already is an agent named {}. Choose another name.")
    names = canonical_forms(names)
    # Sorted hashes take far less memory than a hash table does.
    hashes = np.concatenate([each.hash().to_numpy() for each in names.get_chunks()])
    hashes.sort()
    if (hashes[1:] == hashes[:-1]).any() and len(again := (~names.is_first_distinct()).arg_true()):
        name = names[again[0]]
        first = table.row((names == name).arg_true()[0])
        raise table.fault(again[0], column, f"{name!r} is also the name in {first}. Change one.")


def _referred(
    engine: Engine, cls: type[Agent], kind: Ref, names: pl.Series | None, cells: Cells
) -> NDArray[np.int64]:
    """The ids of the agents that a column names, in the model or the table; -1 for none."""
    text = cells.values
    first, found = engine.store.next_id, ids_of(engine, text)
    if names is not None:
        own = pl.DataFrame({"name": names, "id": np.arange(first, first + len(names))})
        found = found.fill_null(look_up(text, own))
    is_blank = text.is_null() | text.is_in(["NA", *MISSING_TEXTS])
    if len(unknown := (found.is_null() & ~is_blank).arg_true()):
        near = () if names is None else names
        raise BadCell(unknown[0], nobody(engine, text[unknown[0]], near))
    ids = found.fill_null(-1).to_numpy()
    allowed = tuple(kind.classes)
    living = engine.store.roster(allowed).between(0, ALL_IDS)
    fits = (ids < 0) | np.isin(ids, engine.store.ids(living))
    fits |= (ids >= first) & issubclass(cls, allowed)
    if not fits.all():
        index = int(fits.argmin())
        raise BadCell(index, f"{text[index]!r} is not a {kind}. Name one that is.")
    if cls.__init__ is not Agent.__init__ and (ids >= first).any():
        index = int((ids >= first).argmax())
        raise BadCell(
            index,
            f"{text[index]!r} is in this table, so does not exist when {cls.__name__}.__init__ "
            "runs. Move that method's work to setup.",
        )
    return ids


def _give_names(
    engine: Engine, cls: type[Agent], names: pl.Series, first: int, given: list[str]
) -> None:
    if len(names) > FEW:
        engine.names.give_column(SeriesOfNames(names), first)
    else:
        for id, name in enumerate(names, first):
            engine.names.give(name, id)
    # An object that the compiled engine makes later looks its name up. One made already is told.
    fields = schema_of(cls).fields
    is_plain = cls.__init__ is Agent.__init__ and all(fields[name].type.parts for name in given)
    if engine.store.has_made_objects(first, is_plain):
        added = engine.store.objects(engine.store.everyone.between(first, ALL_IDS))
        for agent, name in zip(added, names, strict=True):
            set_name(agent, name)
