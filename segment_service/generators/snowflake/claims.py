"""Worker leases in the witnesses, which keep each id's holder and the end of its time.

Every span of time is claimed there before it is stamped. So a registry that forgot a lease, or a
second primary that never saw it, cannot have that time stamped again.
"""

from collections.abc import Sequence

from segment_service.cluster.cluster import Cluster
from segment_service.records.leases import Claim, lease_key
from segment_service.safety.claims import Slots


class Claims:
    """One holder's claims. With no witnesses, there are none, and each one succeeds."""

    def __init__(self, cluster: Cluster, space: str, owner: str) -> None:
        self._witnesses = cluster.witnesses
        self._space = space
        self._owner = owner
        self._claimed: dict[int, int] = {}  # node -> the latest end that we asked for

    @property
    def active(self) -> bool:
        return self._witnesses.active

    async def read(self, nodes: Sequence[int]) -> dict[int, Claim]:
        if not self.active:
            return {}
        keys = {node: lease_key(self._space, node) for node in nodes}
        entries = await self._witnesses.read(list(keys.values()))
        return {node: Claim.of(entries[key]) for node, key in keys.items()}

    async def extend(self, node: int, start_ms: int, end_ms: int) -> bool:
        if not self.active:
            return True
        self._claimed[node] = max(end_ms, self._claimed.get(node, 0))
        return await self._witnesses.update(
            lease_key(self._space, node),
            lambda entry: _entry(Claim.of(entry).extended(self._owner, start_ms, end_ms)),
        )

    async def release(self, node: int, stamped_ms: int) -> None:
        if (claimed_ms := self._claimed.pop(node, None)) is not None:
            await self._witnesses.update(
                lease_key(self._space, node),
                lambda entry: _entry(Claim.of(entry).released(self._owner, claimed_ms, stamped_ms)),
            )


def _entry(claim: Claim | None) -> Slots | None:
    return None if claim is None else claim.as_entry()
