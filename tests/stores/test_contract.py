"""What every store must do alike."""

import asyncio
from itertools import pairwise

import pytest

from segment_service.core.segment import MAX_ID
from segment_service.errors import StoreSetupError
from segment_service.stores.base import STORE_KEY, Change, Row, State, Swap
from segment_service.stores.opening import open_store
from segment_service.stores.series import RecordVersion
from tests.conftest import STORE_KINDS
from tests.simulation.memory_store import MemoryStore


@pytest.fixture(params=[*STORE_KINDS, "mysql", "pgbouncer", "simulated"])
async def empty(request):
    if request.param == "simulated":
        store = MemoryStore()
    else:
        store = open_store(request.getfixturevalue(f"{request.param}_url"), timeout=30)
    await store.migrate()
    yield store
    await store.close()


@pytest.fixture
async def store(empty):
    await empty.put(STORE_KEY, {}, None)
    return empty


async def reserve(store, row, width, mark):
    return await store.reserve(row, width, mark, (await store.records()).instance)


async def read(store, tag="order"):
    (row,) = (await store.rows(tags=[tag])).rows
    return row


async def insert(store, tag="order", counter=1, **fields):
    fields = {"state": State.LIVE, "term": "first"} | fields
    assert await store.write([Change(None, Row(tag, counter, 10, **fields))])
    return await read(store, tag)


async def test_a_row_comes_back_as_it_was_written(store):
    fields = {"delta": 3, "remainder": 2, "ceiling": MAX_ID - 1, "min_id": 2**53 + 1}
    fields |= {"description": 'it\'s "x"; %s :a \\ 订单 😀\n', "disabled": True, "masters": "a b"}
    fields |= {"generation": 4, "fence_ms": 2**42, "widest": 9, "term": "x"}
    fields |= {"max_step": 2**40, "rewind_gap": 0, "witnessed": True}
    row = await insert(store, "订单'%😀", 2**62 + 1, **fields)
    fields |= {"state": State.LIVE, "bucket": row.bucket, "revision": row.revision}
    assert row == Row("订单'%😀", 2**62 + 1, 10, **fields)
    assert row.disabled is True


async def test_concurrent_reservations_tile_the_counter_exactly_above_2_to_the_53(store):
    start = 2**62 + 1
    row = await insert(store, counter=start)
    counters = await asyncio.gather(*(reserve(store, row, 7, 0) for _ in range(40)))
    assert sorted(counters) == list(range(start + 7, start + 281, 7))
    assert await read(store) == row._replace(max_id=start + 280, widest=7)


async def test_a_reservation_is_refused_unless_every_condition_holds(store):
    now_ms = (await store.rows()).now_ms
    refusals = [
        {"state": State.UNCHECKED},
        {"state": State.PAUSED},
        {"state": State.RETIRED},
        {"state": State.HALTED},
        {"disabled": True},
        {"fence_ms": now_ms + 600_000},
        {"ceiling": 109},
    ]
    for number, fields in enumerate(refusals):
        row = await insert(store, f"t{number}", 100, **fields)
        assert await reserve(store, row, 10, 0) is None, fields
        assert await read(store, row.biz_tag) == row
    row = await insert(store, counter=100, delta=2, ceiling=110, fence_ms=now_ms - 1)
    for stale in (
        {"delta": 3},
        {"remainder": 1},
        {"generation": 1},
        {"biz_tag": "missing"},
        {"term": "later"},
    ):
        assert await reserve(store, row._replace(**stale), 10, 0) is None, stale
    assert await reserve(store, row, 10, 101) is None
    assert await reserve(store, row, 10, 100) == 110


async def test_the_counter_stops_at_the_last_64_bit_number(store):
    row = await insert(store, counter=MAX_ID - 5)
    assert await reserve(store, row, 6, 0) is None
    assert await reserve(store, row, 5, 0) == MAX_ID
    assert await reserve(store, row, 1, 0) is None


async def test_names_match_exactly(store):
    names = ["Order", "order", "order ", "ördér"]
    rows = [await insert(store, name, 100 * place) for place, name in enumerate(names)]
    assert [await reserve(store, row, 1, 0) for row in rows] == [1, 101, 201, 301]
    assert (await store.rows(tags=["ORDER", "ord%"])).rows == []
    assert (await store.rows(tags=[])).rows == []


async def test_a_write_never_takes_back_a_reservation_made_meanwhile(store):
    row = await insert(store, description="old")
    await reserve(store, row, 500, 0)
    assert await store.write([Change(row, row._replace(step=99, max_id=50, description=None))])
    written = (await read(store))._replace(revision=row.revision)
    assert written == row._replace(step=99, max_id=501, widest=500, description=None)


async def test_a_write_that_loses_a_race_changes_nothing_at_all(store):
    first, second = await insert(store, "a"), await insert(store, "b")
    assert await store.write([Change(second, second._replace(step=2))])
    fine = [Change(first, first._replace(max_id=99)), Change(None, Row("c", 1, 1))]
    assert not await store.write([*fine, Change(second, second._replace(step=3))])
    assert not await store.write([*fine, Change(None, Row("b", 5, 5))])
    rows = sorted((await store.rows()).rows)
    assert rows == [first, second._replace(step=2, revision=rows[1].revision)]


async def test_a_large_write_of_mixed_edits_lands_whole(store):
    assert await store.write([Change(None, Row(f"t{n:04}", n, 1)) for n in range(1100)])
    rows = sorted((await store.rows()).rows)
    edited = [row._replace(step=2) if row.max_id % 50 else row._replace(min_id=3) for row in rows]
    assert await store.write(list(map(Change, rows, edited)))
    assert not await store.write(list(map(Change, rows, edited)))
    stored = sorted((await store.rows()).rows)
    assert [row._replace(revision=0) for row in stored] == [
        row._replace(revision=0) for row in edited
    ]


async def test_digests_point_to_the_bucket_of_each_change(store):
    assert await store.digests() == {}
    rows = [await insert(store, f"t{number}") for number in range(8)]
    row = rows[3]
    for change in (
        lambda: reserve(store, row, 5, 0),
        lambda: store.write([Change(row, row._replace(description="new"))]),
    ):
        before = await store.digests()
        assert await change()
        after = await store.digests()
        assert [bucket for bucket in after if after[bucket] != before[bucket]] == [row.bucket]
    found = {each.biz_tag for each in (await store.rows(buckets=[row.bucket])).rows}
    assert found == {each.biz_tag for each in rows if each.bucket == row.bucket} != set()


async def test_of_many_writers_of_a_record_exactly_one_wins(store):
    version = None
    for _ in range(2):
        tries = await asyncio.gather(*(store.put("lease/1", {"n": n}, version) for n in range(8)))
        (winner,) = filter(None, tries)
        assert (await store.records("lease/")).items == {"lease/1": winner}
        version = winner.version
    assert await store.put("lease/2", {}, version) is None


async def test_records_are_found_by_exact_prefix(store):
    for key in ("a_/1", "A_/1", "ab/1", "b/1"):
        await store.put(key, {"big": MAX_ID, "text": "é 😀"}, None)
    found = (await store.records("a_/", "b/")).items
    assert sorted(found) == ["a_/1", "b/1"]
    assert found["b/1"].value == {"big": MAX_ID, "text": "é 😀"}
    assert len((await store.records("")).items.keys() - {STORE_KEY}) == 4


async def test_both_reads_give_one_identity_and_a_clock_in_milliseconds(store):
    rows, records = await store.rows(), await store.records()
    assert rows.instance == records.instance
    assert "?" not in rows.instance.identity
    assert 1.7e12 < rows.now_ms <= records.now_ms < rows.now_ms + 60_000


async def test_a_store_is_refused_until_it_is_migrated_and_migrates_once(store_url):
    store = open_store(store_url, timeout=30)
    try:
        with pytest.raises(StoreSetupError, match="migrate"):
            await store.check_schema()
        assert [await store.migrate(), await store.migrate()] == [True, False]
        await store.check_schema()
    finally:
        await store.close()


async def test_a_witnessed_row_refuses_a_node_that_does_not_know_it(store):
    plain = await insert(store)
    assert await store.write([Change(plain, plain._replace(witnessed=True))])
    witnessed = await read(store)
    assert (witnessed.state, witnessed.witnessed) == (State.LIVE, True)
    assert await reserve(store, plain, 10, 0) is None
    assert await reserve(store, witnessed, 10, 0) == 11


async def test_a_reservation_is_refused_on_an_instance_that_the_node_has_not_seen(store):
    row, instance = await insert(store), (await store.records()).instance
    assert await store.reserve(row, 10, 0, instance._replace(identity="other")) is None
    if instance.boot:
        assert await store.reserve(row, 10, 0, instance._replace(boot=instance.boot - 1000)) is None
    assert await store.reserve(row, 10, 0, instance) == 11


async def test_the_empty_table_of_a_restore_under_way_takes_no_record(empty):
    with pytest.raises(StoreSetupError, match="empty or not migrated"):
        await empty.put("token/1", {}, None)
    assert (await empty.records("")).items == {}


async def test_a_ceiling_is_not_lowered_below_a_reservation_made_meanwhile(store):
    row = await insert(store)
    await reserve(store, row, 500, 0)
    assert not await store.write([Change(row, row._replace(ceiling=500))])
    assert await store.write([Change(row, row._replace(ceiling=501))])


async def test_claims_change_together_and_only_under_the_present_seal(store):
    seal = RecordVersion("seal", (await store.put("seal", {}, None)).version)
    assert await store.swap_claims([Swap("a", None, "1"), Swap("订单/A", None, "2")], seal)
    assert await store.swap_claims([Swap("a", "1", "3")], seal)
    for stale in (Swap("a", "1", "4"), Swap("a", None, "4"), Swap("b", "1", "4")):
        assert not await store.swap_claims([stale], seal)
        assert not await store.swap_claims([Swap("订单/A", "2", "9"), stale], seal)
    await store.put("seal", {"new": True}, seal.version)
    for swap in (Swap("a", "3", "5"), Swap("b", None, "5")):
        assert not await store.swap_claims([swap], seal)
    assert "more" not in str(await store.append_claims({"a": "more", "b": "more"}, seal))
    assert await store.claims(["a", "b", "订单/A", "订单/a"]) == {"a": "3", "订单/A": "2"}


async def test_each_append_sees_those_before_it_and_outlives_a_swap(store):
    seal, odd = RecordVersion("seal", (await store.put("seal", {}, None)).version), "é'%s\\"
    appends = [{"a": f"\n{n}", odd: ""} for n in range(10)]
    results = await asyncio.gather(*(store.append_claims(each, seal) for each in appends))
    whole = (await store.claims(["a"]))["a"]
    assert sorted(whole.split("\n")) == [*map(str, range(10)), "{}"]
    for texts, result in zip(appends, results, strict=True):
        assert (texts["a"] in result["a"], whole.startswith(result["a"]), result[odd]) == (
            True,
            True,
            "{}",
        )
    assert await store.swap_claims([Swap("a", whole[:-2], "{ }")], seal)
    assert await store.claims(["a"]) == {"a": "{ }" + whole[-2:]}


async def test_swaps_beside_appends_lose_no_line(store):
    seal, names = RecordVersion("seal", (await store.put("seal", {}, None)).version), ["a", "b"]
    await store.append_claims(dict.fromkeys(names, ""), seal)

    async def append(n):
        await store.append_claims(dict.fromkeys(names, f"\n{n}"), seal)

    async def swap_often():
        for old, new in pairwise(["{}", *(f"[{n}]" for n in range(10))]):
            assert await store.swap_claims([Swap(name, old, new) for name in names], seal)

    await asyncio.gather(swap_often(), *map(append, range(40)))
    assert not await store.swap_claims([Swap("a", "[9]", "x"), Swap("b", "[8]", "x")], seal)
    for text in (await store.claims(names)).values():
        assert sorted(text.split("\n")) == sorted(["[9]", *map(str, range(40))])


async def test_claims_are_listed_by_code_point_and_deleted(store):
    seal = RecordVersion("seal", (await store.put("seal", {}, None)).version)
    names = ["a.", "a/", "a/B", "a/a", "a/a b", "a/a-a", "a/é", "a/订", "a0", "b/"]
    await store.append_claims(dict.fromkeys(names, ""), seal)
    assert list(await store.claims_between("a/", "a0", 9)) == names[2:-2]
    await store.delete_claims(["a/a b", "none"])
    assert await store.claims_between("a/B", "a0", 2) == {"a/a": "{}", "a/a-a": "{}"}


async def test_reservations_for_many_tags_at_once_each_meet_their_own_conditions(store):
    rows = [await insert(store, f"t'{number}", 2**62 + number) for number in range(12)]
    asks = [(row, width, row.max_id + (width % 3 == 0)) for width, row in enumerate(rows, 1)]
    instance = (await store.records()).instance
    counters = await asyncio.gather(*(store.reserve(*ask, instance) for ask in asks))
    assert counters == [None if width % 3 == 0 else row.max_id + width for row, width, _ in asks]
    stored = [(await read(store, row.biz_tag)).max_id for row in rows]
    assert stored == [counter or row.max_id for row, counter in zip(rows, counters, strict=True)]
