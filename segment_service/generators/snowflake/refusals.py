"""Why a node gets no worker id."""

from segment_service.core.times import format_time, span_text
from segment_service.errors import ClockError, ConfigError, SegmentServiceError, UnavailableError
from segment_service.records.leases import WorkerLease
from segment_service.settings.generators import SnowflakeSettings

from .lease import Pool


class RacedError(UnavailableError):
    """Another node wrote first. Trying again at once is right."""

    def __init__(self, reason: str = "other nodes keep changing the leases; try again") -> None:
        super().__init__(reason)


class ContestedError(UnavailableError):
    """A fixed worker id is held, and it is not known yet whether its holder lives."""


class NoWorkerError(UnavailableError):
    """Every worker id is held or fenced. The message names no machine, so anyone may see it."""


class Refusals:
    def __init__(self, config: SnowflakeSettings) -> None:
        self._config = config
        self._rival: WorkerLease | None = None  # the holder of our fixed id, as first seen

    def forget(self) -> None:
        self._rival = None

    def why_none(self, pool: Pool) -> SegmentServiceError:
        nodes, workers = pool.applicant.nodes, self._config.workers
        lease = pool.leases.get(nodes[0])
        is_held = lease and lease.is_live(pool.now_ms) and not pool.is_ours(nodes[0])
        if isinstance(self._config.worker, int) and lease and is_held:
            return self._contested(lease, pool.now_ms)
        for fence_ms in (pool.openings.first(nodes), pool.openings.ordinary_ms):
            if fence_ms > pool.now_ms:
                return NoWorkerError(
                    "the worker registry was rewound, restored or moved, and a forgotten lease may"
                    " still be in use; new worker ids are granted in"
                    f" {span_text(fence_ms - pool.now_ms)}"
                )
        if free := [node for node in nodes if not pool.is_taken(node)]:
            return ClockError(
                "no free worker id can be used before"
                f" {format_time(min(map(pool.floor, free)))}; check the registry's clock"
            )
        soonest_ms = min(
            pool.claims[node].end_ms if node in pool.claims else pool.leases[node].expires_ms
            for node in nodes
        )
        return NoWorkerError(
            f"no free worker id: all {len(workers)}, {workers[0]} to {workers[-1]}, are held, and"
            f" the first lease ends in {span_text(soonest_ms - pool.now_ms)} unless it is renewed;"
            " stop a node or widen worker_range (`segment-service workers` lists the holders)"
        )

    def _contested(self, lease: WorkerLease, now_ms: int) -> SegmentServiceError:
        rival = self._rival
        held = f"worker id {lease.worker} is held by {lease.holder} ({lease.generator})"
        if rival is not None and rival.owner == lease.owner and rival.serial < lease.serial:
            return ConfigError(f'{held}, which is alive: use another number or worker = "lease"')
        self._rival = lease
        left = span_text(lease.expires_ms - now_ms)
        return ContestedError(f"{held}; if that has died, the id is free in {left}")
