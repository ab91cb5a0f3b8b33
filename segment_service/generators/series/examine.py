"""What `doctor`, `recover` and `series list` say about a series. Nothing here writes."""

from typing import NamedTuple

from segment_service.errors import SegmentServiceError
from segment_service.stores.base import Finding
from segment_service.stores.series import Counter

from .head import MORE_ROOM, CheckedHead
from .series import Series
from .usage import WARNING_SHARE, share_used


class Status(NamedTuple):
    word: str  # "not created", "unused", "live", "filling", "in doubt", "halted" or "moving"
    why: str = ""
    known: CheckedHead | None = None


async def read_status(series: Series) -> Status:
    keeper, cluster = series.keeper, series.context.cluster
    mark = cluster.series.total(series.name).mark().total
    if (known := await keeper.peek()) is None:
        return Status("not created")
    guard, _, state, view = known.measured
    if state.halted:
        return Status("halted", known.halt(), known)
    doubt = f"{keeper} may have gone back in time"
    if view.total < mark:
        doubt = f"{keeper} has the total {view.total:,}, and this machine has seen {mark:,}"
    in_term = guard.term and guard.covers(view.instance) and not guard.term.loss_of(state.term)
    if view.total < mark or state.has_loss or not in_term:
        return Status("in doubt", f"{doubt}, and no server has checked it yet", known)
    if state.frozen or not state.filled:
        return Status("moving" if state.frozen else "filling", "", known)
    return Status("live" if view.total else "unused", "", known)


async def read_halt(series: Series) -> str:
    return (await read_status(series)).why


async def fullest_now(known: CheckedHead) -> tuple[Counter, float] | None:
    """The present period's highest counter, and its share of the numbers that fit."""
    rules = known.rules
    period = rules.periods.of(rules.today(known.now_ms()))
    if (counter := await known.store.fullest(known.condition.series, period)) is None:
        return None
    return counter, share_used(known, period, counter.scope, counter.used)


async def examine(series: Series) -> list[Finding]:
    name, findings = series.name, []
    try:
        status = await read_status(series)
        fullest = status.known and await fullest_now(status.known)
    except SegmentServiceError as error:
        return [Finding("risk", f"{name}: {error.text}", error.hint)]
    if not status.known:
        if series.context.has_default_store:
            return []
        text = f"{name}: it is not in the store, so each draw is refused"
        return [Finding("risk", text, f"If it is new, run `segment-service series create {name}`")]
    rules = status.known.rules
    if name in series.context.settings.series:
        findings.append(Finding("ok", f"{name}: the settings agree with the store"))
    if status.why:
        findings.append(Finding("risk" if status.word == "halted" else "note", status.why))
    if fullest and fullest[1] >= WARNING_SHARE:
        text = f"{name}: the scope {fullest[0].scope!r} has used {fullest[1]:.0%} of its numbers"
        findings.append(Finding("risk", text, MORE_ROOM))
    if fullest and fullest[0].scope and not rules.needs_scope:
        text = f"{name}: the format has no {{scope}}, so its numbers are unique only within a scope"
        findings.append(Finding("note", text))
    if rules.ledger and not series.context.cluster.witnesses.required:
        text = (
            f"{name}: with no witness, the ledger halts whenever its store may have lost an entry"
        )
        findings.append(Finding("note", text, "Add a witness, and run `witness require`"))
    return findings
