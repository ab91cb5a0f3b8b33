"""The SDK's examples, run as the manual has them; and the pre-forking servers under load."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.client.running import PROGRAMS, WebServer, python
from tests.support.guides import Guide
from tests.support.sql import sql
from tests.support.web import get

GUIDES = Guide("python.md"), Guide("frameworks.md", "FastAPI and gunicorn")
GUNICORN = " ".join(GUIDES[1].commands[0]) + " --bind 127.0.0.1:{port}"
COUNT_BY_PID = "SELECT pid, count(*) FROM orders GROUP BY pid"
UWSGI = (
    "uwsgi --master --processes 4 --threads 4 --enable-threads --need-app"
    " --http-socket 127.0.0.1:{port} --module wsgi:application"
)


@pytest.fixture
def project(tmp_path, urls, site, monkeypatch):
    """The page's files, with our addresses in place of its own."""
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))  # for gunicorn's control socket
    places = {"http://ids-a:8080": urls[0], "http://ids-b:8080": urls[1]}
    for guide in GUIDES:
        guide.at(places | {"postgresql://ids@db/ids": site.store}).write_files(tmp_path)
    shutil.copy(site.config, tmp_path / "ids.toml")
    return tmp_path


def test_the_first_example(project):
    assert re.fullmatch(r"\d+\n\[\d+, \d+, \d+]\n\d{15,}\n", python("first.py", cwd=project))


def test_the_embedded_example(project):
    assert re.fullmatch(r"\d+ \d{15,} \w{7}\n", python("embedded.py", cwd=project))


@pytest.fixture
def draw(servers):
    return lambda: servers[0].get("/segment/order").ids[0]


def check_ids(draw, count, script, cwd):
    """The script prints distinct IDs that came from the server, not from its own table."""
    low, ids, high = draw(), python("-c", script, cwd=cwd).split(), draw()
    assert len({each for each in map(int, ids) if low < each < high}) == count


def test_the_fastapi_recipe(project, draw):
    script = """if True:
        import asyncio, httpx
        from api import app
        async def main():
            async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as web:
                replies = await asyncio.gather(*(web.post("http://app/orders") for _ in range(150)))
            print(" ".join(reply.json()["id"] for reply in replies))
        asyncio.run(main())
    """
    check_ids(draw, 150, script, project)


@pytest.mark.parametrize("flags", ["", " --worker-class gevent"])
def test_the_gunicorn_recipe(project, flags):
    with WebServer(GUNICORN + flags, project) as server, ThreadPoolExecutor(16) as pool:
        assert len({reply.ids[0] for reply in pool.map(get, [server.url] * 300)}) == 300


@pytest.mark.parametrize(
    ("command", "target"),
    [(GUNICORN, "servers"), (UWSGI, "servers"), (UWSGI, "sqlite")],
    ids=["gunicorn", "uwsgi", "uwsgi-embedded"],
    indirect=["target"],
)
def test_workers_forked_after_a_draw_insert_100_000_rows_with_no_conflict(project, command, target):
    module = f"from segment_service import Client\nclient = Client(*{target}, timeout=60)"
    (project / "ids.py").write_text(module)
    shutil.copy(PROGRAMS / "inserting.py", project / "wsgi.py")
    with WebServer(command, project) as server, ThreadPoolExecutor(16) as pool:
        assert {reply.status for reply in pool.map(get, [server.url] * 200)} == {200}, server.log
        by_pid = dict(sql(f"sqlite:///{project}/orders.db", COUNT_BY_PID))
        assert by_pid.pop(server.pid) == 1
    assert sum(by_pid.values()) == 100_000
    assert len(by_pid) > 1
