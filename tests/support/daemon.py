"""What the local database servers share: a port, a data folder, and a user who is not root."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

from tests.support.databases import new_database
from tests.support.janitor import scratch_folder
from tests.support.ports import free_port
from tests.support.process import Process
from tests.support.programs import run_client
from tests.support.sql import sql


def unprivileged() -> dict:
    """Options for `subprocess`: database servers refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def hand_over(folder: Path) -> Path:
    """Give a folder to the user that `unprivileged` names."""
    if user := unprivileged():
        os.chown(folder, user["user"], user["group"])
    return folder


def run_unprivileged(*command, cwd: Path) -> str:
    return run_client(*command, cwd=cwd, **unprivileged())


def copy_files(source: Path, target: Path) -> None:
    """Make `target` a copy of `source`, with its owners and modes."""
    shutil.rmtree(target, ignore_errors=True)
    subprocess.run(["cp", "-a", source, target], check=True)


class Daemon(Process):
    """Keyword arguments are the server's own settings; changes to `settings` hold from a start."""

    admin_url: str

    def __init__(self, **settings):
        super().__init__()
        hand_over(self.folder)
        self.settings = settings
        self.port = free_port()
        self.data = self.folder / "data"

    def spawn_options(self):
        return {**super().spawn_options(), **unprivileged()}

    def is_ready(self):
        try:
            return self.ping()
        except Exception:  # each driver has its own ways to say "not yet"
            return False

    def ping(self) -> bool:
        return sql(self.admin_url, "SELECT 1", timeout=5) == [(1,)]

    def database(self) -> str:
        """The URL of a new, empty database."""
        return new_database(self.admin_url)

    def save_files(self) -> Path:
        """Copy the data folder, as a disk snapshot would. Stop the server first."""
        copy = scratch_folder("snapshot") / "data"
        copy_files(self.data, copy)
        return copy

    def restore_files(self, copy: Path) -> None:
        assert not self.running, "stop the server first"
        copy_files(copy, self.data)
