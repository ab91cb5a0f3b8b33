"""What must follow when a master comes back and there is no witness.

This is the table in safety/rules.py, worked out from what really happened in a run. It uses
nothing of the product's own reasoning, and reads none of its records.
"""

from dataclasses import dataclass

GO_ON, GAP, SKIP, HALT = "go on", "gap", "skip", "halt"


@dataclass(frozen=True)
class Facts:
    """The sets hold the nodes' names."""

    how: str  # "restarted", "upkeep" or "replaced"
    durable: bool
    listed: frozenset  # they ran at the time that the store shows
    heard: frozenset  # they arrive in time, with their data directories
    stayed: frozenset  # they have run throughout
    outlived: frozenset  # they stopped cleanly, but after the database
    remembered: bool  # one of the heard had contact within the window, or stopped last
    missed: bool  # one of them knows of something that the store lacks


def verdict(facts):
    remembered = facts.remembered or bool(facts.stayed)
    if facts.how != "replaced" and facts.durable and not facts.missed:
        if facts.stayed or (facts.listed <= facts.heard and remembered):
            return GO_ON
        if facts.heard and facts.listed <= facts.outlived & facts.heard:
            return GO_ON
    if facts.listed and facts.listed <= facts.stayed and not facts.missed:
        return GAP
    return SKIP if remembered else HALT


def least_gap(settings, row):
    gap, room = settings.rewind_gap, max(row.ceiling - row.max_id, 0)
    return min(1_000_000, room // 100) if gap is None else min(gap, room)
