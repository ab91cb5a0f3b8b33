"""One PostgreSQL store with two servers, shared by the tests that leave them as they are."""

import asyncio
import contextlib
from dataclasses import dataclass
from pathlib import Path

import pytest

from segment_service.admin.masters import migrate
from segment_service.admin.tags import Tags
from segment_service.node.service import build_cluster
from segment_service.settings import load_settings
from tests.support.product import Server, run_cli

CONFIG = """
[snowflake.cached]
cached = true

[code.links]
tag = "links"
key = "none"
"""


@dataclass
class Site:
    """A migrated store with the tags `order`, `invoice` and `links`, and its settings."""

    store: str
    config: Path

    def cli(self, *arguments, **options):
        return run_cli(*arguments, stores=[self.store], config=self.config, **options)

    def create(self, *tags, **options):
        """As `migrate` and `tag create`, without starting a process for each."""

        async def create_all():
            data_dir = self.config.parent
            masters = build_cluster(load_settings(stores=[self.store], data_dir=data_dir))
            try:
                await migrate(masters)
                for tag in tags:
                    await Tags(masters).create(tag, **options)
            finally:
                await masters.close()

        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(create_all())

    def server(self, **options):
        return Server(self.store, config=self.config, **options)


@pytest.fixture(scope="session")
def new_site(new_store, tmp_path_factory):
    def create(kind):
        site = Site(new_store(kind), tmp_path_factory.mktemp("site") / "ids.toml")
        site.config.write_text(CONFIG)
        site.create("order", "invoice", "links")
        return site

    return create


@pytest.fixture(scope="package")
def site(new_site):
    return new_site("postgres")


@pytest.fixture(scope="package")
def sqlite_site(new_site):
    return new_site("sqlite")


@pytest.fixture(scope="package")
def servers(site):
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(site.server().start(wait=False)) for _ in range(2)]
        yield [server.wait_ready() for server in started]


@pytest.fixture
def urls(servers):
    return [server.url for server in servers]


@pytest.fixture(params=["servers", "postgres", "sqlite"])
def target(request, monkeypatch):
    """The URLs for a client of each sort. An embedded one finds its settings in the environment."""
    if request.param == "servers":
        return request.getfixturevalue("urls")
    site = request.getfixturevalue("site" if request.param == "postgres" else "sqlite_site")
    monkeypatch.setenv("SEGMENT_CONFIG", str(site.config))
    return [site.store]


@pytest.fixture(autouse=True)
def own_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGMENT_DATA_DIR", str(tmp_path / "data"))
