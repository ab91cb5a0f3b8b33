"""With witnesses, no rewind repeats an ID, skips one or needs an operator, even with no marks."""

import asyncio

import pytest

from segment_service.admin import witnesses as admin
from segment_service.admin.masters import migrate
from segment_service.admin.restripe import restripe
from segment_service.admin.tags import Tags
from segment_service.errors import ConfigError
from tests.faults.stage import dump, off_loop, put_back, restore, snapshot
from tests.support.postgres import Postgres
from tests.support.proxy import FaultProxy
from tests.support.redis_server import Redis, redis_command
from tests.support.waiting import eventually_async


async def end_of(node, tag="order"):
    return max(await node.cluster.witnesses.ends(list(node.cluster.rows(tag).values())))


async def patient_node(stage):
    """A request that times out leaves a gap, which would look like a skip."""
    return await stage.node(segment=stage.segment | {"wait": 20, "store_timeout": 20})


async def issue_and_die(stage, count=20_000):
    """Returns the first ID that has not been used."""
    node = await patient_node(stage)
    last = (await stage.draw(node, count, "sequence"))[-1]
    await stage.kill(node)
    return last + 1


async def assert_goes_on_at(stage, first):
    assert await stage.draw(await patient_node(stage), 5) == range(first, first + 5)


class Traffic:
    """Draws from some nodes until the block ends. No request may fail."""

    def __init__(self, stage, nodes):
        self.stage, self.nodes, self.count = stage, nodes, 0

    async def more(self):
        goal = self.count + 20
        await eventually_async(lambda: self.task.done() or self.count >= goal)

    async def _run(self):
        while True:
            for node in list(self.nodes):
                await self.stage.draw_now(node, 70)
            self.count += 1
            await asyncio.sleep(0.005)

    async def __aenter__(self):
        self.task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *error):
        await self.more()
        if not self.task.cancel():
            self.task.result()


async def test_a_restripe_is_no_rewind_to_a_node_that_has_not_seen_it(stage, new_store):
    stage.witnesses = [new_store("sqlite")]
    await stage.set_up(new_store("sqlite"), new_store("sqlite"))
    late = await stage.node(segment=stage.segment | {"watch_interval": 600})
    outdated = late.cluster.rows("order")
    await stage.command(lambda cluster: restripe(cluster, "order", delta=3))
    await stage.draw(await stage.node(), 1000, "sequence")  # which moves only the home's counter
    for master, row in outdated.items():
        await master.table.reread(await master.tags.learn_ends([row]))
    assert [master.tags.rewinds for master in outdated] == [0, 0]


async def test_every_kind_of_store_can_be_the_witness(stage, store_kind, new_store, admin_url):
    postgres_url, stage.witnesses = new_store("postgres"), [new_store(store_kind)]
    stage.segment["rewind_window"] = 0.1  # the backup is old
    await stage.set_up(postgres_url)
    bystander, backup = await stage.node(), await dump(postgres_url)
    await stage.kill(bystander)
    first = await issue_and_die(stage)
    await restore(admin_url("postgres"), postgres_url, backup)
    await assert_goes_on_at(stage, first)


async def test_files_that_were_saved_while_no_node_ran(witnessed, alarms):
    database = witnessed.own(Postgres())
    await witnessed.set_up(database.database())
    files = await snapshot(database)
    first = await issue_and_die(witnessed)
    await put_back(database, files)
    await assert_goes_on_at(witnessed, first)
    assert "The witnesses know" in alarms()[0]


async def test_a_burst_far_beyond_the_gap(witnessed, postgres_url, admin_url):
    await witnessed.set_up(postgres_url)
    node, backup = await patient_node(witnessed), await dump(postgres_url)
    for _ in range(30):
        await witnessed.draw(node, 100_000, "sequence")
    await witnessed.kill(node)
    await restore(admin_url("postgres"), postgres_url, backup)
    await assert_goes_on_at(witnessed, 3_000_001)


@pytest.mark.parametrize("backup", ["older than the tag", "none"])
async def test_a_lost_tag_goes_on_when_it_is_created_again(
    witnessed, postgres_url, admin_url, backup
):
    await witnessed.set_up(postgres_url, tag="other")
    script = "" if backup == "none" else await dump(postgres_url)
    await witnessed.create()
    first = await issue_and_die(witnessed)
    await restore(admin_url("postgres"), postgres_url, script)
    await (witnessed.set_up(postgres_url) if backup == "none" else witnessed.create())
    await assert_goes_on_at(witnessed, first)


async def test_redis_crashes_twice_between_saves(stage, postgres_url):
    redis = stage.own(Redis(appendonly="no"))
    stage.witnesses = [postgres_url]
    await stage.set_up(url := redis.database())
    redis_command(url, "SAVE")
    for _ in range(2):
        first = await issue_and_die(stage)
        await off_loop(redis.kill)
        await off_loop(redis.start)
    assert first == 40_001
    await assert_goes_on_at(stage, first)


async def test_two_live_primaries_at_different_addresses(witnessed):
    first, second = witnessed.own(Postgres()), witnessed.own(Postgres())
    await witnessed.set_up(url := first.database())
    await put_back(second, await snapshot(first))
    copy = url.replace(str(first.port), str(second.port))
    nodes = [await witnessed.node(), await witnessed.node(stores=[copy])]

    async def draw(node):
        for _ in range(30):
            await witnessed.draw(node, 70)
            await witnessed.draw(node, 3, "sequence")

    await asyncio.gather(*map(draw, nodes))
    assert all(node.cluster.listed[0].tags.rewinds for node in nodes)


async def test_a_failover_does_not_wait_for_a_master_that_is_down(
    witnessed, postgres_url, admin_url
):
    other = witnessed.own(Redis())
    await witnessed.set_up(postgres_url, other.database())
    backup = await dump(postgres_url)
    await witnessed.draw(node := await witnessed.node(), 5000)
    await witnessed.draw(node, 5000)
    await witnessed.kill(node)
    await off_loop(other.stop)
    await restore(admin_url("postgres"), postgres_url, backup)
    assert (await witnessed.draw(await witnessed.node(), 5000))[-1] < 50_000


@pytest.mark.parametrize("fault", ["cut", "black_hole"])
async def test_losing_one_of_three_fails_no_request(stage, new_store, fault):
    proxy = stage.own(FaultProxy(new_store("redis")))
    stage.witnesses = [proxy.url, new_store("sqlite"), new_store("mariadb")]
    stage.segment |= {"wait": 15, "store_timeout": 60}  # a wait for the lost one would fail
    await stage.set_up(new_store("postgres"))
    async with Traffic(stage, [await stage.node(), await stage.node()]) as traffic:
        await traffic.more()
        await off_loop(getattr(proxy, fault))
        await traffic.more()
        assert traffic.nodes[0].cluster.protection == "witnessed"
    await off_loop(proxy.cut)


async def test_without_the_only_witness_buffers_serve_then_503_then_it_recovers(stage, new_store):
    proxy = stage.own(FaultProxy(new_store("redis")))
    stage.witnesses = [proxy.url]
    await stage.set_up(new_store("sqlite"))
    await stage.draw(node := await stage.node(), 20)
    await eventually_async(lambda: node.allocator.buffers["order"].ids.held == 180)
    await off_loop(proxy.cut)
    await stage.refusal(node, "too few witnesses")
    assert stage.highest == 200
    assert "witnesses" in node.problems()["segment"]
    await off_loop(proxy.heal)
    assert (await stage.draw(node))[0] > 200


async def test_they_are_added_required_and_changed_with_no_failed_request(stage, new_store):
    stage.segment |= {"wait": 20, "store_timeout": 20}
    await stage.set_up(new_store("postgres"))
    first, others = new_store("redis"), [new_store("sqlite"), new_store("postgres")]
    async with Traffic(stage, [await stage.node(), await stage.node()]) as traffic:

        async def roll():
            for old in list(traffic.nodes):
                traffic.nodes[traffic.nodes.index(old)] = await stage.node()
                await traffic.more()
                await old.close()

        stage.witnesses = [first]
        await stage.command(migrate)
        straggler = await stage.node(witnesses=[], segment=stage.segment | {"wait": 0.3})
        await roll()
        assert traffic.nodes[0].cluster.protection == "claiming"
        await stage.command(admin.require)
        await eventually_async(lambda: traffic.nodes[0].cluster.protection == "witnessed")
        await stage.refusal(straggler, "`witnesses` setting")
        with pytest.raises(ConfigError, match="require witnesses"):
            await stage.node(witnesses=[])

        stage.witnesses += others
        await roll()
        await stage.command(migrate)
        await traffic.more()
        for leaving in list(stage.witnesses):
            address = next(w.address for w in traffic.nodes[0].cluster.witnesses.listed if w.votes)
            await stage.command(admin.remove, address)
            stage.witnesses.remove(leaving)
            await traffic.more()
            await eventually_async(
                lambda: len(traffic.nodes[0].cluster.witnesses.voters()) == len(stage.witnesses)
            )
    assert await stage.draw(straggler)


async def test_a_wiped_witness_has_no_vote_until_migrate_has_filled_it(witnessed, sqlite_url):
    await witnessed.set_up(sqlite_url)
    await witnessed.draw(node := await witnessed.node(), 500, "sequence")
    redis_command(witnessed.witnesses[0], "FLUSHDB")
    await witnessed.refusal(node, "migrate")
    await witnessed.command(migrate)
    await eventually_async(lambda: node.cluster.protection == "witnessed")
    assert await end_of(node) >= 501
    assert await witnessed.draw(node)


async def test_the_watch_copies_an_advance_and_refills_a_witness_that_went_back(stage, sqlite_url):
    redis = stage.own(Redis(appendonly="no"))
    stage.witnesses, stage.segment["store_timeout"] = [redis.database()], 1
    await stage.set_up(sqlite_url)
    redis_command(stage.witnesses[0], "SAVE")
    node = await stage.node()
    await stage.command(lambda cluster: Tags(cluster).update("order", to=7000))

    async def copied():
        return not node.cluster.witnesses.why_no_majority() and await end_of(node) == 7000

    await eventually_async(copied)
    await off_loop(redis.kill)
    await eventually_async(lambda: node.cluster.protection == "claiming")
    await off_loop(redis.start)
    await eventually_async(lambda: node.cluster.protection == "witnessed")
    assert await copied()


def test_the_commands_show_require_and_remove_a_witness(cli, new_store):
    store, near, far = new_store("postgres"), new_store("postgres"), new_store("redis")

    def run(*words, witnesses=(), check=True):
        env = {"SEGMENT_WITNESSES": " ".join(witnesses)} if witnesses else {}
        return cli(*words, stores=[store], env=env, check=check)

    assert "is a master" in run("migrate", "--witness", store, check=False).stderr
    run("migrate", witnesses=[near, far])
    listed = run("witness", "list", "--json", witnesses=[far]).json()
    assert [(w["state"], w["required"]) for w in listed] == [("votes", True), ("not listed", True)]
    report = run("doctor", witnesses=[near, far], check=False)
    assert (report.returncode, "on the same server" in report.stdout) == (1, True)
    assert "protection: witnessed" not in report.stdout
    run("witness", "remove", near, witnesses=[far])
    assert "protection: witnessed" in run("doctor", witnesses=[far]).stdout
