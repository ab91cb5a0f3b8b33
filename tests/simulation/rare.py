"""Orders of events that random seeds meet too seldom. Each is named for the bug that it shows."""

import asyncio
from copy import deepcopy
from random import Random

from segment_service.admin.tags import Tags
from segment_service.core.kinds import Key
from segment_service.core.series.reading import Query
from segment_service.generators.series.creating import create_series
from segment_service.stores.paging import edit_rows
from segment_service.stores.series import Entry
from tests.simulation.disk import Disk

SERIES = {"parcel": {"format": "{scope}-{n}"}, "invoice": {"format": "{scope}/{n}", "ledger": True}}
SCRIPTS = {}


def script(play):
    return SCRIPTS.setdefault(play.__name__.replace("_", "-"), play)


async def start(site, **options):
    return await site.start(series=SERIES, segment={"wait": 60}, **options)


async def begin(site, witnesses=0):
    await site.set_up(witnesses=witnesses)
    server = await start(site)
    for name, settings in server.settings.series.items():
        await create_series(server.series.context, name, settings)
    return server, site.masters[0]


async def draw(server, key=None, scope="a", count=1):
    """The last count: of an invoice if there is a key, and otherwise of a parcel."""
    options = {"scope": scope} | ({"key": key} if key else {})
    numbers = await server.issue(
        Key("series", "invoice" if key else "parcel"), count, options=options
    )
    return int(numbers[-1][2:])


async def restore(database, backup):
    database.rewind(backup, new_identity=True)
    await asyncio.sleep(20)


@script
async def a_skip_is_not_in_the_total(site):
    """A backup from before two skips must make up for both."""
    server, database = await begin(site)
    await draw(server)
    oldest = database.snapshot()
    for _ in range(2):
        backup = database.snapshot()
        await draw(server)
        await restore(database, backup)
        last = await draw(server)
    await restore(database, oldest)
    assert await draw(server) > last


@script
async def a_late_mark_is_ignored(site):
    """Another scope's draws hide the shortfall from the server that comes back last."""
    early, database = await begin(site)
    late = await start(site, folder=(folder := Disk(Random(0))))
    await draw(early)
    backup, link = database.snapshot(), early.cluster.listed[0].store
    link.cut = True
    for _ in range(5):
        last = await draw(late, count=1000)
    await asyncio.sleep(5)
    kept = deepcopy(folder)
    site.cut_off(late)
    await late.close()
    database.rewind(backup, new_identity=True)
    link.cut = False
    await asyncio.sleep(20)
    for _ in range(6):
        await draw(early, scope="b", count=1000)
    await start(site, folder=kept)
    await asyncio.sleep(20)
    assert await draw(early) > last


@script
async def a_draw_takes_any_total(site):
    """The tables are put back under a running server, with no restart."""
    server, database = await begin(site)
    await draw(server)
    backup, last = database.snapshot(), await draw(server)
    database.rewind(backup, new_identity=False)
    assert await draw(server) > last


@script
async def sequence_reserves_below_the_end(site):
    """A master goes back to just below a number that was reserved and never claimed."""
    one, database = await begin(site, witnesses=1)
    await Tags(await site.operator()).create("order")
    other, key = await start(site), Key("sequence", "order")
    await one.issue(key)
    await other.issue(key)
    backup = database.snapshot()
    await edit_rows(site.links([database])[0], lambda row, _: row._replace(max_id=row.max_id + 1))
    [last] = await one.issue(key)
    database.rewind(backup, new_identity=False)
    assert (await other.issue(key))[0] > last


@script
async def a_minority_entry_wins(site):
    """Two primaries drew one number, and each one's claim reached another witness first."""
    server, database = await begin(site, witnesses=3)
    await draw(server, "first")
    backup, minority = database.snapshot(), server.cluster.witnesses.listed[0]
    lost = Entry("a", 0, 2, "loser", 0, 20270115, True, 1)
    assert await minority.swap_entries("invoice", (), [lost])
    other = await start(site)
    assert await draw(server, "winner") == 2
    database.rewind(backup, new_identity=False)
    assert await draw(other, "loser") != 2


@script
async def a_late_claim_on_a_void(site):
    """A claim from the old primary arrives after the new one has voided its number."""
    slow, database = await begin(site, witnesses=1)
    other = await start(site)
    await draw(slow, "first")
    (replica := site.database()).rewind(database.snapshot(), new_identity=True)
    witness, arrives = slow.cluster.witnesses.listed[0], asyncio.Event()
    swap = witness.swap_entries

    async def held_up(*arguments):
        await arrives.wait()
        return await swap(*arguments)

    witness.swap_entries = held_up
    late = asyncio.create_task(draw(slow, "late"))
    await asyncio.sleep(0.1)
    assert await draw(other, "third") == 3
    site.cut_off(other)
    new = await start(site, masters=[replica])
    await asyncio.sleep(5)
    voids, _ = await new.series.series["invoice"].reader.page(Query(void=True))
    arrives.set()
    assert [each["n"] for each in voids] == [2] != [await late]
