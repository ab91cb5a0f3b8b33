"""Galera, where every node takes writes. A store must use one node at a time.

A term holds on one server. A cluster's own identity would not do, since it stays the same when the
cluster is founded anew from a node that lacks the last writes.
"""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

from segment_service.errors import StoreSetupError
from segment_service.stores.base import ONE_WRITER_HINT, Finding

_PROBES = 3
_NODE = "SHOW VARIABLES WHERE variable_name IN ('wsrep_on', 'wsrep_node_name', 'hostname', 'port')"


class Writer:
    """The Galera node that the address led to last. On any other server this does nothing."""

    def __init__(self, address: str, connect: Callable[[], Awaitable[Any]]) -> None:
        self.node: str | None = None
        self._address, self._connect = address, connect
        self._leads_to: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()

    def is_current(self, connection: Any) -> bool:
        return self._leads_to[connection] == self.node

    async def admit(self, connection: Any) -> None:
        node = self._leads_to[connection] = await _node_of(connection)
        if node:
            # A new writer may not have applied all that the last one confirmed.
            await connection.cursor().execute("SET SESSION wsrep_sync_wait = 3")
            if node != self.node:
                await self._refuse_balancing(node)
        self.node = node

    async def _refuse_balancing(self, first: str) -> None:
        """One change of node is a failover. The probes stay open, to show `leastconn` too."""
        nodes: list[str | None] = [first]
        with ExitStack() as stack:
            for _ in range(_PROBES):
                stack.callback((probe := await self._connect()).close)
                nodes.append(await _node_of(probe))
        if sum(one != other for one, other in pairwise(nodes)) > 1:
            raise StoreSetupError(
                f"{self._address} spreads its connections over {len(set(nodes))} Galera nodes",
                hint=ONE_WRITER_HINT,
            )


async def _node_of(connection: Any) -> str | None:
    cursor = connection.cursor()
    await cursor.execute(_NODE)
    found = dict(await cursor.fetchall())
    return str(sorted(found.items())) if found.get("wsrep_on") == "ON" else None


def galera_findings(variables: dict[str, str]) -> list[Finding]:
    """`variables` holds the status too."""
    size = int(variables["wsrep_cluster_size"])
    findings = [Finding("ok", f"Galera has {size} node(s), and this address leads to one of them")]
    if size < 3:
        text = "with fewer than three Galera nodes, the crash of one stops the store"
        findings.append(Finding("note", text, "Add a node, or an arbitrator"))
    return findings
