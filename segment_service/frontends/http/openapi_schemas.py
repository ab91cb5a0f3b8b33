"""The JSON Schemas of the bodies that the native routes take and give."""

from typing import Any

from segment_service.errors import ERRORS
from segment_service.stores.base import State

from .bodies import NewTag, TagEdit
from .operations import OPTIONAL_STRING

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
_INTEGER: Schema = {"type": "integer"}
_DIGITS: Schema = {"type": "string", "pattern": "^[0-9]+$"}
_CODES = sorted({*ERRORS, "not_found", "method_not_allowed", "too_large", "timeout", "internal"})


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _object(**required: Schema) -> Schema:
    """Open to more properties, since a later release may add some."""
    return {"type": "object", "properties": required, "required": [*required]}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items, "minItems": 1}


_TEXTS: Schema = {"type": "array", "items": TEXT}
_TAG: dict[str, Schema] = {
    "name": TEXT,
    "description": OPTIONAL_STRING,
    "disabled": {"type": "boolean"},
    "differences": _TEXTS | {"description": "Where the masters disagree, and what to do."},
    "stores": _list(ref("Row")),
}

SCHEMAS: dict[str, Schema] = {
    "Ids": _object(ids=_list(TEXT)),
    "Lease": _object(start=_DIGITS, stop=_DIGITS, delta={**_INTEGER, "minimum": 1})
    | {"description": "The IDs start, start + delta, and so on, while they are below stop."},
    "Tag": _object(**_TAG),
    "ChangedTag": _object(
        **_TAG,
        changed=_TEXTS | {"description": "The fields of the request that made a difference."},
        notes=_TEXTS | {"description": "Sentences on what did not change, and why."},
    ),
    "Row": _object(
        store=TEXT,
        **dict.fromkeys(("max_id", "min_id", "ceiling", "headroom"), _DIGITS),
        **dict.fromkeys(("step", "delta", "remainder"), _INTEGER),
        **dict.fromkeys(("max_step", "rewind_gap"), _DIGITS | OPTIONAL_STRING),
        state={"enum": [str(state) for state in State]},
        disabled={"type": "boolean"},
        description=OPTIONAL_STRING,
    ),
    "NewTag": NewTag.model_json_schema(),
    "TagEdit": TagEdit.model_json_schema(),
    "Problem": _object(type=TEXT, title=TEXT, detail=TEXT, status=_INTEGER, code={"enum": _CODES}),
}
