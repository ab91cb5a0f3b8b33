"""Why no ID is issued twice when a store goes back in time. Nothing here does I/O.

The argument
------------
While a store keeps every write that it confirmed, uniqueness is simple: each ID comes from a range
that one atomic step reserved, and counters only rise. All the danger is in a store that forgets.

A *term* is a stretch of time in which a store did not forget. Each master stores its term, with the
*instance* (one run of one database server) on which that term holds. Every reservation and every
draw is conditional on the instance. So a store that is restarted, restored or replaced gives
nothing by itself: it has *come back*, and serves again only on someone's word.

1. The nodes gather `Evidence`. Each compares the store with its marks, and says what it knows
   (`word_of`). A node that finds something missing at any other time starts this too.
2. `verdict` names the `Loss`. The first node to store it decides for all, and a new term begins.
3. Each tag, each series and the worker leases bear the name of the term that they were last
   repaired for. What bears another name is repaired before it serves, by the functions below.
   Until all is repaired, a later term keeps the worse loss (`Term.followed_by`).

Each repair puts its thing beyond all that may have been issued:

| Loss      | Tag                      | Worker ids | Plain series         | Ledger             |
|-----------|--------------------------|------------|----------------------|--------------------|
| None      | Goes on                  | Open       | Goes on              | Goes on            |
| Witnessed | Raised to their end      | Open       | Raised to theirs     | Filled from them   |
| Stated    | Adds the operator's skip | Fenced     | Adds that skip       | Halts after a skip |
| None seen | Adds the gap             | Fenced     | Goes on              | Goes on            |
| Bounded   | Marks, plus the gap      | Fenced     | Shortfall and margin | Halts              |
| Unknown   | Halts                    | Fenced     | Halts                | Halts              |

Witnessed is exact, since no ID leaves before a majority of the witnesses holds it. None seen is
exact for series, since every process that could have drawn a number is there to say that it misses
none. Bounded is a bet: marks lag by about a watch interval, and the gap and the margin are a
hundred times what that interval should hold. Where nobody remembers, no bet is made.

A counter below a mark or a claim is always raised above it. It is repaired alone, as Witnessed or
as Bounded, with no new term.

docs/safety.md has the same tables for users, and the three kinds of case that are left.
`guard.py` gathers the evidence; `tags.py`, `leases.py` and `series.py` carry out the repairs.
`claims.py` and `ledgers.py` have the rules by which witnesses accept each number once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from segment_service.core.segment import MAX_ID
from segment_service.core.series.rules import Rules
from segment_service.records.leases import Fence
from segment_service.records.series import SeriesState
from segment_service.settings.model import SegmentSettings
from segment_service.stores.base import Row, State
from segment_service.stores.instance import Comeback
from segment_service.stores.series import Entry

from .marks import Contact, SeriesMark, TagMark

LEAST_GAP = 1_000_000
WIDTHS_IN_GAP = 100
GAPS_IN_ROOM = 100  # so one rewind costs a tag at most 1% of the room below its ceiling
BURSTS_IN_MARGIN = 100
LEAST_MARGIN = 1000
BLIND_MARGIN = 100_000  # where no node has a mark for the series
_CLOCK_SLACK_MS = 600_000  # the lost server's clock may have been in the next period already


# Terms


class Loss(IntEnum):
    """What a store may have lost, the mildest first. The numbers are stored."""

    NONE = 0
    WITNESSED = 1  # anything, but the witnesses know what
    STATED = 2  # no more than an operator says
    NONE_SEEN = 3  # nothing that any node saw
    BOUNDED = 4  # what the marks show, and a little more
    UNKNOWN = 5


@dataclass(frozen=True)
class Term:
    name: str  # random, so that none comes again after a rewind
    began_ms: int  # later than every term that a heard node knows
    loss: Loss = Loss.NONE
    skip: int = 0  # the operator's figure
    repaired: bool = True  # whether everything in the store has been repaired for it

    @property
    def needs_witnesses(self) -> bool:
        """Whether some repairs are left that only whole witnesses can make exact."""
        return self.loss is Loss.WITNESSED and not self.repaired

    def followed_by(self, name: str, began_ms: int, loss: Loss, skip: int = 0) -> "Term":
        assert name != self.name
        assert began_ms > self.began_ms
        if not self.repaired:
            loss, skip = max(loss, self.loss), max(skip, self.skip)
        return Term(name, began_ms, loss, skip, repaired=False)

    def loss_of(self, repaired_for: str | None) -> Loss:
        """For a thing that bears this name. One that plain SQL made bears none."""
        if repaired_for == self.name:
            return Loss.NONE
        if not self.repaired:
            return self.loss
        # The repairs passed it by. So it is new, or it alone was put back from an earlier term.
        return Loss.NONE if repaired_for is None else Loss.BOUNDED


# The verdict


class Majority(Enum):
    """What the witnesses can say."""

    WHOLE = auto()  # they are required, and a majority holds everything
    UNDECIDED = auto()  # those that are down could make such a majority
    LACKING = auto()


class Heard(IntEnum):
    """What has become of one process on the store's list. The numbers are stored."""

    NOT = 0
    COMPARED = 1  # it, or another process with its data directory, compared the marks
    STOPPED = 2  # the same, and the directory shows that it stopped cleanly
    RAN_THROUGHOUT = 3


@dataclass(frozen=True)
class Word:
    """What one node says. For several together, each part holds if any of them says so."""

    misses: bool = False  # the store lacks something that the node saw there
    remembers: bool = False  # its marks are recent enough to bound a loss
    ran_throughout: bool = False  # and it was in contact until the store went away
    used_before: bool = False

    def __or__(self, other: "Word") -> "Word":
        return Word(
            self.misses or other.misses,
            self.remembers or other.remembers,
            self.ran_throughout or other.ran_throughout,
            self.used_before or other.used_before,
        )


@dataclass(frozen=True)
class Evidence:
    witnesses: Majority
    is_file: bool
    used: bool  # some node has been on the store's list, even if the store has forgotten that
    comeback: Comeback
    durable: bool
    trust_restarts: bool
    word: Word
    listed: frozenset[Heard]  # of the processes on the store's list
    looked: bool  # nodes that are not on the list have had a watch interval to speak
    waited: bool  # those that are on it have had `rewind_grace`


def is_behind(saved: Contact, term: Term, written_ms: int) -> bool:
    """Whether the store shows an earlier term, or an earlier list of nodes, than a node saw."""
    return term.began_ms < saved.term_ms or written_ms < saved.written_ms


def word_of(
    saved: Contact,
    contact_ms: int,
    misses: bool,
    written_ms: int,
    back_ms: int,
    settings: SegmentSettings,
) -> Word:
    """What a node says of a store that came back at `back_ms`.

    `saved` is from its data directory, and `contact_ms` is this very process's last contact, or 0.
    `written_ms` is the last write to the list of nodes that the store shows.
    """
    window_ms, slack_ms = 1000 * settings.rewind_window, 2000 * settings.watch_interval
    latest_ms = max(saved.contact_ms, contact_ms)
    was_there_lately = latest_ms > 0 and latest_ms >= back_ms - window_ms
    # A process that was cut off is no longer up to date once the store shows that others went on.
    has_run_since = contact_ms > 0 and contact_ms >= written_ms - window_ms
    stopped_last = 0 < saved.left_ms == saved.written_ms == written_ms
    return Word(
        misses=misses,
        remembers=was_there_lately or has_run_since or stopped_last,
        ran_throughout=has_run_since and contact_ms >= written_ms - slack_ms,
        used_before=latest_ms > 0,
    )


def verdict(seen: Evidence) -> Loss | None:
    """The loss of a store that came back, or None to wait. The first case that fits decides."""
    word, listed = seen.word, seen.listed
    all_heard = Heard.NOT not in listed

    if seen.witnesses is Majority.UNDECIDED:
        return None  # never a guess in place of their word
    if seen.witnesses is Majority.WHOLE:
        return Loss.WITNESSED
    if seen.is_file:
        return Loss.BOUNDED  # it has no list of nodes, and every process on it shares one machine

    if word.misses and word.remembers:
        return Loss.BOUNDED  # nothing that another node says could change this
    if not seen.looked:
        return None
    if not seen.used and not word.misses:
        # A copy may be a backup from before the first start, and the gap costs little.
        return Loss.NONE_SEEN if seen.comeback is Comeback.REPLACEMENT else Loss.NONE
    may_be_whole = seen.comeback is not Comeback.REPLACEMENT and seen.durable and not word.misses
    if may_be_whole and seen.trust_restarts and seen.comeback is Comeback.RESTART:
        return Loss.NONE
    if not all_heard and not seen.waited:
        return None

    # A snapshot looks like a restart. So it takes a node that would have known the difference.
    if may_be_whole and word.ran_throughout:
        return Loss.NONE
    if may_be_whole and all_heard and word.remembers:
        return Loss.NONE
    if may_be_whole and listed <= {Heard.STOPPED} and word.used_before:
        return Loss.NONE
    if listed == {Heard.RAN_THROUGHOUT} and not word.misses:
        return Loss.NONE_SEEN
    if word.remembers:
        return Loss.BOUNDED
    return Loss.UNKNOWN if seen.waited else None


# Tags


def loss_of_tag(row: Row, mark: TagMark, term: Term, whole: bool) -> Loss:
    """Take `mark` before reading the row, or another node's reservation would look like a loss.

    With `whole` witnesses, the mark must include their end.
    """
    alone = Loss.WITNESSED if whole else Loss.BOUNDED
    loss = term.loss_of(row.term)
    if term.repaired and (loss or row.state == State.HALTED):
        return alone
    return max(loss, alone) if row.max_id < mark.counter else loss


def repair_tag(
    row: Row, mark: TagMark, term: Term, whole: bool, now_ms: int, settings: SegmentSettings
) -> Row:
    """The row as it must become."""
    if term.loss is Loss.UNKNOWN:
        serves = row.state in (State.LIVE, State.UNCHECKED)
        state = State.HALTED if serves else row.state
        # Old marks bound nothing, but the operator's skip should start from them.
        return row._replace(state=state, max_id=max(row.max_id, mark.counter))
    loss, fenced = loss_of_tag(row, mark, term, whole), row.fence_ms > now_ms
    if not loss and not fenced and row.term == term.name and row.state != State.HALTED:
        return row

    widest = max(row.widest, mark.widest, row.step)
    highest = max(row.max_id, mark.counter)
    if loss:
        gap = _gap(row, highest, widest, settings) if loss >= Loss.NONE_SEEN else 0
        skip = term.skip if term.loss_of(row.term) and not term.repaired else 0
        counter = highest + max(gap, skip)
    elif fenced and mark.counter:
        # Another node skipped it. What that one did not know may lie above our mark as well.
        counter = mark.counter + _gap(row, mark.counter, widest, settings)
    else:
        counter = highest
    new = row._replace(term=term.name, max_id=max(highest, min(counter, row.ceiling)))
    if loss is Loss.BOUNDED:
        # The fence gives every node time to add its mark.
        new = new._replace(fence_ms=now_ms + round(1000 * settings.rewind_grace), widest=widest)
    may_have_old_stripe = loss >= Loss.STATED
    if row.state == State.HALTED or (row.state == State.LIVE and may_have_old_stripe):
        new = new._replace(state=State.UNCHECKED)

    assert new.max_id >= max(row.max_id, mark.counter)
    assert not loss_of_tag(new, mark, term, whole)
    return new


def fixed_gap(row: Row, settings: SegmentSettings) -> int | None:
    return settings.rewind_gap if row.rewind_gap is None else row.rewind_gap


def _gap(row: Row, counter: int, widest: int, settings: SegmentSettings) -> int:
    """Room for the reservations that no living node saw."""
    if (fixed := fixed_gap(row, settings)) is not None:
        return fixed
    return min(max(WIDTHS_IN_GAP * widest, LEAST_GAP), (row.ceiling - counter) // GAPS_IN_ROOM)


def widest_segment(counter: int, ceiling: int) -> int:
    """The width at which the largest gap that the ceiling allows still covers many segments."""
    return (ceiling - counter) // (GAPS_IN_ROOM * WIDTHS_IN_GAP)


# Worker ids


def loss_of_leases(fence: Fence | None, term: Term, whole: bool) -> Loss:
    loss = term.loss_of(fence.term if fence else None)
    return Loss.WITNESSED if loss and term.repaired and whole else loss


def repair_leases(fence: Fence | None, term: Term, whole: bool, name: str, now_ms: int) -> Fence:
    loss = loss_of_leases(fence, term, whole)
    fence = replace(fence, term=term.name) if fence else Fence(name, term.name)
    return fence_after(loss, fence, name, now_ms)


def fence_after(loss: Loss, fence: Fence, name: str, now_ms: int) -> Fence:
    """After a loss the fence has a new `name`, under which running holders write their leases back.

    Every other id stays closed until a lease from before `rewound_ms` must have ended. Whole
    witnesses know those leases, so they need no such wait.
    """
    if loss:
        fence = replace(fence, name=name, named_ms=max(now_ms, fence.named_ms + 1))
    if loss > Loss.WITNESSED:
        fence = replace(fence, rewound_ms=max(now_ms, fence.rewound_ms))
    return fence


# Series
#
# Whole witnesses hold a series itself, and the master is filled from them. Otherwise there is its
# total, which marks remember. Each change adds to it at least as much as it adds to any one
# counter, so its shortfall bounds what any one scope has lost. A plain series skips that far in
# every scope. A ledger halts, since it cannot guess its lost entries. Its total counts its changes:
# each entry, each void and each skipped number.
#
# The repair has three steps, since the nodes must have time to add their marks before the last.


class SeriesRepair(NamedTuple):
    state: SeriesState
    weight: int = 0  # what the total grows by


def note_loss(
    old: SeriesState, term: Term, whole: bool, now_ms: int, settings: SegmentSettings
) -> SeriesState:
    """First step: the term's loss goes into the head."""
    loss, grace_ms = term.loss_of(old.term), round(1000 * settings.rewind_grace)
    state = replace(old, term=term.name, measured=False)
    if loss is Loss.WITNESSED or (term.repaired and whole):
        return replace(state, filled=False)
    if loss >= Loss.STATED and term.skip > state.stated and not term.repaired:
        state = replace(state, stated=term.skip, imported=False)
    if loss >= Loss.BOUNDED:
        state = replace(state, unseen=True, imported=False, fence_ms=now_ms + grace_ms)
    return replace(state, halted=True) if loss is Loss.UNKNOWN else state


def note_behind(state: SeriesState) -> SeriesState:
    """In place of the first step: the witnesses hold something that the master lacks."""
    return replace(state, filled=False, measured=False) if state.filled else state


def measure_loss(
    old: SeriesState,
    total: int,
    mark: SeriesMark,
    witnesses: Majority | None,
    now_ms: int,
    settings: SegmentSettings,
) -> SeriesRepair:
    """Second step: find the shortfall. The mark must have been taken before the head was read.

    `witnesses` is None if there are none.
    """
    whole, fence_ms = witnesses is Majority.WHOLE, now_ms + round(1000 * settings.rewind_grace)
    lost = max(0, mark.total - total)
    is_older = mark.total > 0 and mark.measured_ms > old.measured_ms
    went_back = lost > 0 or is_older or old.frozen or not old.filled
    state = replace(
        old,
        measured=True,
        # By the clock, so that a time that a rewind lost never comes again.
        measured_ms=max(old.measured_ms + 1, mark.measured_ms + 1, now_ms),
        base=MAX_ID if whole and not old.has_loss else total + lost,
        filled=witnesses is None or not (went_back or old.unseen),
        frozen=False,
        fence_ms=min(old.fence_ms, fence_ms),  # in case the store's clock was set back
    )
    if went_back and (old.unseen or not whole):
        state = replace(state, missing=old.missing + lost, unseen=True, fence_ms=fence_ms)
        state = replace(state, imported=False)
    if old.frozen and not whole and not mark.total:  # a copy of any age, and nobody remembers
        state = replace(state, halted=True)
    if state.unseen:
        state = replace(state, burst=max(state.burst, mark.burst))
    return SeriesRepair(state, lost)


def add_late_mark(state: SeriesState, total: int, mark: SeriesMark) -> SeriesRepair | None:
    """This node may remember more than the one that measured."""
    if mark.measured_ms >= state.measured_ms:
        return None
    burst = max(state.burst, mark.burst)
    if (lost := mark.total - state.base) > 0:
        state = replace(state, base=mark.total, missing=state.missing + lost, imported=False)
        return SeriesRepair(replace(state, unseen=True, burst=burst), lost)
    if state.unseen and burst > state.burst:
        return SeriesRepair(replace(state, burst=burst))
    if state.base == MAX_ID and total < mark.total:  # the witnesses have it, so nothing is lost
        return SeriesRepair(state, mark.total - total)
    return None


def make_up_for_loss(rules: Rules, state: SeriesState, now_ms: int) -> SeriesRepair | None:
    """Last step: halt a ledger, or let a plain series skip once its fence is down."""
    assert state.measured
    if state.halted or not state.has_loss:
        return None
    if rules.ledger:
        return SeriesRepair(replace(state, halted=True, imported=False))
    if now_ms < state.fence_ms:
        return None
    amount = state.missing + max(state.stated, _margin(rules, state.burst) if state.unseen else 0)
    return SeriesRepair(state.skipping(amount, _last_period(rules, now_ms)), amount)


def changes_in(removed: Sequence[Entry], added: Sequence[Entry]) -> int:
    """How many entries and voids an edit of a ledger brings."""
    old = {each.id: each for each in removed}
    new_entries = sum(each.id not in old or each.key != old[each.id].key for each in added)
    return new_entries + sum(bool(each.void) for each in added)


def restore_changes(state: SeriesState, count: int) -> SeriesRepair:
    """An import or a fill counts a ledger's known loss down. The total has that part already."""
    restored = min(count, state.missing) if state.has_ledger else 0
    return SeriesRepair(replace(state, missing=state.missing - restored), count - restored)


def resume_series(
    rules: Rules, state: SeriesState, skip: int | None, accepted: int, now_ms: int
) -> SeriesRepair | None:
    """What `recover` does in place of the last step. None if a ledger must stay halted.

    A skip cannot stand in for an import. An old primary may hold an entry whose number has gone to
    another key since, and only the application's own numbers show that.
    """
    if not state.halted:  # a plain series that mends itself. The operator can only add to that
        return SeriesRepair(replace(state, stated=max(state.stated, skip or 0)))
    if rules.ledger and skip is None:
        is_complete = state.missing in (0, accepted)
        return SeriesRepair(state.skipping(0, 0)) if is_complete else None
    if rules.ledger and not state.imported:
        return None
    amount = max(skip or 0, state.missing)
    return SeriesRepair(state.skipping(amount, _last_period(rules, now_ms)), amount)


def _margin(rules: Rules, burst: int) -> int:
    """Room for the last draws, which no mark may have seen."""
    hundredth = (rules.highest("x") + 1 - rules.start) // 100
    least = max(1, min(hundredth, LEAST_MARGIN if burst else BLIND_MARGIN))
    return max(least, BURSTS_IN_MARGIN * burst)


def _last_period(rules: Rules, now_ms: int) -> int:
    return rules.latest_period(rules.today(now_ms + _CLOCK_SLACK_MS))
