"""MySQL gives its start in whole seconds, but a snapshot can be put back quicker than that."""

import asyncio
import time

from tests.support.mariadb import MariaDB


async def test_two_starts_within_a_second_have_different_boots(running, opened):
    server = running(MariaDB())
    await opened(url := server.database()).migrate()
    await asyncio.sleep(-time.time() % 1)  # so that the starts can share a second
    boots = []
    for _ in range(3):
        server.restart()
        boots.append((await opened(url).records()).instance.boot)
    assert len(set(boots)) == 3
