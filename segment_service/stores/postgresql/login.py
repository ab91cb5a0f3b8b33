"""Connecting to one PostgreSQL host, with a URL written for libpq, pgJDBC or SQLAlchemy."""

import asyncio
import os
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import asyncpg

from segment_service.errors import StoreSetupError
from segment_service.stores.options import Options
from segment_service.stores.tls import TlsFiles, client_context, tls_version
from segment_service.stores.urls import Host, StoreUrl

from .demands import add_demands

_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")  # weakest first
_SAME_IN_ASYNCPG = (
    *("database", "gsslib", "krbsrvname", "passfile", "service", "ssl_max_protocol_version"),
    *("ssl_min_protocol_version", "sslcert", "sslcrl", "sslkey", "sslnegotiation", "sslpassword"),
    "sslrootcert",
)
_NO_EFFECT = (
    *("assumeMinServerVersion", "binaryTransfer", "client_encoding", "connection_limit"),
    *("defaultRowFetchSize", "hostRecheckSeconds", "keepalives", "keepalives_count"),
    *("keepalives_idle", "keepalives_interval", "load_balance_hosts", "loggerLevel", "pgbouncer"),
    *("pool_timeout", "preferQueryMode", "prepared_statement_cache_size", "prepareThreshold"),
    *("reWriteBatchedInserts", "socketTimeout", "sslcompression", "sslsni", "stringtype"),
    *("tcp_user_timeout", "tcpKeepAlive"),
)
# libpq's and pgJDBC's other options. Any other name is a setting for the server.
_UNSUPPORTED = re.compile(
    r"[a-z]+[A-Z][A-Za-z]*|(?:ssl|gss|oauth_|scram_)[a-z]\w*|hostaddr|require_auth|requirepeer"
    r"|replication|servicefile|(?:min|max)_protocol_version"
)
_BINDINGS = ("disable", "prefer", "require")
_JAVA_FACTORY = "org.postgresql.ssl.{}Factory"
_WRITABLE = ("any", "master", "preferPrimary", "primary", "read-write")


class PostgresqlLogin:
    def __init__(self, url: StoreUrl, timeout: float) -> None:
        self.url = url
        options = Options(url)
        add_demands(options)
        self._client = {name: text for name in _SAME_IN_ASYNCPG if (text := options.text(name))}
        self._context = self._choose_tls(options)
        self._timeout = min(
            timeout, options.seconds("connect_timeout"), options.seconds("loginTimeout")
        )
        for name in ("target_session_attrs", "targetServerType"):
            if options.left.get(name) in _WRITABLE:  # only a writable server is ever used
                del options.left[name]
        options.pass_over(*_NO_EFFECT, "target_session_attrs", "targetServerType")
        self._settings = _server_settings(options)
        self.findings = options.finish()

    def _choose_tls(self, options: Options) -> ssl.SSLContext | None:
        """Set asyncpg's `sslmode`, or give the context for what that cannot express."""
        factories = [_JAVA_FACTORY.format(each) for each in ("LibPQ", "DefaultJavaSSL")]
        factories.append(unchecked := _JAVA_FACTORY.format("NonValidating"))
        factory = options.choice("sslfactory", {each: each for each in factories})
        modes = {mode: mode for mode in _MODES}
        asked = [options.choice("sslmode", modes)]
        switch = options.choice("ssl", modes | {"true": "true", "": "true", "false": "disable"})
        if switch == "true":  # pgJDBC verifies in full, unless another option says how much
            asked.append("require" if asked[0] or factory == unchecked else "verify-full")
        else:
            asked.append(switch)
        asked.append("require" if options.flag("requiressl") else None)
        # asyncpg cannot bind a login to its channel. A verified server rules out the same relay.
        binds = options.choice("channel_binding", {each: each for each in _BINDINGS}) == "require"
        asked.append("verify-full" if binds else None)
        if binds and any(map(_is_socket, self.url.hosts)):
            options.refuse("channel_binding=require needs TLS, which a socket does not have")
        if named := max(filter(None, asked), key=_MODES.index, default=None):
            # Java's default factory checks the certificate whenever it encrypts.
            java_checks = named == "require" and factory == factories[1]
            self._client["sslmode"] = "verify-ca" if java_checks else named
        mode = self._client.get("sslmode", os.getenv("PGSSLMODE"))
        root = self._file("sslrootcert", "root.crt")
        if root == "system" and mode not in (None, "verify-full"):
            options.refuse(f"sslrootcert=system needs sslmode=verify-full, not {mode}")
        systems_roots = not root and (binds or switch == "true" or factory == factories[1])
        if root == "system" or (systems_roots and mode in ("verify-ca", "verify-full")):
            try:
                return self._trusting_the_system(check_name=mode != "verify-ca")
            except (OSError, KeyError) as error:
                options.refuse(f"the TLS options cannot be used: {error}")
        return None

    def _file(self, name: str, default: str) -> str | None:
        usual = Path(os.path.expanduser("~/.postgresql"), default)
        given = self._client.get(name) or os.getenv(f"PG{name.upper()}")
        return given or (str(usual) if os.path.exists(usual) else None)

    def _trusting_the_system(self, check_name: bool) -> ssl.SSLContext:
        files = TlsFiles(
            crl=self._file("sslcrl", "root.crl"),
            certificate=self._file("sslcert", "postgresql.crt"),
            key=self._file("sslkey", "postgresql.key"),
        )
        password = self._client.get("sslpassword", "")
        context = client_context(files, verify=True, check_name=check_name, key_password=password)
        context.set_alpn_protocols(["postgresql"])
        for end in ("min", "max"):
            variable = os.getenv(f"PGSSL{end.upper()}PROTOCOLVERSION")
            if name := self._client.get(f"ssl_{end}_protocol_version", variable):
                setattr(context, f"{end}imum_version", tls_version(name))
        return context

    async def connect(self, host: Host) -> Any:
        try:
            return await self._connect(host, self._settings)
        except asyncpg.UndefinedObjectError:
            # The server names only the first setting that it does not know, so ask about them all.
            connection = await self._connect(host, {})
            try:
                unknown = await connection.fetchval(
                    "SELECT string_agg(name, ', ') FROM unnest($1::text[]) name "
                    "WHERE current_setting(name, true) IS NULL AND name !~ '[.]|^options$'",
                    list(self._settings),
                )
            finally:
                connection.terminate()
            if not unknown:
                raise
            raise StoreSetupError(
                f"{self.url.address}: unsupported URL options: {unknown}",
                hint="Take them out of the store's URL",
            ) from None

    async def _connect(self, host: Host, settings: dict[str, str]) -> Any:
        name, port = host
        async with asyncio.timeout(self._timeout):
            return await asyncpg.connect(
                f"postgresql:///{quote(self.url.database, safe='')}?{urlencode(self._client)}",
                host=name or None,
                port=port if name or port != 5432 else None,  # None lets PGHOST and PGPORT speak
                user=self.url.user or None,
                password=self.url.password or None,
                ssl=self._context,
                server_settings=settings,
                statement_cache_size=0,
            )


def _is_socket(host: Host) -> bool:
    """With no host named, the driver tries the usual sockets first."""
    return (host[0] or os.getenv("PGHOST") or "/").startswith("/")


def _server_settings(options: Options) -> dict[str, str]:
    fallback = options.text("fallback_application_name") or "segment-service"
    settings = {"application_name": options.text("application_name") or fallback}
    if schema := options.text("search_path", "currentSchema", "schema"):
        settings["search_path"] = schema
    for name in [name for name in options.left if not _UNSUPPORTED.fullmatch(name)]:
        if value := options.left.pop(name):
            settings[name] = value
    return settings
