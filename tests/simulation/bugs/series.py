"""Bugs in series."""

from dataclasses import replace

from segment_service.generators.series.keeper import Keeper
from segment_service.safety import ledgers, rules
from segment_service.safety.copies import Settled
from segment_service.safety.rules import Loss, Term
from segment_service.safety.witness import Witness
from segment_service.safety.witnesses import Witnesses
from segment_service.stores.series import SeriesStore
from tests.simulation.memory_series import SeriesStatements

from .planting import bug, plans

_FAILOVERS = plans("series", masters=1)
_THREE_WITNESSES = plans("ledgers", witnesses=3)


@bug(rules, "make_up_for_loss", "duplicate", _FAILOVERS)
def a_skip_is_not_in_the_total(real, *arguments):
    return (repair := real(*arguments)) and repair._replace(weight=0)


@bug(rules, "add_late_mark", "duplicate verdict", plans("series", masters=1, margin=1))
def a_late_mark_is_ignored(real, *arguments):
    return None


@bug(rules, "_margin", "duplicate", _FAILOVERS)
def no_margin(real, *arguments):
    return 0


@bug(Term, "loss_of", "duplicate", _FAILOVERS)
def a_series_goes_on_while_a_node_is_unheard(real, term, repaired_for):
    return min(real(term, repaired_for), Loss.NONE_SEEN)


@bug(Witnesses, "claim_entries", "duplicate", plans("timelines", "disaster"))
async def an_entry_is_not_claimed(real, *arguments):
    return True


@bug(Keeper, "_claim_counts", "duplicate", plans("ledgers"))
async def a_count_is_not_claimed(real, *arguments):
    return set()


@bug(Keeper, "_settled", "duplicate", plans("ledgers"))
async def a_replay_is_not_claimed(real, keeper, operator, counters, keys, ids):
    if keys:
        head = await keeper._guard.read(keeper.name, counters=counters, keys=keys)
        if head.view.entries:
            return Settled(head, [])
    return await real(keeper, operator, counters, keys, ids)


@bug(ledgers, "winners", "duplicate", _THREE_WITNESSES)
def a_minority_entry_wins(real, held, majority):
    return real(held, 1)


@bug(Witness, "swap_entries", "duplicate", plans("ledgers"))
async def a_late_claim_on_a_void(real, witness, series, removed, entries):
    """A void does not hold its number against an entry that comes later."""
    if not removed:
        found = await witness.store.series.read(series, ids=[each.id for each in entries])
        removed = [each for each in found.entries if ledgers.is_blank(each)]
    return await real(witness, series, removed, entries)


@bug(Keeper, "_above_skips", "duplicate", plans("ledgers", "skip"))
async def a_skipped_number_is_drawn(real, keeper, known, draw):
    return draw


@bug(SeriesStatements, "holds", "duplicate verdict", _FAILOVERS)
def a_draw_takes_any_total(real, database, condition):
    return real(database, condition._replace(least_total=0))


@bug(SeriesStore, "all_entries", "duplicate", plans("series", "move_home"))
async def a_move_leaves_the_ledger(real, *arguments):
    yield []


@bug(rules, "resume_series", "duplicate recovery", plans("timelines", deafness=0.5))
def a_skip_needs_no_import(real, series_rules, state, *rest):
    return real(series_rules, replace(state, imported=True), *rest)
