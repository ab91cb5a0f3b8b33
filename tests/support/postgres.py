"""A private PostgreSQL server, its streaming replicas, and PgBouncer.

with Postgres(synchronous_commit="off") as server:
    url = server.database()
    with PgBouncer(url) as bouncer:
        sql(bouncer.url, "SELECT 1")
"""

import functools
import signal
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.clients import client_of
from tests.support.conda import fetch
from tests.support.daemon import Daemon, copy_files, hand_over, run_unprivileged
from tests.support.databases import ADMIN_PASSWORD
from tests.support.janitor import scratch_folder
from tests.support.programs import find_program, locate
from tests.support.sql import sql
from tests.support.urls import with_port

DEFAULTS = {
    "listen_addresses": "127.0.0.1",
    "shared_buffers": "16MB",
    "max_connections": 300,
    "dynamic_shared_memory_type": "mmap",  # leaves nothing in /dev/shm after a kill
    "jit": "off",
    "wal_keep_size": "16MB",  # for a replica that starts a moment after its base backup
}


@functools.cache
def _programs() -> Path:
    """One folder for the server and its clients, because pg_dump refuses a newer server."""
    server = locate("/usr/lib/postgresql/*/bin/postgres", "postgres")
    return Path(server).resolve().parent if server else fetch("postgresql 18.*")


def postgres_program(name: str) -> str:
    return str(_programs() / name)


@functools.cache
def _template() -> Path:
    return _make_cluster(hand_over(scratch_folder("initdb")))


def _make_cluster(folder: Path) -> Path:
    initdb = postgres_program("initdb")
    (folder / "password").write_text(ADMIN_PASSWORD)
    (folder / "password").chmod(0o644)
    run_unprivileged(
        *(initdb, "-D", "data", "-U", "postgres", "--pwfile=password", "--no-sync"),
        *("--auth-host=scram-sha-256", "--auth-local=trust", "-E", "UTF8", "--locale=C"),
        "--wal-segsize=1",
        cwd=folder,
    )
    return folder / "data"


class Postgres(Daemon):
    """Also listens on a Unix socket in `folder`. With `replica_of`, it streams from that URL."""

    stop_signal = signal.SIGINT  # a fast shutdown, which does not wait for clients

    def __init__(self, *, replica_of: str | None = None, unrelated=False, **settings):
        """All but an `unrelated` server share one system identifier."""
        super().__init__(**settings)
        self.admin_url = f"postgresql://postgres:{ADMIN_PASSWORD}@127.0.0.1:{self.port}/postgres"
        if unrelated:
            _make_cluster(self.folder)
        elif replica_of is None:
            copy_files(_template(), self.data)
        else:
            run_unprivileged(
                *(postgres_program("pg_basebackup"), "-d", replica_of, "-D", self.data),
                *("--write-recovery-conf", "--checkpoint=fast", "--no-sync"),
                cwd=self.folder,
            )

    def command(self):
        place = {"port": self.port, "unix_socket_directories": self.folder}
        flags = [f"--{key}={value}" for key, value in (DEFAULTS | place | self.settings).items()]
        return [postgres_program("postgres"), "-D", self.data, *flags]

    def upgrade_from(self, old: "Postgres") -> None:
        """Become a new cluster with the other's data, by `pg_upgrade`. That one stays stopped."""
        for server in (old, self):
            server.stop()
        folders = ("-b", _programs(), "-B", _programs(), "-d", old.data, "-D", self.data)
        ports = ("-p", str(old.port), "-P", str(self.port))
        upgrade = postgres_program("pg_upgrade")
        run_unprivileged(upgrade, *folders, *ports, "-U", "postgres", "--no-sync", cwd=self.folder)
        self.start()

    def promote(self) -> None:
        assert sql(self.admin_url, "SELECT pg_promote()") == [(True,)]

    def close(self):
        if self.running:  # unlike SIGKILL, this frees its System V memory
            self.thaw()
            self.signal(signal.SIGQUIT)
            self.wait()
        super().close()


def pg_dump(url: str, *options: str) -> str:
    run, url = client_of(url, "pg_dump", postgres_program)
    return run("-d", url, *options)


def psql(url: str, script: str, *options: str) -> str:
    run, url = client_of(url, "psql", postgres_program)
    return run("--no-psqlrc", "--set=ON_ERROR_STOP=1", "-d", url, *options, script=script)


class PgBouncer(Daemon):
    """Transaction pooling in front of one database. `url` reaches it."""

    def __init__(self, target: str, **settings):
        super().__init__(**settings)
        self.target = urlsplit(target)
        self.url = self.admin_url = with_port(target, self.port)

    def command(self):
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "pool_mode": "transaction",
            "default_pool_size": 3,
            "server_round_robin": 1,  # so that nothing can lean on keeping one backend
            "server_login_retry": 1,
            "auth_type": "scram-sha-256",
            "auth_file": "users.txt",
        } | self.settings
        lines = [
            "[databases]",
            f"* = host={self.target.hostname} port={self.target.port}",
            "[pgbouncer]",
            *(f"{key} = {value}" for key, value in settings.items()),
        ]
        login = f'"{self.target.username}" "{self.target.password}"'
        for name, text in (("pgbouncer.ini", "\n".join(lines)), ("users.txt", login)):
            (self.folder / name).write_text(text + "\n")
            (self.folder / name).chmod(0o644)
        return [find_program("pgbouncer", package="pgbouncer"), "pgbouncer.ini"]
