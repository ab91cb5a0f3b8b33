"""`serve --workers N`."""

import contextlib
import re
from collections import Counter

import psutil
import pytest

from tests.server.raw import ask, connect, message
from tests.support.load import Load
from tests.support.product import Server
from tests.support.waiting import eventually


def workers_of(server) -> list[psutil.Process]:
    return psutil.Process(server.pid).children()


def spread(server, connections=12) -> Counter:
    """How many of some new connections each Snowflake worker id answers."""
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(connect(server)) for _ in range(connections)]
        return Counter(int(ask(peer, message("/snowflake")).body) >> 12 & 1023 for peer in peers)


def has_ended(process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def metric(server, pattern) -> float:
    return float(re.search(rf"^{pattern} (\S+)$", server.get("/metrics").text, re.MULTILINE)[1])


@pytest.fixture(scope="module")
def server():
    with Server(args=["--workers", 3]) as server:
        yield server


def test_all_workers_accept_by_the_announcement_and_share_evenly(server):
    assert list(spread(server).values()) == [4, 4, 4]
    assert server.log.count("listening on") == 1


def test_metrics_cover_every_worker_and_both_lanes(server):
    for _ in range(3):
        with connect(server) as peer:
            for target in ("/segment/demo", "/segment/demo", "/segment/demo?count=8"):
                ask(peer, message(target))
    for _ in range(3):
        assert metric(server, "segment_workers") == 3
        assert metric(server, r'segment_ids_issued_total\{[^}]*"demo"[^}]*\}') == 30


def test_a_dead_worker_is_replaced_while_the_others_serve_unique_ids(server):
    victim, *others = workers_of(server)
    with Load([server.url], "/segment/demo", callers=2, pause=0.005) as load:
        load.wait_for_more(20)
        victim.kill()
        eventually(lambda: "killed by signal 9" in server.log)
        load.wait_for_more(20)
        eventually(lambda: len(spread(server)) == 3, 90)
        load.wait_for_more(20)
    assert not load.duplicates()
    assert len(load.errors) <= 4  # those that the victim had been dealt
    assert set(others) < set(workers_of(server))
    assert len(workers_of(server)) == 3


def test_workers_end_with_a_killed_parent_and_the_port_is_free_at_once(serve):
    server = serve(args=["--workers", 2])
    workers = workers_of(server)
    assert len(workers) == 2
    try:
        server.process.kill()
        server.wait()
        with pytest.raises(ConnectionRefusedError):
            connect(server)
        eventually(lambda: all(map(has_ended, workers)))
    finally:
        for worker in workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()
    assert "Traceback" not in server.log


def test_a_worker_that_cannot_start_stops_the_server_with_one_message(cli):
    config = "[snowflake.default]\nworker = 7"
    result = cli("serve", "--port", 0, "--workers", 2, config=config, check=False)
    assert result.returncode == 2
    assert result.output.count("cannot share") == 1
    assert "Traceback" not in result.output
    assert "listening" not in result.output
