"""What each command answers."""

import asyncio
import re
from itertools import pairwise
from random import Random

import pytest

from segment_service.records.tokens import create_token, revoke_token
from tests.http.stocked import stock
from tests.resp.wire import command, commands, gist
from tests.support.waiting import eventually_async

BAD = "ERR bad_request"


async def test_counters_give_integers_and_lpop_gives_text(node):
    lines = ["INCR demo", "incrby demo 1", "InCr segment/demo", "LPOP demo", "LPOP demo 1"]
    assert await node.run(*lines, "lpop demo 2") == [1, 2, 3, b"4", [b"5"], [b"6", b"7"]]
    await node.create("ordered")
    lines = ["INCR sequence/ordered", "INCRBY sequence/ordered 10", "LPOP sequence/ordered 2"]
    assert await node.run(*lines) == [1, 11, [b"12", b"13"]]


async def test_lpop_draws_every_kind_and_incr_only_counters(start):
    node = await start(code={"links": {"tag": "demo", "key": "none"}})
    for key in ("snowflake/default", "snowflake/", "uuid/7", "ulid/", "code/links"):
        one, again, many, refused = await node.run(
            f"LPOP {key}", f"LPOP {key}", f"LPOP {key} 300", f"INCR {key}"
        )
        pattern = node.service.generators[key.split("/")[0]].kind.pattern
        assert len({one, again, *many}) == 302
        assert all(re.fullmatch(pattern, each.decode()) for each in (one, again, *many))
        assert refused == BAD


async def test_a_series_gives_text_and_one_with_a_ledger_is_refused(start):
    series = {"order": {"format": "№{n:02}"}, "books": {"format": "B{n}", "ledger": True}}
    node = await start(series=series)
    one, two, *refusals = await node.run(
        "LPOP series/order", "LPOP series/order 2", "LPOP series/books", "INCR series/order"
    )
    assert [each.decode() for each in (one, *two)] == ["№01", "№02", "№03"]
    assert refusals == [BAD, BAD]


async def test_incrby_gives_a_range_that_no_other_caller_shares(start):
    node = await start(segment={"runway": 0})
    await node.create("small", step=10)

    async def caller(seed):
        random = Random(seed)
        counts = [random.choice([1, 1, 3, 7, 25]) for _ in range(20)]
        lasts = await node.run(*(f"INCRBY small {count}" for count in counts))
        return [
            n for c, last in zip(counts, lasts, strict=True) for n in range(last - c + 1, last + 1)
        ]

    ids = [n for some in await asyncio.gather(*map(caller, range(4))) for n in some]
    assert len(set(ids)) == len(ids) > 400
    assert min(ids) >= 1


async def test_incrby_is_refused_on_a_striped_tag_but_incr_works(start, new_store):
    stores = [new_store("sqlite"), new_store("sqlite")]
    await asyncio.to_thread(stock, *stores, order={})
    node = await start(stores=stores)
    lines = ["INCRBY order 5", "INCRBY sequence/order 5", "INCRBY order 1", "INCR order"]
    *refusals, first, second = await node.run(*lines)
    assert refusals == [BAD, BAD]
    assert 0 < first != second > 0


@pytest.mark.parametrize(
    ("line", "words", "advice"),
    [
        ("GET demo", BAD, "Use INCR"),
        ("SET demo 5", BAD, "tag advance"),
        ("DECR demo", BAD, "never goes back"),
        ("DEL demo", BAD, "never goes back"),
        ("RPOP demo", BAD, "use LPOP"),
        ("CLIENT TRACKING ON", BAD, "cache"),
        ("HSET a b c", "ERR unknown", "command 'HSET'"),
        ("CLIENT REPLY OFF", "ERR unknown", "subcommand"),
        ("INCR", BAD, "number of arguments"),
        ("INCR none", "ERR unknown_tag", "'none'"),
        ("LPOP what/ever", "ERR unknown_tag", "snowflake"),
        ("LPOP ulid/x", "ERR unknown_tag", "ulid/"),
        *((f"INCRBY demo {n}", BAD, "from 1 to 100000") for n in ("0", "-1", "1.5", "9" * 30)),
        ("LPOP demo 100001", BAD, "from 1 to 100000"),
        ("HELLO 4", "NOPROTO", "2 and 3"),
        ("HELLO 3 AUTH x", BAD, "the form is"),
        ("EXEC", BAD, "without MULTI"),
    ],
)
async def test_a_refusal_says_what_to_use_and_issues_nothing(node, line, words, advice):
    refusal, after = await node.exchange(commands(line, "INCR demo"))
    assert (gist(refusal), after) == (words, 1)
    assert advice in refusal


async def test_a_clients_text_cannot_forge_a_reply(node):
    forged = "x\r\n:666\r\n"
    sent = [command(forged), command("INCR", forged), command("INCR", b"\xff"), commands("PING")]
    replies = gist(await node.exchange(b"".join(sent)))
    assert [reply[:3] for reply in replies] == ["ERR", "ERR", "ERR", "PON"]


async def test_what_clients_send_on_connecting(node):
    lines = ["CLIENT GETNAME", "HELLO 3 AUTH default any SETNAME app", "CLIENT GETNAME", "HELLO 2"]
    unnamed, hello, name, flat = await node.run(*lines)
    assert list(hello) == b"server version proto id mode role modules".split()
    assert (unnamed, name, hello[b"proto"], flat[4:6]) == (None, b"app", 3, [b"proto", 2])
    lines = ["AUTH any", "SELECT 3", "CLIENT SETINFO lib-name x", "PING", "ECHO a", "COMMAND DOCS"]
    replies = await node.run(*lines, "CONFIG GET save", "RESET", "QUIT", "INCR demo")
    assert replies == ["OK", "OK", "OK", "PONG", b"a", [], [], "RESET", "OK"]


async def test_a_transaction_issues_only_at_exec_and_only_if_all_of_it_was_accepted(node):
    queued = ["OK", "QUEUED"]
    assert await node.run("INCR demo", "MULTI", "INCR demo") == [1, *queued]
    assert await node.run("MULTI", "INCR demo", "DISCARD", "INCR demo") == [*queued, "OK", 2]
    replies = await node.run("MULTI", "INCR demo", "EXPIRE demo 9", "EXEC", "MULTI", "EXEC")
    assert replies == [*queued, BAD, "EXECABORT", "OK", []]
    replies = await node.run("MULTI", "INCR demo", "MULTI", "INCR none", "LPOP demo 2", "EXEC")
    assert replies[2:] == [BAD, "QUEUED", "QUEUED", [3, "ERR unknown_tag", [b"4", b"5"]]]
    peer = node.connect()  # one command for each read, as the shortcut for known commands needs
    lines = ["INCR demo", "MULTI", "INCR demo", "EXEC", "INCR demo"]
    assert [await peer.ask(line) for line in lines] == [6, *queued, [7], 8]


async def test_replies_keep_their_order_at_every_split_while_commands_wait_for_the_store(start):
    node = await start(segment={"runway": 0})
    await node.create("a*b", step=3)
    await node.create("tiny", step=2)
    await node.create("row")
    lines = ["INCR tiny"] * 3 + ["INCR sequence/row", "INCR a*b", "INCR sequence/row", "ECHO *"]
    stream = commands(*lines, "MULTI", "INCR sequence/row", "INCR tiny", "EXEC")
    for at in range(len(stream)):
        replies = await node.exchange(stream[:at], stream[at:])
        tiny, row = 4 * at, 3 * at
        assert replies == [
            *(tiny + 1, tiny + 2, tiny + 3, row + 1, at + 1, row + 2, b"*"),
            *("OK", "QUEUED", "QUEUED", [row + 3, tiny + 4]),
        ]


async def test_a_long_pipeline_of_one_command_rises_across_segments(start):
    node = await start(segment={"runway": 0})
    await node.create("small", step=70)
    pieces = [commands("INCR small") * times for times in (1, 16, 100, 256, 257, 3000)]
    assert await node.exchange(*pieces) == list(range(1, 3631))


async def test_pipelined_sequence_ids_share_statements(node, monkeypatch):
    sequences, statements = node.service.sequences, []
    reserve = sequences._reserve
    monkeypatch.setattr(sequences, "_reserve", lambda *a: statements.append(a) or reserve(*a))
    ids = await node.run(*["INCR sequence/demo"] * 200)
    assert all(before < after for before, after in pairwise(ids))
    assert len(statements) <= 3


async def test_a_token_is_the_password_and_covers_only_its_tags(start):
    node = await start(auth="token")
    await node.create("other")
    home = node.service.cluster.home
    everything, demo = (await create_token(home))[0], (await create_token(home, tags=["demo"]))[0]
    # Commands that one caller has made known must not work for the next.
    assert await node.run(f"AUTH {everything}", "INCR demo", "INCR other") == ["OK", 1, 1]
    peer = node.connect()
    for line, reply in [
        *((line, "NOAUTH") for line in ("INCR demo", "PING", "INFO", "HELLO 3", "MULTI")),
        *(("AUTH wrong", "WRONGPASS"), ("HELLO 3 AUTH default wrong", "WRONGPASS")),
        *((f"AUTH default {everything}", "OK"), ("INCR other", 2), (f"AUTH {demo}", "OK")),
        *(("INCR other", "NOPERM"), ("LPOP sequence/other 2", "NOPERM"), ("INCR demo", 2)),
        *(("RESET", "RESET"), ("INCR demo", "NOAUTH")),
    ]:
        assert await peer.ask(line) == reply, line
    assert gist(await peer.rest(commands("INCR demo") * 3)) == ["NOAUTH"] * 3


@pytest.mark.parametrize("end", ["revoked", "expired"])
async def test_a_token_stops_working_on_an_open_connection(start, end):
    node = await start(auth="token", segment={"watch_interval": 0.1})
    home = node.service.cluster.home
    secret, _ = await create_token(home, lifetime_ms=3000 if end == "expired" else None)
    peer = node.connect()
    assert [await peer.ask(f"AUTH {secret}"), await peer.ask("INCR demo")] == ["OK", 1]
    if end == "revoked":
        await revoke_token(home, secret)

    async def is_refused():
        return await peer.ask("INCR demo") == "NOAUTH"

    await eventually_async(is_refused)
    assert [end in reply for reply in await peer.rest(commands("INCR demo") * 2)] == [True] * 2


async def test_a_known_command_stops_working_with_its_tag(node):
    peer = node.connect()
    assert [await peer.ask("INCR demo") for _ in range(2)] == [1, 2]
    await node.service.tags.update("demo", disabled=True)

    async def is_refused():
        return await peer.ask("INCR demo") == "ERR disabled"

    await eventually_async(is_refused)


async def test_counter_wrappers_work_on_a_tag_that_exists_and_create_none(node):
    lines = ["EXISTS demo missing sequence/demo", "SETNX demo 500", "SET demo 500 EX 9 nx"]
    assert await node.run(*lines, "INCR demo") == [2, 0, None, 1]
    lines = [
        "SETNX missing 0",
        "SET missing 0 NX",
        "SET demo 0 XX",
        "SET demo NX",
        "SET demo 0 NX GET",
    ]
    assert await node.run(*lines) == [*["ERR unknown_tag"] * 2, BAD, BAD, BAD]


async def test_a_key_that_ends_in_a_date_is_pointed_to_a_series(node):
    for key, advice in (("order:20261231", b"`series create`"), ("order:7", b"`tag create`")):
        await (peer := node.connect()).send(commands(f"INCR {key}"))
        assert advice in await peer.receive()
