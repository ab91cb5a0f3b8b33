"""All the Redis protocol connections of a process, and their metrics."""

import itertools
import socket

from segment_service.generators.contract import Sample
from segment_service.node.callers import as_expected
from segment_service.node.connections import BaseConnections, Tls
from segment_service.node.service import Service
from segment_service.system.tasks import Background

from .connection import RespConnection, Shared
from .draws import Draws, for_javascript
from .replies import error_reply
from .session import Session


class RespConnections(BaseConnections):
    open: set[RespConnection]  # type: ignore[assignment]

    def __init__(self, service: Service, tls: Tls | None = None) -> None:
        super().__init__(service.settings.http, tls)
        self._service = service
        self._shared = Shared(service, Background(), self._refusal)
        self._draws = Draws(service), Draws(service, for_javascript(self._refusal))
        self._numbers = itertools.count(1)
        self._errors = service.callers.errors

    def adopt(self, accepted: socket.socket) -> None:
        session = Session(self._service, *self._draws, next(self._numbers))
        self.connect(accepted, lambda: RespConnection(self, self._shared, session))

    def refresh(self) -> None:
        """A token may have been revoked or have expired, so each is checked again."""
        for connection in self.open:
            connection.session.allowed.clear()

    async def close(self, seconds: float) -> None:
        await super().close(seconds)
        await self._shared.tasks.close()

    def _refusal(self, error: Exception) -> bytes:
        """The reply for this error, which is counted."""
        error = as_expected(error)
        self._errors["resp", error.code] += 1
        return error_reply(error)

    def samples(self) -> list[Sample]:
        gauge = "segment_resp_connections", "Open connections on the Redis port."
        counter = "segment_resp_errors_total", "Error replies on the Redis port."
        errors = [
            Sample(*counter, {"code": code}, count)
            for (protocol, code), count in self._errors.items()
            if protocol == "resp"
        ]
        return [Sample(*gauge, {}, len(self.open)), *errors]
