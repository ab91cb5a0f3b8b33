"""What a connection has said about itself (token, protocol version, transaction)."""

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from segment_service import __version__
from segment_service.errors import AuthError, BadInputError, SegmentServiceError, UnknownTagError
from segment_service.node.callers import Tally
from segment_service.node.service import Service

from . import commands
from .draws import Draw, Draws
from .parsing import ProtocolError
from .replies import OK, RedisError, bulk, mapping, quoted

MAX_QUEUED = 10_000
MAX_QUEUED_BYTES = 1 << 20
_FRAMING = 6  # the least bytes that go around a word

# Clients choose their commands by this, so it names the Redis whose protocol is spoken here.
_REDIS_VERSION = b"7.0.0"
_INFO = (
    b"# Server\r\nredis_version:%s\r\nredis_mode:standalone\r\nserver_name:segment-service\r\n"
    b"segment_service_version:%s\r\n\r\n# Persistence\r\nloading:0\r\n\r\n"
    b"# Replication\r\nrole:master\r\n\r\n# Cluster\r\ncluster_enabled:0\r\n"
) % (_REDIS_VERSION, __version__.encode())
_JAVASCRIPT_CLIENTS = (b"ioredis", b"iovalkey", b"node-redis")
_BEFORE_AUTH = (b"AUTH", b"HELLO", b"QUIT", b"RESET")
_NEVER_QUEUED = (b"MULTI", b"EXEC", b"DISCARD", b"QUIT", b"RESET")

Call = Callable[[], Awaitable[bytes]]  # gives a reply after a wait
Outcome = bytes | Draw | Call


class Session:
    def __init__(
        self, service: Service, draws: Draws, javascript_draws: Draws, number: int
    ) -> None:
        self.token: str | None = None
        self.queued: deque[list[bytes] | Draw] | None = None  # between MULTI and EXEC
        self.allowed: dict[str | None, Tally] = {}  # the scopes that it could draw a moment ago
        self.due: deque[list[bytes] | Draw] | None = None  # released by EXEC, to run first
        self.has_quit = False
        self._service = service
        self.draws = draws
        self._javascript_draws = javascript_draws
        self._number = number
        self._queued_bytes = 0
        self._spoiled = False  # a queued command was refused, so EXEC must fail
        self._version, self._name = 2, b""

    @property
    def is_known(self) -> bool:
        return self.token is not None or not self._service.needs_token

    def tally_for(self, scope: str | None) -> Tally | None:
        """None unless memory shows that it may draw. `Service.issue` then says why not."""
        if scope in self.allowed:
            return self.allowed[scope]
        if tally := self._service.authorize_at_once(self.token or "", scope):
            self.allowed[scope] = tally
        return tally

    def run(self, words: list[bytes]) -> Outcome:
        """Raises the error to reply with."""
        name = words[0].upper()
        try:
            commands.check(name, words)
            if not self.is_known and name not in _BEFORE_AUTH:
                raise _no_token()
            if self.queued is not None and name not in _NEVER_QUEUED:
                return self.queue(words, sum(len(word) + _FRAMING for word in words))
        except SegmentServiceError:
            self._spoiled = self.queued is not None
            raise
        if name in commands.DRAWS:
            return self.draws.read(words)
        run: Callable[..., Outcome] = getattr(self, f"_{name.decode().lower()}")
        return run(*words[1:])

    def queue(self, command: list[bytes] | Draw, size: int) -> bytes:
        """Add a command of `size` bytes to the open transaction."""
        assert self.queued is not None
        self._queued_bytes += size
        if len(self.queued) >= MAX_QUEUED or self._queued_bytes > MAX_QUEUED_BYTES:
            limit = f"{MAX_QUEUED} commands and {MAX_QUEUED_BYTES} bytes"
            raise ProtocolError(f"a transaction holds at most {limit}", "too_large")
        self.queued.append(command)
        return b"+QUEUED\r\n"

    def _multi(self) -> bytes:
        if self.queued is not None:
            raise BadInputError("MULTI calls cannot be nested")
        self.queued, self._queued_bytes, self._spoiled = deque(), 0, False
        return OK

    def _exec(self) -> bytes:
        """Only the array's length. The replies of the released commands are its elements."""
        queued = self._end_transaction("EXEC")
        if self._spoiled:
            raise RedisError("EXECABORT", "nothing was issued, since a queued command was refused")
        self.due = queued
        return b"*%d\r\n" % len(queued)

    def _discard(self) -> bytes:
        self._end_transaction("DISCARD")
        return OK

    def _end_transaction(self, command: str) -> deque[list[bytes] | Draw]:
        queued, self.queued = self.queued, None
        if queued is None:
            raise BadInputError(f"{command} without MULTI")
        return queued

    def _exists(self, *keys: bytes) -> Outcome:
        """Counter wrappers ask this before they draw, or else try to set a new key."""

        async def count() -> bytes:
            found = 0
            for key in keys:
                with suppress(UnknownTagError):
                    await self.draws.need_tag(key, self.token)
                    found += 1
            return b":%d\r\n" % found

        return count

    def _setnx(self, key: bytes, value: bytes) -> Outcome:
        return partial(self._leave_unset, key, b":0\r\n")

    def _set(self, key: bytes, *value_and_options: bytes) -> Outcome:
        if b"GET" in map(bytes.upper, value_and_options[1:]):
            raise BadInputError("this ID server has no SET with GET: a read never issues")
        return partial(self._leave_unset, key, self._null)

    async def _leave_unset(self, key: bytes, reply: bytes) -> bytes:
        """As Redis does for a key that exists. A new one is refused: its IDs could repeat."""
        await self.draws.need_tag(key, self.token)
        return reply

    @property
    def _null(self) -> bytes:
        return b"_\r\n" if self._version == 3 else b"$-1\r\n"

    def _auth(self, *user_and_password: bytes) -> Outcome:
        return partial(self._sign_in, user_and_password[-1], lambda: OK)

    async def _sign_in(self, password: bytes, then: Callable[[], bytes]) -> bytes:
        """An open server takes any password, so that a client set up for Redis needs no change."""
        if self._service.needs_token:
            token = password.decode(errors="replace")
            try:
                await self._service.tokens.check(token)
            except AuthError as error:
                detail = str(error) if token else "the password must be a token"
                raise RedisError("WRONGPASS", detail, error.code) from None
            self.token = token
            self.allowed.clear()
        return then()

    def _hello(self, version: bytes | None = None, *options: bytes) -> Outcome:
        if version not in (None, b"2", b"3"):
            raise RedisError("NOPROTO", "this server speaks versions 2 and 3 of the protocol")
        password, name = None, self._name
        while options:
            if options[0].upper() == b"AUTH" and len(options) >= 3:
                password, options = options[2], options[3:]
            elif options[0].upper() == b"SETNAME" and len(options) >= 2:
                name, options = options[1], options[2:]
            else:
                raise BadInputError("the form is HELLO VERSION [AUTH USER TOKEN] [SETNAME NAME]")
        greet = partial(self._greet, int(version or self._version), name)
        if password is not None:
            return partial(self._sign_in, password, greet)
        if not self.is_known:
            raise _no_token()
        return greet()

    def _greet(self, version: int, name: bytes) -> bytes:
        self._version, self._name = version, name
        facts = {
            b"server": bulk(b"segment-service"),
            b"version": bulk(_REDIS_VERSION),
            b"proto": b":%d\r\n" % version,
            b"id": b":%d\r\n" % self._number,
            b"mode": bulk(b"standalone"),
            b"role": bulk(b"master"),
            b"modules": b"*0\r\n",
        }
        return mapping(facts, version)

    def _client(self, action: bytes, *arguments: bytes) -> bytes:
        match action.upper(), len(arguments):
            case b"SETNAME", 1:
                self._name = arguments[0]
                return OK
            case b"GETNAME", 0:
                return bulk(self._name) if self._name else self._null
            case b"ID", 0:
                return b":%d\r\n" % self._number
            case b"SETINFO", 2:
                field, value = arguments
                if field.upper() == b"LIB-NAME" and value.startswith(_JAVASCRIPT_CLIENTS):
                    self.draws = self._javascript_draws
                return OK
            case b"NO-EVICT" | b"NO-TOUCH", 1:
                return OK
            case b"TRACKING" | b"CACHING", _:
                raise BadInputError("an ID must never come from a cache. Turn client caching off")
        raise RedisError("ERR unknown subcommand", f"{quoted(action)}, or wrong arguments for it")

    def _config(self, action: bytes, *arguments: bytes) -> bytes:
        if action.upper() != b"GET":
            raise RedisError("ERR unknown subcommand", f"{quoted(action)}: use the settings file")
        return mapping({}, self._version)

    def _command(self, action: bytes = b"", *arguments: bytes) -> bytes:
        if action.upper() == b"COUNT":
            return b":0\r\n"
        return mapping({}, self._version) if action.upper() == b"DOCS" else b"*0\r\n"

    def _info(self, *sections: bytes) -> bytes:
        return bulk(_INFO)

    def _ping(self, text: bytes | None = None) -> bytes:
        return b"+PONG\r\n" if text is None else bulk(text)

    def _echo(self, text: bytes) -> bytes:
        return bulk(text)

    def _select(self, database: bytes) -> bytes:
        """Every database number leads to the same tags."""
        if not database.isdigit():
            raise BadInputError(f"a database is a number, not {quoted(database)}")
        return OK

    def _unwatch(self) -> bytes:
        return OK

    def _quit(self) -> bytes:
        self.has_quit = True
        return OK

    def _reset(self) -> bytes:
        self.token = self.queued = None
        self.allowed.clear()
        self._version, self._name = 2, b""
        return b"+RESET\r\n"


def _no_token() -> AuthError:
    return AuthError("a token is needed: give it to your client as the password")
