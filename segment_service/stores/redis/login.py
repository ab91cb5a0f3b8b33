"""Connecting to a Redis primary, by its address or through Sentinel, with redis-py's options."""

import ssl
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import SentinelConnectionPool
from redis.backoff import NoBackoff

from segment_service.errors import ConfigError, StoreSetupError, UnavailableError
from segment_service.stores.options import Options
from segment_service.stores.polling import HostPoll
from segment_service.stores.urls import Host, StoreUrl, host_text

_TLS_TEXTS = ("ssl_ca_certs", "ssl_ca_data", "ssl_certfile", "ssl_ciphers", "ssl_keyfile")
_CERT_REQS = ("none", "optional", "required")
# Every call has the deadline `store_timeout`, and the pool and the retries are the store's own.
_NO_EFFECT = (
    *("decode_responses", "encoding", "health_check_interval", "max_connections", "protocol"),
    *("retry_on_timeout", "socket_timeout", "timeout"),
)


class RedisLogin:
    def __init__(self, url: StoreUrl, timeout: float) -> None:
        if not (url.database.isascii() and url.database.isdigit()):
            raise ConfigError(f"{url.address}: a Redis database is a number, as in /0")
        options = Options(url)
        shared: dict[str, Any] = {
            **(_tls(options) if url.scheme == "rediss" else {}),
            "client_name": options.text("client_name"),
            "socket_connect_timeout": min(timeout, options.seconds("socket_connect_timeout")),
            "socket_timeout": None,
            "decode_responses": True,
            "retry": Retry(NoBackoff(), 0),
        }
        if (keepalive := options.flag("socket_keepalive")) is not None:
            shared["socket_keepalive"] = keepalive
        own: dict[str, Any] = {
            "db": int(url.database),
            "username": url.user or None,
            "password": url.password or None,
        }
        self._sentinels: _Sentinels | None = None
        self._primary: Host | None = None
        self.client: Any
        if url.service:
            login = {name: options.text(f"sentinel_{name}") for name in ("username", "password")}
            self._sentinels = _Sentinels(url, timeout, shared | login)
            pool = SentinelConnectionPool(url.service, self._sentinels, **shared, **own)  # type: ignore[no-untyped-call]
            self.client = Redis.from_pool(pool)
        else:
            name, port = url.hosts[0]
            socket = name if name.startswith("/") else None
            self.client = Redis(
                host=name or "localhost", port=port, unix_socket_path=socket, **shared, **own
            )
        if url.scheme == "redis" and any(name.startswith("ssl") for name in options.left):
            options.refuse("TLS needs the scheme rediss://")
        options.pass_over(*_NO_EFFECT)
        self.findings = options.finish()

    async def follow_primary(self) -> None:
        """A replaced primary takes writes until Sentinel reaches it, so open connections move."""
        if self._sentinels:
            old, self._primary = self._primary, await self._sentinels.discover_master()
            if old and old != self._primary:
                await self.client.connection_pool.disconnect()

    async def start_over(self) -> None:
        """The server is a replica now. A new connection may find the primary."""
        if self._sentinels:
            self._sentinels.poll.expire()
        await self.client.connection_pool.disconnect(inuse_connections=False)

    async def close(self) -> None:
        await self.client.aclose()
        if self._sentinels:
            await self._sentinels.close()


class _Verdict(NamedTuple):
    epoch: int  # Sentinel raises it with each failover
    primary: Host


class _Sentinels:
    """redis-py believes the first Sentinel that answers, which may have missed a failover."""

    def __init__(self, url: StoreUrl, timeout: float, settings: dict[str, Any]) -> None:
        self._url = url
        self._clients: dict[Host, Any] = {
            host: Redis(host=host[0] or "localhost", port=host[1], **settings) for host in url.hosts
        }
        self.poll = HostPoll(url.hosts, self._ask, timeout)
        self._newest: _Verdict | None = None

    async def _ask(self, host: Host) -> _Verdict:
        state = await self._clients[host].sentinel_master(self._url.service)
        return _Verdict(int(state["config-epoch"]), (state["ip"], int(state["port"])))

    async def discover_master(self, _service: str = "") -> Host:
        """redis-py's pool calls this too, for each new connection."""
        await self.poll.refresh()
        answers = self.poll.answers
        while not (answers or self._newest) and await self.poll.hear_more():
            pass
        verdicts = list(answers.values())
        # Only all the Sentinels together can lower the epoch, as when they are set up anew.
        if self._newest and len(answers) < len(self._clients):
            verdicts.append(self._newest)
        if not verdicts:
            self.poll.expire()
            raise self._no_answer()
        self._newest = max(verdicts)
        return self._newest.primary

    def _no_answer(self) -> UnavailableError:
        for host, error in self.poll.errors.items():
            text = f"{self._url.address}: Sentinel {host_text(host)}: {error}"
            if isinstance(error, exceptions.AuthenticationError):
                return StoreSetupError(text, hint="Check sentinel_password in the store's URL")
            if isinstance(error, exceptions.ResponseError):
                return StoreSetupError(text, hint="Check the Sentinels and the service in the URL")
        causes = "; ".join(str(error) or "no answer" for error in self.poll.errors.values())
        return UnavailableError(f"{self._url.address}: no Sentinel answers: {causes}")

    async def close(self) -> None:
        await self.poll.close()
        for client in self._clients.values():
            await client.aclose()


def _tls(options: Options) -> dict[str, Any]:
    spellings = {prefix + each: each for each in _CERT_REQS for prefix in ("", "CERT_")}
    checks = options.choice("ssl_cert_reqs", spellings) or "required"
    versions = {str(each.value): str(each.value) for each in ssl.TLSVersion if each > 0}
    least = options.choice("ssl_min_version", versions)
    return {name: text for name in _TLS_TEXTS if (text := options.text(name))} | {
        "ssl": True,
        "ssl_cert_reqs": checks,
        # Before version 6, redis-py checked no name unless it was told to.
        "ssl_check_hostname": options.flag("ssl_check_hostname") is not False and checks != "none",
        "ssl_min_version": ssl.TLSVersion(int(least)) if least else None,
    }
