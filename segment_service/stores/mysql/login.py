"""Connecting to MySQL or MariaDB, with a URL written for `mysql`, Connector/J or SQLAlchemy."""

import asyncio
import ssl
from pathlib import Path
from typing import Any

import asyncmy

from segment_service.errors import ConfigError
from segment_service.stores.options import Options
from segment_service.stores.tls import TlsFiles, client_context, tls_version
from segment_service.stores.urls import StoreUrl

_FOUND_ROWS = 2  # client flag: count the rows that an UPDATE matched, changed or not
_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")  # weakest first
_MARIADB_MODES = {"disable": "DISABLED", "trust": "REQUIRED", "verify-full": "VERIFY_IDENTITY"}
# These replace the server's own settings, and whatever its `init_connect` has set.
_SESSION = (
    "completion_type = 'NO_CHAIN'",  # or a COMMIT begins a transaction that is never committed
    "sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'",  # so that nothing is clamped
    "time_zone = '+00:00'",  # so that no hour comes twice
    f"sql_select_limit = {2**64 - 1}",  # or a row that was cut off would pass for a missing one
)
# Connections always use utf8mb4 and UTC, reconnect by themselves, and obey `store_timeout`.
_NO_EFFECT = (
    *("allowMultiQueries", "autocommit", "autoReconnect", "autoReconnectForPools"),
    *("cachePrepStmts", "characterEncoding", "characterSetResults", "charset", "collation"),
    *("connection_limit", "connectionCollation", "connectionTimeZone", "default-character-set"),
    *("failOverReadOnly", "initialTimeout", "loc", "maxReconnects", "nullCatalogMeansCurrent"),
    *("parseTime", "prepStmtCacheSize", "prepStmtCacheSqlLimit", "read_timeout", "reconnect"),
    *("rewriteBatchedStatements", "serverTimezone", "socketTimeout", "tcpKeepAlive"),
    *("tinyInt1isBit", "useAffectedRows", "useCompression", "useJDBCCompliantTimezoneShift"),
    *("useLegacyDatetimeCode", "useServerPrepStmts", "useTimezone", "useUnicode"),
    *("write_timeout", "zeroDateTimeBehavior"),
)


def error_number(error: Exception) -> int:
    arguments = getattr(error, "orig", error).args
    return arguments[0] if arguments and isinstance(arguments[0], int) else 0


class MysqlLogin:
    def __init__(self, url: StoreUrl, timeout: float) -> None:
        if not url.database:
            raise ConfigError(f"{url.address} names no database. End the URL with /NAME")
        self._url = url
        options = Options(url)
        per_second = 1000 if "connectTimeout" in options.left else 1  # Connector/J counts in ms
        self._timeout = min(timeout, options.seconds("connect-timeout") / per_second)
        self.mode = _tls_mode(url, options)
        # Whoever could swap this key could also pose as the server under PREFERRED's unchecked TLS.
        may_ask = options.flag("get-server-public-key", "allowPublicKeyRetrieval")
        self._may_ask_for_key = self.mode == "PREFERRED" if may_ask is None else may_ask
        key_file = options.text("server-public-key-path", "serverRSAPublicKeyFile")
        try:
            self._context = _tls_context(self.mode, options)
            self._server_key = Path(key_file).read_bytes() if key_file else None
        except (OSError, KeyError) as error:
            options.refuse(f"cannot load a certificate, key, cipher or TLS version: {error}")
        options.pass_over(*_NO_EFFECT)
        self.findings = options.finish()

    async def connect(self) -> Any:
        """The driver has no PREFERRED. TLS is tried each time, so that no failure of it lasts."""
        try:
            return await self._connect_over(self._context)
        except (asyncmy.errors.Error, ssl.SSLError, ConnectionResetError) as error:
            answered = 1000 <= error_number(error) < 2000
            if self.mode != "PREFERRED" or answered:  # the server's own errors came over TLS
                raise
        return await self._connect_over(None)

    async def _connect_over(self, tls: ssl.SSLContext | None) -> Any:
        host, port = self._url.hosts[0]
        where = {"unix_socket": host} if host.startswith("/") else {"host": host or "localhost"}
        async with asyncio.timeout(self._timeout):
            return await asyncmy.connect(
                **where,
                port=port,
                user=self._url.user or None,
                password=self._url.password,
                database=self._url.database,
                ssl=tls,
                server_public_key=self._server_key,
                allow_public_key_retrieval=self._may_ask_for_key,
                charset="utf8mb4",
                client_flag=_FOUND_ROWS,
                init_command=f"SET {', '.join(_SESSION)}",
            )


def _tls_mode(url: StoreUrl, options: Options) -> str:
    """The strongest mode that any option asks for. A named mode replaces what files imply."""
    named = options.choice("ssl-mode", {mode: mode for mode in _MODES} | _MARIADB_MODES)
    javas = _connector_j_mode(url, options)
    check_name = options.flag("ssl_verify_identity", "ssl_check_hostname")
    switch = options.flag("ssl")
    asked = [
        named or javas,
        "VERIFY_IDENTITY" if options.flag("ssl-verify-server-cert") or check_name else None,
        "VERIFY_CA" if options.flag("ssl_verify_cert") else None,
        "DISABLED" if options.flag("ssl_disabled") or switch is False else None,
    ]
    if switch:
        asked.append("REQUIRED" if named else "VERIFY_IDENTITY")
    if not named:
        given = {name.replace("_", "-") for name in options.left}
        if "ssl_ca" in options.left and check_name is None:  # PyMySQL checks the name too
            asked.append("VERIFY_IDENTITY")
        elif given & {"ssl-ca", "ssl-capath", "serverSslCert"}:
            asked.append("VERIFY_CA")
        elif "ssl-cert" in given:
            asked.append("REQUIRED")
    default = "DISABLED" if url.hosts[0][0].startswith("/") else "PREFERRED"
    return max(filter(None, asked), key=_MODES.index, default=default)


def _connector_j_mode(url: StoreUrl, options: Options) -> str | None:
    """What the options from before `sslMode` stand for."""
    use, require, verify, trust = map(
        options.flag, ("useSSL", "requireSSL", "verifyServerCertificate", "trustServerCertificate")
    )
    if use is False:
        return "DISABLED"
    if use and url.scheme == "mariadb":  # MariaDB's own connector verifies by default
        return "REQUIRED" if trust else "VERIFY_IDENTITY"
    return "VERIFY_CA" if verify else "REQUIRED" if require else None


def _tls_context(mode: str, options: Options) -> ssl.SSLContext | None:
    files = TlsFiles(
        ca=options.text("ssl-ca", "serverSslCert"),
        ca_folder=options.text("ssl-capath"),
        crl=options.text("ssl-crl"),
        certificate=options.text("ssl-cert"),
        key=options.text("ssl-key"),
    )
    password = options.text("ssl_key_password") or ""
    ciphers = options.text("ssl-cipher")
    names = options.text("tls-version", "tlsVersions", "enabledTLSProtocols")
    if mode == "DISABLED":
        return None
    verify, check_name = mode.startswith("VERIFY"), mode == "VERIFY_IDENTITY"
    context = client_context(files, verify=verify, check_name=check_name, key_password=password)
    if ciphers:
        context.set_ciphers(ciphers)
    if names:
        versions = [tls_version(name) for name in names.split(",")]
        context.minimum_version = max(context.minimum_version, min(versions))
        context.maximum_version = max(versions)
    return context
