"""Bugs in series."""

from dataclasses import replace

from segment_service.safety import rules
from segment_service.safety.rules import Loss, Term
from segment_service.safety.totals import Totals
from segment_service.stores.series import SeriesStore
from tests.simulation.memory_series import SeriesStatements

from .planting import bug, plans

_FAILOVERS = plans("series", masters=1)


@bug(rules, "measure_loss", "duplicate", plans("timelines"))
def a_skip_is_not_in_the_total(real, old, *rest):
    state, weight = real(old, *rest)
    return rules.SeriesRepair(state, weight - (state.missing - old.missing))


@bug(rules, "add_late_mark", "duplicate verdict", plans("series", masters=1, margin=1))
def a_late_mark_is_ignored(real, state, mark):
    return None


@bug(rules, "_margin", "duplicate", _FAILOVERS)
def no_margin(real, *arguments):
    return 0


@bug(Term, "loss_of", "duplicate", _FAILOVERS)
def a_series_goes_on_while_a_node_is_unheard(real, term, repaired_for):
    return min(real(term, repaired_for), Loss.NONE_SEEN)


@bug(Totals, "tell_witnesses", "duplicate", plans("timelines", "disaster"))
async def witnesses_are_not_told(real, *arguments):
    return True


@bug(SeriesStatements, "holds", "duplicate", plans("timelines"))
def a_draw_takes_any_total(real, database, condition):
    return real(database, condition._replace(least_total=0))


@bug(SeriesStore, "all_entries", "duplicate", plans("series", "move_home"))
async def a_move_leaves_the_ledger(real, *arguments):
    yield []


@bug(rules, "resume_series", "duplicate recovery", plans("timelines", deafness=0.5))
def a_skip_needs_no_import(real, series_rules, state, *rest):
    return real(series_rules, replace(state, imported=True), *rest)
