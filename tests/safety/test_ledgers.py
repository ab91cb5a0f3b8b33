"""Who gets a number when a ledger's copies disagree, with no store."""

import pytest

from segment_service.safety import ledgers
from segment_service.stores.series import Entry


def entries(text):
    """`1a` is number 1 for the key a, `2a+` that key's next, `1a!` a void, and `1-` a blank."""
    found = {}
    for word in text.split():
        entry = Entry("", 0, int(word[0]), word[1], word.count("+"), 20260101, True, 0)
        entry = entry._replace(void="Typo") if "!" in word else entry
        found[entry.id] = ledgers.blank(entry) if "-" in word else entry
    return found


@pytest.mark.parametrize(
    ("master", "heard", "outcome"),
    [
        ("1a", ["", "", ""], "1a"),
        ("1a", ["1b", "1b", "1a"], "1b"),
        ("1a", ["1b", "", ""], "1a"),
        ("", ["1b", "", ""], "1b"),
        ("1a", ["1a", "1b", "1c"], "1-"),
        ("2a", ["1a", "1a", ""], "1a 2-"),
        ("1a 2a+", ["1b", "1b", "1a 2a+"], "1b 2-"),
        ("1a 2a+", ["3a", "3a"], "1- 2- 3a"),
        ("1a", ["1a!", "1a"], "1a!"),
        ("1a!", ["1a", "1a", "1b!"], "1a!"),
        ("1a", ["1-", "1-", "1a"], "1-"),
        ("1a", ["1a", "1b"], ""),  # the third may hold either
        ("1a", ["", "1b"], ""),
    ],
)
def test_three_witnesses_come_to_one_outcome(master, heard, outcome):
    copies = [*map(entries, heard)]
    for _ in range(4):
        final, claims = ledgers.decide(entries(master), ledgers.Votes(copies, 3))
        for copy, claimed in zip(copies, claims, strict=True):
            removed, added = ledgers.changes(copy, claimed | final, in_witness=True)
            assert {each.id for each in removed} <= {each.id for each in added}
            copy |= {each.id: each for each in added}
    assert final == entries(outcome)
    assert all(final.items() <= copy.items() for copy in copies)


def test_the_master_decides_where_a_witness_is_gone_for_good():
    votes = ledgers.Votes([entries("1b"), entries("1a")], 3, are_final=True)
    assert ledgers.decide(entries("1a"), votes).final == entries("1a")
