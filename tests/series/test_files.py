"""`series import` on files as other systems export them."""

import csv
import io

import pytest

from segment_service import Client

SERIES = {
    "flat": ["--format", "F-{n:04}"],
    "running": ["--format", "ABC-{YYYY}{MM}-{n:03}"],
    "yearly": ["--format", "S/{YYYY}/{n:05}", "--reset", "Year"],
    "branch": ["--format", "INV-{YYYY}-{n:04}", "--reset", "year", "--per-scope"],
    "bare": ["--format", "{n}", "--timezone", "Asia/Tokyo"],
}


@pytest.fixture
def books(command, new_store, tmp_path):
    """`books(name)` creates that ledger, and gives a function that imports a text into it."""
    url = new_store("sqlite")

    def of(name):
        def load(text, *flags, status=0):
            (tmp_path / "in.csv").write_bytes(text.encode() if isinstance(text, str) else text)
            words = ("series", "import", name, tmp_path / "in.csv", *flags)
            return command(*words, stores=[url], status=status)

        def column(field, *flags):
            text = command("series", "export", name, *flags, stores=[url]).stdout
            return [row[field] for row in csv.DictReader(io.StringIO(text))]

        command("migrate", stores=[url])
        command("series", "create", name, "--ledger", *SERIES[name], stores=[url])
        load.column, load.url = column, url
        return load

    return of


def test_a_scope_is_never_guessed(books, command):
    load, text = books("branch"), "No,Firm\nINV-2026-0001,east\nINV-2026-0002,east\n"
    text, number = text + "INV-2026-0001,west\n", ("--column", "number=no")
    assert "a scope is needed, and it has only the columns 'No', 'Firm'" in (
        load(text, *number, status=2).stderr
    )
    assert "3 entries added" in load(text, *number, "--column", "scope=Firm").stdout
    load("number\nINV-2026-0009\n", "--scope", "south")
    for scope, count in (("east", "0003"), ("west", "0002"), ("south", "0010")):
        words = ("series", "next", "branch", "--scope", scope, "--date", "2026-06-01")
        assert command(*words, stores=[load.url]).stdout == f"INV-2026-{count}\n"
    refused = load("number,scope\nINV-2026-0011,east\n", "--scope", "south", status=2)
    assert "line 2: its scope is 'east'" in refused.stderr


def test_two_numbers_with_one_count_are_not_merged(books):
    load = books("running")
    refused = load("number\nABC-202601-001\nABC-202601-002\nABC-202602-001\n", status=2).stderr
    assert "line 4: line 2 has 'ABC-202601-001', and this one 'ABC-202602-001'" in refused
    assert load.column("number") == []
    load("number\nABC-202601-001\n")
    assert "already issued 'ABC-202601-001'" in load("number\nABC-202602-001\n", status=2).stderr


@pytest.mark.parametrize("flags", ["N Y N", "no YES no", "FALSE TRUE FALSE", "0 1 0", "Nein Ja -"])
def test_a_flag_voids_only_what_it_says(books, flags):
    load = books("flat")
    rows = (f"F-000{n},{flag}" for n, flag in enumerate(flags.split(), 1))
    assert "3 entries added, 1 entries voided" in load("\n".join(["Number,Void", *rows])).stdout
    assert load.column("void") == ["", "Void in the imported file", ""]


def test_a_void_comes_back_with_its_time_and_author_whatever_its_reason(books):
    load = books("flat")
    load("number,void,void_time,void_by\nF-0001,No,2026-02-03T04:05:06Z,desk\n")
    found = [load.column(field) for field in ("void", "void_time", "void_by")]
    assert found == [["No"], ["2026-02-03T04:05:06.000Z"], ["desk"]]


def test_other_names_for_the_columns(books):
    load = books("yearly")
    text = "Sales, first quarter\n\nClient,Invoice #,Invoice Date,Rate\n"
    text += '"Oak, Inc",S/2026/00001,2026-03-02,9\n'
    refused = load(text, status=2).stderr
    assert "Line 3 has the columns 'Client', 'Invoice #', 'Invoice Date', 'Rate'" in refused
    assert '--column number="Invoice #"' in refused
    number = ("--column", "number=invoice #")
    assert "no column 'issued'" in load(text, *number, "--column", "date=Issued", status=2).stderr
    done = load(text, *number, "--column", "date=Invoice Date")
    assert "not used: 'client', 'rate'" in done.stderr
    assert load.column("date") == ["2026-03-02"]
    assert "1 entries added" in load("Number,Rate\nS/2026/00002,9\n").stdout
    misspelt = "number,dates\nS/2026/00003,soon\n"
    assert "close to 'date'" in load(misspelt, status=2).stderr
    assert "1 entries added" in load(misspelt, "--column", "date=").stdout


def test_no_line_is_passed_over_without_a_word(books):
    load = books("yearly")
    text = "Number,Item\nS/2026/00001,Desk\n,Lamp\nS/2026/00002,Rug\nS/2026/00002,Mat\n"
    text += "S/2026/00002-1,Rug\nTotal,5\n"
    refused = load(text, status=2).stderr
    assert "line 3: it has neither a number nor n. --skip-unfit" in refused
    dry = load(text, "--skip-unfit", "--dry-run", "--json")
    assert load.column("number") == []
    done = load(text, "--skip-unfit", "--json")
    counted = {"counters_raised": 1, "entries_added": 2, "lines_repeated": 1, "lines_unfit": 3}
    assert dry.json() == done.json() == counted | {"entries_voided": 0, "entries_present": 0}
    assert "no fitting number: 3, 6, 7" in done.stderr
    assert "no line has a number" in load("number\nX-1\n", "--skip-unfit", status=2).stderr
    twice = "number,date\nS/2026/00005,2026-01-01\nS/2026/00005,2026-01-02\n"
    assert "line 3: line 2 gives its number another date" in load(twice, status=2).stderr


def test_one_column_under_a_title(books):
    load = books("flat")
    load("Invoices, May\n\nnumber\nF-0007\n")
    assert load.column("number") == ["F-0007"]


def test_a_date_is_read_where_it_has_one_meaning(books):
    load = books("bare")
    spellings = [
        *("2021/01/28", "20210128", "Jan 28 2021", "January 28th, 2021", "28-Jan-2021"),
        *("28.01.2021", "28/01/2021", "1/28/2021 4:05 PM", "2021-01-28 16:05:00", "2021年1月28日"),
        "2021-01-28T10:00:00Z",
    ]
    load("number;date\n" + "".join(f"{n}.0;{day}\n" for n, day in enumerate(spellings, 1)))
    assert load.column("date") == ["2021-01-28"] * len(spellings)
    for day, cause in [
        ("03/04/2021", "can be 2021-03-04 or 2021-04-03"),
        ("2021-01-28T20:00:00Z", "can be 2021-01-28 or 2021-01-29"),
        ("3/4/21", "pass --date-order"),
        ("2021-02-30", "not a real day"),
    ]:
        assert cause in load(f"number,date\n50,{day}\n", status=2).stderr
    load("number,date\n50,3/4/21\n", "--date-order", "dmy")
    assert load.column("n", "--from", "2021-04-03", "--to", "2021-04-03") == ["50"]


def test_the_number_can_settle_a_date(books):
    load = books("running")
    load("number,n,date\nABC-202604-007,7.0,03/04/2026\n")
    assert load.column("date") == ["2026-04-03"]


def test_a_long_file_is_checked_whole_before_anything_is_written(books):
    load = books("bare")
    text = "number,key\n" + "".join(f"{n},k{(n + 1) // 3}\n" for n in range(1500, 0, -1))
    assert "line 1502: line 2 gives its number" in load(f"{text}1500,other\n", status=2).stderr
    assert "line 1502: not UTF-8" in load(text.encode() + b"1501,caf\xe9\n", status=2).stderr
    assert "over 1,000,000 characters" in load(text + "7" * 2_000_000, status=2).stderr
    assert load.column("n") == []
    assert "1500 entries added" in load(text).stdout
    with Client(load.url, timeout=30) as client:  # this key's numbers lie across two chunks
        assert client.series("bare").take(3, key="k167") == ["500", "501", "502"]
