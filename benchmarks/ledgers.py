"""A ledger of a million entries."""

import re
import subprocess
import tempfile
import threading
import time
import uuid
from pathlib import Path

from benchmarks.bench import Bench, spread, table
from tests.support.forked import LAUNCHER
from tests.support.postgres import Postgres
from tests.support.product import Server, clean_environment, create_series
from tests.support.sql import sql

MANY = 1_000_000
CONFIG = '[series.invoice]\nformat = "{scope}/{n:07}"\nledger = true\n'
A_DAY = 1000  # entries


def ledger_of(bench: Bench, entries: int) -> str:
    """A store whose scope `a` has these entries, so many a day up to 31 December 2026."""
    create_series(store := bench.postgres.database(), config=CONFIG)
    sql(
        store,
        "INSERT INTO segment_series_entry"
        " (series, scope, period_id, n, request_key, part, issue_day, has_date, time_ms)"
        " SELECT 'invoice', 'a', 0, n, 'draft-' || n, 0,"
        f" to_char(date '2026-12-31' - ({entries} - n) / {A_DAY}, 'YYYYMMDD')::int, true,"
        f" 1700000000000 + n FROM generate_series(1, {entries}) AS n",
    )
    sql(store, f"INSERT INTO segment_series_counter VALUES ('invoice', 0, 'a', {entries})")
    sql(store, f"UPDATE segment_series SET total = {entries}")
    sql(store, "VACUUM ANALYZE segment_series_entry")
    return store


def run_command(*words: object, output=subprocess.DEVNULL) -> tuple[float, float]:
    """Its seconds, and the most memory that it held, in MB."""
    with tempfile.TemporaryDirectory() as folder:
        env, began = clean_environment({"SEGMENT_DATA_DIR": folder}), time.monotonic()
        command = subprocess.Popen([*map(str, (*LAUNCHER, *words))], env=env, stdout=output)
        # The system's own account at the exit would count this process's memory, from the fork.
        status, kilobytes = Path(f"/proc/{command.pid}/status"), 0
        while command.poll() is None:
            if peak := re.search(r"VmHWM:\s*(\d+)", status.read_text()):
                kilobytes = int(peak[1])
            time.sleep(0.02)
    if command.returncode:
        raise AssertionError(f"{words[:2]} failed")
    return time.monotonic() - began, kilobytes / 1000


class Caller(threading.Thread):
    """Draws one invoice after another, until the block ends."""

    def __init__(self, server: Server):
        super().__init__()
        self.server, self.draws, self.refused, self.slowest = server, 0, 0, 0.0
        self._ended = threading.Event()

    def run(self) -> None:
        while not self._ended.wait(0.01):
            key, began = {"Idempotency-Key": str(uuid.uuid4())}, time.monotonic()
            reply = self.server.post("/series/invoice?scope=a", headers=key)
            self.slowest = max(self.slowest, time.monotonic() - began)
            self.draws += 1
            self.refused += reply.status != 200

    def __enter__(self) -> "Caller":
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        self.join()


def fill(bench: Bench) -> None:
    """`migrate` adds a first witness and then a second, each while a server draws."""
    store, other, rows = ledger_of(bench, MANY), bench.start(Postgres()), []
    witnesses = [other.database(), other.database()]
    for count in (1, 2):
        flags = [word for url in witnesses[:count] for word in ("--witness", url)]
        with Server(store, args=flags * (count - 1)) as server, Caller(server) as caller:
            seconds, megabytes = run_command("migrate", "--store", store, *flags)
        [(held,)] = sql(witnesses[count - 1], "SELECT count(*) FROM segment_series_entry")
        rows.append([count, f"{held:,}", f"{seconds:.0f}", caller.draws, f"{caller.slowest:.2f}"])
        bench.at_least(f"Entries in witness {count}, over a million", [held / MANY], 1)
        bench.at_most(f"Memory to fill witness {count}, MB", [megabytes], 200)
        bench.at_most(f"Draws refused while witness {count} is filled", [caller.refused], 0)
    table(["Witness", "Entries", "Seconds", "Draws meanwhile", "Slowest draw, s"], rows)


def _seconds(server: Server, path: str) -> float:
    began = time.perf_counter()
    if (reply := server.get(f"/series/invoice/{path}")).status != 200:
        raise AssertionError(reply.text)
    return time.perf_counter() - began


def reads(bench: Bench) -> None:
    """What each read costs in a ledger of a million entries, against one of a tenth of that."""
    stores, month = (
        [ledger_of(bench, MANY), ledger_of(bench, MANY // 10)],
        "from=2026-11-01&to=2026-11-30",
    )
    paths = {
        "A look-up by number": "ledger?number=a/0054321",
        "A look-up by key": "ledger?scope=a&key=draft-54321",
        "A month's summary": f"summary?{month}",
        "A month's summary for one scope": f"summary?scope=a&{month}",
        "A month's page": f"ledger?{month}",
    }
    with Server(stores[0]) as large, Server(stores[1]) as small:
        rows = []
        for name, path in paths.items():
            pairs = [(_seconds(large, path), _seconds(small, path)) for _ in range(30)]
            rows.append(
                [
                    name,
                    *(spread((1000 * s for s in side), ".1f") for side in zip(*pairs, strict=True)),
                ]
            )
            bench.at_most(f"{name}, against a tenth of the entries", [a / b for a, b in pairs], 2)
    table(["Milliseconds", "1,000,000 entries", "100,000"], rows)


def files(bench: Bench) -> None:
    """A ledger is exported, and imported into an empty store."""
    found = []
    for entries in (MANY, MANY // 10):
        store = ledger_of(bench, entries)
        create_series(empty := bench.postgres.database(), config=CONFIG)
        with tempfile.NamedTemporaryFile() as file:
            exported = run_command("series", "export", "invoice", "--store", store, output=file)
            imported = run_command("series", "import", "invoice", file.name, "--store", empty)
        if sql(empty, "SELECT count(*) FROM segment_series_entry") != [(entries,)]:
            raise AssertionError("the import left entries out")
        found.append([entries, *exported, *imported])
    header = ["Entries", "Export, s", "Export, MB", "Import, s", "Import, MB"]
    table(header, ([f"{each:,.0f}" for each in row] for row in found))
    for name, at in (("export", 2), ("import", 4)):
        ratio = found[0][at] / found[1][at]
        bench.at_most(f"Memory to {name}, against a tenth of the entries", [ratio], 1.2)


PARTS = {"ledger-fill": fill, "ledger-reads": reads, "ledger-files": files}
