"""The aiohttp application: every route, behind the handling of errors and the check of tokens."""

from collections.abc import Sequence

from aiohttp import web

from segment_service.service import Service
from segment_service.snapshot import Observer, Snapshot
from segment_service.web import generators, segments
from segment_service.web.auth import token_guard
from segment_service.web.problems import problems
from segment_service.web.replies import SERVICE
from segment_service.web.state import OBSERVER, SNAPSHOTS


def make_app(service: Service) -> web.Application:
    app = web.Application(middlewares=[problems])
    observer = Observer(service)

    async def own_snapshot(tags: Sequence[str] | None) -> list[Snapshot]:
        return [await observer.snapshot(tags)]

    app[SERVICE] = service
    app[OBSERVER] = observer
    app[SNAPSHOTS] = own_snapshot
    for module in (segments, generators):
        app.add_routes(module.routes)
    if service.settings.auth == "token":
        app.middlewares.append(token_guard(app))
    return app
