"""Arrow's rows become the records that were saved: JSON is parsed, and filled-in keys go."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa

from korlab.corpora._chat import ARGUMENTS
from korlab.corpora._json import MAX_JSON_DEPTH, check_depth
from korlab.corpora._names import field_key, usually_text

Restore = Callable[[Any], Any]


def records_of(table: pa.Table | pa.RecordBatch) -> list[dict[str, Any]]:
    """Return the rows, with every value of the type `arrow.json` parsed, at any depth.

    >>> records_of(pa.table({"ids": pa.array(["[1, 2]"], pa.json_())}))
    [{'ids': [1, 2]}]
    """
    rows, restore = table.to_pylist(), _for_struct(table.schema, sparse=False)
    return list(map(restore, rows)) if restore else rows


def class_names(schema: pa.Schema | None, field: str | None) -> tuple[str, ...]:
    """Return the names behind the numbers of a `ClassLabel` column, from its table's schema."""
    described = json.loads(((schema and schema.metadata) or {}).get(b"huggingface", "{}"))
    feature = described.get("info", {}).get("features", {}).get(field)
    return tuple(feature.get("names") or ()) if isinstance(feature, dict) else ()


def holds_tool_data(name: object, siblings: Iterable[object]) -> bool:
    """Whether a field holds tools or a call's arguments, whose keys differ from row to row.

    A struct has the keys of all rows, with null where a row had none. A model would read those.
    """
    key = field_key(name)
    return key in ("tools", "functions") or (key in ARGUMENTS and "name" in siblings)


def _for_type(kind: pa.DataType, parse: Restore, sparse: bool) -> Restore | None:
    """Return what restores a value of this type that is not null, or None if it needs nothing."""
    if isinstance(kind, pa.JsonType):
        return parse
    if pa.types.is_struct(kind):
        return _for_struct(kind, sparse)
    if pa.types.is_map(kind):  # which Arrow gives as pairs
        of_item = _for_type(kind.item_type, _parsed, sparse)
        return lambda pairs: {key: _apply(of_item, item) for key, item in pairs}
    is_list = pa.types.is_nested(kind) and hasattr(kind, "value_type")
    if is_list and (of_item := _for_type(kind.value_type, parse, sparse)):
        return lambda items: [_apply(of_item, item) for item in items]
    return None


def _for_struct(fields: Any, sparse: bool) -> Restore | None:
    keys, restores = set(map(field_key, fields.names)), {}
    for field in fields:
        key, parse = field_key(field.name), _parsed
        if (key == "content" and "role" in keys) or (key == "value" and "from" in keys):
            parse = _content
        elif usually_text(key):
            parse = _text
        if restore := _for_type(field.type, parse, sparse or holds_tool_data(key, keys)):
            restores[field.name] = restore
    if not (restores or sparse):
        return None

    def restore_struct(row: dict[str, Any]) -> dict[str, Any]:
        return {
            name: _apply(restores.get(name), value)
            for name, value in row.items()
            if value is not None or not sparse
        }

    return restore_struct


def _apply(restore: Restore | None, value: Any) -> Any:
    return value if restore is None or value is None else restore(value)


def _parsed(cell: str) -> Any:
    """Parse a cell. `datasets` stores unquoted any text that its lenient parser takes, as 007."""
    try:
        value = json.loads(cell)
    except (ValueError, RecursionError):
        return cell
    if cell.count("[") + cell.count("{") > MAX_JSON_DEPTH:
        check_depth(value, "A cell of the type arrow.json")
    return value


def _text(cell: str) -> Any:
    """Parse a text's cell. A number there was a text that `datasets` left unquoted.

    >>> _text("1.50"), _text('"да"')
    ('1.50', 'да')
    """
    return cell if isinstance(value := _parsed(cell), int | float) else value


def _content(cell: str) -> Any:
    """Parse what a turn says: a text or a list of parts. Other JSON is a text, as tools return.

    >>> _content('{"t": 21}'), _content('[{"type": "text", "text": "да"}]')
    ('{"t": 21}', [{'type': 'text', 'text': 'да'}])
    """
    value = _parsed(cell)
    if isinstance(value, list):
        objects = [part for part in value if not isinstance(part, str)]
        typed = (isinstance(p, Mapping) and ("type" in p or "text" in p) for p in objects)
        return value if objects and all(typed) else cell
    return value if value is None or isinstance(value, str) else cell
