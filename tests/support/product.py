"""The product as a user runs it: the command line, and server processes.

run_cli("migrate", stores=[url])
with Server(url, config="[segment]\\nrunway = 0") as server:
    server.get("/segment/demo").ids
"""

import json
import os
import re
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from tests.support.forked import LAUNCHER, Forked, can_fork
from tests.support.janitor import watched
from tests.support.process import Process
from tests.support.web import Reply, request

ROOT = Path(__file__).resolve().parents[2]


def clean_environment(extra=None) -> dict[str, str]:
    """Ours, without the settings of whoever runs the tests."""
    # Without cached bytecode, each of the many starts would compile every module again.
    dropped = ("SEGMENT_", "PG", "PYTHONDONTWRITEBYTECODE")
    kept = {key: value for key, value in os.environ.items() if not key.startswith(dropped)}
    return kept | {key: str(value) for key, value in (extra or {}).items()}


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def json(self):
        return json.loads(self.stdout)


def run_cli(
    *arguments,
    stores=(),
    data_dir=None,
    config=None,
    env=None,
    input="",
    check=True,
    launcher=LAUNCHER,
    cwd=None,
    timeout=120,
) -> Result:
    """Run one command. `config` is TOML text or a Path. With `check`, it must exit with 0."""
    with tempfile.TemporaryDirectory(prefix="segment-cli-") as scratch:
        folder = Path(scratch)
        command = [*map(str, (*launcher, *arguments)), *_setting_flags(stores, config, folder)]
        env = clean_environment({"SEGMENT_DATA_DIR": data_dir or scratch} | (env or {}))
        options = {"env": env, "cwd": cwd or scratch, "timeout": timeout}
        if not input and can_fork(command, env):
            result = _run_forked(command, folder, **options)
        else:
            done = subprocess.run(command, input=input, capture_output=True, text=True, **options)
            result = Result(done.returncode, done.stdout, done.stderr)
    assert not check or result.returncode == 0, f"{arguments} failed:\n{result.output}"
    return result


def create_series(*stores, config, args=()) -> None:
    """Migrate the stores, and create each series that `config` declares."""
    text = config if isinstance(config, str) else config.read_text()
    run_cli("migrate", *args, stores=stores, config=config)
    for name in tomllib.loads(text)["series"]:
        run_cli("series", "create", name, *args, stores=stores, config=config)


def _run_forked(command, folder, timeout, **options) -> Result:
    outputs = folder / "stdout", folder / "stderr"
    process = watched(Forked(command, *outputs, **options))
    try:
        return Result(process.wait(timeout), *(each.read_text() for each in outputs))
    finally:
        process.kill()


def _setting_flags(stores, config, folder):
    stores = [stores] if isinstance(stores, str) else stores
    flags = [word for store in stores for word in ("--store", store)]
    if isinstance(config, str):
        (folder / "config.toml").write_text(config)
        config = folder / "config.toml"
    return [*flags, "--config", str(config)] if config else flags


class Server(Process):
    """`serve` on a free port, which it keeps when it is started again, as it does `data_dir`.

    `args` are more flags, `prefix` goes before the command, and `launcher` replaces
    `python -m segment_service`. Changes to these attributes hold from the next start.
    """

    def __init__(
        self,
        *stores: str,
        config: str | Path | None = None,
        args=(),
        env=None,
        data_dir=None,
        prefix=(),
        launcher=LAUNCHER,
        port=0,
    ):
        super().__init__()
        self.stores, self.config, self.args, self.env = stores, config, args, env
        self.prefix, self.launcher, self.port = prefix, launcher, port
        self.data_dir = Path(data_dir or self.folder / "data")
        self.url = ""

    def command(self):
        place = ["--port", self.port, "--data-dir", self.data_dir]
        settings = _setting_flags(self.stores, self.config, self.folder)
        return [*self.prefix, *self.launcher, "serve", *place, *settings, *self.args]

    def spawn_options(self):
        return {**super().spawn_options(), "env": clean_environment(self.env)}

    def spawn(self):
        command, options = [*map(str, self.command())], self.spawn_options()
        if not can_fork(command, options["env"]):
            return super().spawn()
        return watched(Forked(command, self.log_path, self.log_path, **options))

    def is_ready(self):
        if found := re.search(r"listening on (https?://\S+:(\d+))\s", self.log_since_start):
            self.url, self.port = found[1], int(found[2])
        return bool(found)

    def get(self, path: str, **options) -> Reply:
        return self.request("GET", path, **options)

    def post(self, path: str, **options) -> Reply:
        return self.request("POST", path, **options)

    def request(self, method: str, path: str, **options) -> Reply:
        return request(method, self.url + path, **options)
