"""Loading a recorded case into fresh stores, and upgrading it as a user would."""

import json
import re
import shutil
import time
from pathlib import Path

from click.testing import CliRunner

from segment_service import Client
from segment_service.cli import cli
from tests.release import dumps
from tests.support.product import Server

FORMATS = (1, 2)
STORES = ("sqlite", "postgres", "mariadb", "redis")
DATA_FILES = ("marks.jsonl", "revoked-tokens", "node-id")
CASES = {  # each with its kind of store
    **{kind: kind for kind in STORES},
    "masters": "sqlite",
    "leaf": "mariadb",
    "tinyid": "mariadb",
    "zookeeper": "sqlite",
    # From format 2 on.
    **{f"{story}-{kind}": kind for story in ("witnessed", "halted") for kind in STORES},
}

# Loading changes the stores' addresses and the leases' times.
_MOVED = {"store", "witness", "address", "registry", "renewed", "reserved_until"}
# In a master's lease, and in a witness's entry for it. A token's `expires_ms` ends its record.
_LEASE_TIME = (
    r'((?:granted|renewed|expires|floor|reserved_until|freed)_ms\\?": |"lease\\?": \[)(\d{13})(?=,)'
)


def bearer(secret: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {secret}"}


def folder_of(format: int) -> Path:
    return Path(__file__).with_name(f"format_{format}")


def settings_of(format: int) -> str:
    return (folder_of(format) / "settings.toml").read_text()


def with_registry(settings: str, url: str) -> str:
    """The settings, with two of the generators in ZooKeeper."""
    return re.sub(r"(\[snowflake.(held|borrowed)\])", rf'\1\nregistry = "{url}"', settings)


class Stored:
    """Unless `as_restore`, the stores pass for the very databases that the release used.

    The leases' times move by `shift_ms`, so that on any day it is the moment of the dump.
    """

    def __init__(
        self,
        format,
        case,
        new_store,
        folder,
        *,
        as_restore=False,
        with_data_files=True,
        registry=None,
        master="store-1",
    ):
        self.source, self.folder, self.data_dir = folder_of(format) / case, folder, folder / "data"
        self.facts = json.loads((self.source / "facts.json").read_text())
        self.shift_ms = time.time_ns() // 10**6 - self.facts["recorded_ms"]
        self.settings = settings_of(format)
        if registry:
            self.settings = with_registry(self.settings, registry)
        self.urls, self.witnesses = [], []
        paths = [*self.source.glob(f"{master}.*"), *sorted(self.source.glob("store-[2-9].*"))]
        paths += sorted(self.source.glob("witness-*"))
        identities = self.facts["identities"]
        boots = self.facts.get("boots") or [None] * len(identities)
        for path, identity, boot in zip(paths, identities, boots, strict=True):
            url, text = new_store(CASES[case]), self.read(path.name)
            is_witness = path.name.startswith("witness")
            (self.witnesses if is_witness else self.urls).append(url)
            dumps.load(url, text.replace(self.facts["registry"], registry) if registry else text)
            if is_witness or not as_restore:
                dumps.take_over_identity(url, identity, boot)
        self.data_dir.mkdir()
        for name in DATA_FILES:
            if with_data_files and (self.source / name).exists():
                shutil.copy(self.source / name, self.data_dir)
        self.run("migrate")

    def read(self, name: str) -> str:
        text = (self.source / name).read_text("utf-8")
        return re.sub(_LEASE_TIME, lambda found: f"{found[1]}{int(found[2]) + self.shift_ms}", text)

    def run(self, *words) -> str:
        """A command, in this process for speed. Its errors are raised."""
        arguments = [*map(str, words), "--config", str(self._config(self.settings))]
        result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def listing(self, command: str):
        return json.loads(self.run(*command.split(), "--json"))

    def client(self, settings: str | None = None) -> Client:
        return Client(config=self._config(settings or self.settings), timeout=30)

    def server(self) -> Server:
        return Server(config=self._config(self.settings), data_dir=self.data_dir)

    def _config(self, settings):
        path = self.folder / "settings.toml"
        place = {"stores": self.urls, "witnesses": self.witnesses, "data_dir": str(self.data_dir)}
        lines = [f"{name} = {json.dumps(value)}" for name, value in place.items()]
        path.write_text("\n".join([*lines, settings]))
        return path


def assert_holds(now, recorded, where):
    """Everything recorded is there. New keys are welcome."""
    if isinstance(recorded, dict):
        for key in recorded.keys() - _MOVED:
            assert_holds(now[key], recorded[key], f"{where}: {key}")
    elif isinstance(recorded, list):
        assert len(now) == len(recorded), where
        for ours, theirs in zip(now, recorded, strict=True):
            assert_holds(ours, theirs, where)
    else:
        assert now == recorded, where


def assert_listed_as_by_the_release(stored):
    commands = [each for each in stored.facts if re.search("list$|^workers|export", each)]
    if "halted" in stored.source.name and "sqlite" not in stored.source.name:
        commands = [each for each in commands if "export" not in each]  # which a halt refuses
    elif "halted" in stored.source.name:
        commands = [each for each in commands if "series export" not in each]
    assert len(commands) >= 4
    for command in commands:
        assert_holds(stored.listing(command), stored.facts[command], command)
