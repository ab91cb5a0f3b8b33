"""Servers, stores and a recorded load: the stage for every fault scenario."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from segment_service.admin.masters import migrate
from segment_service.admin.tags import Tags
from segment_service.node.service import build_cluster
from segment_service.records.stored import found_in
from segment_service.safety.term_record import TERM_KEY, TermRecord
from segment_service.settings import Settings
from segment_service.stores.base import Rows
from segment_service.stores.opening import open_store
from tests.support.forked import UNGUARDED
from tests.support.janitor import scratch_folder
from tests.support.load import Load
from tests.support.ports import free_port
from tests.support.product import LAUNCHER, Server, run_cli

TAG = "order"
PATH = f"/segment/{TAG}"
ALARM = "went back in time"


def segment_config(**settings) -> str:
    """Fixed widths, so that the stores are in constant use, and a short fence."""
    settings = {"runway": 0, "rewind_grace": 0.5, "watch_interval": 0.2} | settings
    return "\n".join(["[segment]", *(f"{key} = {value}" for key, value in settings.items())])


def alarms(server: Server) -> list[str]:
    return [line for line in server.log.splitlines() if ALARM in line and "ERROR" in line]


def _ask(url, call):
    async def ask():
        store = open_store(url, timeout=30)
        try:
            return await call(store)
        finally:
            await store.close()

    return asyncio.run(ask())


def read_rows(url: str) -> Rows:
    """The tag's row, straight from the store."""
    return _ask(url, lambda store: store.rows(tags=[TAG]))


def read_term(url: str) -> str:
    """The name of the term in force; empty while the store waits for a verdict."""
    read = _ask(url, lambda store: store.records(TERM_KEY))
    term = found_in(read, TERM_KEY, TermRecord).term_on(read.instance)
    return term.name if term else ""


def read_counter(url: str) -> int:
    return read_rows(url).rows[0].max_id


def set_up(*stores: str, step=100) -> None:
    """What `migrate` and `tag create` do, without the cost of two more processes."""

    async def create():
        settings = Settings(
            stores=stores, data_dir=scratch_folder("set-up"), segment={"store_timeout": 30}
        )
        masters = build_cluster(settings)
        try:
            await migrate(masters)
            await Tags(masters).create(TAG, step=step)
        finally:
            await masters.close()

    asyncio.run(create())


@dataclass
class Cluster(contextlib.ExitStack):
    size: int = 2  # server processes
    step: int = 100
    batch: int = 20  # IDs for each request
    segments: int = 5  # how many `issue` waits for from each server
    guarded: bool = True
    settings: dict = field(default_factory=dict)

    def __post_init__(self):
        super().__init__()
        self.servers: list[Server] = []
        self.stores: tuple[str, ...] = ()
        self.load: Load | None = None

    def own(self, thing):
        """Start a database or a proxy, and close it with the cluster."""
        return self.enter_context(thing)

    def cli(self, *arguments, **options):
        return run_cli(*arguments, **{"stores": self.stores} | options)

    def start(self, *stores: str, **load_options) -> None:
        """Set the stores up, start the servers, and return once all of them issue IDs."""
        self.stores = stores
        set_up(*stores, step=self.step)
        launcher = LAUNCHER if self.guarded else UNGUARDED
        for _ in range(self.size):
            # A port of its own, which nothing else takes while the server is down.
            server = Server(
                *stores, config=segment_config(**self.settings), launcher=launcher, port=free_port()
            )
            self.callback(server.close)
            self.servers.append(server)
        self.start_servers()
        urls = [server.url for server in self.servers]
        self.load = self.own(Load(urls, f"{PATH}?count={self.batch}", **load_options))
        self.issue(1)

    def start_servers(self) -> None:
        starting = [server.start(wait=False) for server in self.servers if not server.running]
        for server in starting:
            server.wait_ready()

    def stop_servers(self) -> None:
        for server in self.servers:
            assert server.stop() == 0

    def issue(self, segments: int | None = None) -> None:
        """Wait until every live server has issued this many more segments."""
        live = [server.url for server in self.servers if server.running]
        self.load.wait_for_more((segments or self.segments) * self.step, live)

    def alarms(self) -> list[str]:
        return [line for server in self.servers for line in alarms(server)]

    def logs(self) -> str:
        return "\n".join(f"--- {server} ---\n{server.log[-5000:]}" for server in self.servers)
