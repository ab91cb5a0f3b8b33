"""Today's code opens what came with format 2: series, witnesses, expiring tokens and halts."""

import pytest

from segment_service import UnavailableError
from tests.release.stored import STORES, Stored, assert_listed_as_by_the_release, bearer
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("kind", STORES)


class Upgraded:
    """A recorded case, with today's server running on it."""

    def __init__(self, stored, server):
        self.stored, self.facts, self.server = stored, stored.facts, server

    def ask(self, method, path, token="any", key=None):
        headers = bearer(self.facts["secrets"][token]) | ({"Idempotency-Key": key} if key else {})
        return self.server.request(method, path, headers=headers)

    def answer(self, *request, **options):
        return eventually(lambda: (got := self.ask(*request, **options)).status != 503 and got)

    def count_of_next(self, path, key=None):
        return count_in(self.answer("POST", path, key=key).text)

    def assert_every_key_has_its_number(self):
        for invoice in self.facts["invoices"]:
            if invoice["number"] not in self.facts["voids"]:
                assert (
                    self.answer("POST", invoice["path"], key=invoice["key"]).text
                    == (invoice["number"])
                )


def count_in(number):
    """A parcel's number ends in a check digit."""
    return int(number[-8:-1] if number.startswith("P-") else number[-7:])


@pytest.fixture
def load(new_store, tmp_path):
    return lambda case, **options: Stored(2, case, new_store, tmp_path, **options)


@pytest.fixture
def upgrade(load, running):
    def upgrade(case, **options):
        stored = load(case, **options)
        return Upgraded(stored, running(stored.server()))

    return upgrade


def test_series_and_tokens_go_on_as_they_were(upgrade, kind):
    it = upgrade(kind)
    it.assert_every_key_has_its_number()
    assert it.count_of_next(it.facts["invoices"][0]["path"], key="new") == 4
    entries = it.answer("GET", "/series/invoice/ledger?scope=acme").json()["entries"]
    assert {each["number"]: each["void"] for each in entries if each["void"]} == it.facts["voids"]
    assert it.count_of_next("/series/ticket") == 500
    # A ticket's counter never resets, so its last number came with the later date.
    for path, last in it.facts["last number"].items():
        if "parcel" in path or "04-01" in path:
            assert it.count_of_next(path) == count_in(last) + 1

    for token, path, status in [
        ("prefixed", "/admin/tags/invoice", 200),
        ("prefixed", "/series/invoice/ledger?scope=acme", 200),
        ("prefixed", "/admin/tags/order", 403),
        ("prefixed", "/series/ticket", 403),
        ("expiring", "/ulid", 200),
        ("expired", "/ulid", 401),
        ("expiring and revoked", "/ulid", 401),
    ]:
        assert it.answer("GET", path, token).status == status, (token, path)


def test_a_witnessed_store_goes_on_exactly(load, running, kind):
    stored = load(f"witnessed-{kind}", with_data_files=False)
    assert_listed_as_by_the_release(stored)
    assert [each["required"] for each in stored.listing("witness list")] == [True]
    it = Upgraded(stored, running(stored.server()))
    assert it.answer("GET", "/sequence/order").ids == [int(it.facts["last"]["/sequence/order"]) + 1]
    it.assert_every_key_has_its_number()
    assert it.count_of_next(it.facts["invoices"][-1]["path"], key="new") == 5


def test_the_witness_knows_what_a_backup_lacks(upgrade, kind):
    it = upgrade(f"witnessed-{kind}", master="backup", as_restore=True, with_data_files=False)
    assert it.answer("GET", "/sequence/order").ids == [int(it.facts["last"]["/sequence/order"]) + 1]
    assert it.answer("GET", "/ulid", "revoked after the backup").status == 401
    path, last = next(iter(it.facts["last number"].items()))
    assert it.count_of_next(path) > count_in(last)
    lost = it.facts["invoices"][-1]
    # That release's witnesses knew only how many entries there were.
    eventually(lambda: "lacks at least" in it.ask("POST", lost["path"], key="new").text)


def test_migrate_gives_the_witness_every_entry(load, running, new_store, kind):
    stored = load(f"witnessed-{kind}", with_data_files=False)
    before, stored.urls = stored.run("series", "export", "invoice"), [new_store("sqlite")]
    stored.run("migrate")
    assert stored.run("series", "export", "invoice") == before


def test_a_halt_lasts_until_an_operator_ends_it(load, running, tmp_path, kind):
    stored = load(f"halted-{kind}")
    assert_listed_as_by_the_release(stored)
    subjects = [each["subject"] for each in stored.listing("recover")]
    assert len(subjects) == len(stored.facts["recover"]) > 0
    it, lost = Upgraded(stored, running(stored.server())), stored.facts["invoices"][-1]
    eventually(lambda: "halted" in it.ask("POST", lost["path"], key="new").text)
    if kind != "sqlite":
        assert "halted" in it.ask("GET", "/sequence/order").text

    with pytest.raises(UnavailableError, match="still halted"):
        stored.run("recover", "--skip", 10_000)
    (file := tmp_path / "lost.csv").write_text(f"number,key\n{lost['number']},{lost['key']}\n")
    stored.run("series", "import", "invoice", file)
    stored.run("recover", "--exact")
    assert it.answer("GET", "/sequence/order").ids[0] > int(it.facts["last"]["/sequence/order"])
    assert it.count_of_next(lost["path"], key="new") == count_in(lost["number"]) + 1
