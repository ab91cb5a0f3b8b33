from urllib.parse import urlsplit

import pytest

from segment_service.errors import ConfigError, UnavailableError
from segment_service.stores import opening
from segment_service.stores.opening import open_store
from segment_service.stores.urls import parse_url
from tests.support.mariadb import MariaDB
from tests.support.proxy import FaultProxy


@pytest.mark.parametrize(
    ("text", "address", "password"),
    [
        ("postgres://u:p%2Fw@db/ids", "postgresql://db:5432/ids", "p/w"),
        (
            " postgresql+asyncpg://u:p@ss#@db:6/ids?sslmode=require\n",
            "postgresql://db:6/ids",
            "p@ss#",
        ),
        ("postgresql://a:1,[::1]:2/ids?password=x+y", "postgresql://a:1,[::1]:2/ids", "x+y"),
        ("postgresql:///ids?host=/run/pg&user=a@b", "postgresql:///run/pg:5432/ids", ""),
        ("mariadb://u:p@db/ids", "mysql://db:3306/ids", "p"),
        ("rediss://:p@cache", "redis://cache:6379/0", "p"),
        ("sqlite:////var/ids.db", "sqlite:////var/ids.db", ""),
    ],
)
def test_a_pasted_url_is_understood(text, address, password):
    url = parse_url(text)
    assert (url.address, url.password) == (address, password)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("u:hunter2@db/ids", "scheme"),
        ("jdbc:mysql://db/ids?password=hunter2", "jdbc:"),
        ("postgresql://u:12/hunter2@db/ids", "%2F"),
        ("postgresql://u:12?hunter2@db/ids", "%3F"),
        ("postgresql://u:hunter2/ids", "malformed"),
        ("postgresql://u:hunter2@db:99999/ids", "port"),
        ("postgresql://u:hunter2@db/ids?sslmode=yes", "sslmode must be"),
        ("mysql://u:hunter2@db", "names no database"),
        ("mysql://u:hunter2@a,b/ids", "one host"),
        ("mysql://u:hunter2@db/ids?useSSL=false", "useSSL"),
        ("redis://:hunter2@db/ids", "is a number"),
        ("sqlite://", "must be a file"),
        ("sqlite:///:memory:", "must be a file"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(text, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        open_store(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("kind", ["mysql", "redis"])
def test_a_missing_driver_gives_the_install_line(kind, monkeypatch):
    monkeypatch.setattr(opening, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=rf"pip install '\.\[{kind}\]'"):
        open_store(f"{kind}://localhost/0")


async def test_libpq_parameters_reach_the_server_or_are_left_out(postgres_url):
    pasted = "sslmode=prefer&connect_timeout=3&channel_binding=prefer&keepalives_idle=5"
    store = open_store(f"{postgres_url}?{pasted}&options=-c%20work_mem%3D7MB")
    result = await store.run(lambda connection: connection.exec_driver_sql("SHOW work_mem"))
    await store.close()
    assert result.scalar() == "7MB"


async def test_required_tls_never_falls_back_to_plain_text(running):
    url = running(MariaDB(ssl="OFF")).database()
    preferred, required = open_store(url), open_store(f"{url}?ssl-mode=REQUIRED")
    assert await preferred.migrate()
    with pytest.raises(UnavailableError):
        await required.check_schema()
    await preferred.close()
    await required.close()


async def test_a_frozen_first_host_does_not_block_the_second(postgres_url, running):
    frozen = running(FaultProxy(postgres_url))
    frozen.black_hole()
    first = f"127.0.0.1:{urlsplit(frozen.url).port}"
    store = open_store(postgres_url.replace("@", f"@{first},"), timeout=4)
    assert await store.migrate()
    await store.close()
    assert frozen.accepted == 1


@pytest.mark.parametrize("kind", ["postgres", "mariadb", "redis"])
async def test_a_frozen_store_fails_by_the_deadline_and_works_again_later(kind, new_store, running):
    proxy = running(FaultProxy(new_store(kind)))
    store = open_store(proxy.url, timeout=1.5)
    await store.migrate()
    await store.digests()
    proxy.black_hole()
    with pytest.raises(UnavailableError, match=r"no answer within 1\.5 s"):
        await store.digests()
    proxy.heal()
    assert await store.digests() == {}
    proxy.close_connections()
    assert await store.digests() == {}
    await store.close()
