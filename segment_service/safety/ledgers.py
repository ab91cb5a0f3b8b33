"""Which entry a ledger's number belongs to, when its copies disagree. Nothing here does I/O.

A witness accepts an entry only if it holds none with that number or that key. An entry has *won*
once a majority holds it, and only then does its number leave. Two entries that share a number or
a key cannot both win, since their majorities share a witness.

A witness gives an entry up only when a rival has won, or when it can win no more. Even then the
number is not free again there: it gets the winner or a *blank*, which is a void with no key. So
an entry that could not win at one moment never can, and whoever looks decides alike.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from segment_service.stores.series import Entry, EntryId

NEVER_ISSUED = "Drawn, but never issued"

Entries = dict[EntryId, Entry]  # one store's, with every rival of those in question


class Votes(NamedTuple):
    heard: Sequence[Entries]  # one for each witness that answered
    members: int
    # Those that did not answer never will, as when they are being removed. The master then decides.
    are_final: bool = False


class Decision(NamedTuple):
    final: Entries
    claims: list[Entries]  # what each heard witness must take, before more can be decided


def blank(entry: Entry) -> Entry:
    return entry._replace(key=None, part=0, void=NEVER_ISSUED, void_ms=entry.time_ms, void_by=None)


def is_blank(entry: Entry) -> bool:
    return entry.key is None and entry.void == NEVER_ISSUED


def is_same(one: Entry | None, other: Entry) -> bool:
    return one == other or (one is not None and is_blank(one) and is_blank(other))


def decide(
    master: Entries, votes: Votes, others: Sequence[Entries] = (), stated: Iterable[Entry] = ()
) -> Decision:
    """`others` are copies with no vote. What an operator has `stated` beats every vote."""
    copies = [master, *votes.heard, *others]
    majority, unheard = votes.members // 2 + 1, votes.members - len(votes.heard)
    held = Counter(
        _bare(each) for heard in votes.heard for each in heard.values() if not is_blank(each)
    )
    voids = _first_voids(copies)
    final = {entry.id: entry for entry in stated}
    chosen = _Taken(final.values())
    for entry in winners(held, majority):
        if chosen.admits([entry]):
            chosen.add([entry])
            final.setdefault(entry.id, voids.get(entry, entry))

    # Nothing has won these numbers. The master's entries are claimed first, then any other.
    taken = [_Taken(heard.values()) for heard in votes.heard]
    claims: list[Entries] = [{} for _ in votes.heard]
    for parts in _draws(copies):
        if all(each.id in chosen.by_id for each in parts) or not chosen.admits(parts):
            continue
        takers = [at for at, witness in enumerate(taken) if witness.admits(parts)]
        if len(takers) + unheard >= majority:
            chosen.add(parts)
            marked = {each.id: voids.get(each, each) for each in parts}
            for at in takers:
                claims[at] |= marked
            if votes.are_final and len(takers) < majority:
                final |= marked

    # The other numbers become void. That is claimed too, so that a late claim fails.
    left = {id: each for copy in copies for id, each in copy.items() if id not in chosen.by_id}
    most_votes = {entry.id: count for entry, count in reversed(held.most_common())}
    for id, entry in left.items():
        free = [at for at, heard in enumerate(votes.heard) if id not in heard]
        if votes.are_final or is_closed(most_votes.get(id, 0), len(free) + unheard, majority):
            final[id] = blank(entry)
        for at in free:
            claims[at][id] = blank(entry)
    return Decision(final, claims)


def winners(held: Counter[Entry], majority: int) -> list[Entry]:
    return [entry for entry, count in held.items() if count >= majority]


def is_closed(most_votes: int, open_votes: int, majority: int) -> bool:
    """Whether no entry can win a number any more."""
    return most_votes + open_votes < majority


def changes(
    stored: Entries, wanted: Entries, *, in_witness: bool
) -> tuple[list[Entry], list[Entry]]:
    """What a store must remove and add to hold the wanted entries."""
    added = {id: entry for id, entry in wanted.items() if not is_same(stored.get(id), entry)}
    keys = _Taken(added.values()).by_key
    removed = [each for each in stored.values() if each.id in added or _key(each) in keys]
    if in_witness:
        added = {each.id: blank(each) for each in removed} | added
    return removed, list(added.values())


class _Taken:
    """Numbers and keys, each with the entry that has it."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.by_id: Entries = {}
        self.by_key: dict[tuple[str, str | None, int], Entry] = {}
        self.add(entries)

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.by_id[entry.id] = bare = entry if is_blank(entry) else _bare(entry)
            if entry.key:
                self.by_key[_key(entry)] = bare

    def admits(self, entries: Iterable[Entry]) -> bool:
        return all(
            self.by_id.get(each.id, each) == each == self.by_key.get(_key(each), each)
            for each in entries
        )


def _key(entry: Entry) -> tuple[str, str | None, int]:
    return entry.scope, entry.key, entry.part


def _bare(entry: Entry) -> Entry:
    """A void marks an entry. It is no second claim."""
    return entry._replace(void=None, void_ms=0, void_by=None) if entry.void else entry


def _first_voids(copies: Iterable[Entries]) -> dict[Entry, Entry]:
    voids = [each for copy in copies for each in copy.values() if each.void and not is_blank(each)]
    voids.sort(key=lambda each: (each.void_ms, each.void, each.void_by or ""), reverse=True)
    return {_bare(each): each for each in voids}


def _draws(copies: Iterable[Entries]) -> Iterator[list[Entry]]:
    """The entries of one key win or lose together."""
    for copy in copies:
        by_key: dict[object, list[Entry]] = {}
        for id, entry in copy.items():
            if not is_blank(entry):
                by_key.setdefault((id.scope, entry.key) if entry.key else id, []).append(
                    _bare(entry)
                )
        yield from by_key.values()
