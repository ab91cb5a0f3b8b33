"""What a database server says of itself, by which a node notices that a store has come back."""

from enum import Enum, auto
from typing import NamedTuple

UNREADABLE = "?"  # the identity that a Redis user reads who may not run INFO


class Instance(NamedTuple):
    """One run of one database server."""

    identity: str  # changes on a failover, and on most restores
    boot: int  # when the server started, in Unix ms; 0 where that is not known

    def matches(self, other: "Instance") -> bool:
        identities = {self.identity, other.identity} - {UNREADABLE}
        return self.boot == other.boot and len(identities) < 2


class Comeback(Enum):
    """How one instance may have followed another. A restore can look like any of these."""

    RESTART = auto()
    UPKEEP = auto()  # the same data, in a table or a cluster that was made anew
    REPLACEMENT = auto()
