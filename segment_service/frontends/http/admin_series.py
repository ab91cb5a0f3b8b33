"""The admin API for series: `series create`, `set`, `advance`, `list` and `show` over HTTP."""

from typing import Any, Literal
from urllib.parse import quote

from aiohttp import web
from pydantic import Field

from segment_service.admin.series.changing import (
    advance_series,
    change_series,
    checked_settings,
    with_limits_lifted,
)
from segment_service.admin.series.describing import details, loaded_status, summary
from segment_service.errors import BadInputError
from segment_service.generators.series.creating import create_series

from .audit import audited
from .auth import Access, reads_every_tag, require_admin
from .bodies import Body, Number, read_body
from .operations import (
    INTEGER,
    OPTIONAL_STRING,
    STRING,
    Operation,
    as_json,
    object_of,
    parameter,
    ref,
)
from .replies import NO_STORE, SERVICE
from .series import named_series, one_value, refuse_other_parameters, series_scope

routes = web.RouteTableDef()

_PATH = "/admin/series/{name:[^/]+}"
_Limit = int | Literal["none"] | None


class SeriesEdit(Body, json_schema_extra={"examples": [{"ledger": True}], "minProperties": 1}):
    format: str | None = Field(None, description="Of a series that exists, with a wider padding.")
    ledger: bool | None = None
    max_length: _Limit = Field(None, description="The most characters in a number.")
    last: _Limit = Field(None, description="The highest count allowed.")
    keep_days: _Limit = Field(None, description="Periods that ended before that are closed.")


class NewSeries(
    SeriesEdit, json_schema_extra={"examples": [{"name": "invoice", "format": "INV-{n:05}"}]}
):
    name: str
    format: str
    reset: str | None = Field(None, description="never, day, week, month or year.")
    timezone: str | None = None
    year_starts: Number = None
    start: Number = None
    check: str | None = None
    per_scope: bool | None = None
    allow_same_format: bool | None = None


class Advance(Body, json_schema_extra={"examples": [{"to": 5000, "scope": "acme"}]}):
    to: Number = Field(description="The next count.")
    scope: str | None = None
    date: str | None = Field(None, description="A day in the counter's period; today by default.")


async def _fields(request: web.Request, model: type[Body]) -> dict[str, Any]:
    await require_admin(request)
    refuse_other_parameters(request)
    given = (await read_body(request, model)).model_dump(exclude_none=True)
    return with_limits_lifted(given)


async def _details(request: web.Request, name: str, scope: str | None = None) -> dict[str, Any]:
    series = await request.app[SERVICE].series.named(name)
    return await details(series, await loaded_status(series), scope)


@routes.get("/admin/series")
@reads_every_tag
async def list_series(request: web.Request) -> web.Response:
    refuse_other_parameters(request)
    every = await request.app[SERVICE].series.all()
    found = [await summary(series, await loaded_status(series)) for series in every]
    return web.json_response(found, headers=NO_STORE)


@routes.post("/admin/series")
async def create(request: web.Request) -> web.Response:
    fields, generator = await _fields(request, NewSeries), request.app[SERVICE].series
    name, allowed = fields.pop("name"), fields.pop("allow_same_format", False)
    with audited(request, f"create series {name[:64]!r} with {fields!r:.1000}"):
        settings = checked_settings(**fields)
        await create_series(generator.context, name, settings, allow_same_format=allowed)
    generator.add([name])
    # Relative, so that it holds behind a proxy that adds a prefix.
    headers = {"Location": f"series/{quote(name, safe='')}", **NO_STORE}
    return web.json_response(await _details(request, name), status=201, headers=headers)


@routes.get(_PATH)
@Access(series_scope, reads=True)
async def show(request: web.Request) -> web.Response:
    refuse_other_parameters(request, "scope")
    found = await _details(request, request.match_info["name"], one_value(request, "scope") or None)
    return web.json_response(found, headers=NO_STORE)


@routes.patch(_PATH)
@Access(series_scope)
async def edit(request: web.Request) -> web.Response:
    if not (fields := await _fields(request, SeriesEdit)):
        raise BadInputError(f"nothing to change: give any of {', '.join(SeriesEdit.model_fields)}")
    series = await named_series(request)
    with audited(request, f"change series {series.name!r} to {fields!r:.1000}"):
        await change_series(series.context, series.name, fields)
    return web.json_response(await _details(request, series.name), headers=NO_STORE)


@routes.post(f"{_PATH}/advance")
@Access(series_scope)
async def advance(request: web.Request) -> web.Response:
    if "to" not in (fields := await _fields(request, Advance)):
        raise BadInputError("the body needs a to")
    series = await named_series(request)
    with audited(request, f"advance series {series.name!r} with {fields!r:.1000}"):
        scope, date = fields.get("scope", ""), fields.get("date", "")
        done = await advance_series(series.keeper, fields["to"], scope, date)
    return web.json_response(done, headers=NO_STORE)


_SERIES = as_json(ref("Series"))
OPERATIONS = {
    route: operation._replace(group="admin", admin=bool(operation.body))
    for route, operation in {
        "get /admin/series": Operation(
            "listSeries",
            "Every series",
            as_json({"type": "array", "items": ref("Series")}),
            (400, 503),
        ),
        "post /admin/series": Operation(
            "createSeries",
            "Create a series",
            _SERIES,
            (400, 409, 413),
            body="NewSeries",
            status=201,
        ),
        "get /admin/series/{name}": Operation(
            "showSeries",
            "One series, with its settings and a counter of the present period",
            _SERIES,
            (400, 404, 503),
            (parameter("scope", "Whose counter; by default the highest."),),
        ),
        "patch /admin/series/{name}": Operation(
            "editSeries", "Change a series", _SERIES, (400, 404, 413), body="SeriesEdit"
        ),
        "post /admin/series/{name}/advance": Operation(
            "advanceSeries",
            "Move one counter up",
            as_json(object_of(scope=STRING, period=OPTIONAL_STRING, next=STRING, skipped=INTEGER)),
            (400, 404, 413),
            body="Advance",
        ),
    }.items()
}
SCHEMAS = {model.__name__: model.model_json_schema() for model in (NewSeries, SeriesEdit, Advance)}
SCHEMAS["Series"] = object_of(
    name=STRING, format=OPTIONAL_STRING, state=STRING, used_percent={"type": "number"}
)
