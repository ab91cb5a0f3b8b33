"""Stores stocked with tags and tokens in this process, which is quicker than the commands."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families

from segment_service.admin.masters import migrate
from segment_service.admin.tags import Tags
from segment_service.node.service import build_cluster
from segment_service.records.tokens import create_token
from segment_service.settings import Settings

QUICK = "[segment]\nwatch_interval = 0.1\nwait = 0.3\nrewind_grace = 0.1\n"
REWIND = "UPDATE leaf_alloc SET term = 'an earlier one', revision = revision + 1"
MARKUP = "<img src=x onerror=\"document.title='run'\"> '; DROP TABLE leaf_alloc; -- \\n {a} %s"


def with_masters(urls, work):
    """`await work(masters)`, in a thread of its own, since Playwright's loop may run in this."""

    async def run(folder):
        masters = build_cluster(Settings(stores=urls, data_dir=folder))
        try:
            await masters.connect()
            return await work(masters)
        finally:
            await masters.close()

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, run(folder)).result()


def stock(*urls, **tags) -> dict[str, str]:
    """Migrate, and create each tag with its fields. Returns the headers of an admin."""

    async def work(masters):
        await migrate(masters)
        for name, fields in tags.items():
            await Tags(masters).create(name, **fields)
        return (await create_token(masters.home, admin=True))[0]

    return bearing(with_masters(urls, work))


def new_token(*urls, **scope) -> str:
    return with_masters(urls, lambda masters: create_token(masters.home, **scope))[0]


def bearing(secret):
    return {"Authorization": f"Bearer {secret}"}


def secret_of(headers):
    return headers["Authorization"].removeprefix("Bearer ")


def scrape(server, headers=None) -> dict:
    """Values by name, or by (name, label's value)."""
    reply = server.get("/metrics", headers=headers)
    assert reply.status == 200, reply.text
    return {
        (sample.name, *sample.labels.values()) if sample.labels else sample.name: sample.value
        for family in text_string_to_metric_families(reply.text)
        for sample in family.samples
    }
