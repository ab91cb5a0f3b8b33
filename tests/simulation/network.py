"""What lies between processes and stores: latency, refusals, losses and late arrivals."""

import re

from segment_service.errors import SegmentServiceError, StoreSetupError, UnavailableError
from segment_service.records.leases import FENCE_KEY
from segment_service.safety.witness import SEAL_KEY
from segment_service.stores.base import STORE_KEY, Row, Rows
from segment_service.stores.series import Drawn, View
from tests.simulation import audit
from tests.simulation.memory_store import Database, MemoryStore

EPOCH = 1_800_000_000  # the wall clock at the start of a run
WEATHERS = ("refused", "silent", "flaky", "slow", "deaf")


class Host(Database):
    """A database server with a clock of its own."""

    def __init__(self, world, name, copy_number=0):
        self.clock_error = 0.0
        super().__init__(name, lambda: EPOCH + world.scheduler.now + self.clock_error)
        self.path = Path()  # trouble here is trouble for every caller
        self.restarts = 0
        self.forgotten = []  # (tag, slot, start) of the claims that it lost in its last comeback
        self.wiped = False  # and not yet filled by a command
        self.twin, self.twin_users = None, []  # a second primary, and the nodes that reach it
        self.timeline += 1000 * copy_number
        self._writes += 1_000_000 * copy_number
        self.put(STORE_KEY, {"uuid": name}, None)  # one that reads well in a replay
        self.history.clear()

    @property
    def uuid(self):
        return (self.value(STORE_KEY) or {}).get("uuid")

    def restart(self):
        super().restart()
        self.restarts += 1


class Path:
    """The state of one connection."""

    def __init__(self):
        self.distance = 1  # as a multiple of the run's latency
        self.weather = None
        self.until = 0.0
        self.troubled_until = 0.0  # by then, every call that met bad weather has ended

    def spoil(self, weather, until, timeout):
        self.weather, self.until = weather, until
        self.troubled_until = max(self.troubled_until, until + 2 * timeout)

    def fate(self, world, timeout):
        """Seconds there, seconds back and seconds until an error. None means never."""
        random, latency = world.random, world.plan.latency * self.distance
        there, back = latency * (0.1 + random.random()), latency * (0.1 + random.random())
        if world.scheduler.now >= self.until:
            return there, back, None
        weather = self.weather
        if weather == "flaky":
            weather = random.choice((None, None, None, "refused", "slow", "deaf", "reset"))
        match weather:
            case None:
                return there, back, None
            case "refused":
                return None, None, there
            case "silent":
                return None, None, timeout
            case "deaf":  # it lands, and the acknowledgement is lost
                return there, None, timeout
            case "reset":
                return there, None, there + back
        delay = timeout * 1.5 * random.random() ** 2  # it may land after its caller has given up
        there, back = (there + delay, back) if random.random() < 0.5 else (there, back + delay)
        return (there, back, None) if there + back < timeout else (there, None, timeout)


class Tripwire:
    """Goes off while a process's `calls`th next call of these statements is on its way."""

    def __init__(self, statements, calls, strike):
        self.strike = strike
        self._statements = statements
        self._calls = calls

    def trips(self, statement):
        self._calls -= statement in self._statements
        return not self._calls


def settle(future, result=None, error=None):
    if future.done():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)


class Connection(MemoryStore):
    def __init__(self, world, process, host, path):
        super().__init__(host)
        self._world = world
        self._process = process
        self._path = path
        self.seen = {}  # tag -> the highest sound counter that reached the process: its due mark
        self.totals = {}  # the same for series
        self.seen_at = 0.0
        self.claimed = {}  # tag -> the highest end that this witness took from the process

    async def is_durable(self):
        return self._world.plan.durable

    def _call(self, statement, *arguments):
        world, process, host = self._world, self._process, self.database
        reply, name = process.create_future(), statement.__name__
        if world.setting_up:  # no fault strikes yet, so latency would only cost time
            self._execute(name, arguments, reply, 0, host.restarts)
            return reply
        path = host.path if world.scheduler.now < host.path.until else self._path
        there, back, broken = path.fate(world, world.plan.store_timeout)
        if there is not None:
            world.outside.deliver(there, self._execute, name, arguments, reply, back, host.restarts)
        if broken is not None:
            process.deliver(broken, settle, reply, None, self._no_answer())
        if (wire := process.tripwire) and wire.trips(name):
            process.tripwire = None
            world.later(0, wire.strike)
        return reply

    def _execute(self, name, arguments, reply, back, restarts):
        result = error = None
        host = self.database
        try:
            if restarts != host.restarts:
                raise self._no_answer()
            if host.twin and self._process.node in host.twin_users:
                host = host.twin
            if not (host.migrated or name in ("migrate", "check_schema")):
                raise StoreSetupError(f"{host.address} has no tables")
            changes = len(host.history)
            result = getattr(host, name)(*arguments)
            if len(host.history) != changes:
                self._changed(host, name, arguments, result)
        except SegmentServiceError as refusal:
            error = refusal
        if back:
            self._process.deliver(back, self._receive, reply, arguments, result, error)
        elif back is not None:
            settle(reply, result, error)

    def _changed(self, host, name, arguments, result):
        world, process = self._world, self._process
        if world.tracing:
            copy = "" if host is self.database else " (the copy)"
            world.show(f"{process.name} -> {host.address}{copy}: {_last_change(host)}")
        if name == "reserve":
            tag = arguments[0].biz_tag
            world.highest[tag] = max(result, world.highest[tag])
        elif name == "write":
            audit.check_write(world, process, host, host.history[-1].table)
        elif name == "draw":
            drawn, series = world.books.drawn, arguments[0].series
            drawn[series] = max(result.total, drawn[series])
        elif name == "edit":
            audit.check_series(world, process, host, arguments[0].series)
            world.books.note_blanks(arguments[1].entries)
        elif name == "put" and arguments[0] == FENCE_KEY:
            audit.check_fence(world, process, host)
        elif name == "append_claims" and not host.wiped:
            for claim, line in arguments[0].items():
                if line and claim.startswith("tag/"):  # a probe adds no line
                    self.claimed[claim[4:]] = max(
                        self.claimed.get(claim[4:], 0), int(line.split()[2])
                    )
        elif name == "put" and arguments[0] == SEAL_KEY:
            audit.check_seal(world, process, host)
            if not process.node:
                host.wiped = host.wiped and not arguments[1]["set"]["members"]

    def _receive(self, reply, arguments, result, error):
        if reply.done():
            return
        if error:
            reply.set_exception(error)
            return
        if (kind := type(result)) is int and type(arguments[0]) is Row:
            self._see(arguments[0].biz_tag, result)
        elif kind is Rows:
            for row in result.rows:
                if row.fence_ms <= result.now_ms:
                    self._see(row.biz_tag, row.max_id)
        elif kind is View or kind is Drawn:
            name = arguments[0] if kind is View else arguments[0].series
            self.totals[name] = max(result.total, self.totals.get(name, 0))
        reply.set_result(result)

    def _see(self, tag, counter):
        if counter > self.seen.get(tag, 0):
            self.seen[tag], self.seen_at = counter, self._world.scheduler.now

    def _no_answer(self):
        return UnavailableError(f"{self.address}: no answer")


def _last_change(host):
    table, stored, claimed, _, series = host.history[-1]
    parts = [f"{key} {host.value(key)}" for key, _ in sorted(host.stored.items() - stored.items())]
    parts += [f"{name} {text!r}" for name, text in sorted(host.claimed.items() - claimed.items())]
    for tag, row in host.table.items():
        old = table[tag]._asdict() if tag in table else {}
        if edits := [f"{k}={v}" for k, v in row._asdict().items() if old.get(k) != v]:
            parts.append(" ".join([tag, *edits]))
    for name, each in host.series.items():
        if each is not (old := series.get(name)):
            new = [e for id, e in each.entries.items() if not old or old.entries.get(id) != e]
            entries = [
                f"{e.scope}/{e.n}={e.key}@{e.time_ms % 100_000}{'!' * bool(e.void)}" for e in new
            ]
            head = (
                each.head
                if not old or not old.head or each.head[1:] != old.head[1:]
                else each.head[0]
            )
            parts.append(f"{name} {entries} {re.sub('.definition.*?(?=.term)', '', str(head))}")
    return "; ".join(parts)
