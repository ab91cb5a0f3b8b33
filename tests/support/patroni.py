"""Three PostgreSQL nodes under Patroni, with etcd."""

import contextlib
import json
import signal
from pathlib import Path

import psutil

from tests.support.daemon import Daemon
from tests.support.databases import ADMIN_PASSWORD, new_database
from tests.support.janitor import signal_tree, watched
from tests.support.ports import free_port
from tests.support.postgres import DEFAULTS, postgres_program
from tests.support.programs import find_program
from tests.support.sql import sql
from tests.support.waiting import eventually
from tests.support.web import request


class Etcd(Daemon):
    def command(self):
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self.port, free_port()))
        return [
            *(find_program("etcd", package="etcd-server"), "--enable-v2=true", "--data-dir=data"),
            *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            f"--initial-cluster=default={peers}",
        ]

    def ping(self):
        return request("GET", f"http://127.0.0.1:{self.port}/v2/keys").status == 200


class PatroniNode(Daemon):
    def __init__(self, name: str, etcd: Etcd, synchronous: bool):
        super().__init__()
        self.name, self.api_port = name, free_port()
        self.admin_url = f"postgresql://postgres:{ADMIN_PASSWORD}@127.0.0.1:{self.port}/postgres"
        api, address = (f"127.0.0.1:{port}" for port in (self.api_port, self.port))
        login = {"username": "postgres", "password": ADMIN_PASSWORD}
        timing = {"ttl": 14, "loop_wait": 2, "retry_timeout": 6, "synchronous_mode": synchronous}
        settings = {
            "scope": "ids",
            "name": name,
            "restapi": {"listen": api, "connect_address": api},
            "etcd": {"host": f"127.0.0.1:{etcd.port}"},
            "watchdog": {"mode": "off"},
            "bootstrap": {
                "dcs": timing | {"postgresql": {"use_pg_rewind": True}},
                "initdb": ["no-sync", {"locale": "C"}, {"encoding": "UTF8"}, {"wal-segsize": "1"}],
            },
            "postgresql": {
                "listen": address,
                "connect_address": address,
                "data_dir": str(self.data),
                "bin_dir": str(Path(postgres_program("postgres")).parent),
                "pgpass": str(self.folder / "pgpass"),
                "authentication": {"superuser": login, "replication": login},
                "basebackup": ["no-sync", {"checkpoint": "fast"}],
                "parameters": DEFAULTS | {"unix_socket_directories": str(self.folder)},
                "pg_hba": [f"host {each} all 127.0.0.1/32 md5" for each in ("all", "replication")],
            },
        }
        (self.folder / "patroni.yml").write_text(json.dumps(settings))
        (self.folder / "patroni.yml").chmod(0o644)

    def command(self):
        return [find_program("patroni", package="patroni python3-etcd"), "patroni.yml"]

    def api(self, method: str, path: str, **options):
        return request(method, f"http://127.0.0.1:{self.api_port}{path}", **options)

    def says(self, role: str) -> bool:
        with contextlib.suppress(OSError):
            return self.running and self.api("GET", f"/{role}").status == 200
        return False

    def ping(self):
        # Patroni detaches its postmaster, which would outlive a test that is killed.
        return self.says("health") and bool(watched(self.postmaster()))

    def postmaster(self) -> psutil.Process | None:
        with contextlib.suppress(OSError, ValueError, psutil.NoSuchProcess):
            process = psutil.Process(int((self.data / "postmaster.pid").read_text().split()[0]))
            return process if Path(process.cwd()) == self.data else None
        return None

    def kill_patroni(self) -> None:
        """Its PostgreSQL stays up."""
        self.signal(signal.SIGKILL)
        self.wait()

    def kill(self):
        postmaster = self.postmaster()
        super().kill()
        if postmaster:
            signal_tree(postmaster, signal.SIGKILL)
            (self.data / "postmaster.pid").unlink(missing_ok=True)


class Patroni(contextlib.ExitStack):
    def __init__(self, *, synchronous: bool):
        super().__init__()
        with contextlib.ExitStack() as stack:
            etcd = stack.enter_context(Etcd())
            self.synchronous = synchronous
            self.nodes = [PatroniNode(f"db{n}", etcd, synchronous) for n in (1, 2, 3)]
            for node in self.nodes:
                stack.callback(node.close)
            self.nodes[0].start()
            self.primary()
            self.mend()
            self.push(stack.pop_all())

    def primary(self) -> PatroniNode:
        return eventually(lambda: next((n for n in self.nodes if n.says("primary")), None), 90)

    def mend(self) -> None:
        """Start the nodes that are down, and wait until both standbys stream."""
        for node in [node.start(wait=False) for node in self.nodes if not node.running]:
            node.wait_ready()
        query = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"
        eventually(lambda: sql(self.primary().admin_url, query) == [(2,)], 120, ignoring=Exception)
        if self.synchronous:
            eventually(lambda: any(node.says("sync") for node in self.nodes), 60)

    def database(self) -> str:
        return new_database(self.primary().admin_url)

    def switch_over(self) -> None:
        old = self.primary()
        reply = old.api("POST", "/switchover", json={"leader": old.name}, timeout=60)
        assert reply.status == 200, reply.text
        eventually(lambda: self.primary() is not old)

    def hold_standbys_back(self) -> None:
        """Until the primary is killed, no write leaves it."""
        for (pid,) in sql(self.primary().admin_url, "SELECT pid FROM pg_stat_replication"):
            psutil.Process(pid).suspend()
