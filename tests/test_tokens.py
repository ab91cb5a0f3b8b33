import asyncio
import errno

import pytest

from segment_service.errors import AuthError, BadInputError, ForbiddenError, UnavailableError
from segment_service.node.service import Service
from segment_service.records.stored import encode
from segment_service.records.tokens import (
    PREFIX,
    create_token,
    import_token,
    list_tokens,
    revoke_token,
)
from segment_service.settings import Settings
from segment_service.system.datadir import DataDir
from tests.http.stocked import bearing, new_token, stock
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually, eventually_async


@pytest.fixture
async def start(tmp_path):
    started = []

    async def start(url, interval=0.05, **options):
        settings = Settings(stores=[url], data_dir=tmp_path, segment={"watch_interval": interval})
        started.append(Service(settings, **options))
        await started[-1].start()
        return started[-1]

    yield start
    for service in started:
        await service.close()


def count_token_reads(service, monkeypatch):
    reads, store = [], service.cluster.listed[0].store
    records = store.records

    async def counted(*prefixes):
        reads.extend(each for each in prefixes if each == PREFIX)
        return await records(*prefixes)

    monkeypatch.setattr(store, "records", counted)
    return reads


async def test_a_token_is_hashed_scoped_and_revoked_on_every_store(start, store_url):
    stock(store_url)
    service = await start(store_url)
    home, tokens = service.cluster.home, service.tokens
    secret, token = await create_token(home, tags=["order", "订单"], name="shop")
    assert secret[4:] not in repr(await home.records(PREFIX))
    await eventually_async(lambda: tokens.allows(secret, "订单"))
    assert tokens.allows(secret.encode(), None)
    assert not tokens.allows(secret, "Order")
    assert not tokens.allows(token.digest, "order")
    with pytest.raises(ForbiddenError):
        await tokens.check(secret, "other")

    await revoke_token(home, token.id)
    await eventually_async(lambda: not tokens.allows(secret, "order"))
    with pytest.raises(AuthError, match="revoked"):
        await tokens.check(secret, "order")


async def test_a_new_token_needs_no_poll_and_wrong_ones_share_a_read(
    start, sqlite_url, monkeypatch
):
    stock(sqlite_url)
    service = await start(sqlite_url, interval=3600)
    await eventually_async(lambda: service.tokens.read_at)
    reads = count_token_reads(service, monkeypatch)
    wrong = [service.tokens.check(f"wrong \udcff{number}") for number in range(500)]
    refusals = await asyncio.gather(*wrong, return_exceptions=True)
    assert {type(each) for each in refusals} == {AuthError}
    assert len(reads) <= 2

    secret, _ = await create_token(service.cluster.home)
    await eventually_async(lambda: service.tokens.check(secret), ignoring=(AuthError,))


async def test_imports_add_tags_and_never_revive_a_token(start, sqlite_url):
    stock(sqlite_url)
    home = (await start(sqlite_url)).cluster.home
    await asyncio.gather(*(import_token(home, "pass word", [tag]) for tag in "abca"))
    assert (await list_tokens(home))[-1].tags == {"a", "b", "c"}
    await revoke_token(home, "pass word")
    assert (await import_token(home, "pass word", ["a", "d"])).revoked
    assert (await import_token(home, "no tags", [])).covers("a") is False
    with pytest.raises(BadInputError):
        await import_token(home, "", ["a"])


async def test_a_restore_does_not_revive_a_token_even_over_a_restart(start, sqlite_url):
    stock(sqlite_url)
    first = await start(sqlite_url)
    secret, token = await create_token(first.cluster.home)
    await revoke_token(first.cluster.home, token.id)
    await eventually_async((first.settings.data_dir / "revoked-tokens").exists)
    await first.tokens.close()
    home, key = first.cluster.home, PREFIX + token.digest
    assert await home.put(key, encode(token), (await home.records(key)).items[key].version)

    second = await start(sqlite_url)
    with pytest.raises(AuthError, match="revoked"):
        await second.tokens.check(secret)

    async def revoked_again():
        return (await home.records(key)).items[key].value["revoked"]

    await eventually_async(revoked_again)


async def test_a_damaged_record_spoils_only_its_own_token(start, sqlite_url):
    stock(sqlite_url)
    service = await start(sqlite_url)
    await service.cluster.home.put(PREFIX + "0" * 64, {"tags": 7}, None)
    secret, token = await create_token(service.cluster.home)
    await eventually_async(lambda: service.tokens.allows(secret, "order"))
    assert token in await list_tokens(service.cluster.home)
    assert (await revoke_token(service.cluster.home, token.id)).revoked


async def test_an_embedded_service_reads_no_tokens(start, sqlite_url):
    stock(sqlite_url)
    embedded, server = await start(sqlite_url, embedded=True), await start(sqlite_url)
    await eventually_async(lambda: server.tokens.read_at)
    assert embedded.tokens.read_at is None


@pytest.mark.parametrize(
    ("scope", "covered"),
    [
        ({}, "shop-1 shop order s series/order series/invoice"),
        ({"tags": ["order"]}, "order"),
        ({"tag_prefixes": ["shop-"]}, "shop-1"),
        ({"tag_prefixes": ["s"], "tags": ["order"]}, "shop-1 shop order s"),
        ({"series": ["order"]}, "series/order"),
    ],
)
async def test_a_scope_is_what_was_asked(start, sqlite_url, scope, covered):
    stock(sqlite_url)
    service = await start(sqlite_url)
    secret, token = await create_token(service.cluster.home, **scope)
    await eventually_async(lambda: service.tokens.allows(secret, None))
    scopes = ["shop-1", "shop", "order", "s", "series/order", "series/invoice"]
    assert [each for each in scopes if service.tokens.allows(secret, each)] == covered.split()
    stored = (await service.cluster.home.records(PREFIX)).items[PREFIX + token.digest].value
    assert stored["tags"] == (scope.get("tags", []) if scope else None)


async def test_a_token_expires_while_the_store_is_down(start, sqlite_url, monkeypatch):
    stock(sqlite_url)
    service = await start(sqlite_url)
    home, tokens, loop = service.cluster.home, service.tokens, asyncio.get_running_loop()
    secret, _ = await create_token(home, lifetime_ms=3_600_000)
    await eventually_async(lambda: tokens.allows(secret, "order"))

    async def down(*prefixes):
        raise UnavailableError("down")

    monkeypatch.setattr(service.cluster.listed[0].store, "records", down)
    await eventually_async(lambda: tokens._failing)
    assert tokens.allows(secret, "order")
    with monkeypatch.context() as later:
        later.setattr(loop, "time", lambda now=loop.time: now() + 3600)
        assert not tokens.allows(secret, "order")
        with pytest.raises(AuthError, match="expired at"):
            await tokens.check(secret, "order")


class FullDisk(DataDir):
    full = False

    def append(self, name, lines, mode="ab"):
        if self.full and name == "revoked-tokens":
            super().append(name, [lines[0][:20]], mode)
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().append(name, lines, mode)


async def test_a_short_write_of_a_revocation_is_logged_and_retried(
    start, sqlite_url, tmp_path, caplog
):
    stock(sqlite_url)
    disk = FullDisk(tmp_path)
    home = (await start(sqlite_url, folder=disk)).cluster.home
    old, new = [(await create_token(home))[1] for _ in range(2)]

    def saved():
        return disk.read("revoked-tokens").decode().split()

    await revoke_token(home, old.id)
    await eventually_async(lambda: old.digest in saved())
    disk.full = True
    await revoke_token(home, new.id)
    await eventually_async(lambda: "No space left" in caplog.text)
    assert (old.digest in saved(), new.digest in saved()) == (True, False)
    disk.full = False
    await eventually_async(lambda: new.digest in saved())
    assert caplog.text.count("No space left") == 1


def test_the_fast_path_stops_accepting_a_token_that_expires_in_an_outage(
    postgres_url, serve, running
):
    stock(postgres_url)
    proxy = running(FaultProxy(postgres_url))
    server = serve(proxy.url, config='auth = "token"')
    headers = bearing(new_token(postgres_url, lifetime_ms=5000))
    eventually(lambda: server.get("/snowflake", headers=headers).status == 200)
    proxy.cut()
    eventually(lambda: "expired" in server.get("/snowflake", headers=headers).text)
