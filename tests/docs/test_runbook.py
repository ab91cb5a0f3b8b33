"""Each incident of the runbook: a real fault, the message that it gives, and the page's cure."""

import re

import pytest

from tests.support.guides import Guide
from tests.support.postgres import pg_dump, psql
from tests.support.redis_server import redis_command
from tests.support.waiting import eventually

MESSAGES = re.findall(r"(?m)^\| (`.*) \| \[(.*?)\]", Guide("runbook.md").text)
ORDER, INVOICE = "/sequence/order", "/series/invoice"
FORMAT = "--format 'INV-{n:05}'"


class Incident:
    """One server with the tag `order` and the ledger `invoice`, and all that it has issued."""

    def __init__(self, terminal, serve):
        self.terminal, self._serve = terminal, serve
        self.ids, self.invoices = [], {}

    def start(self, store, witness=None, create=True):
        self.store, self.env = store, {"SEGMENT_STORES": store}
        if witness:
            self.env["SEGMENT_WITNESSES"] = witness
        self.terminal.env |= self.env
        self.terminal.run("segment-service migrate")
        if create:
            self.create()
        self.new_server()

    def create(self):
        self.terminal.run("segment-service tag create order")
        self.terminal.run(f"segment-service series create invoice {FORMAT} --ledger")

    def new_server(self):
        self.server = self._serve(env=self.env)

    def ask(self, path, key="new"):
        if path == INVOICE:
            return self.server.post(path, headers={"Idempotency-Key": key})
        return self.server.get(path)

    def answer(self, path, key="new"):
        return eventually(lambda: (reply := self.ask(path, key)).status == 200 and reply.text)

    def draw(self, invoices=True):
        for _ in range(3):
            self.ids.append(int(self.answer(ORDER)))
            if invoices:
                key = f"draft-{len(self.invoices)}"
                self.invoices[key] = self.answer(INVOICE, key)
        assert self.ids == sorted(set(self.ids))
        assert len(set(self.invoices.values())) == len(self.invoices)

    def backup(self):
        dump = pg_dump(self.store, "--clean", "--if-exists", "--no-acl")
        return lambda: psql(self.store, dump, "--single-transaction")

    def draw_around_a_backup(self, invoices=True):
        self.draw(invoices)
        restore = self.backup()
        self.draw(invoices)
        return restore

    def write_invoices(self, count=None):
        lines = [f"{number},{key}\n" for key, number in self.invoices.items()][:count]
        (self.terminal.folder / "invoices.csv").write_text("".join(["number,key\n", *lines]))

    def shows(self, guide, screen):
        """The screen comes to show a message that the page's table leads to this section."""
        [cell] = [cell for cell, title in MESSAGES if title == guide.title]
        eventually(lambda: any(words in screen() for words in re.findall("`(.*?)`", cell)))

    def paste(self, guide, block=0):
        return self.terminal.paste(guide.code("sh")[block])


@pytest.fixture
def it(terminal, serve):
    return Incident(terminal, serve)


@pytest.mark.parametrize("all_found", [True, False])
def test_series_is_halted(it, postgres_url, all_found):
    guide = Guide("runbook.md", "Series is halted")
    it.start(postgres_url)
    restore = it.draw_around_a_backup()
    restore()
    it.shows(guide, lambda: it.ask(INVOICE, "draft-0").text)
    if all_found:
        it.write_invoices()
        it.paste(guide)
        assert {key: it.answer(INVOICE, key) for key in it.invoices} == it.invoices
    else:
        it.write_invoices(4)
        with pytest.raises(AssertionError, match="lacks"):
            it.paste(guide)
        it.paste(guide, 1)
    it.draw()


@pytest.mark.parametrize("skip", [True, False])
def test_store_is_halted(it, postgres_url, skip):
    guide = Guide("runbook.md", "Store is halted")
    it.start(postgres_url)
    restore = it.draw_around_a_backup()
    it.server.kill()
    restore()
    it.new_server()
    it.shows(guide, lambda: it.ask(ORDER).text)
    it.write_invoices()
    if skip:
        with pytest.raises(AssertionError, match="still halted: series 'invoice'"):
            it.paste(guide)
        it.draw(invoices=False)
        it.paste(Guide("runbook.md", "Series is halted"))
    else:
        it.paste(guide, 1)
    it.draw()


def test_went_back_in_time(it, postgres_url):
    guide = Guide("runbook.md", "Went back in time")
    it.start(postgres_url)
    restore = it.draw_around_a_backup(invoices=False)
    restore()
    it.shows(guide, lambda: it.server.log)
    it.draw(invoices=False)
    assert "live" in it.paste(guide)[0]


def test_a_tag_or_series_is_gone(it, postgres_url):
    guide = Guide("runbook.md", "A tag or series is gone")
    it.start(postgres_url, create=False)
    restore = it.backup()
    it.create()
    it.draw()
    restore()
    it.shows(guide, lambda: it.ask(ORDER).text)
    it.shows(guide, lambda: it.ask(INVOICE, "draft-0").text)
    it.paste(guide)
    it.write_invoices()
    it.paste(Guide("runbook.md", "Series is halted"))
    it.draw()


def test_the_store_is_empty(it, redis_url, postgres_url):
    guide = Guide("runbook.md", "The store is empty")
    it.start(redis_url, postgres_url)
    it.terminal.run("segment-service tag export > tags.csv")
    it.draw()
    redis_command(redis_url, "FLUSHDB")
    it.shows(guide, lambda: it.ask(ORDER).text)
    it.paste(guide)
    it.draw()


@pytest.mark.parametrize("way", [0, 1], ids=["fill", "remove"])
def test_a_witness_is_lost(it, postgres_url, redis_url, way):
    guide = Guide("runbook.md", "A witness is lost").at({"postgresql://ids@db-b/ids": redis_url})
    it.start(postgres_url, redis_url)
    it.draw()
    redis_command(redis_url, "FLUSHDB")
    it.shows(guide, lambda: it.ask(ORDER).text)
    it.paste(guide, way)
    it.draw()


def test_the_numbers_are_used_up(it, sqlite_url):
    guide = Guide("runbook.md", "The numbers are used up")
    it.start(sqlite_url)
    it.terminal.run("segment-service tag set order --ceiling 4")
    it.terminal.run("segment-service series advance invoice --to 99997")
    it.draw()
    it.shows(guide, lambda: it.ask(ORDER).text)
    it.shows(guide, lambda: it.ask(INVOICE).text)
    it.paste(guide)
    it.draw()


def test_a_restore_with_a_witness_needs_no_more(it, postgres_url, redis_url):
    it.start(postgres_url, redis_url)
    restore = it.backup()
    it.draw()
    it.server.kill()
    restore()
    assert it.paste(Guide("runbook.md", "Back up and restore"))[-1].startswith("nothing is halted")
    it.new_server()
    it.draw()
    assert list(it.invoices.values()) == [f"INV-{n:05}" for n in range(1, 7)]


def test_move_to_another_database(it, sqlite_url, postgres_url):
    guide = Guide("runbook.md", "Move to another database")
    it.start(sqlite_url)
    it.draw()
    it.paste(guide.at({"postgresql://ids@db-new/ids": postgres_url}))
    it.env["SEGMENT_STORES"] = postgres_url
    it.new_server()
    it.draw()
    assert list(it.invoices.values()) == [f"INV-{n:05}" for n in range(1, 7)]


def test_a_master_is_gone_for_good(it, new_store):
    kept, lost = new_store("sqlite"), new_store("sqlite")
    it.terminal.run(f"segment-service migrate --store {kept}")  # the oldest is the home
    it.start(f"{kept} {lost}")
    it.draw()
    it.server.stop()
    it.env["SEGMENT_STORES"] = it.terminal.env["SEGMENT_STORES"] = kept
    it.paste(Guide("runbook.md", "A master is gone for good"))
    it.new_server()
    it.draw()
    assert it.ids[3:] == [90_000_000, 90_000_001, 90_000_002]
