"""What a route module describes its routes with, for `/openapi.json`."""

from typing import Any, NamedTuple

Schema = dict[str, Any]

STRING: Schema = {"type": "string"}
OPTIONAL_STRING: Schema = {"type": ["string", "null"]}
INTEGER: Schema = {"type": "integer"}
DIGITS: Schema = {"type": "string", "pattern": "^[0-9]+$"}


class Operation(NamedTuple):
    id: str
    summary: str
    content: Schema  # of a success, by media type
    errors: tuple[int, ...] = ()  # besides those of the token check
    parameters: tuple[Schema, ...] = ()  # those in the path need listing only for their own schema
    body: str = ""  # the name of the request body's schema
    status: int = 200
    group: str = "operate"
    admin: bool = False  # it needs a token even where `auth = "open"`


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def object_of(**required: Schema) -> Schema:
    """Open to more properties, since a later release may add some."""
    return {"type": "object", "properties": required, "required": [*required]}


def as_json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


def parameter(
    name: str, text: str, schema: Schema = STRING, *, place: str = "query", required: bool = False
) -> Schema:
    """`place` is "query", "header" or "path"."""
    required = required or place == "path"
    return {"name": name, "in": place, "description": text, "schema": schema, "required": required}


def count_parameter(text: str, most: int) -> Schema:
    return parameter("count", text, {**INTEGER, "minimum": 1, "maximum": most, "default": 1})


AS_TEXT: Schema = {"text/plain": {"schema": STRING}}
AS_IDS: Schema = AS_TEXT | as_json(ref("Ids"))
