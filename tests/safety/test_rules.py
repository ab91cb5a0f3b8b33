"""The rules by themselves: cases that are rare in the simulation, and properties of them all."""

from dataclasses import replace
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segment_service.core.segment import MAX_ID
from segment_service.records.series import SeriesState
from segment_service.safety import rules
from segment_service.safety.marks import Contact, SeriesMark, TagMark
from segment_service.safety.rules import Evidence, Heard, Loss, Majority, Term, Word
from segment_service.settings.model import SegmentSettings
from segment_service.settings.series import SeriesSettings
from segment_service.stores.base import Row, State
from segment_service.stores.instance import Comeback, Instance

DEFAULTS = SegmentSettings()
BOUNDED = Term("new", 1, Loss.BOUNDED, repaired=False)
FLAGS = (False, True)


def all_evidence():
    lists = [frozenset(), *(frozenset([each, Heard.RAN_THROUGHOUT]) for each in Heard)]
    lists += [frozenset([each]) for each in Heard]
    for comeback, listed, *flags in product(Comeback, lists, *[FLAGS] * 9):
        used, durable, trusts, looked, waited, *word = flags
        if word[1] >= word[2] and (word[2] or Heard.RAN_THROUGHOUT not in listed):
            facts = used, comeback, durable, trusts, Word(*word), listed, looked, waited
            yield Evidence(Majority.LACKING, False, *facts)


def test_no_evidence_lets_a_store_go_on_that_a_node_finds_wanting():
    losses = {rules.verdict(seen) for seen in all_evidence() if seen.word.misses}
    assert losses == {None, Loss.BOUNDED, Loss.UNKNOWN}


def test_a_used_store_that_nobody_knows_halts_unless_restarts_are_trusted():
    for seen in all_evidence():
        if seen.used and seen.word == Word() and seen.looked and seen.waited:
            trusted = seen.trust_restarts and seen.durable and seen.comeback is Comeback.RESTART
            assert rules.verdict(seen) is (Loss.NONE if trusted else Loss.UNKNOWN)


def test_the_wait_ends_with_the_grace_but_never_for_witnesses_that_could_decide():
    for seen in all_evidence():
        assert rules.verdict(replace(seen, looked=True, waited=True)) is not None
        assert rules.verdict(replace(seen, witnesses=Majority.UNDECIDED)) is None
        assert rules.verdict(replace(seen, witnesses=Majority.WHOLE)) is Loss.WITNESSED


@pytest.mark.parametrize(
    ("saved", "contact_ms", "written_ms", "remembers"),
    [
        (Contact(), 0, 5, False),
        (Contact(contact_ms=9_200_000), 0, 5, True),
        (Contact(contact_ms=9_000_000), 0, 5, False),
        (Contact(), 1000, 1000, True),
        (Contact(), 1000, 2_000_000, False),  # it was cut off, and others went on for long
        (Contact(0, 7, 7, left_ms=7), 0, 7, True),
        (Contact(0, 8, 8, left_ms=7), 0, 7, False),  # a later process of it ran, and was killed
    ],
)
def test_who_remembers(saved, contact_ms, written_ms, remembers):
    word = rules.word_of(saved, contact_ms, False, written_ms, 10_000_000, DEFAULTS)
    assert word.remembers == remembers


def test_until_all_is_repaired_a_later_term_keeps_the_worse_loss_and_the_larger_skip():
    first = Term("a", 1).followed_by("b", 2, Loss.STATED, 500).followed_by("c", 3, Loss.BOUNDED)
    second = first.followed_by("d", 4, Loss.WITNESSED)
    assert (second.loss, second.skip, second.loss_of(None)) == (Loss.BOUNDED, 500, Loss.BOUNDED)
    third = replace(second, repaired=True).followed_by("e", 5, Loss.WITNESSED)
    assert (third.loss, third.skip) == (Loss.WITNESSED, 0)


@pytest.mark.parametrize(
    ("widest", "ceiling", "gap", "expected"),
    [
        (10, MAX_ID, None, 1_000_500),
        (50_000, MAX_ID, None, 5_000_500),
        (10, 10_500, None, 600),  # 1% of the room
        (10, MAX_ID, 7, 507),
        (10, 600, 10**6, 600),
        (10, 400, None, 500),
    ],
)
def test_a_rewound_counter_skips_a_gap_that_fits_below_the_ceiling(widest, ceiling, gap, expected):
    row = Row("order", 500, 1, ceiling=ceiling, widest=widest, rewind_gap=gap, term="old")
    assert rules.repair_tag(row, TagMark(), BOUNDED, False, 0, DEFAULTS).max_id == expected


@given(
    st.sampled_from(Loss), st.integers(0, 999), st.integers(0, 999), st.booleans(), st.booleans()
)
def test_a_repaired_row_needs_no_second_repair(loss, counter, marked, whole, repaired):
    term, mark = Term("new", 1, loss, repaired=repaired), TagMark(marked)
    row = Row("order", counter, 1, state=State.LIVE, term="old")
    once = rules.repair_tag(row, mark, term, whole, 0, DEFAULTS)
    assert once.state == State.HALTED or once.max_id >= marked
    assert rules.repair_tag(once, mark, term, whole, 0, DEFAULTS) == once


@pytest.mark.parametrize(("burst", "margin"), [(0, 100_000), (3, 1000), (60_000, 6_000_000)])
def test_the_margin_is_a_hundred_bursts_and_at_least_a_thousand(burst, margin):
    state = rules.note_loss(SeriesState(term="old"), BOUNDED, False, 0, DEFAULTS)
    state, _ = rules.measure_loss(state, 5, SeriesMark(9, 1, burst), None, 0, DEFAULTS)
    plain = SeriesSettings(format="{n:09}").rules()
    assert rules.make_up_for_loss(plain, state, 4999) is None
    assert rules.make_up_for_loss(plain, state, 5000).state.skipped(0) == 4 + margin


@pytest.mark.parametrize(
    ("one", "other", "same"), [("a", "?", True), ("?", "a", True), ("a", "b", False)]
)
def test_a_user_who_may_not_ask_for_the_servers_identity_sees_no_comeback(one, other, same):
    assert Instance(one, 0).matches(Instance(other, 0)) == same
