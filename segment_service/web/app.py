"""The aiohttp application: every route, behind the check of tokens. The server handles errors."""

from collections.abc import Sequence

from aiohttp import web

from segment_service.service import Service
from segment_service.snapshot import Observer, Snapshot
from segment_service.web import (
    admin,
    dashboard,
    generators,
    leaf,
    metrics,
    openapi,
    segments,
    tinyid,
)
from segment_service.web.auth import token_guard
from segment_service.web.listing import Listings
from segment_service.web.replies import SERVICE
from segment_service.web.state import OBSERVER, SNAPSHOTS


def make_app(service: Service) -> web.Application:
    app = web.Application()
    observer = Observer(service)

    async def own_snapshot(tags: Sequence[str] | None) -> list[Snapshot]:
        return [await observer.snapshot(tags)]

    app[SERVICE] = service
    app[OBSERVER] = observer
    app[SNAPSHOTS] = own_snapshot
    app[dashboard.LISTINGS] = Listings(service.masters)
    for module in (segments, generators, admin, metrics, openapi, dashboard):
        app.add_routes(module.routes)
    if "leaf" in service.settings.compat:
        app.add_routes([*leaf.routes, *dashboard.leaf_routes])
    if "tinyid" in service.settings.compat:
        app.add_routes(tinyid.routes)
    if service.settings.auth == "token":
        app.middlewares.append(token_guard(app))
    return app
