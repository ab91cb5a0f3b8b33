"""The public surface, as lines of the form `SUBJECT | FACT`.

surface.txt is what this file printed when it ran as a script on the latest release. Most facts
are offers, which must stay. `required` and the limits are demands, which must not grow.
"""

import inspect
import json
import re
from collections.abc import Iterator

import click
from prometheus_client.parser import text_string_to_metric_families

import segment_service
from segment_service.cli import cli
from segment_service.core.kinds import KINDS
from segment_service.settings import Settings
from tests.support.product import Server, run_cli
from tests.support.waiting import eventually

LOWER_LIMITS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_LIMITS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")

CONFIG = """
auth = "token"
compat = ["leaf", "tinyid"]
http = { request_timeout = 1 }
code.links = { tag = "demo", key = "6f1d0c5a9be34277a80c41d2e95b7f13" }
series.order = { format = "O-{n}" }
series.invoice = { format = "I-{n}", ledger = true }
resp_port = 0
snowflake.leaf = { worker_range = [900, 1000] }
"""
PROBES = """
POST /admin/tags {"name": "full", "start": "5", "step": 9, "ceiling": 5, "description": "a"}
POST /admin/tags {"name": "off", "delta": 2, "remainder": 1}
POST /admin/tags {"name": "off"}
PATCH /admin/tags/off {"disabled": true, "to": 9, "step": 5, "ceiling": 99, "description": "b"}
GET /admin/tags
GET /admin/tags/off
GET /segment/demo?count=2
GET /segment/demo?count=100000
GET /segment/demo?count=0
GET /segment/full
GET /segment/off
GET /segment/nothing
HEAD /segment/demo
DELETE /segment/demo
POST /segment/demo/lease?count=10000000
GET /sequence/demo?count=2
GET /snowflake?count=2
GET /snowflake/leaf
GET /uuid/1
GET /uuid/4
GET /uuid/6
GET /uuid/7?count=2
GET /ulid?count=2
GET /code/links?count=2
GET /code/links/0000001
GET /code/links/of/1
GET /typeid/user?count=2
GET /series/order?count=2
POST /series/order
POST /series/invoice
GET /series/invoice/ledger
POST /series/invoice/void {"number": "I-1", "reason": "Typo"}
GET /decode/1900547158165840235?layout=twitter
GET /decode/017f22e2-79b0-7cc3-98c4-dc0c0c07398f
GET /bounds?from=2026-03-01&to=2026-03-02&layout=ulid
GET /healthz
GET /readyz
GET /metrics
GET /
GET /nothing
GET /api/segment/get/demo
POST /api/segment/get/demo/
GET /api/snowflake/get/any
GET /decodeSnowflakeId?snowflakeId=1900547158165840235
GET /cache
GET /db
GET /tinyid/id/nextId?bizType=demo&batchSize=2&token=TOKEN
POST /tinyid/id/nextIdSimple?bizType=demo&token=TOKEN
GET /tinyid/id/nextSegmentId?bizType=demo&token=TOKEN
POST /tinyid/id/nextSegmentIdSimple?bizType=demo&token=TOKEN
"""


def breaks(recorded: list[str], current: list[str]) -> list[str]:
    """What a program written against `recorded` could trip over."""
    old, new = ({tuple(line.split(" | ", 1)) for line in each} for each in (recorded, current))
    subjects = {subject for subject, _ in old}
    found = [f"gone: {subject} | {fact}" for subject, fact in old - new if not _is_demand(fact)]
    for subject, fact in new - old:
        if _is_demand(fact) and subject in subjects:
            before = [each for owner, each in old if owner == subject]
            if not any(_is_looser(fact, each) for each in before):
                found.append(f"newly demanded: {subject} | {fact}")
    return sorted(found)


def _is_demand(fact):
    return fact.split()[0] in ("requires", *LOWER_LIMITS, *UPPER_LIMITS)


def _is_looser(new, old):
    (kind, _, limit), (old_kind, _, old_limit) = new.partition(" "), old.partition(" ")
    if kind != old_kind or kind == "requires":
        return False
    return (float(limit) < float(old_limit)) == (kind in LOWER_LIMITS)


def commands(command: click.Command = cli, name="command segment-service") -> Iterator[str]:
    yield f"{name} | exists"
    position = 0
    for param in command.params:
        if isinstance(param, click.Argument):
            position += 1
        spellings = [*param.opts, *param.secondary_opts]
        for label in spellings if isinstance(param, click.Option) else [f"argument {position}"]:
            info = param.to_info_dict()
            yield f"{name} {label} | {'is a switch' if info.get('is_flag') else 'takes a value'}"
            if param.required:
                yield f"{name} | requires {label}"
            if param.multiple:
                yield f"{name} {label} | repeats"
            if isinstance(param.default, str | int | float) and param.default is not False:
                yield f"{name} {label} | defaults to {param.default!r}"
            for choice in getattr(param.type, "choices", ()):
                yield f"{name} {label} | accepts {choice}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from commands(command.get_command(context, word), f"{name} {word}")


def settings() -> Iterator[str]:
    root = Settings.model_json_schema()

    def walk(schema, name):
        subject = f"setting {name}".strip()
        if "$ref" in schema:
            yield from walk(root["$defs"][schema["$ref"].rpartition("/")[2]], name)
        for arm in schema.get("anyOf", ()):
            yield from walk(arm, name)
        if "default" in schema and not isinstance(schema["default"], dict):
            default = schema["default"]
            whole = isinstance(default, float) and default.is_integer()
            yield f"{subject} | defaults to {json.dumps(int(default) if whole else default)}"
        if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
            yield from (f"{subject} | accepts {json.dumps(each)}" for each in choices)
        elif "type" in schema:
            yield f"{subject} | accepts any {schema['type']}"
            if schema["type"] == "number":
                yield f"{subject} | accepts any integer"
        for limit in schema.keys() & {*LOWER_LIMITS, *UPPER_LIMITS}:
            yield f"{subject} | {limit} {float(schema[limit])}"
        yield from (f"{subject} | requires {key}" for key in schema.get("required", ()))
        inner = dict(schema.get("properties", {}))
        inner |= {"NAME": schema.get("additionalProperties"), "ITEM": schema.get("items")}
        for key, each in inner.items():
            if isinstance(each, dict):
                yield from walk(each, f"{name}.{key}".lstrip("."))

    return walk(root, "")


def sdk() -> Iterator[str]:
    for name in segment_service.__all__:
        yield f"sdk {name} | exists"
        value = getattr(segment_service, name)
        if inspect.isclass(value) and issubclass(value, Exception):
            yield f"sdk {name} | has code {value.code} and status {value.status}"
            for base in value.__mro__[1:-2]:
                yield f"sdk {name} | is a {base.__name__}"
        elif callable(value):
            yield from _signature(f"sdk {name}", value)
            if inspect.isclass(value):
                yield from _members(f"sdk {name}", value)
    yield from _members("sdk decode()", type(segment_service.decode(1)))
    for made_by in (segment_service.Client, segment_service.AsyncClient):
        client = made_by("http://ids.invalid")  # nothing connects before the first ID
        for kind in KINDS:
            ids = getattr(client, kind)(*[] if kind in ("uuid", "ulid") else ["a"])
            yield from _members(f"sdk {made_by.__name__}.{kind}()", type(ids))


def _members(subject, owner):
    protocols = r"__a?(enter|exit|iter|next)__"
    for name in {*dir(owner), *getattr(owner, "__dataclass_fields__", ())}:
        if not name.startswith("_") or re.fullmatch(protocols, name):
            yield f"{subject} | has {name}"
            if inspect.isfunction(member := getattr(owner, name, None)) and name[0] != "_":
                yield from _signature(f"{subject}.{name}", member)


def _signature(subject, function):
    yield f"{subject} | is {'awaited' if inspect.iscoroutinefunction(function) else 'called'}"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, each in enumerate(parameters, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{subject} | takes {each.kind.description} arguments"
            continue
        if each.kind != each.KEYWORD_ONLY:
            yield f"{subject} | takes {each.name} at position {position}"
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{subject} | takes {each.name} by name"
        if each.default is each.empty:
            yield f"{subject} | requires {each.name}"
        else:
            yield f"{subject} | has {each.name} default to {each.default!r}"


def http() -> Iterator[str]:
    """Routes, error codes and metrics, as a running server answers them."""
    server = Server(config=CONFIG)
    admin, scoped = (
        run_cli("token", "create", *flags, data_dir=server.data_dir).stdout.strip()
        for flags in (["--admin"], ["--tag", "other"])
    )

    def ask(method, path, token=admin, body=None, **headers):
        headers |= {"Authorization": f"Bearer {token}"}
        return server.request(method, path.replace("TOKEN", admin), headers=headers, body=body)

    with server:
        for path in ("/snowflake", "/snowflake/leaf", "/segment/demo"):
            eventually(lambda path=path: ask("GET", path).status == 200)
        assert ask("POST", "/series/invoice", **{"Idempotency-Key": "a"}).text == "I-1"
        for probe in PROBES.strip().splitlines():
            method, path, *body = probe.split(" ", 2)
            yield from _reply(f"route {probe}", ask(method, path, body="".join(body) or None))
            if method == "GET" and "count=2" in path:
                yield from _reply(f"route {probe} as JSON", ask("GET", path, Accept=_JSON))
        for what, reply in {
            "a wrong token": ask("GET", "/segment/demo", "wrong"),
            "another tag's token": ask("GET", "/segment/demo", scoped),
            "a long path": ask("GET", "/" + "x" * 20_000),
            "a body that never comes": ask("POST", "/admin/tags", **{"Content-Length": "9"}),
        }.items():
            yield from _reply(f"route with {what}", reply)
        for path, methods in ask("GET", "/openapi.json").json()["paths"].items():
            for method, operation in methods.items():
                subject = f"openapi {method.upper()} {path}"
                yield f"{subject} | has the operationId {operation.get('operationId')}"
                yield from (
                    f"{subject} | takes {p['name']}" for p in operation.get("parameters", ())
                )
        for family in text_string_to_metric_families(ask("GET", "/metrics").text):
            for sample in family.samples:
                yield f"metric {sample.name} | is a {family.type}"
                yield from (
                    f"metric {sample.name} | has the label {each}" for each in sample.labels
                )


_JSON = "application/json"


def _reply(subject, reply):
    kind = reply.headers.get_content_type()
    yield f"{subject} | answers {reply.status} {kind}"
    if kind.endswith("json") and reply.text:
        yield from (f"{subject} | gives {field}" for field in _fields(reply.json(), ""))


def _fields(value, path):
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _fields(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from _fields(each, f"{path}[]")
    else:
        yield f"{path} = {value}" if path == ".code" else f"{path}: {type(value).__name__}"


PARTS = {
    commands: ("command",),
    settings: ("setting",),
    sdk: ("sdk",),
    http: ("route", "openapi", "metric"),
}

if __name__ == "__main__":
    print(*sorted({line for part in PARTS for line in part()}), sep="\n")
