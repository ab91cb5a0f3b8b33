import contextlib
from dataclasses import replace

import pytest

from segment_service.admin.masters import migrate
from segment_service.core.kinds import Key
from segment_service.generators.series.creating import create_series
from segment_service.node.service import Service, build_cluster
from segment_service.settings import Settings
from segment_service.stores.series import Edit
from tests.cli.conftest import command  # noqa: F401
from tests.faults.conftest import stage  # noqa: F401

QUICK = {"watch_interval": 0.1, "wait": 20, "store_timeout": 20, "rewind_grace": 0.3}
SERIES = {
    "order": {"format": "{scope}-{n:06}"},
    "invoice": {"format": "{scope}/{n:05}", "ledger": True},
}
CONFIG = """
[series.order]
format = "{scope}-{n:06}"

[series.invoice]
format = "{scope}/{n:05}"
ledger = true
"""


@pytest.fixture
async def node(tmp_path_factory):
    """`await node(url)` is a started service in this process. The first one sets the store up."""
    migrated = set()

    async def start(*urls, series=SERIES, witnesses=(), data_dir=None, segment=(), **machine):
        settings = Settings(
            stores=urls,
            witnesses=witnesses,
            data_dir=data_dir or tmp_path_factory.mktemp("data"),
            segment=QUICK | dict(segment),
            series=series,
        )
        if is_first := bool(urls) and not migrated:
            migrated.update(urls)
            cluster = build_cluster(settings)
            await migrate(cluster)
            await cluster.close()
        service = Service(settings, **machine)
        await service.start()
        stack.push_async_callback(service.close)
        for name, section in settings.series.items() if is_first else ():
            if not await series_of(service, name).keeper.peek():
                await create_series(service.series.context, name, section, allow_same_format=True)
        return service

    async with contextlib.AsyncExitStack() as stack:
        yield start


async def take(service, name, count=1, **options):
    return await service.issue(Key("series", name), count, options=options)


async def one(service, name, **options):
    return (await take(service, name, **options))[0]


def series_of(service, name):
    return service.series.series[name]


async def halt(keeper):
    async with keeper.lock:
        known = (await keeper.read()).known
        assert await keeper.edit(known, Edit(state=replace(known.state, halted=True).text()))
