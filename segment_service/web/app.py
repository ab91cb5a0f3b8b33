"""The aiohttp application: every route, behind the handling of errors."""

from aiohttp import web

from segment_service.service import Service
from segment_service.web import generators, segments
from segment_service.web.problems import problems
from segment_service.web.replies import SERVICE


def make_app(service: Service) -> web.Application:
    app = web.Application(middlewares=[problems])
    app[SERVICE] = service
    app.add_routes(segments.routes)
    app.add_routes(generators.routes)
    return app
