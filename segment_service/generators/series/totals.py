"""Remembering a series' total outside its store: in this node's marks, and in the witnesses.

A total is not claimed like a range, for draws that committed and were then refused would erase
the shortfall. Instead the witnesses confirm totals of one epoch only, and a node that doubts the
store moves them to a new epoch before it measures anything.

A witness's entry has three slots: `epoch`; `totals`, which is an epoch, its highest total, and
pairs of an epoch and its base; and `since`.
"""

from itertools import chain

from segment_service.cluster.cluster import Cluster
from segment_service.cluster.master import Master
from segment_service.cluster.witness import Entry, merged

from .rewinds import EPOCHS_KEPT, Mark, Testimony
from .state import State


def _testimony(entry: Entry) -> Testimony:
    _, total, *pairs = entry.get("totals", [0, 0])
    bases = tuple(zip(pairs[::2], pairs[1::2], strict=True))
    return Testimony(entry.get("epoch", [0])[0], total, bases, entry.get("since", [0])[0])


class Totals:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self.testimony = Testimony()  # as last read
        self.entered: int | None = None  # the last epoch that this node moved the witnesses to
        self._name = f"series/{name}"
        self._witnesses = cluster.witnesses
        self._marks = cluster.marks.for_store()
        self._confirmed = (0, 0, 0)  # epoch, total, since

    def mark(self, home: Master) -> Mark:
        """Kept by the cluster and by the address, so that it outlives either."""
        assert home.membership
        names = [f"{self._name}/{each}" for each in (home.membership.id, home.address)]
        if names != self._marks.names:
            self._marks.identify(*names)
        return Mark(*self._marks[self._name])

    async def ask(self) -> Testimony:
        found = await self._witnesses.read([self._name]) if self._witnesses.active else {}
        self.testimony = _testimony(found.get(self._name, {}))
        return self.testimony

    async def is_exact(self, testimony: Testimony) -> bool:
        """A witness that was filled again knows the tags, but a series only once it is told."""
        witnesses = self._witnesses
        sound = witnesses.required and await witnesses.is_exact()
        return sound and testimony.since_ms >= witnesses.exact_since_ms

    async def enter(self, epoch: int) -> Testimony | None:
        """End the earlier epochs, and return all that they confirmed. None if another node won."""
        seen: list[Entry] = []

        def edit(entry: Entry) -> Entry | None:
            # A later read could meet another majority, which a confirmation has yet to reach.
            seen.append(entry)
            return entry | {"epoch": [epoch]} if entry.get("epoch", [0]) < [epoch] else None

        if self._witnesses.active and not await self._witnesses.update(self._name, edit):
            return None
        self.testimony, self.entered = _testimony(merged(seen)), epoch
        return self.testimony

    async def confirm(self, state: State, total: int) -> bool:
        """Call before a number leaves. False if the epoch has ended."""
        if self._witnesses.active and not await self._tell_witnesses(state, total):
            return False
        self._marks.see(self._name, total, state.epoch)
        return True

    async def _tell_witnesses(self, state: State, total: int) -> bool:
        witnesses, said, epoch = self._witnesses, self.testimony, state.epoch
        since = witnesses.exact_since_ms if state.witnessed and witnesses.exact else 0
        # Testimony alone is not enough: it may come from a minority.
        if (
            self._confirmed == (epoch, total, since)
            and said.total >= total
            and said.since_ms >= since
        ):
            return True
        bases = [(epoch, state.base), *(each for each in said.bases if each[0] < epoch)]
        totals = [epoch, total, *chain.from_iterable(bases[:EPOCHS_KEPT])]
        ours = {"epoch": [epoch], "totals": totals, "since": [since]}

        def edit(entry: Entry) -> Entry | None:
            return merged([entry, ours]) if entry.get("epoch", [0]) <= [epoch] else None

        if done := await witnesses.update(self._name, edit):
            self._confirmed = (epoch, total, since)
        return done
