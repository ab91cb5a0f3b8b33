"""Rare orders of events, set up by hand on a virtual clock."""

from asyncio import gather, sleep
from dataclasses import asdict, replace

import pytest

from segment_service.admin.home import move_home
from segment_service.admin.masters import replace_membership
from segment_service.admin.restripe import restripe
from segment_service.admin.tags import Tags
from segment_service.cluster.membership import MEMBERSHIP_KEY
from segment_service.core.kinds import Key
from segment_service.errors import UnavailableError
from tests.records.site import at_a_site


@at_a_site
async def test_a_moved_home_that_is_restored_to_before_the_move_does_not_look_new(site):
    await site.set_up(masters=2)
    new = site.masters[1]
    backup = new.snapshot()
    await move_home(await site.operator(), new.address, None, lambda text: None)
    hidden = await site.start(snowflake={"default": {"worker_range": (3, 3)}})
    await site.snowflakes(hidden)
    site.cut_off(hidden)
    new.rewind(backup, new_identity=True)
    late = await site.start(snowflake={"default": {"worker_range": (3, 3)}})
    await sleep(10)
    await site.snowflakes(hidden)  # its lease runs on
    with pytest.raises(UnavailableError, match="forgotten lease"):
        await site.snowflakes(late)


@at_a_site
async def test_a_counter_that_was_read_is_a_mark_even_if_the_next_call_fails(site):
    await site.set_up()
    await Tags(await site.operator()).create("order", step=100)
    watcher = (await site.operator()).listed[0]
    await (await site.start()).issue(Key("segment", "order"), 1)
    database = site.masters[0]
    database.restart()

    async def fail():
        raise UnavailableError("the store is down")

    watcher.guard.refresh = fail
    with pytest.raises(UnavailableError):
        await watcher.table.reread(["order"])
    assert watcher.tags.marks.tag("order").counter == database.table["order"].max_id > 1


@at_a_site
async def test_a_claim_in_a_new_stripe_does_not_raise_a_retired_row(site):
    await site.set_up(masters=2, witnesses=1)
    await Tags(await site.operator()).create("order", step=100)
    gone = site.masters[1]
    slow = (await site.operator()).listed[1]
    stale = (await slow.table.reread(["order"]))["order"]
    cluster = await site.operator()
    await restripe(cluster, "order", remove=[cluster.listed[1]])
    await (await site.start()).issue(Key("segment", "order"), 50)
    retired = gone.table["order"]
    assert await slow.tags.learn_ends([stale]) == ["order"]
    await slow.table.reread(["order"])
    assert gone.table["order"] == retired


@at_a_site
async def test_of_two_changes_to_the_list_of_masters_at_once_one_is_made(site):
    await site.set_up(masters=2)
    one, other = await site.operator(), await site.operator()
    old = one.roster.membership
    moved = replace(old, home=next(each for each in old.members if each != old.home), moves=1)
    results = await gather(
        replace_membership(one, old, moved),
        replace_membership(other, old, replace(old, moving=True)),
        return_exceptions=True,
    )
    [made] = [each for each in results if not isinstance(each, UnavailableError)]
    assert [each.value(MEMBERSHIP_KEY) for each in site.masters] == [asdict(made)] * 2


@at_a_site
async def test_two_lists_of_masters_of_one_generation_become_one(site):
    await site.set_up(masters=2)
    old = (await site.operator()).roster.membership
    for master, moving in zip(site.masters, (True, False), strict=True):
        record = replace(old, generation=old.generation + 1, moving=moving)
        master.put(MEMBERSHIP_KEY, asdict(record), master.stored[MEMBERSHIP_KEY][1])
    await site.start()
    await sleep(3)
    assert [each.value(MEMBERSHIP_KEY)["moving"] for each in site.masters] == [True, True]
