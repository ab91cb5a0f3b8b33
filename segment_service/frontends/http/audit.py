"""The log of voids and admin changes: who asked for what, and how it ended."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from segment_service.errors import SegmentServiceError

from .auth import TOKEN

log = logging.getLogger(__name__)


@contextmanager
def audited(request: web.Request, change: str) -> Iterator[None]:
    """A failure is logged too, since a store may have kept the change before it failed."""
    who = f"{request.get(TOKEN, 'a caller with no token')} at {request.remote}"
    try:
        yield
    except SegmentServiceError as error:
        log.info("%s asked to %s, and got: %s", who, change, error.text)
        raise
    log.info("%s asked to %s: done", who, change)
