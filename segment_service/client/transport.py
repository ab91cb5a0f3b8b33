"""HTTP/1.1 to one server, over blocking keep-alive sockets.

The common HTTP clients bound each read and not the whole exchange, leave name look-ups unbounded,
or tie their sockets to one event loop. Here one deadline covers everything. There is no proxy,
redirect or cache, and a connection is used again only after one whole reply and nothing more.
"""

import ipaddress
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade

from ..errors import SegmentServiceError, UnavailableError
from ..system.forks import here
from .address import Address
from .protocol import Reply, Request
from .reader import Reader
from .source import ClosedError, ForkedError, WrongPeerError
from .tracing import traced
from .waiting import receive, receive_on_loop, time_left

# Firewalls forget idle connections without a word, and the next request would hang.
MAX_IDLE = 30.0
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")  # by OpenSSL's version
_FAILURES = (OSError, HttpParserError, HttpParserUpgrade)

_Receive = Callable[[socket.socket, float], Awaitable[bytes]]


class HttpLink:
    def __init__(self, address: Address, token: str | None) -> None:
        self.url = address.url
        self._address = address
        self._idle: deque[tuple[socket.socket, float]] = deque()
        self._busy: set[socket.socket] = set()
        self._closed = False
        self._here = here()
        # JSON, because a body that was cut short is then never a valid, smaller ID.
        self._headers = (
            f"Host: {address.authority}\r\nUser-Agent: segment-service\r\n"
            "Accept: application/json\r\nCache-Control: no-cache, no-store\r\n"
        ) + (f"Authorization: Bearer {token}\r\n" if token else "")

    async def send(self, request: Request, timeout: float) -> Reply:
        """The reply to this very request, or an `UnavailableError` within `timeout`."""
        deadline = time.monotonic() + timeout

        async def over_a_new_connection(request: Request) -> Reply:
            return await self._exchange(self._connect(deadline), request, deadline, receive)

        if reply := await self.send_if_connected(request, timeout):
            return reply
        try:
            return await traced(request, self._address, over_a_new_connection)
        except _FAILURES as error:
            raise self._explained(error, timeout) from None

    async def send_if_connected(
        self, request: Request, timeout: float, on_loop: bool = False
    ) -> Reply | None:
        """As `send`, or None if no connection is open. `on_loop` keeps the thread free."""
        if not self._here:  # unlike a thread, a greenlet lives on in a forked child
            raise ForkedError
        if self._closed:
            raise ClosedError
        deadline, wait = time.monotonic() + timeout, receive_on_loop if on_loop else receive
        if not (connection := self._idle_connection()):
            return None
        try:
            return await traced(
                request,
                self._address,
                lambda sent: self._exchange(connection, sent, deadline, wait),
            )
        except (ConnectionError, ssl.SSLEOFError):
            return None  # the server has just closed it. A repeat costs a gap at worst
        except _FAILURES as error:
            raise self._explained(error, timeout) from None

    def close(self) -> None:
        self._closed = True
        for connection in list(self._busy):
            # This wakes the caller that waits on it. A TLS socket's own method would drop the
            # encryption first, while that caller may be sending.
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def _message(self, request: Request) -> bytes:
        method, target, headers, body = request
        head = f"{method} {self._address.prefix}{target} HTTP/1.1\r\n{self._headers}"
        for name, value in headers:
            head += f"{name}: {value}\r\n"
        if method != "GET":
            head += f"Content-Length: {len(body)}\r\n"
        return f"{head}\r\n".encode() + body

    def _explained(self, error: Exception, timeout: float) -> SegmentServiceError:
        if self._closed:
            return ClosedError()
        if isinstance(error, TimeoutError):
            return UnavailableError(f"no answer in {timeout:.3g} s")
        if isinstance(error, ssl.SSLCertVerificationError):
            return WrongPeerError(
                f"its certificate is not trusted ({error.verify_message})."
                " SSL_CERT_FILE names a private authority"
            )
        if not isinstance(error, OSError):
            return WrongPeerError(f"the reply is not HTTP ({error}). Check the port")
        if getattr(error, "reason", "") in _NOT_TLS:
            return WrongPeerError("it does not speak TLS. Try http://")
        return UnavailableError(error.strerror or str(error))

    def _idle_connection(self) -> socket.socket | None:
        while True:
            try:
                connection, since = self._idle.pop()
            except IndexError:
                return None
            if time.monotonic() - since < MAX_IDLE and _is_silent(connection):
                return connection
            connection.close()

    async def _exchange(
        self, connection: socket.socket, request: Request, deadline: float, wait: _Receive
    ) -> Reply:
        reader = Reader()
        try:
            self._busy.add(connection)
            if self._closed:
                raise ClosedError
            if wait is receive:  # otherwise it stays non-blocking, and a short request fits
                connection.settimeout(time_left(deadline))
            connection.sendall(self._message(request))
            while not (reply := reader.feed(await wait(connection, deadline))):
                pass
        except BaseException:
            connection.close()
            raise
        finally:
            self._busy.discard(connection)
            reader.close()
        if reader.reusable:
            self._idle.append((connection, time.monotonic()))
            if self._closed:
                self.close()
        else:
            connection.close()
        return reply

    def _connect(self, deadline: float) -> socket.socket:
        places = _resolve(self._address, deadline)
        while True:
            family, kind, _, _, place = places.pop(0)
            try:
                return self._open(socket.socket(family, kind), place, deadline, len(places) + 1)
            except OSError as error:
                if not places or isinstance(error, ssl.SSLCertVerificationError):
                    raise

    def _open(self, plain: socket.socket, place: Any, deadline: float, share: int) -> socket.socket:
        try:
            plain.settimeout(time_left(deadline) / share)
            plain.connect(place)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not self._address.secure:
                return plain
            plain.settimeout(time_left(deadline))
            return self._tls.wrap_socket(plain, server_hostname=self._address.host)
        except BaseException:
            plain.close()
            raise

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


def _is_silent(connection: socket.socket) -> bool:
    """Whether it is still open, and holds nothing that could pass for the next reply."""
    try:
        connection.settimeout(0)
        connection.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return False


def _resolve(address: Address, deadline: float) -> list[Any]:
    with suppress(ValueError):
        if ipaddress.ip_address(address.host).version == 4:
            return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address.host, address.port))]
    places: Future[list[Any]] = Future()

    def look_up() -> None:
        try:
            places.set_result(socket.getaddrinfo(address.host, address.port, 0, socket.SOCK_STREAM))
        except Exception as error:
            places.set_exception(error)

    # A look-up has no timeout of its own, and must not use up the other servers' turns.
    thread = threading.Thread(target=look_up, name="segment-service", daemon=True)
    thread.start()
    thread.join(time_left(deadline))
    if not places.done():
        raise TimeoutError
    return places.result()
