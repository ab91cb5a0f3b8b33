"""Uses an installed `segment_client` against the server at the URL given, and prints its folder."""

import asyncio
import ctypes
import os
import pkgutil
import socket
import sys
from importlib import import_module

import segment_client
from segment_client import AsyncClient, Client, ConfigError, UnavailableError, decode

KEYS = ["demo", "sequence/demo", "snowflake/default", "uuid/7", "ulid/", "typeid/user"]


def raises(error, function, *arguments):
    try:
        function(*arguments)
    except error:
        return True
    return False


def draw(client):
    return [str(client.generator(key).next()) for key in KEYS * 3]


async def draw_async(url):
    async with AsyncClient(url, timeout=60) as client:
        return [str(await client.generator(key).next()) for key in KEYS * 3]


def drawn_in_a_child(fork, client):
    reading, writing = os.pipe()
    if not (pid := fork()):
        try:
            os.write(writing, " ".join(draw(client)).encode())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(pid, 0)
    with open(reading) as pipe:
        return pipe.read().split()


for module in pkgutil.walk_packages(segment_client.__path__, "segment_client."):
    if module.name.partition(".")[2] not in ("django", "sqlalchemy", "core.ff1"):  # need extras
        import_module(module.name)

with Client(sys.argv[1], timeout=60) as client:
    ids = draw(client)
    for fork in (os.fork, ctypes.PyDLL(None).fork):  # the second runs none of Python's hooks
        ids += drawn_in_a_child(fork, client)
    ids += draw(client) + asyncio.run(draw_async(sys.argv[1]))
    assert len(set(ids)) == 5 * 3 * len(KEYS)
    assert decode(client.snowflake().next()).time.year >= 2025

assert len({*draw(Client("memory://")), *asyncio.run(draw_async("memory://"))}) == 6 * len(KEYS)
assert Client("memory://").series("invoice").next(scope="a", date="2026-04-01", key="k")
links = Client("memory://").code("links")
assert links.decode(links.encode(7)) == 7
assert raises(ConfigError, Client, "sqlite:///ids.db")

# Python 3.10 has three different TimeoutErrors.
with socket.create_server(("127.0.0.1", 0)) as silent:
    url = f"http://127.0.0.1:{silent.getsockname()[1]}"
    assert raises(UnavailableError, Client(url, timeout=0.1).ulid().next)
    assert raises(UnavailableError, asyncio.run, AsyncClient(url, timeout=0.1).ulid().next())

assert not {"segment_service", "aiohttp", "pydantic", "sqlalchemy"} & sys.modules.keys()
print(segment_client.__path__[0])
