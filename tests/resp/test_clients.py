"""Real clients in their default settings, against a real server with tokens and two workers."""

import json
import re

import pytest
import redis
import redis.asyncio
from django.core.cache.backends.redis import RedisCache

from tests.http.stocked import scrape, secret_of, stock
from tests.resp.npm import SOURCES, run_node
from tests.resp.wire import resp_port
from tests.support.guides import Guide
from tests.support.product import Server
from tests.support.programs import run_client
from tests.support.redis_server import redis_program
from tests.support.waiting import eventually

ODD_AND_LARGE = 2**62 + 1  # a double cannot hold it
EDGE = 2**53 - 100
BENCHMARK_KEY = "counter:__rand_int__"


@pytest.fixture(scope="module")
def server(new_store):
    store, large = new_store("sqlite"), {"start": ODD_AND_LARGE}
    tags = {"demo": {}, "order": {}, BENCHMARK_KEY: {}, "large-a": large, "large-b": large}
    tags |= {"edge-a": {"start": EDGE}, "edge-b": {"start": EDGE}}
    headers = stock(store, **tags)
    with Server(store, config='auth = "token"', args=["--resp-port", 0, "--workers", 2]) as server:
        server.headers = headers
        server.redis_url = f"redis://default:{secret_of(headers)}@127.0.0.1:{resp_port(server)}"
        yield server
        assert server.stop() == 0
        assert "Traceback" not in server.log
        assert secret_of(headers) not in server.log


def is_run(ids) -> bool:
    return list(ids) == list(range(ids[0], ids[0] + len(ids)))


def test_redis_cli(server):
    cli = (redis_program("cli"), "--no-auth-warning", "-u", server.redis_url)
    first, *more = run_client(*cli, script="INCR demo\nLPOP demo 2\nINCRBY demo 1\n").split()
    assert is_run([int(each) for each in (first, *more)])
    assert len(run_client(*cli, "-3", "LPOP", "uuid/7").strip()) == 36
    assert "Use INCR" in run_client(*cli, "GET", "demo")
    assert "errors: 0, replies: 500" in run_client(*cli, "--pipe", script="INCR demo\r\n" * 500)


def test_redis_benchmark_draws_as_many_ids_as_it_says(server):
    benchmark = (redis_program("benchmark"), "-u", server.redis_url, "-c", "4", "-n", "3200", "-q")
    for depth in ("1", "16"):
        assert "requests per second" in run_client(*benchmark, "-t", "incr", "-P", depth)
    issued = scrape(server, server.headers)["segment_ids_issued_total", BENCHMARK_KEY]
    assert 6400 <= issued <= 6400 + 4 * 16  # it may send one more round than it counts


@pytest.mark.parametrize(
    "options", [{}, {"protocol": 2}, {"protocol": 3, "client_name": "a", "db": 2}]
)
def test_redis_py(server, options):
    with redis.Redis.from_url(server.redis_url, **options) as client:
        ids = [client.incr("demo"), int(client.lpop("demo"))]
        ids += client.pipeline().incr("demo").incr("demo").execute()
        pipeline = client.pipeline(transaction=False)
        for _ in range(10_000):
            pipeline.incr("demo")
        ids += pipeline.execute()
        last = client.incrby("demo", 100)
        ids += range(last - 99, last + 1)
        assert ids == sorted(set(ids))
        assert len(ids) == 10_104
        assert client.ping()
        with pytest.raises(redis.ResponseError, match=r"^unknown_tag"):
            client.incr("none")


def test_redis_py_knows_a_missing_and_a_wrong_password(server):
    for password in (None, "wrong"):
        client = redis.Redis("127.0.0.1", resp_port(server), password=password, retry=None)
        with client, pytest.raises(redis.AuthenticationError):
            client.incr("demo")


async def test_redis_py_async(server):
    async with redis.asyncio.Redis.from_url(server.redis_url) as client:
        first = await client.incr("sequence/order")
        rest = await client.pipeline().incr("sequence/order").incr("sequence/order").execute()
        assert is_run([first, *rest])
        assert len(set(await client.lpop("ulid/", 1000))) == 1000


def test_node_clients_get_snowflakes_exactly(server, tmp_path):
    output = run_node((SOURCES / "draw.js").read_text(), tmp_path, server.redis_url)
    results = json.loads(output)
    assert list(results) == ["node-redis", "ioredis"]
    for result in results.values():
        assert result["large"] == str(ODD_AND_LARGE)
        snowflakes = [int(each) for each in (result["snowflake"], *result["batch"])]
        assert snowflakes == sorted(set(snowflakes))  # rounding would merge neighbours
        assert len(snowflakes) == 101
        assert snowflakes[0] > 2**53
        assert result["ids"] == sorted(set(result["ids"]))
        assert len(result["ids"]) == 5
        assert "Use INCR" in result["refusal"]
        assert ["Use LPOP" in each for each in result["rounded"]] == [True] * 5
        exact = [int(each) for each in result["edge"] if "Use LPOP" not in each]
        assert exact == list(range(EDGE, EDGE + 44))


def test_the_pages_example_runs_in_node(server, tmp_path):
    guide = Guide("other-languages.md").at({"redis://localhost:6380": server.redis_url})
    output = run_node(guide.code("js")[0], tmp_path)
    assert re.fullmatch(r"\d+ \d{17,19}n\n", output)


def test_metrics_count_connections_and_errors_over_all_workers(server):
    def metric(name):
        return scrape(server, server.headers).get(name, 0)

    eventually(lambda: metric("segment_resp_connections") == 0)
    before = metric(("segment_resp_errors_total", "unknown_tag"))
    with (
        redis.Redis.from_url(server.redis_url) as one,
        redis.Redis.from_url(server.redis_url) as two,
    ):
        for client in (one, two):
            with pytest.raises(redis.ResponseError):
                client.incr("none")
        assert metric("segment_resp_connections") == 2
    assert metric(("segment_resp_errors_total", "unknown_tag")) == before + 2


def test_djangos_cache_counts_on_a_tag(serve):
    server = serve(args=["--resp-port", "0"])
    [url] = re.findall(r"redis://\S+", eventually(lambda: "redis://" in server.log and server.log))
    cache = RedisCache(url, {"KEY_FUNCTION": lambda key, prefix, version: key})
    assert (cache.add("demo", 0), cache.incr("demo"), cache.incr("demo", 5)) == (False, 1, 6)
    with pytest.raises(ValueError, match="not found"):
        cache.incr("missing")
