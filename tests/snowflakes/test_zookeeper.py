import asyncio
import json
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from segment_service.errors import ClockError, ConfigError
from segment_service.generators.contract import Context
from segment_service.generators.snowflake.generator import Snowflakes
from segment_service.settings.model import Settings
from tests.snowflakes.world import World
from tests.snowflakes.zookeeper import ZooKeeper
from tests.support.waiting import eventually_async


@pytest.fixture(scope="module")
def zookeeper():
    with ZooKeeper() as server:
        yield server


@pytest.fixture
async def start():
    """Starts generators on the real clock, with their pins in one home."""
    world, started = World(), []
    world.now = time.time

    async def start(registry, clock_error=0.0, **options):
        node = world.node(registry=registry, clock_error=clock_error, **options)
        started.append(node)
        await node.flakes.start()
        return node

    yield start
    await asyncio.gather(*(node.flakes.close() for node in started))
    assert len(set(world.ids)) == len(world.ids)


async def issue(node):
    await eventually_async(lambda: node.ready)
    return await node.take()


async def problem_of(node, words):
    await eventually_async(lambda: words in (node.flakes.status()[0].problem or ""))


async def test_each_holder_has_a_persistent_node_and_a_beating_ephemeral_one(zookeeper, start):
    nodes = await asyncio.gather(*(start(zookeeper.url("ids/a")) for _ in range(4)))
    for node in nodes:
        await issue(node)
    assert len({node.worker for node in nodes}) == 4
    with zookeeper.client() as client:
        (space,) = set(client.get_children("/ids/a/lease")) - {"era"}
        path = f"/ids/a/lease/{space}/{nodes[0].worker:019d}"
        data, stat = client.get(path)
        lease = json.loads(data)["value"]
        assert (stat.ephemeralOwner, lease["reserved_until_ms"] > time.time() * 1000) == (0, True)
        alive = f"/ids/a/alive/{lease['token']}"
        beat = client.exists(alive)
        assert beat.ephemeralOwner
        await eventually_async(lambda: client.exists(alive).mtime > beat.mtime)
        await nodes[0].flakes.close()
        await eventually_async(lambda: client.exists(alive) is None)
        assert json.loads(client.get(path)[0])["value"]["token"] == ""


async def test_a_clock_far_from_the_peers_median_is_refused(zookeeper, start):
    url = zookeeper.url("peers")
    for _ in range(2):
        await issue(await start(url, clock_error=45, max_skew=60))
    odd = await start(url, clock_error=-45, max_skew=60)
    await problem_of(odd, "behind the median of 2 live peers")
    with pytest.raises(ClockError):
        await odd.take()


async def test_a_layout_changes_its_registry_only_when_the_old_one_is_idle(zookeeper, start):
    options = {"worker": 1, "cached": True, "layout": {"sequence_bits": 4}, "lease": 60}
    holder, url = await start(None, **options), zookeeper.url("moved")
    for registry in (url, None):
        before = await holder.take(30_000)
        with pytest.raises(ConfigError, match="in use in the registry"):
            await start(registry, **options)
        await holder.flakes.close()
        holder = await start(registry, **options)
        assert (await issue(holder))[0] > before[-1]


async def test_a_holder_rides_out_an_outage_and_a_restore(running, start):
    server = running(ZooKeeper())
    server.stop()
    empty = server.save_files()
    server.start()
    options = {"worker_range": (1, 1), "top": {"segment": {"store_timeout": 2}}}
    node = await start(server.url("ids"), **options)
    await issue(node)
    server.kill()
    await problem_of(node, "does not answer")
    await node.take()
    server.restore_files(empty)
    await asyncio.to_thread(server.start)
    await eventually_async(lambda: node.flakes.status()[0].problem is None)
    await problem_of(await start(server.url("ids"), **options), "rewound")
    await node.take()


def test_a_server_and_the_workers_command_use_it(zookeeper, serve, cli, sqlite_url):
    config = f"[snowflake.default]\nregistry = '{zookeeper.url('served')}'\nworker = 9"
    server = serve(sqlite_url, config=config, args=["--migrate"])
    assert server.get(f"/decode/{server.get('/snowflake').ids[0]}").json()["worker"] == 9
    (row,) = cli("workers", "--json", stores=[sqlite_url], config=config).json()
    assert (row["worker"], row["registry"]) == (9, zookeeper.url("served"))
    assert server.stop() == 0


def test_an_embedded_client_that_just_exits_frees_its_id(zookeeper, cli, sqlite_url, tmp_path):
    config = tmp_path / "ids.toml"
    registry = zookeeper.url("embedded")
    config.write_text(f"data_dir = '{tmp_path}'\n[snowflake.default]\nregistry = '{registry}'")
    cli("migrate", stores=[sqlite_url])
    script = (
        "import sys, segment_service\n"
        "client = segment_service.Client(sys.argv[1], config=sys.argv[2], timeout=60)\n"
        "client.snowflake().next()"
    )
    subprocess.run([sys.executable, "-c", script, sqlite_url, config], check=True, timeout=120)
    rows = cli("workers", "--all", "--json", stores=[sqlite_url], config=config).json()
    assert [row["state"] for row in rows] == ["free"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(
        sys.modules, "segment_service.generators.snowflake.zookeeper", raising=False
    )
    monkeypatch.setitem(sys.modules, "kazoo.client", None)
    settings = Settings(snowflake={"default": {"registry": "zookeeper://127.0.0.1/ids"}})
    with pytest.raises(ConfigError, match="zookeeper extra"):
        Snowflakes(Context(settings, SimpleNamespace(home=None), None, None))
