"""`series`, and its CSV files."""

import asyncio
import csv
import io
import re
from functools import partial

import pytest

from segment_service import VoidError
from tests.series.conftest import CONFIG, halt, one, series_of, take

MONTHLY = """
[series.monthly]
format = "{YYYY}{MM}{DD}-{n:03}"
reset = "month"
"""
LEDGER = """\
scope,number,n,date,key,time,void,void_time,void_by
'007,'007/00001,1,2026-01-05,"a,""b",2026-01-05T10:00:00.000Z,,,
'=cmd(),'=cmd()/00001,1,,'@k,2026-01-05T10:00:00.000Z,"'-typo
again",2026-01-07T09:00:00.000Z,'+desk
acme,acme/00004,4,2026-01-06,both,2026-01-06T10:00:00.000Z,,,
acme,acme/00005,5,2026-01-06,both,2026-01-06T10:00:00.000Z,,,
old,,500,,,,,,
"""


@pytest.fixture
def run(command, tmp_path):
    """`run(url)` gives a function that runs commands on that store, and imports text."""
    (tmp_path / "series.toml").write_text(CONFIG + MONTHLY)

    def on(url):
        def run(*words, data=None, status=0):
            if data is not None:
                (tmp_path / "in.csv").write_bytes(data.encode() if isinstance(data, str) else data)
                words = (*words, tmp_path / "in.csv")
            return command(
                *words, "--config", tmp_path / "series.toml", stores=[url], status=status
            )

        run("migrate")
        for name in ("order", "invoice", "monthly"):
            run("series", "create", name)
        return run

    return on


def test_a_ledger_comes_back_as_it_was_imported(run, store_url):
    run = run(store_url)
    counts = run("series", "import", "invoice", "--json", data=LEDGER).json()
    assert (counts["counters_raised"], counts["entries_added"]) == (4, 4)
    assert run("series", "export", "invoice").stdout == LEDGER
    again = run("series", "import", "invoice", "--json", data=LEDGER).json()
    assert {what: n for what, n in again.items() if n} == {"entries_present": 4}
    assert run("series", "show", "invoice", "--json").json()["last_number"] == "old/00500"

    run("series", "void", "invoice", "acme/00004", "--reason", "Never sent")
    rows = run("series", "export", "invoice", "--scope", "acme", "--json").json()
    assert [(row["n"], row["void"]) for row in rows] == [(4, "Never sent"), (5, None)]
    states = {each["name"]: each["state"] for each in run("series", "list", "--json").json()}
    assert states == {"order": "unused", "invoice": "live", "monthly": "unused"}


async def test_draws_go_on_from_an_import(run, node, sqlite_url):
    run = await asyncio.to_thread(run, sqlite_url)
    await asyncio.to_thread(run, "series", "import", "invoice", data=LEDGER)
    service = await node(sqlite_url)
    assert await take(service, "invoice", 2, scope="acme", key="both") == [
        "acme/00004",
        "acme/00005",
    ]
    with pytest.raises(VoidError, match=r"=cmd\(\)/00001"):
        await one(service, "invoice", scope="=cmd()", key="@k", date="2026-02-02")
    assert await one(service, "invoice", scope="acme", key="new") == "acme/00006"
    assert await one(service, "invoice", scope="old", key="new") == "old/00501"


@pytest.mark.parametrize(
    "data",
    [
        "number\n20250107-041\n20250131-042\n",
        "\ufeffOld numbers\r\n\r\nNumber;Customer\r\n20250131-042;x\r\n",
        "date\tn\n2025-01-20\t42\n".encode("utf-16"),
    ],
)
def test_an_import_reads_files_as_people_save_them_and_only_raises(run, sqlite_url, data):
    run = run(sqlite_url)
    run("series", "import", "monthly", data=data)
    run("series", "import", "monthly", data="number\n20250101-007")
    exported = list(csv.reader(io.StringIO(run("series", "export", "monthly").stdout)))
    assert exported == [["scope", "number", "n", "date"], ["", "", "42", "2025-01-01"]]


def test_a_bad_line_stops_the_whole_import(run, sqlite_url):
    run = run(sqlite_url)
    run("series", "import", "invoice", data="number,key\na/00001,k1\n")
    before = run("series", "export", "invoice").stdout
    for lines, cause in [
        ("a/00001,k2", "line 3: the ledger has already issued 'a/00001' to the key 'k1'"),
        ("a/00007,k1", "line 3: the ledger has already issued 'a/00001'"),
        ("b/00001,other", "line 3: line 2 gives its number another key"),
        ("b/00009,fine", "line 3: line 2 gives its key another number"),
        ("b/9,k", "line 3: 'b/9' does not fit the format"),
        ("b/00002", "line 3: it has 1 cells"),
    ]:
        data = f"number,key\nb/00001,fine\n{lines}\n"
        assert cause in run("series", "import", "invoice", data=data, status=2).stderr
    for name, data, cause in [
        ("invoice", "number,keys\nb/00001,k\n", "close to 'key'"),
        ("invoice", "id,total\n1,2\n", "no header"),
        ("order", "number,key\nb-000001,k\n", "keeps no ledger"),
        ("monthly", "scope,n\n,1\n", "needs a date"),
        ("monthly", "number,date\n20250101-001,2025-01-02\n", "does not agree"),
        ("monthly", "number\n20980101-001\n", "more than one month ahead"),
    ]:
        assert cause in run("series", "import", name, data=data, status=2).stderr
    assert run("series", "export", "invoice").stdout == before


async def test_replace_lets_the_file_win_over_a_halted_ledger(run, node, store_url):
    """An old primary is back, with numbers that it drew for callers who never got them."""
    run = partial(asyncio.to_thread, await asyncio.to_thread(run, store_url))
    service = await node(store_url)
    for key, count in (("kept", 1), ("stale", 3), ("moved", 1)):
        await take(service, "invoice", count, scope="a", key=key)
    books = "number,key\na/00001,kept\na/00002,real\na/00004,\na/00006,moved\n"
    importing = partial(run, "series", "import", "invoice", data=books)
    assert "--replace" not in (await importing(status=2)).stderr
    assert "for a halted ledger" in (await importing("--replace", status=2)).stderr

    await halt(series_of(service, "invoice").keeper)
    refusal = (await importing(status=2)).stderr
    assert re.search("line 3: .*'a/00002' to the key 'stale'.*--replace", refusal)
    foreseen = (await importing("--replace", "--dry-run", "--json")).json()
    replaced = await importing("--replace", "--json")
    assert (replaced.json(), foreseen["entries_replaced"]) == (foreseen, 4)
    assert "no longer gives 'a/00002' to the key 'stale'" in replaced.stderr
    assert (await importing("--replace", "--json")).json()["entries_replaced"] == 0
    await run("recover", "--exact")

    keys = ("kept", "real", "moved", "stale")
    numbers = [await one(service, "invoice", scope="a", key=key) for key in keys]
    assert numbers == ["a/00001", "a/00002", "a/00006", "a/00007"]
    rows = (await run("series", "export", "invoice", "--json")).json()
    assert [row["n"] for row in rows] == list(range(1, 8))
    voids = {row["n"]: re.search(r"key (\w+)", row["void"])[1] for row in rows if row["void"]}
    assert voids == {3: "stale", 5: "moved"}


def test_doctor_names_the_series(run, sqlite_url):
    assert "  series: order: the settings agree" in run(sqlite_url)("doctor").stdout
