"""The listening sockets."""

import asyncio
import errno
import logging
import socket
from collections.abc import Callable

from segment_service.errors import ConfigError, UnavailableError
from segment_service.settings import Settings

log = logging.getLogger(__name__)

HTTP, RESP = b"h", b"r"  # one byte each, which goes to a worker with the connection

Adopt = Callable[[socket.socket, bytes], None]  # takes a new connection and its protocol

_SCHEMES = {HTTP: "http", RESP: "redis"}
_FLAGS = {HTTP: "--port", RESP: "--resp-port"}
_BACKLOG = 8192
_ACCEPTS_PER_TURN = 128
_OUT_OF_ROOM = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_COMPLAINT_SECONDS = 60.0


class _ListeningSocket(socket.socket):
    """`accept` reads these two, and the usual ones cost as much as the call: they build enums."""

    family = socket.SocketType.family  # type: ignore[assignment]
    type = socket.SocketType.type  # type: ignore[assignment]


class Listener:
    """Binds at once, so that a port in use stops the start before anything is reserved.

    The port is never shared, so a second server on it is always an error.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._sockets: dict[socket.socket, bytes] = {}  # with the protocol of each
        self._complained_at = float("-inf")
        self.ports = {HTTP: settings.port}
        if settings.resp_port is not None:
            self.ports[RESP] = settings.resp_port
        if settings.port and settings.port == settings.resp_port:
            raise ConfigError(
                f"port and resp_port are both {settings.port}", hint="Give each protocol its own"
            )
        for protocol in self.ports:
            try:
                self._bind(protocol)
            except (OSError, UnicodeError) as error:
                self.close()
                raise self._cannot_listen(protocol, error) from None

    def start(self, adopt: Adopt) -> None:
        """Pass each new connection to `adopt`, and announce it."""
        settings, self._adopt = self._settings, adopt
        for each, protocol in self._sockets.items():
            try:
                each.listen(_BACKLOG)
            except OSError as error:
                raise self._cannot_listen(protocol, error) from None
        self._watch()
        secure = "s" if settings.tls_cert else ""
        urls = [f"{_SCHEMES[each]}{secure}://{self._address(each)}" for each in self.ports]
        print("".join(f"listening on {url}\n" for url in urls), end="", flush=True)

    def stop(self) -> None:
        """Closing would reset the connections that the system has queued, so take those first."""
        for each in self._sockets:
            self._accept(each, _BACKLOG)
        self.close()

    def close(self) -> None:
        while self._sockets:
            each, _ = self._sockets.popitem()
            self._loop.remove_reader(each.fileno())
            each.close()

    def _address(self, protocol: bytes) -> str:
        host, port = self._settings.host, self.ports[protocol]
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def _bind(self, protocol: bytes) -> None:
        found = socket.getaddrinfo(self._settings.host, None, type=socket.SOCK_STREAM)
        absent: OSError | None = None
        for family, kind, number, _, address in dict.fromkeys(found):
            try:
                each = _ListeningSocket(family, kind, number)
                self._sockets[each] = protocol
                each.setblocking(False)
                each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                each.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                if family == socket.AF_INET6:  # so that "::" means every address
                    each.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
                each.bind((address[0], self.ports[protocol], *address[2:]))
                self.ports[protocol] = each.getsockname()[1]
            except OSError as error:
                # A name such as localhost may have an IPv6 address where IPv6 is off.
                if error.errno == errno.EADDRNOTAVAIL:
                    self._sockets.popitem()[0].close()
                elif error.errno != errno.EAFNOSUPPORT:
                    raise
                absent = error
        if absent and protocol not in self._sockets.values():
            raise absent

    def _cannot_listen(self, protocol: bytes, error: Exception) -> UnavailableError:
        cause = getattr(error, "strerror", None) or "that is no host name"
        return UnavailableError(
            f"cannot listen on {self._address(protocol)}: {cause}",
            hint=f"Choose another {_FLAGS[protocol]} or --host",
        )

    def _watch(self) -> None:
        for each in self._sockets:
            self._loop.add_reader(each.fileno(), self._accept, each, _ACCEPTS_PER_TURN)

    def _accept(self, listening: socket.socket, most: int) -> None:
        protocol = self._sockets[listening]
        for _ in range(most):
            try:
                accepted = listening.accept()[0]
            except OSError as error:
                if error.errno in _OUT_OF_ROOM:
                    self._rest(listening, error)
                return
            self._adopt(accepted, protocol)

    def _rest(self, listening: socket.socket, error: OSError) -> None:
        if self._loop.time() > self._complained_at + _COMPLAINT_SECONDS:
            self._complained_at = self._loop.time()
            log.warning("new connections have to wait: %s. Raise `ulimit -n`", error.strerror)
        self._loop.remove_reader(listening.fileno())
        self._loop.call_later(0.1, self._watch)
