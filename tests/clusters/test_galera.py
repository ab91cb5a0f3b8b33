"""Every kind of ID on Galera, through one writer. Several writers are refused."""

import contextlib

import pytest

from tests.clusters.traffic import CONFIG, Traffic, set_up
from tests.support.galera import Galera
from tests.support.haproxy import HAProxy, recipe
from tests.support.product import Server, run_cli
from tests.support.sql import sql
from tests.support.urls import with_port
from tests.support.waiting import eventually

long = pytest.mark.long
CURE = "one node at a time"


@pytest.fixture(scope="module")
def galera():
    with Galera() as cluster:
        sql(cluster.nodes[0].admin_url, "CREATE USER haproxy")
        yield cluster


@pytest.fixture
def cluster(galera):
    galera.mend()
    return galera


@contextlib.contextmanager
def proxied(cluster, url, edit=str):
    ports = [node.port for node in cluster.nodes]
    with HAProxy(edit(recipe("galera", ports, ports))) as proxy:
        yield with_port(url, proxy.port)


@pytest.mark.parametrize("witness", [False, pytest.param(True, marks=long)], indirect=True)
@pytest.mark.parametrize("fault", ["stop", pytest.param("kill", marks=long)])
def test_the_writer_goes_and_comes_back(cluster, witness, fault):
    with proxied(cluster, cluster.database()) as url, Traffic(url, witness) as traffic:
        getattr(cluster.nodes[0], fault)()
        traffic.assert_unharmed()
        cluster.mend()
        eventually(lambda: sql(url, "SELECT @@server_id") == [(1,)], ignoring=Exception)
        traffic.flows()
        assert (traffic.repeats(), traffic.gaps("invoice")) == ({}, 0)
        doctor = traffic.doctor()
        assert (doctor.returncode, "Galera" in doctor.stdout) == (0, True), doctor.stdout


@long
@pytest.mark.parametrize("witness", [False, True], indirect=True)
def test_servers_on_different_nodes_are_told_the_cause_and_the_cure(cluster, witness):
    config = f"witnesses = ['{witness}']\n" * bool(witness) + CONFIG
    set_up(url := cluster.database(), config)
    other = with_port(url, cluster.nodes[1].port)
    with Server(url, config=config) as first:
        issued = first.get("/sequence/ticket").ids
        with Server(other, config=config) as second:
            eventually(lambda: CURE in second.log)
            doctor = run_cli("doctor", stores=[other], config=config, check=False)
            assert (doctor.returncode, CURE in doctor.stdout + doctor.stderr) == (1, True)
        eventually(lambda: first.get("/sequence/ticket").ids > issued)


@long
def test_round_robin_is_refused(cluster):
    set_up(direct := cluster.database())
    with proxied(cluster, direct, lambda text: text.replace(" backup", "")) as url:
        for command in (["doctor"], ["serve", "--port", 0], ["migrate"]):
            done = run_cli(*command, stores=[url], check=False)
            assert (done.returncode, CURE in done.stdout + done.stderr) == (1, True)
