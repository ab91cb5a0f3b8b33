"""Worker leases that are claimed in witnesses."""

from asyncio import sleep

import pytest

from segment_service.admin.masters import migrate
from segment_service.errors import UnavailableError
from segment_service.records.leases import Claim
from tests.records.site import at_a_site


def ids(low, high, **more):
    return {"snowflake": {"default": {"worker_range": (low, high), "lease": 30, **more}}}


def worker_of(server):
    return server.snowflakes.status()[0].worker


def copy_of(site, database):
    """A disk snapshot, started at another address. Nothing in it shows that."""
    copy = site.database()
    copy.address, copy.boot = database.address, database.boot
    copy.rewind(database.snapshot(), new_identity=False)
    return copy


@pytest.mark.parametrize("witnesses", [1, 3])
@at_a_site
async def test_two_primaries_never_grant_one_id_twice(site, witnesses):
    await site.set_up(witnesses=witnesses)
    second = copy_of(site, site.masters[0])
    first = await site.start(**ids(1, 2))
    site.down.update(site.witnesses[1:2])
    servers = [first, *[await site.start(masters=[second], **ids(1, 2)) for _ in range(2)]]
    await sleep(70)
    assert [worker_of(each) for each in servers] in ([1, 2, None], [2, 1, None])
    assert "no free worker id" in servers[2].snowflakes.problem()
    last = (await site.snowflakes(first, 5000))[-1]
    await first.close()
    await sleep(1.1)
    assert (await site.snowflakes(servers[2]))[0] > last


@at_a_site
async def test_a_copy_whose_lease_looks_expired_does_not_displace_the_holder(site):
    await site.set_up(witnesses=1)
    first = await site.start(**ids(1, 1))
    second = await site.start(masters=[copy_of(site, site.masters[0])], **ids(1, 1))
    await sleep(100)
    assert (worker_of(first), worker_of(second)) == (1, None)


@at_a_site
async def test_after_a_restore_nobody_waits_and_a_forgotten_holder_keeps_its_id(site):
    await site.set_up(witnesses=1)
    backup = site.masters[0].snapshot()
    hidden = await site.start(**ids(1, 1))
    site.cut_off(hidden)
    site.masters[0].rewind(backup, new_identity=True)
    assert [worker_of(await site.start(**ids(1, 2))) for _ in range(2)] == [2, None]


@at_a_site
async def test_a_witness_that_was_restored_too_does_not_lift_the_fence(site):
    await site.set_up(witnesses=1)
    await sleep(40)
    backups = {each: each.snapshot() for each in (*site.masters, *site.witnesses)}
    hidden = await site.start(**ids(1, 1))
    site.cut_off(hidden)
    for database, backup in backups.items():
        database.rewind(backup, new_identity=True)
    new = await site.start(**ids(1, 1))
    while new.snowflakes.problem():
        await sleep(0.5)
        assert site.now() < 1_800_000_200
    assert hidden.snowflakes.problem()


@at_a_site
async def test_without_the_witness_a_lease_runs_out_and_later_comes_back(site):
    await site.set_up(witnesses=1)
    server = await site.start(**ids(1, 2))
    site.down.update(site.witnesses)
    await sleep(25)
    await site.snowflakes(server)
    await sleep(7)
    with pytest.raises(UnavailableError, match="witness"):
        await site.snowflakes(server)
    site.down.clear()
    await sleep(3)
    await site.snowflakes(server)
    assert site.ids == sorted(site.ids)


@at_a_site
async def test_a_node_without_the_witnesses_stops_renewing_once_they_are_required(site):
    await site.set_up()
    server = await site.start(**ids(1, 2))
    site.witnesses = [site.database()]
    await migrate(await site.operator())
    await sleep(35)
    with pytest.raises(UnavailableError, match="witness"):
        await site.snowflakes(server)


@at_a_site
async def test_a_lease_from_before_the_witnesses_is_waited_out(site):
    await site.set_up()
    backup = site.masters[0].stored
    hidden = await site.start(**ids(1, 1))
    site.cut_off(hidden)
    site.witnesses = [site.database()]
    await migrate(await site.operator())
    home = site.masters[0]
    kept = {key: each for key, each in home.stored.items() if key in backup or "lease/" not in key}
    home.rewind(home.snapshot()._replace(stored=kept), new_identity=True)
    await sleep(1)
    new = await site.start(**ids(1, 1))
    assert (worker_of(new), hidden.snowflakes.problem()) == (None, None)
    await sleep(36)
    assert worker_of(new) == 1


@at_a_site
async def test_a_forgotten_lease_is_written_back_and_so_outlives_the_witness_too(site):
    await site.set_up(witnesses=1)
    backups = {each: each.snapshot() for each in (*site.masters, *site.witnesses)}
    hidden = await site.start(**ids(1, 1))
    site.cut_off(hidden)
    site.masters[0].rewind(backups[site.masters[0]], new_identity=True)
    new = await site.start(**ids(1, 1))
    site.witnesses[0].rewind(backups[site.witnesses[0]], new_identity=True)
    await sleep(20)
    assert (worker_of(new), hidden.snowflakes.problem()) == (None, None)


@at_a_site
async def test_a_restart_of_the_store_raises_no_alarm(site, caplog):
    await site.set_up(witnesses=1)
    server = await site.start()
    await sleep(5)
    site.masters[0].restart()
    await sleep(10)
    await site.snowflakes(server)
    assert "worker registry" not in caplog.text


def test_only_the_holder_renews_or_lowers_a_claim():
    held = Claim(100, "old").extended("a", 100, 200)
    assert held == (200, "a", 100)
    assert held.extended("b", 199, 300) is None
    assert held.extended("a", 99, 300) is None
    assert held.extended("a", 150, 160) == held
    assert held.released("b", 200, 150) is None
    assert held.released("a", 190, 150) is None, "it belongs to an earlier lease"
    assert [held.released("a", 200, at).end_ms for at in (0, 150, 900)] == [100, 150, 200]
