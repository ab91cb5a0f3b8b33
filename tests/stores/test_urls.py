import pytest

from segment_service.errors import ConfigError, StoreSetupError, UnavailableError
from segment_service.stores import opening
from segment_service.stores.opening import open_store
from segment_service.stores.urls import parse_url
from tests.support.mariadb import MariaDB
from tests.support.proxy import FaultProxy
from tests.support.sql import sql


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
        (
            "postgresql:///ids?host=a:1&host=[::1]:2&host=c",
            "postgresql://a:1,[::1]:2,c:5432/ids",
            "",
        ),
        ("postgresql:///ids?host=a&host=::1&port=1&port=2", "postgresql://a:1,[::1]:2/ids", ""),
        ("postgresql:///ids?host=/sql/a:b:1", "postgresql://[/sql/a:b:1]:5432/ids", ""),
        ("jdbc:mysql://db/ids?user=u&amp;password=x+y%2B", "mysql://db:3306/ids", "x y+"),
        ("redis+sentinel://:p@a,b:2/main", "redis+sentinel://a:26379,b:2/main/0", "p"),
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
        ("jdbc:oracle://db/ids?password=hunter2", "scheme"),
        ("memory://", "cannot be a store"),
        ("redis+sentinel://:hunter2@a,b", "names no service"),
        ("redis://:hunter2@db?ssl_cert_reqs=required", "needs the scheme rediss"),
        ("postgresql://u:hunter2@db/ids?sslrootcert=system&sslmode=require", "needs sslmode"),
        (
            "postgresql://db/ids?require_auth=gss&sslPasswordCallback=hunter2&hostaddr=::1",
            "require_auth demands .* sslPasswordCallback, hostaddr",
        ),
        ("mysql://db/ids?ssl-mode=REQUIRED&sslMode=DISABLED", "ssl-mode and sslMode disagree"),
        ("rediss://db?ssl_ocsp_context=a&ssl_password=hunter2", "ssl_ocsp_context, ssl_password"),
        ("sqlite:///ids.db?mode=ro&nolock=1", "mode, nolock"),
        ("postgresql://u:12/hunter2@db/ids", "%2F"),
        ("postgresql://u:12?hunter2@db/ids", "%3F"),
        ("postgresql://u:hunter2/ids", "malformed"),
        ("postgresql://u:hunter2@db:99999/ids", "port"),
        ("postgresql://u:hunter2@db/ids?sslmode=yes", "sslmode must be"),
        ("mysql://u:hunter2@db", "names no database"),
        ("mysql://u:hunter2@a,b/ids", "one host"),
        (
            "mysql://db/ids?useSSL=maybe&keyStore=a&keyStorePassword=hunter2",
            "useSSL must be true or false; .*: keyStore, keyStorePassword",
        ),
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


async def test_a_jdbc_url_for_postgresql_is_understood(postgres_url, opened):
    sql(postgres_url, "CREATE SCHEMA numbers")
    pasted = "currentSchema=numbers&ApplicationName=my+app&targetServerType=primary&TimeZone=UTC"
    store = opened(f"jdbc:{postgres_url}?{pasted}&reWriteBatchedInserts=true")
    await store.migrate()
    assert sql(postgres_url, "SELECT count(*) FROM numbers.leaf_alloc") == [(0,)]
    result = await store.run(lambda connection: connection.exec_driver_sql("SHOW application_name"))
    assert result.scalar() == "my app"
    assert (await store.examine())[-1].text.endswith("no effect here: reWriteBatchedInserts")


async def test_settings_that_postgresql_does_not_know_are_all_named(postgres_url, opened):
    with pytest.raises(StoreSetupError, match=r"options: colour, size\. Take"):
        await opened(f"{postgres_url}?colour=red&work_mem=7MB&size=9").check_schema()


@pytest.mark.parametrize(
    ("kind", "options", "unused"),
    [
        (
            "mariadb",
            "autoReconnect=true&useUnicode=true&characterEncoding=UTF-8&useSSL=false&connectTimeout=30000",
            "autoReconnect, useUnicode, characterEncoding",
        ),
        ("redis", "client_name=ids&socket_keepalive=true&socket_timeout=3", "socket_timeout"),
    ],
)
async def test_options_that_only_tune_a_driver_are_named(new_store, opened, kind, options, unused):
    store = opened(f"{new_store(kind)}?{options}")
    assert await store.migrate()
    assert (await store.examine())[-1].text.endswith(f"no effect here: {unused}")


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
