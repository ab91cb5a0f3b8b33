"""What one seed runs: the cluster's shape, its settings, and the kinds of fault in play.

Each seed takes only a few kinds, so that those few meet each other often.
"""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from segment_service.core.segment import MAX_ID


class Theme(NamedTuple):
    always: str  # the faults that are always in
    sometimes: str
    witnesses: tuple[int, ...] = (0,)
    issues: str = "segments"  # a theme of segments has series too, in some runs


_ANYWHERE = ("network", "outage", "crash", "stop", "freeze", "cancel", "restart")
_EVERYTHING = "segments snowflakes codes series"
THEMES = {
    "buffer": Theme("", "step advance disable ceiling failover insert"),
    "rewind": Theme("failover restore", "step advance ceiling store_clock disk power"),
    "stripes": Theme("restripe", "failover insert join remove advance disable"),
    "masters": Theme("", "insert move_home join lose failover"),
    "leases": Theme("clock", "failover store_clock", issues="snowflakes"),
    "registry": Theme("failover", "clock store_clock move_home lose", issues="snowflakes"),
    "records": Theme("token rekey failover disk", "power crash", issues="codes"),
    "comeback": Theme("", ""),
    "series": Theme("failover", "failover move_home lose crash", issues="series"),
    "everything": Theme("failover", "join move_home lose token restripe", issues=_EVERYTHING),
    "witness": Theme("rewind", "disaster split advance step ceiling", (1, 1, 3)),
    "forgetful": Theme("rewind forget wipe", "disaster split lag advance", (1, 3, 3)),
    "enlisting": Theme("rewind", "swap swap disaster lag", (1, 1, 3)),
    "witnessed stripes": Theme("rewind restripe", "disaster join remove advance move_home", (1,)),
    "witnessed masters": Theme("", "lose lose move_home join insert", (1,)),
    "witnessed leases": Theme(
        "rewind", "disaster split clock forget wipe move_home", (1, 1, 3), issues="snowflakes"
    ),
    "witnessed records": Theme("token rekey rewind", "disaster forget", (1,), issues="codes"),
    "timelines": Theme("rewind old_primary operate", "old_primary disaster", (1, 3), "series"),
    "ledgers": Theme(
        "rewind split void", "lag disaster skip widen old_primary", (1, 3, 3), "series"
    ),
    "refilled ledgers": Theme(
        "rewind void", "forget wipe swap lag split skip", (1, 3, 3), "series"
    ),
    "witnessed everything": Theme(
        "rewind", "disaster split forget join move_home token", (1, 1, 3), _EVERYTHING
    ),
}
_NAMES = list(THEMES)


@dataclass(frozen=True)
class Plan:
    theme: str
    faults: tuple[str, ...]
    seconds: float  # of faults
    masters: int
    witnesses: int
    enlisting: bool  # the witnesses are added while the servers run
    durable: bool  # a restart of a master is known to keep its writes
    nodes: int
    clients: int
    tags: tuple[str, ...]
    step: int
    ceiling: int
    sequences: float  # their share of the requests
    checks_copies: bool  # at the end, wait until the witnesses hold every counter
    records: bool  # tokens are needed, and short codes are issued
    series: bool
    deafness: float  # the share of invoice numbers that never reach their caller
    margin: int  # of a series' skip; so small that it cannot hide a wrong shortfall
    latency: float
    store_timeout: float
    segment: dict
    snowflake: dict | None


def plan_for(seed):
    random = Random(f"plan {seed}")
    name = _NAMES[seed % len(_NAMES)]
    theme = THEMES[name]
    witnesses = random.choice(theme.witnesses)
    faults = _faults(random, name, witnesses)
    gentle = bool(witnesses) and set(faults) <= {"lose_witness"}
    nodes = random.choice((1, 2, 2, 3) if name == "comeback" else (2, 2, 2, 3))
    kinds = theme.issues.split()
    if kinds == ["segments"] and random.random() < (
        0.4 if name.endswith(("comeback", "masters")) else 0.1
    ):
        kinds.append("series")
    if name.endswith(("comeback", "masters")) and random.random() < 0.2:
        kinds.append("snowflakes")
    snowflake = _snowflake(random, nodes) if "snowflakes" in kinds else None
    has_tags = "segments" in kinds or "codes" in kinds
    store_timeout = random.choice((0.5, 1.0))
    return Plan(
        theme=name,
        faults=tuple(faults),
        seconds=random.uniform(1.5, 3)
        + 1.5 * ("move_home" in faults or bool(snowflake))
        + 3 * (name == "timelines")
        + name.endswith("ledgers"),
        masters=_masters(random, name, faults),
        witnesses=witnesses,
        enlisting=name == "enlisting",
        durable=name not in ("comeback", "witness", "rewind") or random.random() < 0.75,
        nodes=nodes,
        clients=0
        if name == "comeback" or len(kinds) > 1 or "series" in kinds
        else random.choice((0, 0, 0, 1, 2)[: 5 - bool(snowflake)]),
        tags=random.choice((("a",), ("a",), ("a",), ("a", "b"))) if has_tags else (),
        step=random.choice((1, 3, 10, 40)),
        ceiling=random.randint(100, 800) if "ceiling" in faults else MAX_ID,
        sequences=random.choice((0.3, 1) if "move_home" in faults else (0, 0.3)),
        checks_copies=bool(witnesses) and random.random() < 0.2,
        records="codes" in kinds,
        series="series" in kinds,
        deafness=random.choice((0, 0.5)) if name in ("timelines", "ledgers") else 0,
        latency=random.choice((0.002, 0.01, 0.01 if witnesses or name == "comeback" else 0.03)),
        store_timeout=store_timeout,
        segment={
            "threshold": random.choice((0, 0.1, 0.1, 0.5, 1)),
            "runway": random.choice((0, 0, 0.5, 3)),
            "max_step": random.choice((50, 400)),
            "wait": 2.0 if gentle or name == "comeback" else 0.6,
            "watch_interval": 1.0,
            "store_timeout": store_timeout,
            "rewind_grace": 1.6,
            "rewind_gap": random.choice((None, 20, 300) if name == "comeback" else _GAPS),
            "rewind_window": 10 if name == "comeback" else 900,
        },
        snowflake=snowflake,
        margin=random.choice((1, 9)) if name == "series" else 9,
    )


_GAPS = (None, None, 0, 20, 300)


def _faults(random, name, witnesses):
    theme = THEMES[name]
    if name == "comeback":  # it follows a script
        return []
    # In these gentle runs no request may fail.
    if name == "enlisting" and random.random() < 0.2:
        return []
    if name == "witness" and witnesses == 3 and random.random() < 0.3:
        return ["lose_witness"]
    faults = theme.always.split() + random.sample(theme.sometimes.split(), random.randint(1, 2))
    faults += random.sample(_ANYWHERE, random.randint(1, 2 if witnesses else 3))
    return [fault for fault in faults if fault != "lose" or "join" not in faults]


def _masters(random, name, faults):
    masters = 1 if name == "comeback" else random.choice((1, 1, 1, 2))
    if name.endswith(("stripes", "masters")) or {"move_home", "lose", "join"} & set(faults):
        masters = random.choice((2, 2, 2, 3))
    return masters - ("join" in faults)


def _snowflake(random, nodes):
    """Few worker ids and long ticks, so that two holders of one id would soon meet."""
    rollback = random.choice(("offset", "block", "tag", "error"))
    worker = random.choice(("lease", "lease", "hash", "fixed"))
    ids = nodes if worker == "fixed" else max(1, nodes + random.choice((-1, -1, 0, 1)))
    lowest = random.choice((0, 0, 7, 8 - ids))  # 7 only ever gets short leases
    return {
        "layout": {
            "tick_ms": random.choice((1, 100, 100, 250)),
            "rollback_bits": int(rollback == "tag"),
            "worker_bits": 4,
            "sequence_bits": random.choice((2, 4)),
        },
        "worker": worker,
        "worker_range": (lowest, lowest + ids - 1),
        "lease": random.choice((1.5, 2.5)),
        "max_skew": random.choice((0.5, 1.5)),
        "rollback": rollback,
        "cached": rollback != "tag" and random.random() < 0.4,
        "max_borrow": random.choice((0.5, 2.0)),
    }
