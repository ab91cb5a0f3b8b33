"""Bugs to plant, each with a theme that must find it. They show that the checks can fail."""

from dataclasses import replace
from unittest import mock

from segment_service.generators.series import rewinds
from segment_service.generators.series.totals import Totals
from segment_service.stores.series.base import SeriesStore
from tests.series.simulation.memory import SeriesDatabase

_make_up_for, _resume, _holds = rewinds._make_up_for, rewinds.resume, SeriesDatabase.holds


def _uncounted(*arguments):
    return _make_up_for(*arguments)._replace(weight=0)


def _as_if_imported(rules, state, *arguments):
    return _resume(rules, replace(state, imported=True), *arguments)


def _any_total(database, guard):
    return _holds(database, guard._replace(least_total=0))


async def _nothing(*arguments):
    return True


async def _no_entries(*arguments):
    yield []


BUGS = {
    "a skip is not in the total": ("timelines", rewinds, "_make_up_for", _uncounted),
    "a late mark is ignored": ("marks", rewinds, "add_late_mark", lambda *arguments: None),
    "witnesses are not told": ("witnessed", Totals, "_tell_witnesses", _nothing),
    "a draw takes any total": ("witnessed", SeriesDatabase, "holds", _any_total),
    "a move leaves the ledger": ("moves", SeriesStore, "all_entries", _no_entries),
    "a skip needs no import": ("skips", rewinds, "resume", _as_if_imported),
}


def planted(name):
    _, owner, attribute, replacement = BUGS[name]
    return mock.patch.object(owner, attribute, replacement)
