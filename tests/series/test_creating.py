"""`series create`, `set` and `advance`, by command and by the admin API."""

import asyncio
import tomllib
import unicodedata
from dataclasses import replace
from functools import partial

import pytest

from segment_service import BadInputError, ConfigError, UnknownTagError
from segment_service.core.series.reading import Query
from segment_service.stores.series import Counter, Edit, Entry
from tests.http.stocked import bearing
from tests.series.conftest import CONFIG, one, series_of, take
from tests.support.product import create_series
from tests.support.redis_server import redis_command
from tests.support.sql import sql
from tests.support.waiting import eventually, eventually_async


@pytest.fixture
def series(command):
    """`series(url, *words)` runs a `series` command."""
    return lambda url, *words, status=0: command("series", *words, stores=[url], status=status)


async def test_a_running_server_picks_up_a_new_series(node, store_url, series):
    service, run = await node(store_url, series={}), partial(asyncio.to_thread, series, store_url)
    with pytest.raises(UnknownTagError, match="series create"):
        await one(service, "inv")
    flags = ["--format", "I{YY}-{n:03}", "--reset", "year", "--start", 0, "--ledger", "--last", 1]
    made = (await run("create", "inv", *flags, "--json")).json()
    assert (made["state"], made["start"], made["last"], made["ledger"]) == ("unused", 0, 1, True)
    first = partial(take, service, "inv", 2, key="k", date="2026-02-01")
    assert await eventually_async(first, ignoring=(UnknownTagError,)) == ["I26-000", "I26-001"]
    assert "exists already" in (await run("create", "inv", *flags, status=1)).stderr


def test_a_server_starts_no_series_in_an_emptied_store(serve, redis_url, cli, tmp_path):
    create_series(redis_url, config=CONFIG)
    server = serve(redis_url, config=CONFIG, args=["--migrate"], data_dir=tmp_path / "data")
    assert server.post("/series/order?scope=a&count=3").text.endswith("a-000003")
    server.stop()
    redis_command(redis_url, "FLUSHDB")
    refusal = server.start().post("/series/order?scope=a")
    assert (refusal.status, "series create" in refusal.text) == (404, True)

    run = partial(cli, stores=[redis_url], config=CONFIG, check=False)
    assert "it is not in the store" in run("doctor").stdout
    assert "marks remember" in run("series", "create", "order").stderr
    assert run("series", "create", "order", "--lost", "--json").json()["state"] == "halted"
    assert run("recover", "--exact").returncode == 0
    order = eventually(lambda: (r := server.post("/series/order?scope=a")).status == 200 and r)
    assert int(order.text[2:]) > 3


async def test_the_default_store_creates_what_the_settings_declare(node, tmp_path, command):
    async def draw(section, **options):
        declared = tomllib.loads(section)["series"]
        service = await node(series=declared, data_dir=tmp_path / "data")
        number = await one(service, *declared, **options)
        await service.close()
        return number

    plain = "[series.inv]\nformat = 'INV-{n:03}'\n"
    assert [await draw(plain), await draw(plain)] == ["INV-001", "INV-002"]
    with pytest.raises(
        ConfigError, match=r"ledger is False there.*`segment-service series set inv`"
    ):
        await draw(f"{plain}ledger = true", key="k")
    with pytest.raises(BadInputError, match="would give the same numbers"):
        await draw(plain.replace("inv", "new") + "ledger = true", key="k")
    (tmp_path / "s.toml").write_text(f"{plain}ledger = true")
    await asyncio.to_thread(command, "series", "set", "inv", "--config", tmp_path / "s.toml")
    assert await draw(f"{plain}ledger = true", key="k") == await draw(plain, key="k") == "INV-003"


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["create", "a/b", "--format", "B{n}"], 2, "cannot be a name"),
        (["create", "b"], 2, "give --format"),
        (["create", "b", "--format", "B"], 2, "needs the count"),
        (["create", "b", "--format", "B{n}", "--keep-days", "x"], 2, "keep_days: "),
        (["create", "b", "--format", "A{scope}{n:04}"], 2, "--allow-same-format"),
        (["set", "none", "--ledger"], 1, "no series 'none'"),
        (["set", "a"], 2, "give a change"),
        (["set", "a", "--format", "A-{scope}{n:04}"], 2, "only the padding"),
        (["set", "a", "--format", "A{scope}{n:01}"], 2, "can only widen"),
        (["set", "a", "--format", "A{scope}{n:03}"], 2, "another's old number"),
        (["set", "a", "--last", "0"], 2, "not even the first"),
        (["advance", "a", "--to", 5], 2, "a scope is needed"),
        (["advance", "a", "--to", 0, "--scope", "s"], 2, "never goes down"),
        (["advance", "a", "--to", 100, "--scope", "s"], 2, "does not fit"),
    ],
)
def test_a_change_that_could_repeat_a_number_is_refused(
    series, command, sqlite_url, words, status, cause
):
    command("migrate", stores=[sqlite_url])
    before = series(sqlite_url, "create", "a", "--format", "A{scope}{n:02}", "--json").json()
    assert cause in series(sqlite_url, *words, status=status).stderr
    assert series(sqlite_url, "show", "a", "--json").json() == before
    assert len(series(sqlite_url, "list", "--json").json()) == 1


async def test_a_wider_padding_leaves_old_numbers_as_they_were(node, store_url, series):
    service = await node(
        store_url, series={"t": {"format": "T-{n:02}", "start": 98, "ledger": True}}
    )
    assert [await one(service, "t", key=key) for key in "ab"] == ["T-98", "T-99"]
    await asyncio.to_thread(series, store_url, "set", "t", "--format", "T-{n:04}")
    assert [await one(service, "t", key=key) for key in "cb"] == ["T-0100", "T-99"]
    ledger = series_of(service, "t")
    with pytest.raises(UnknownTagError, match="has not issued"):
        await ledger.void("", "T-0098", "Typo")
    await ledger.void("", "T-98", "Typo")
    assert [each["number"] for each in (await ledger.reader.page(Query(), after="T-98"))[0]] == [
        "T-99",
        "T-0100",
    ]


async def test_an_advance_moves_one_counter_and_shows_in_the_ledger(node, store_url, series):
    service, run = await node(store_url), partial(asyncio.to_thread, series, store_url)
    await one(service, "invoice", scope="a", key="1")
    for skipped in (4998, 0):
        done = (await run("advance", "invoice", "--to", 5000, "--scope", "a", "--json")).json()
        assert done == {"scope": "a", "period": None, "next": "a/05000", "skipped": skipped}
    assert [await one(service, "invoice", scope=s, key="2") for s in "ab"] == ["a/05000", "b/00001"]
    entries, _ = await series_of(service, "invoice").reader.page(Query("a"))
    assert [each["skipped"] for each in entries] == [0, 4998]


async def test_a_scope_is_taken_only_where_the_series_asks_for_one(node, sqlite_url):
    order = {"format": "ORD-{n:06}"}
    service = await node(sqlite_url, series={"all": order, "each": order | {"per_scope": True}})
    with pytest.raises(BadInputError, match="takes no scope"):
        await one(service, "all", scope="shop1")
    with pytest.raises(BadInputError, match="per_scope is set"):
        await one(service, "each")
    assert {await one(service, "each", scope=shop) for shop in "ab"} == {await one(service, "all")}


async def test_a_scope_is_one_however_its_accent_is_typed(node, store_url):
    service = await node(store_url)
    scopes = [unicodedata.normalize(form, "café") for form in ("NFD", "NFC")]
    numbers = [await one(service, "invoice", scope=each, key=str(len(each))) for each in scopes]
    assert numbers == [f"{scopes[1]}/00001", f"{scopes[1]}/00002"]
    void = await series_of(service, "invoice").void("", f"{scopes[0]}/00001", "Typo")
    assert void["number"] == numbers[0]


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"])
async def test_plain_sql_cannot_take_a_series_back(node, new_store, kind):
    service = await node(url := new_store(kind))
    await take(service, "invoice", 2, scope="a", key="k")
    await series_of(service, "invoice").void("a", "a/00002", "Typo")
    statements = [f"DELETE FROM segment_series{table}" for table in ("", "_counter", "_entry")]
    statements += [f"TRUNCATE {each.split()[-1]}" for each in statements if kind == "postgres"]
    statements += [
        "UPDATE segment_series SET series = 'other' WHERE series = 'invoice'",
        "UPDATE segment_series_counter SET numbers_used = 0",
        "UPDATE segment_series_counter SET scope = 'b'",
        "UPDATE segment_series_entry SET request_key = 'other'",
        "UPDATE segment_series_entry SET void_reason = NULL",
    ]
    for statement in statements:
        with pytest.raises(Exception, match=r"repeats numbers|only rises"):
            await asyncio.to_thread(sql, url, statement)
    assert await one(service, "invoice", scope="a", key="next") == "a/00003"


def test_the_admin_api_creates_changes_and_advances(serve, cli, sqlite_url):
    server, other = (serve(sqlite_url, args=["--migrate"]) for _ in range(2))
    secret = cli("token", "create", "--admin", "--json", stores=[sqlite_url]).json()["secret"]
    ask = partial(server.request, headers=bearing(secret))
    body = {"name": "inv", "format": "I-{n:02}", "max_length": 4}
    assert server.post("/admin/series", json=body).status == 401
    made = ask("POST", "/admin/series", json=body)
    assert (made.status, made.headers["Location"]) == (201, "series/inv")
    assert ask("POST", "/admin/series", json=body).json()["code"] == "exists"
    assert ask("POST", "/admin/series", json=body | {"name": "two"}).status == 400
    assert other.post("/series/inv").text == "I-01"

    edit = {"format": "I-{n:04}", "ledger": True}
    assert "max_length" in ask("PATCH", "/admin/series/inv", json=edit).json()["detail"]
    assert ask("PATCH", "/admin/series/inv", json=edit | {"max_length": "none"}).status == 200
    assert "taken away" in ask("PATCH", "/admin/series/inv", json={"ledger": False}).text
    assert ask("POST", "/admin/series/inv/advance", json={"to": "700"}).json()["skipped"] == 698
    assert "needs a key" in other.post("/series/inv").text
    assert other.post("/series/inv", headers={"Idempotency-Key": "k"}).text == "I-0700"
    assert other.get("/admin/series/inv").json()["last_number"] == "I-0700"
    assert [each["format"] for each in other.get("/admin/series").json()] == ["I-{n:04}"]
    assert "asked to advance series 'inv'" in server.log


def test_mod97_may_not_pass_for_a_creditor_reference(command):
    create = ["series", "create", "reference", "--format", "RF{check}{n:07}", "--check"]
    assert 'Set check to "rf"' in command(*create, "mod97", status=2).stderr
    command(*create, "rf", "--start", 1000071)
    assert command("series", "next", "reference").stdout == "RF741000071\n"


async def test_a_series_of_format_2_keeps_its_quoted_keys_and_its_spellings(node, sqlite_url):
    keeper, stored = series_of(service := await node(sqlite_url), "invoice").keeper, "e\u0301"
    async with keeper.lock:
        known = (await keeper.read()).known
        old = replace(known.state.defined, quoted_keys=True, spellings={"é": stored})
        entry = Entry(stored, 0, 1, '"old"', 0, 20260101, True, 1)
        state = replace(known.state, definition=old).text()
        assert await keeper.edit(known, Edit(1, state, [Counter(0, stored, 1)], [entry]))
        await keeper.read()
    for scope in ("é", stored):
        for key in ("old", '"old"'):
            assert await one(service, "invoice", scope=scope, key=key) == f"{stored}/00001"
    assert await one(service, "invoice", scope="é", key="new") == f"{stored}/00002"
