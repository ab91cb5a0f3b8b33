"""The contract of series, on every store."""

from random import Random

import pytest

from segment_service.admin.masters import name_store
from segment_service.stores.opening import open_store
from segment_service.stores.series import (
    PAGE,
    Condition,
    Counter,
    CounterId,
    Draw,
    Edit,
    Entry,
    EntryId,
    Line,
    Posting,
    RecordVersion,
)

ALWAYS = range(2**62)
# Scopes that a database might take for one, or for part of a query.
SCOPES = ["", "A", "a", "a b", "a'; --%", 'a"\\', "é", "\U0001f600"]


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer", "mariadb", "redis"])
async def whole_store(request):
    opened = open_store(request.getfixturevalue(f"{request.param}_url"), 30)
    await opened.migrate()
    yield opened
    await opened.close()


@pytest.fixture
def store(whole_store):
    return whole_store.series


async def begin(store, name="s"):
    new = Condition(name, None, (await store.read(name)).instance, 0)
    assert await store.edit(new, Edit(state="{}")) == 0
    assert await store.edit(new, Edit(state="{}")) is None
    return new._replace(revision=(await store.read(name)).head.revision)


def posted(scope, key, most=99):
    return Draw([Line(7, scope, 1, most)], [Posting(0, 0, key, 0, 20260101)], 1, ALWAYS)


async def test_a_draw_is_made_whole_or_refused_whole(store):
    condition, a, b = await begin(store), CounterId(7, "a"), CounterId(7, "b")
    draw = Draw([Line(*a, 2, 4), Line(*b, 1, 99)], [], 3, ALWAYS)
    assert (await store.draw(condition, draw))[::2] == (3, [2, 1])
    server = condition.instance
    for wrong in (
        {"revision": condition.revision + 1},
        {"least_total": 4},
        {"instance": server._replace(identity="other")},
        {"series": "unknown"},
        *[{"instance": server._replace(boot=server.boot + 1)}] * bool(server.boot),
    ):
        assert await store.draw(condition._replace(**wrong), draw) is None, wrong
        assert await store.edit(condition._replace(**wrong), Edit(1)) is None, wrong
    assert await store.draw(condition, draw._replace(times=range(1000))) is None
    assert await store.draw(condition, draw._replace(times=range(2**50, 2**51))) is None
    assert (await store.draw(condition._replace(least_total=3), draw)).used == [4, 2]
    assert await store.draw(condition, draw) is None
    assert await store.draw(condition, Draw([Line(7, "new", 2, 1)], [], 2, ALWAYS)) is None
    assert await store.draw(condition, Draw([Line(*b, 1, 99, least=4)], [], 1, ALWAYS)) is None
    view = await store.read("s", counters=[a, b, CounterId(7, "new")])
    assert (view.head.total, view.used) == (6, {a: 4, b: 2})
    assert await store.edit(condition, Edit(state="[]")) == 6
    assert await store.draw(condition, posted("c", "k")) is None


async def test_each_line_of_a_large_draw_gets_its_own_counter_and_entries(store):
    condition, scopes = await begin(store), [*SCOPES, "NULL", "{a,b}", *map(str, range(240))]
    counters = [Counter(p, scope, 1000 * p + n) for p in (7, 8) for n, scope in enumerate(scopes)]
    await store.edit(condition, Edit(counters=counters[::2]))
    before = {each[:2]: each.used for each in counters[::2]}
    lines = [Line(period, scope, 2, 9999) for period, scope, _ in counters]
    Random(0).shuffle(lines)
    postings = [
        Posting(at, part - 1, f"k{at}", part, 20260101)
        for at in range(len(lines))
        for part in (0, 1)
    ]
    full = [*lines[:-1], lines[-1]._replace(most=1)]
    assert await store.draw(condition, Draw(full, postings, 1, ALWAYS)) is None
    drawn = await store.draw(condition, Draw(lines, postings, 1, ALWAYS))
    assert (drawn.total, drawn.used) == (1, [before.get(line[:2], 0) + 2 for line in lines])
    stored = [each[:5] async for page in store.all_entries("s") for each in page]
    assert stored == sorted(
        (scope, period, before.get((period, scope), 0) + 1 + part, f"k{at}", part)
        for at, (period, scope, *_) in enumerate(lines)
        for part in (0, 1)
    )


async def test_a_number_that_has_an_entry_is_not_drawn(store):
    condition, entry = await begin(store), Entry("a", 7, 1, None, 0, 20260101, False, 5)
    await store.edit(condition, Edit(entries=[entry]))
    assert await store.draw(condition, posted("a", "k")) is None
    view = await store.read("s", counters=[CounterId(7, "a")], ids=[entry.id])
    assert (view.head.total, view.used, view.entries) == (0, {}, [entry])


async def test_entries_are_unique_by_key_and_by_number(store):
    condition = await begin(store)
    for scope in SCOPES:
        for key in ("k", "K", '"\\é'):
            assert await store.draw(condition, posted(scope, key))
        assert await store.draw(condition, posted(scope, "k")) is None
    entries = await store.entries("s", None, None, 100)
    assert [(each.scope, each.n) for each in entries] == [
        (scope, n) for scope in sorted(SCOPES) for n in (1, 2, 3)
    ]
    assert await store.entries("s", None, entries[4].id, 3) == entries[5:8]
    assert await store.entries("s", "a", EntryId("a", 7, 1), 100) == entries[7:9]
    view = await store.read("s", keys=[("a", "K"), ("é", '"\\é'), ("a", "x")], ids=[entries[0].id])
    assert sorted(view.entries) == [entries[0], entries[7], entries[20]]
    assert abs(entries[0].time_ms - view.now_ms) < 120_000

    big = 10**15 - 1
    new = [Entry("a", 7, n, None, 0, 20260101, False, 5, "lost") for n in (big - 1, big)]
    counters = [Counter(7, "a", big), Counter(7, "A", 1)]
    for wrong in (entries[0]._replace(key="other"), entries[0]._replace(n=9)):
        assert (
            await store.edit(condition, Edit(1, counters=counters, entries=[*new, wrong])) is None
        )
    void = entries[0]._replace(void="two\nlines", void_ms=6, void_by="ap")
    assert (
        await store.edit(condition, Edit(big, None, counters, [*new, void], entries[:1]))
        == big + 24
    )
    assert await store.edit(condition, Edit(1, entries=[void], removed=entries[:1])) is None
    view = await store.read("s", counters=[CounterId(7, "A")], ids=[entries[0].id, new[1].id])
    assert sorted(view.entries) == [void, new[1]]
    assert view.used == {(7, "A"): 3}
    assert await store.fullest("s", 7) == counters[0]


async def test_an_edit_may_remove_entries_and_reuse_their_numbers_and_keys(store):
    condition = await begin(store)
    one, two, three = (Entry("a", 7, n, f"k{n}", 0, 20260101, True, 5, "old") for n in (1, 2, 3))
    keyless = one._replace(n=4, key=None)
    await store.edit(condition, Edit(entries=[one, two, keyless]))
    new = [one._replace(key="k2", void=None), keyless._replace(key="k4")]
    assert await store.edit(condition, Edit(1, removed=[one, keyless], entries=new)) is None
    assert await store.edit(condition, Edit(1, removed=[one, three])) is None
    assert await store.entries("s", None, None, 9) == [one, two, keyless]
    assert await store.edit(condition, Edit(1, removed=[one, two, keyless], entries=new)) == 1
    assert await store.entries("s", None, None, 2) == new
    assert (await store.read("s", keys=[("a", "k1"), ("a", "k2")])).entries == new[:1]


async def test_a_drawn_entry_keeps_its_padding(store):
    await store.draw(await begin(store), posted("a", "k")._replace(digits=7))
    assert [each.digits for each in await store.entries("s", None, None, 9)] == [7]


async def test_a_witness_changes_entries_whole_and_only_under_the_present_seal(whole_store):
    await name_store(whole_store)
    seal = RecordVersion("seal", (await whole_store.put("seal", {}, None)).version)
    store = whole_store.series
    one, two = (Entry('é"\\%s', 7, n, f"k{n}", 0, 20260101, True, 2**41 + n) for n in (1, 2))
    void = two._replace(key=None, void="two\nlines", digits=3, void_ms=9, void_by="ap")
    assert await store.swap("s", [], [one], seal)
    for rival in (one._replace(n=9), one._replace(key="other")):
        assert not await store.swap("s", [], [two, rival], seal)
    assert await store.swap("s", [], [void], seal)
    assert await store.entries("s", None, None, 9) == [one, void]
    swapped = [one._replace(key=None), two._replace(key="k1")]
    assert not await store.swap("s", [one._replace(time_ms=5), void], swapped, seal)
    assert await store.swap("s", [one, void], swapped, seal)
    await whole_store.put("seal", {"new": True}, seal.version)
    assert not await store.swap("s", [], [one._replace(n=9, key="k9")], seal)
    assert not await store.swap("s", swapped, [one, two], seal)
    assert await store.entries("s", None, None, 9) == swapped


async def test_counters_are_paged_dropped_and_erased(store):
    condition, other = await begin(store), await begin(store, "t")
    counters = [Counter(period, f"s{n}", 1) for period in (1, 2, 3) for n in range(PAGE * 3 // 5)]
    await store.edit(condition, Edit(counters=counters))
    await store.draw(other, posted("a", "k"))

    async def stored(name):
        return {each async for page in store.counters(name) for each in page}

    assert not await store.drop(condition._replace(least_total=1), 3)
    assert await stored("s") == set(counters)
    while await store.drop(condition, 3):
        pass
    assert await stored("s") == {each for each in counters if each.period == 3}
    assert not await store.erase(other._replace(least_total=9))
    assert await stored("t")
    while await store.erase(other):
        pass
    assert (await stored("t"), await store.entries("t", None, None, 9)) == (set(), [])
    assert await store.edit(other, Edit(-1)) == 0
    assert await stored("s")
