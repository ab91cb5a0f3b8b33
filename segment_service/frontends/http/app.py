"""The aiohttp application: every route, behind the check of tokens. The server handles errors."""

from collections.abc import Sequence

from aiohttp import web

from segment_service.node.service import Service
from segment_service.node.stats import Observer, Snapshot

from . import (
    admin,
    admin_series,
    health,
    issuing,
    metrics,
    openapi,
    reading,
    series,
    series_reading,
)
from .auth import token_guard
from .batches import BUDGET
from .compat import leaf, tinyid
from .dashboard import data as dashboard
from .dashboard.listing import Listings
from .replies import OBSERVER, SERVICE, SNAPSHOTS, SURVEYOR
from .survey import Surveyor


def make_app(service: Service) -> web.Application:
    app = web.Application()
    observer = Observer(service)

    async def own_snapshot(tags: Sequence[str] | None) -> list[Snapshot]:
        return [await observer.snapshot(tags)]

    app[SERVICE] = service
    app[OBSERVER] = observer
    app[SNAPSHOTS] = own_snapshot
    app[dashboard.LISTINGS] = Listings(service.cluster)
    app[BUDGET] = service.budget
    app[SURVEYOR] = surveyor = Surveyor(service.cluster)
    app.on_cleanup.append(surveyor.close)
    for module in (
        admin,
        admin_series,
        dashboard,
        health,
        metrics,
        openapi,
        reading,
        series,
        series_reading,
    ):
        app.add_routes(module.routes)
    app.add_routes(issuing.routes_for(service))
    if "leaf" in service.settings.compat:
        app.add_routes([*leaf.routes, *dashboard.leaf_routes])
    if "tinyid" in service.settings.compat:
        app.add_routes(tinyid.routes)
    if service.needs_token:
        app.middlewares.append(token_guard(app))
    return app
