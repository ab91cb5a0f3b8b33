"""From a URL to a store."""

from importlib.util import find_spec

from segment_service.errors import ConfigError

from .base import Store
from .urls import parse_url

_OPTIONAL_DRIVERS = {"mysql": "asyncmy", "redis": "redis"}


def open_store(text: str, timeout: float = 5.0) -> Store:
    """Nothing connects until the first call, which has `timeout` seconds like all the others."""
    url = parse_url(text)
    driver = _OPTIONAL_DRIVERS.get(url.kind)
    if driver and find_spec(driver) is None:
        raise ConfigError(
            f"{url.address} needs the {driver} driver, which is not installed",
            hint=f"In the project's folder, run: pip install '.[{url.kind}]'",
        )
    # A driver is imported only when it is used: some are optional, and all are slow to import.
    if url.kind == "postgresql":
        from .postgresql.store import PostgresqlStore

        return PostgresqlStore(url, timeout)
    if url.kind == "mysql":
        from .mysql.store import MysqlStore

        return MysqlStore(url, timeout)
    if url.kind == "redis":
        from .redis.store import RedisStore

        return RedisStore(url, timeout)
    from .sqlite import SqliteStore

    return SqliteStore(url, timeout)
