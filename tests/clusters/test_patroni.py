"""Every kind of ID, while Patroni changes the primary."""

import contextlib
import time

import pytest

from tests.clusters.traffic import PATHS, Traffic
from tests.support.haproxy import HAProxy, recipe
from tests.support.patroni import Patroni
from tests.support.sql import sql
from tests.support.urls import with_database, with_port
from tests.support.waiting import eventually

long = pytest.mark.long


@contextlib.contextmanager
def running(route, witness=None, *, synchronous=False):
    with Patroni(synchronous=synchronous) as cluster, contextlib.ExitStack() as stack:
        url, ports = cluster.database(), [node.port for node in cluster.nodes]
        if route == "hosts":
            hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
            url = url.replace(f"127.0.0.1:{cluster.primary().port}", hosts)
        else:
            section = recipe("patroni", ports, [node.api_port for node in cluster.nodes])
            if route == "lax proxy":
                section = section.replace(" on-marked-down shutdown-sessions", "")
            url = with_port(url, stack.enter_context(HAProxy(section)).port)
            eventually(lambda: all(takes_writes(url) for _ in range(6)))
        yield cluster, stack.enter_context(Traffic(url, witness))


def takes_writes(url):
    with contextlib.suppress(Exception):
        return sql(url, "SELECT pg_is_in_recovery()", timeout=2) == [(False,)]
    return False


def shapes(*quick):
    """Each route, witness and mode. Only `quick` runs without `-m long`."""
    every = [(r, w, s) for r in ("proxy", "hosts") for w in (False, True) for s in (False, True)]
    cases = [pytest.param(*each, marks=[long] * (each != quick)) for each in every]
    return pytest.mark.parametrize(("route", "witness", "synchronous"), cases, indirect=["witness"])


@shapes("proxy", False, False)
def test_a_switchover_loses_nothing(route, witness, synchronous):
    with running(route, witness, synchronous=synchronous) as (cluster, traffic):
        cluster.switch_over()
        traffic.assert_unharmed()
        doctor = traffic.doctor()
        assert (doctor.returncode, "Patroni" in doctor.stdout) == (0, True), doctor.stdout


@long
@shapes()
def test_the_primary_is_killed_and_rejoins(route, witness, synchronous):
    with running(route, witness, synchronous=synchronous) as (cluster, traffic):
        cluster.primary().kill()
        cluster.primary()
        cluster.mend()
        if witness or synchronous:
            traffic.assert_unharmed()
        else:  # the last commits may be lost, and the ledger then halts
            traffic.flows(PATHS.keys() - {"invoice"})
            assert traffic.repeats() == {}


@long
@pytest.mark.parametrize("witness", [False, True], indirect=True)
def test_a_standby_that_lags_takes_over(witness):
    with running("proxy", witness) as (cluster, traffic):
        cluster.hold_standbys_back()
        traffic.flows()
        cluster.primary().kill()
        cluster.primary()
        if witness:
            traffic.assert_unharmed()
        else:
            traffic.flows(PATHS.keys() - {"invoice"})
            eventually(lambda: "is halted" in traffic.errors["invoice"][-1])
            assert traffic.repeats() == {}


@long
@pytest.mark.parametrize("route", ["lax proxy", "hosts"])
@pytest.mark.parametrize("witness", [False, True], indirect=True)
def test_servers_leave_a_primary_whose_patroni_has_died(route, witness):
    with running(route, witness) as (cluster, traffic):
        (old := cluster.primary()).kill_patroni()
        cluster.primary()
        counter = "SELECT max_id FROM leaf_alloc WHERE biz_tag = 'ticket'"
        on_old = with_database(old.admin_url, traffic.url.rpartition("/")[2])

        def is_left():
            before = sql(on_old, counter)
            time.sleep(2)
            return sql(on_old, counter) == before

        eventually(is_left)
        traffic.flows(PATHS if witness else PATHS.keys() - {"invoice"})
        assert traffic.repeats() == {}
