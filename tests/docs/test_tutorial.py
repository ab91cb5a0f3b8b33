"""Follows docs/tutorial.md, and compares what each command prints with what the page shows.

The page's `sh` blocks are not run: they install the package and create a PostgreSQL database,
and the test has both already.
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from segment_service import decode
from tests.support.ports import free_port
from tests.support.process import Process
from tests.support.product import ROOT, clean_environment
from tests.support.web import get

PAGE = (ROOT / "docs" / "tutorial.md").read_text()


class Serve(Process):
    stop_signal = signal.SIGINT  # Ctrl-C

    def __init__(self, line, env):
        super().__init__()
        self.line, self.env = line, env

    def command(self):
        return ["sh", "-c", f"exec {self.line}"]

    def spawn_options(self):
        return {**super().spawn_options(), "env": self.env}

    def is_ready(self):
        return "listening on" in self.log


def steps(page):
    """Each command of the page's `console` blocks, with the output shown below it."""
    for block in re.findall(r"(?s)```console\n(.*?)```", page):
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            command, _, shown = step.partition("\n")
            yield command, shown.strip()


def test_each_command_prints_what_the_tutorial_shows(tmp_path, postgres_url, running):
    port = free_port()
    page = PAGE.replace(":8080", f":{port}")
    page = page.replace("postgresql://ids:secret@localhost/ids", postgres_url)
    (tmp_path / "first.py").write_text(re.search(r"(?s)```python\n(.*?)```", page)[1])
    env = clean_environment(
        {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "SEGMENT_DATA_DIR": tmp_path / "data",
            "SEGMENT_PORT": port,
            "no_proxy": "localhost",
        }
    )
    server = None
    for command, shown in steps(page):
        # The page says to press Ctrl-C before these two commands.
        if server and server.running and re.match(r"segment-service (serve|move)", command):
            assert server.stop() == 0
        if command == "segment-service serve":
            server = running(Serve(command, env))
            assert shown in server.log
        elif variable := re.fullmatch(r"export (\w+)=(\S+)", command):
            env[variable[1]] = variable[2]
        else:
            check(command, shown, env, tmp_path)

    assert "<html" in get(f"http://127.0.0.1:{port}/").text
    assert "postgresql://" in get(f"http://127.0.0.1:{port}/admin/tags/order").text


def check(command, shown, env, cwd):
    done = subprocess.run(
        ["sh", "-c", command], env=env, cwd=cwd, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    printed = done.stdout.strip()
    if command.endswith(("/snowflake", "/uuid/7")):  # these IDs hold the time
        assert decode(printed).as_dict()["kind"] == decode(shown).as_dict()["kind"], command
    elif shown == "...":
        assert printed, command
    else:
        assert printed == shown, command
