"""`memory://`. Its counters last as long as the process, so each test has names of its own."""

import json
import pickle
import re
import socket
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from segment_service import (
    AsyncClient,
    BadInputError,
    Client,
    ClosedError,
    ConfigError,
    ExhaustedError,
    UnknownTagError,
    decode,
)
from segment_service.core.kinds import KINDS

NAMES = {"uuid": ["1", "4", "6", "7"], "ulid": [""]}
KEYS = [f"{kind}/{name}" for kind in KINDS for name in NAMES.get(kind, [f"any_{kind}"])]


@pytest.mark.parametrize("key", KEYS)
async def test_every_kind_comes_with_no_thread_or_socket(key, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(threading.Thread, "start")
        patch.delattr(socket, "socket")
        with Client("memory://") as client:
            ids = [client.generator(key).next(), *client.generator(key).take(5000)]
        async with AsyncClient("memory://") as client:
            ids += [await client.generator(key).next(), *await client.generator(key).take(9)]
    assert len(set(ids)) == 5011
    pattern = KINDS[key.partition("/")[0]].pattern
    assert all(re.fullmatch(pattern, str(each)) for each in ids)


def test_tags_count_from_above_fixtures_and_clients_share_them():
    first, second = Client("memory://"), Client("memory://")
    assert first.segment("shared é/").take(2) == [1_000_001, 1_000_002]
    assert second.sequence("shared é/").next() == 1_000_003
    assert pickle.loads(pickle.dumps(first.segment("shared é/"))).next() == 1_000_004
    assert Client(" memory://?start=5\n").segment("shared é/").next() == 5


def test_timed_ids_decode_to_now_and_rise():
    client = Client("memory://")
    for ids in (client.snowflake(), client.ulid(), *map(client.uuid, (1, 6, 7))):
        drawn = [ids.next() for _ in range(50)]
        assert abs(decode(drawn[-1]).unix_ms / 1000 - time.time()) < 60
        assert drawn == sorted(drawn) or ids is client.uuid(1)
    assert [uuid.UUID(client.uuid(v).next()).version for v in (1, 4, 6, 7)] == [1, 4, 6, 7]


def test_threads_get_different_ids():
    def draw(_):
        return [Client("memory://").segment("threads").next() for _ in range(200)]

    with ThreadPoolExecutor(8) as pool:
        assert len(set().union(*pool.map(draw, range(8)))) == 1600


def test_it_ends_as_a_real_client_does():
    with Client(f"memory://?start={2**63 - 1}") as client:
        ids = client.segment("last")
        assert ids.next() == 2**63 - 1
        with pytest.raises(ExhaustedError):
            ids.next()
    with pytest.raises(ClosedError):
        ids.next()


@pytest.mark.parametrize(
    "urls",
    [
        ["memory://host"],
        ["memory:"],
        ["memory://?start=-1"],
        ["memory://?begin=1"],
        [f"memory://?start={2**63}"],
        ["http://localhost:1", "memory://"],
    ],
)
def test_a_wrong_url_is_refused(urls):
    with pytest.raises(ConfigError, match="memory://"):
        Client(*urls)


def test_a_server_refuses_it_as_a_store(cli):
    refused = cli("serve", "--port", 0, stores=["memory://"], check=False)
    assert refused.returncode == 2
    assert "memory:// cannot be a store" in refused.stderr


@pytest.mark.parametrize("key", [None, 5, "", "a b\r\n/c", "/order", "segment/"])
def test_a_malformed_key_is_refused(key):
    with pytest.raises(BadInputError):
        Client("memory://").generator(key)


def test_a_series_by_its_key_shares_the_counter():
    client = Client("memory://")
    numbers = [client.generator("series/both").next(), client.series("both").next(key="a")]
    assert numbers[0] != numbers[1] == client.series("both").next(key="a")


def test_forked_children_repeat_no_id_of_each_other_or_of_their_parent():
    script = """
import json, multiprocessing, sys
from segment_service import Client
client = Client("memory://")
def draw(_):
    return [client.generator(key).next() for _ in range(200) for key in sys.argv[1:]]
with multiprocessing.get_context("fork").Pool(4) as pool:
    print(json.dumps([*pool.map(draw, range(8), 1), draw(0)]))
"""
    drawn = json.loads(subprocess.check_output([sys.executable, "-c", script, *KEYS]))
    for place, key in enumerate(KEYS):
        ids = [each for process in drawn for each in process[place :: len(KEYS)]]
        assert len(set(ids)) == len(ids) == 9 * 200, key


SETTINGS = """
[series.invoice]
format = "{scope}/{FY}/{n:02}"
reset = "Year"
year_starts = 4
timezone = "Asia/Kolkata"
ledger = true
last = 2

[series.order]
format = "O-{n:03}"

[code.short]
tag = "link"
length = 2
prefix = "l_"
key = "none"
"""


@pytest.mark.parametrize("source", ["memory", "server"])
def test_given_the_settings_it_behaves_as_a_server_does(source, tmp_path, serve, cli):
    (config := tmp_path / "ids.toml").write_text(SETTINGS.replace("\n", "\r\n"), "utf-8-sig")
    if source == "server":
        server = serve(config=config)
        cli("tag", "create", "link", data_dir=server.data_dir)
    options = {"config": config} if source == "memory" else {}
    with Client("memory://" if options else server.url, timeout=60, **options) as client:
        invoices, orders = client.series("invoice"), client.series("order")
        days = ["2025-03-31", "2025-04-01", "2025-04-02"]
        numbers = [invoices.next(scope="a", key=day, date=day) for day in days]
        assert numbers == ["a/24-25/01", "a/25-26/01", "a/25-26/02"]
        assert (orders.next(), client.generator("series/order").next()) == ("O-001", "O-002")
        assert [each.issued for each in invoices.summary()] == [1, 2]
        assert client.code("short").next() == "l_01"
        for mistake, error in [
            (lambda: invoices.next(scope="a"), BadInputError),
            (lambda: invoices.next(key="k"), BadInputError),
            (lambda: invoices.next(scope="a", key="k", date="2090-01-01"), BadInputError),
            (lambda: invoices.next(scope="a", key="k", date=days[2]), ExhaustedError),
            (lambda: invoices.find(number="a-1"), BadInputError),
            (lambda: orders.next(key="k"), BadInputError),
            (lambda: orders.next(scope="a"), BadInputError),
            (lambda: orders.void("O-001", "Typo"), BadInputError),
            (lambda: client.series("misspelt").next(), UnknownTagError),
            (lambda: client.code("misspelt").next(), UnknownTagError),
        ]:
            with pytest.raises(error):
                mistake()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[series.a]\nformat = 'A'", r"\[series.a\]: the format needs the count"),
        ("[series.a]\nformat = '{n}'\nledgr = true", "ledgr"),
        ("[series.a]\nformat = '{n}'\nreset = 'hour'", "reset must be"),
        ("[code.a]\nlength = 5", "'tag' is missing"),
        ("[series", "the settings"),
    ],
)
def test_wrong_settings_name_their_cause(tmp_path, text, cause):
    (config := tmp_path / "ids.toml").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        Client("memory://", config=config)
