"""Where the masters disagree about a tag, as they do after a change that failed half-way."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from segment_service.cluster import stripes
from segment_service.cluster.master import Master
from segment_service.stores.base import Row, State

_RESTRIPE = "Run `tag restripe` with all the masters"


class Difference(NamedTuple):
    """`text` and `hint` suit a terminal, an API and a page alike."""

    field: str  # a field of `Row`, or "row" where a master has none
    text: str
    hint: str
    risky: bool  # whether callers can get an error, or an ID that the change was to prevent

    def __str__(self) -> str:
        return f"{self.text}. {self.hint}."


def _limit(value: int | None) -> str:
    return "the default" if value is None else str(value)


# Each field that must be the same everywhere: its subject in a sentence, and its value in words.
_SHARED: dict[str, tuple[str, Callable[[Row], str]]] = {
    "disabled": ("The tag", lambda row: "disabled" if row.disabled else "enabled"),
    "ceiling": ("The ceiling", lambda row: str(row.ceiling)),
    "step": ("The step", lambda row: str(row.step)),
    "max_step": ("The largest step", lambda row: _limit(row.max_step)),
    "rewind_gap": ("The rewind gap", lambda row: _limit(row.rewind_gap)),
    "description": (
        "The description",
        lambda row: repr(row.description) if row.description else "empty",
    ),
}


def differences(rows: stripes.Placed, members: Sequence[Master] = ()) -> list[Difference]:
    """`members` are the masters whose rows were read, so that a missing row can be told."""
    counted = stripes.current(rows)
    found = list(_missing(rows, members))
    if len(counted) > 1:
        found += [*_unequal(counted), *_kept_out(counted)]
    stopped = [
        master
        for master, row in rows.items()
        if row.state == State.PAUSED or (master not in counted and row.state != State.RETIRED)
    ]
    if stopped:
        text = f"A restripe is unfinished in {addresses(stopped)}"
        found.append(Difference("state", text, _RESTRIPE, True))
    return found


def addresses(masters: Sequence[Master]) -> str:
    return " and ".join(master.address for master in masters)


def is_half_created(rows: stripes.Placed, members: Sequence[Master]) -> bool:
    """Whether some masters lack the tag, and a stripe that was never used is free for each.

    A master that once served the tag may have issued any ID of its stripe. So this is false if a
    row is lost, or if the stripes were ever changed.
    """
    deltas = {row.delta for row in rows.values()}
    return (
        any(master not in rows for master in members)
        and len(deltas) == 1
        and deltas.pop() >= len(members)
        and all(row.generation == 0 for row in rows.values())
        and all(row.state not in (State.PAUSED, State.RETIRED) for row in rows.values())
        and stripes.named(rows) <= {master.uuid for master in rows}
        and not stripes.overlap(rows)
    )


def _missing(rows: stripes.Placed, members: Sequence[Master]) -> Iterator[Difference]:
    if not (missing := [master for master in members if master not in rows]):
        return
    text = f"The tag is missing from {addresses(missing)}"
    if stripes.named(rows) & {master.uuid for master in missing}:
        hint = f"{_RESTRIPE}, and a --floor above every ID that was issued"
        yield Difference("row", f"{text}, where it was served before", hint, True)
    elif is_half_created(rows, members):
        hint = "Create it again with the same values, or run `tag restripe`"
        yield Difference("row", text, hint, True)
    else:  # the master joined later
        yield Difference("row", text, _RESTRIPE, False)


def _kept_out(counted: stripes.Placed) -> Iterator[Difference]:
    """A row that overlaps a live one is never approved. No caller fails, so it is easily missed."""
    live = [row for row in counted.values() if row.state == State.LIVE and not row.disabled]
    if waiting := [
        master
        for master, row in counted.items()
        if row.state == State.UNCHECKED and any(row.stripe.meets(each.stripe) for each in live)
    ]:
        text = f"The tag is not served from {addresses(waiting)}, where its stripe overlaps another"
        yield Difference("delta", text, _RESTRIPE, False)


def _unequal(counted: stripes.Placed) -> Iterator[Difference]:
    for field, (subject, in_words) in _SHARED.items():
        holders: dict[str, list[Master]] = {}
        for master, row in counted.items():
            holders.setdefault(in_words(row), []).append(master)
        if len(holders) > 1:
            values = ", but ".join(f"{value} in {addresses(at)}" for value, at in holders.items())
            hint = "Enable or disable it again" if field == "disabled" else "Set it again"
            risky = field in ("disabled", "ceiling", "rewind_gap")
            yield Difference(field, f"{subject} is {values}", hint, risky)
    floor = max(row.min_id for row in counted.values())
    if behind := [master for master, row in counted.items() if row.max_id < floor]:
        text = f"The tag was advanced to {floor}, but its counter is lower in {addresses(behind)}"
        yield Difference("max_id", text, f"Advance it to {floor} again", True)
