"""The routes that issue IDs. Every kind gets the same ones, from its `Kind`."""

from collections.abc import Iterator

from aiohttp import web
from aiohttp.typedefs import Handler

from segment_service.core.kinds import Key, Kind
from segment_service.generators.contract import Generator
from segment_service.node.service import Service

from .auth import bearer, checks_own_token
from .batches import make_room
from .replies import NO_STORE, count_of, id_reply, ids_reply


def paths_of(kind: Kind) -> list[str]:
    """The paths as OpenAPI writes them, the one without a name first."""
    bare = [f"/{kind.name}"] * (kind.default is not None)
    return bare + [f"/{kind.name}/{{{kind.parameter}}}"] * bool(kind.parameter)


def routes_for(service: Service) -> Iterator[web.RouteDef]:
    for generator in service.generators.values():
        if generator.kind.own_routes:
            continue
        for path in paths_of(generator.kind):
            path = path.replace("}", ":[^/]+}")  # aiohttp's own pattern leaves out braces
            yield web.get(path, _take(service, generator), allow_head=False)
            if generator.kind.leases:
                yield web.post(f"{path}/lease", _lease(service, generator.kind))


def _take(service: Service, generator: Generator) -> Handler:
    kind = generator.kind

    @checks_own_token
    async def take(request: web.Request) -> web.Response:
        name = request.match_info.get(kind.parameter, kind.default or "")
        if service.needs_token or request.rel_url.raw_query_string:
            count, query = count_of(request), request.query
            key, token = Key(kind.name, name), bearer(request) if service.needs_token else None
            await make_room(request, service, key, count, token)
            ids = await service.issue(key, count, token=token, options=query)
        elif (one := generator.try_one(name)) is None:
            ids = await service.issue(Key(kind.name, name))
        elif isinstance(one, int | str):
            return id_reply(request, one)
        else:
            ids = await one
        return await ids_reply(request, ids)

    return take


def _lease(service: Service, kind: Kind) -> Handler:
    @checks_own_token
    async def lease(request: web.Request) -> web.Response:
        key = Key(kind.name, request.match_info.get(kind.parameter, kind.default or ""))
        ids = await service.issue(key, count_of(request), token=bearer(request), lease=True)
        assert isinstance(ids, range)
        body = {"start": str(ids[0]), "stop": str(ids[-1] + 1), "delta": ids.step}
        return web.json_response(body, headers=NO_STORE)

    return lease
