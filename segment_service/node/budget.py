"""The memory that a node's replies may hold at once, shared by all its front ends.

A front end reserves a share before it draws a batch, so a refusal uses no ID. While the batch is
sent, the share shrinks to what is unsent. Replies of a few IDs need no share.
"""

import asyncio
from collections.abc import Callable

from segment_service.core.kinds import NUMBER, Kind
from segment_service.errors import UnavailableError
from segment_service.generators.contract import Sample

_FREE_IDS = 256  # a reply of at most this many IDs is smaller than a socket's own buffer
_FREE_NUMBERS = 1000  # the same for IDs that are integers, and so at most 20 digits
BYTES_PER_ID = 160  # a UUID as a Python string in a list, and again as text in the reply


def free_count(kind: Kind) -> int:
    """The most IDs that a reply may have with no share."""
    return _FREE_NUMBERS if kind.pattern == NUMBER else _FREE_IDS


class Share:
    """One reply's part of the budget. Release it when the reply is sent or lost."""

    def __init__(self, budget: "ReplyBudget", size: int) -> None:
        self.size = size
        self._budget = budget
        self._disconnect: Callable[[], object] | None = None
        self._progress_at = 0.0

    def sending(self, unsent: int, disconnect: Callable[[], object]) -> None:
        """Call when the reply is made, and whenever the reader has taken more of it.

        If the reader stalls while other replies wait for room, the budget calls `disconnect`.
        """
        if self in self._budget._held:
            self._disconnect, self._progress_at = disconnect, asyncio.get_running_loop().time()
            self._budget._resize(self, unsent)

    def release(self) -> None:
        """This may be called twice."""
        if self in self._budget._held:
            self._budget._held.remove(self)
            self._budget._resize(self, 0)

    def __enter__(self) -> "Share":
        return self

    def __exit__(self, *error: object) -> None:
        self.release()


class ReplyBudget:
    def __init__(self, limit: int = 64 << 20, wait: float = 2.0, stall: float = 1.5) -> None:
        """`limit` is in bytes. A reply queues for `wait` seconds at most, and a reader that takes
        nothing for `stall` seconds gives way to the queue."""
        self.limit, self.wait, self.stall = limit, wait, stall
        self.used = 0
        self.refused = 0
        self.disconnected = 0
        self._held: set[Share] = set()
        self._queue: dict[Share, asyncio.Future[None]] = {}
        self._smallest_queued = 0  # a lower bound, which spares most passes over the queue
        self._timer: asyncio.TimerHandle | None = None

    async def reserve_ids(self, kind: Kind, count: int) -> Share:
        """Room to draw and write `count` IDs."""
        return await self.reserve(count * BYTES_PER_ID if count > free_count(kind) else 0)

    async def reserve(self, size: int) -> Share:
        """Room for `size` bytes, after a short wait at most. Raises `UnavailableError`."""
        share = Share(self, size)
        if not size:
            return share
        if self._fits(size):
            self._admit(share)
            return share
        self._smallest_queued = min(size, self._smallest_queued) if self._queue else size
        admitted = self._queue[share] = asyncio.get_running_loop().create_future()
        if self._timer is None:
            self._disconnect_stalled()
        try:
            await asyncio.wait([admitted], timeout=self.wait)
        except asyncio.CancelledError:
            share.release()
            raise
        finally:
            self._queue.pop(share, None)
        if not admitted.done():
            self.refused += 1
            raise UnavailableError(
                "the server is busy with other large replies. Try again, or ask for fewer at once"
            )
        return share

    def samples(self) -> list[Sample]:
        name = "segment_reply_"
        refused, stalled = "Batches refused for lack of room.", "Stalled readers disconnected."
        return [
            Sample(name + "budget_used_bytes", "Memory set aside for replies.", {}, self.used),
            Sample(name + "refusals_total", refused, {}, self.refused),
            Sample(name + "disconnects_total", stalled, {}, self.disconnected),
        ]

    def _fits(self, size: int) -> bool:
        """A reply takes at most half of what is free, so large ones never shut out small ones."""
        return not self.used or 2 * size <= self.limit - self.used

    def _admit(self, share: Share) -> None:
        self._held.add(share)
        self.used += share.size

    def _resize(self, share: Share, size: int) -> None:
        self.used += size - share.size
        share.size = size
        if self._queue and self._fits(self._smallest_queued):
            for queued in list(self._queue):
                if self._fits(queued.size):
                    self._admit(queued)
                    self._queue.pop(queued).set_result(None)

    def _disconnect_stalled(self) -> None:
        self._timer = None
        if not self._queue:
            return
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(self.stall / 8, self._disconnect_stalled)
        for share in list(self._held):
            if share._disconnect and loop.time() - share._progress_at > self.stall:
                self.disconnected += 1
                share._disconnect()
                share.release()
