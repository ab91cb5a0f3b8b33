"""Fixtures for real stores and real server processes. The parts are in tests/support."""

import contextlib
import functools
import logging
import os

import pytest
from hypothesis import HealthCheck, settings

from segment_service.cluster import watch
from tests.support import skips
from tests.support.containers import shared_server
from tests.support.databases import new_database
from tests.support.postgres import PgBouncer
from tests.support.product import Server, run_cli
from tests.support.waiting import PATIENT_START

# "mariadb" runs on MySQL where MariaDB is absent. One more kind, "mysql", is always Oracle's.
STORE_KINDS = ("sqlite", "postgres", "mariadb", "redis")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.pluginmanager.register(skips)
    # Without cached bytecode, each of the many processes would compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def _reset_logging():
    """A command that runs in this process sets up logging, on a stream that ends with its test."""
    yield
    root = logging.getLogger()
    for handler in [each for each in root.handlers if type(each) is logging.StreamHandler]:
        root.removeHandler(handler)
    root.setLevel(logging.WARNING)
    logging.getLogger("segment_service").setLevel(logging.NOTSET)
    logging.captureWarnings(False)


@pytest.fixture(autouse=True)
def _patient_start(request, monkeypatch):
    """For nodes in this process, on real stores. A simulation keeps the product's limit."""
    if {"new_store", "running", "stage"} & set(request.fixturenames):
        monkeypatch.setattr(watch, "_START_SECONDS", PATIENT_START)


@pytest.fixture(scope="session")
def admin_url():
    """`admin_url(kind)` is the superuser's URL of the shared server, started on first use."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda kind: stack.enter_context(shared_server(kind)))


@pytest.fixture(scope="session")
def new_store(admin_url, tmp_path_factory):
    """`new_store(kind)` is the URL of one more empty database."""

    def create(kind):
        if kind == "sqlite":
            return f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/ids.db"
        return new_database(admin_url(kind))

    return create


@pytest.fixture(params=STORE_KINDS)
def store_kind(request):
    return request.param


@pytest.fixture
def store_url(new_store, store_kind):
    return new_store(store_kind)


@pytest.fixture
def sqlite_url(new_store):
    return new_store("sqlite")


@pytest.fixture
def postgres_url(new_store):
    return new_store("postgres")


@pytest.fixture
def mariadb_url(new_store):
    return new_store("mariadb")


@pytest.fixture
def mysql_url(new_store):
    return new_store("mysql")


@pytest.fixture
def redis_url(new_store):
    return new_store("redis")


@pytest.fixture
def pgbouncer_url(running, postgres_url):
    """The database of `postgres_url`, through PgBouncer in transaction mode."""
    return running(PgBouncer(postgres_url)).url


@pytest.fixture
def running():
    """`running(Postgres())` enters any context manager until the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def cli(tmp_path):
    """`run_cli`, with one data directory for the whole test."""
    return functools.partial(run_cli, data_dir=tmp_path / "data")


@pytest.fixture
def serve():
    """`serve(*stores, **options)` starts a `Server`. A failed test shows its log."""
    servers = []

    def start(*stores, wait=True, **options):
        servers.append(Server(*stores, **options))
        return servers[-1].start(wait)

    yield start
    for number, server in enumerate(servers, 1):
        print(f"--- server {number} ---\n{server.log[-6000:]}")
        server.close()
