"""A private MariaDB server.

with MariaDB(transaction_isolation="SERIALIZABLE") as server:
    url = server.database()
"""

import functools
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.daemon import Daemon, copy_files, hand_over, run_unprivileged
from tests.support.janitor import scratch_folder
from tests.support.programs import find_program, run_client
from tests.support.urls import database_of

SMALL = [
    "--innodb-buffer-pool-size=16M",
    "--innodb-log-file-size=4M",
    "--innodb-log-buffer-size=2M",
    "--key-buffer-size=1M",
    "--aria-pagecache-buffer-size=2M",
    "--innodb-use-native-aio=0",
]


@functools.cache
def _template() -> Path:
    install = find_program("mariadb-install-db", package="mariadb-server")
    folder = hand_over(scratch_folder("mariadb-install"))
    run_unprivileged(
        *(install, "--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", *SMALL),
        *("--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"),
        cwd=folder,
    )
    return folder / "data"


class MariaDB(Daemon):
    """Also listens on the Unix socket `folder / "socket"`."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.admin_url = f"mariadb://root@127.0.0.1:{self.port}/mysql"
        copy_files(_template(), self.data)

    def command(self):
        settings = {
            "datadir": self.data,
            "tmpdir": self.folder,
            "socket": self.folder / "socket",
            "bind_address": "127.0.0.1",
            "port": self.port,
            "skip_name_resolve": 1,
            "max_connections": 300,
            "max_connect_errors": 1_000_000,
            "character_set_server": "utf8mb4",
        } | self.settings
        flags = [f"--{key}={value}" for key, value in settings.items()]
        return [find_program("mariadbd", package="mariadb-server"), "--no-defaults", *SMALL, *flags]


def mariadb_dump(url: str) -> str:
    return _client("mariadb-dump", url, "--single-transaction")


def mariadb_client(url: str, script: str) -> str:
    return _client("mariadb", url, script=script)


def _client(name, url, *options, script=""):
    parts = urlsplit(url)
    return run_client(
        *(find_program(name, package="mariadb-client"), "--no-defaults", *options),
        *(f"--host={parts.hostname}", f"--port={parts.port}", f"--user={parts.username}"),
        *(f"--password={parts.password}", database_of(url)),
        script=script,
    )
