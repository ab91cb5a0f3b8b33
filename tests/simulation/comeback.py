"""The theme "comeback": one master with no witness goes down and returns, by a random script.

No other fault strikes, so the result can be told in advance. Hours pass as a few seconds more
than the window, mostly while nothing runs.
"""

import asyncio
from dataclasses import replace

from segment_service.stores.base import State
from tests.simulation import books, commands, table
from tests.simulation.excuses import ANY_ID, SERIES
from tests.simulation.files import saved_total
from tests.simulation.table import GAP, GO_ON, HALT, SKIP, Facts

_FATES = ("stays", "stays", "is killed", "stops", "outlives it")
_FATES += ("is killed and is wiped", "stops and is wiped")
_LONGEST_SILENCE = 2.4  # between a heartbeat and the next one that a node has saved


def _names(nodes):
    return frozenset(node.name for node in nodes)


class Comeback:
    def __init__(self, world):
        self.world, self.random, self.host = world, world.random, world.hosts[0]
        self.long = world.settings.rewind_window + 4
        self.backup, self.backup_at, self.running = None, 0.0, []

    async def play(self):
        world, random = self.world, self.random
        if kind := random.choice(("", "", "", "live", "live", "live", "cold")):
            await self._back_up(kind)
        alike = random.choice(_FATES)
        fates = {n: alike if random.random() < 0.6 else random.choice(_FATES) for n in world.nodes}
        await self._lose_and_return(kind, fates)
        if kind and random.random() < 0.25:
            # The same backup once more, as when Redis crashes twice between two saves.
            await asyncio.sleep(world.settings.rewind_grace + 0.5)
            await self._lose_and_return(kind, dict.fromkeys(world.nodes, "is killed and is wiped"))

    async def _lose_and_return(self, kind, fates):
        world, random = self.world, self.random
        await self._end_nodes(fates)
        if not kind:
            self._take_backup([node for node, fate in fates.items() if "stops" not in fate])
        contact_at = world.scheduler.now
        await self._go_down(self.long if random.random() < 0.3 else 0.2, fates)
        kept = [node for node, fate in fates.items() if "wiped" not in fate]
        dead = [node for node, fate in fates.items() if fate != "stays"]
        late = []
        if len(world.nodes) > 1 and set(dead) & set(kept) and random.random() < 0.4:
            late = [next(node for node in dead if node in kept)]
        timely = [node for node in kept if node not in late]
        allowed = self._come_back(not kind, contact_at, timely, fates)
        for node in dead:
            if node not in late:
                world.later(random.uniform(0, 0.5), node.start)
        verdict = await self._judge(allowed, not kind, timely)
        recent = world.scheduler.now - contact_at < self.long
        if verdict == HALT:
            await self._resume(not kind, late if recent else [])
        for node in late:
            await self._arrive_late(node, verdict)

    async def _back_up(self, kind):
        nodes = self.world.nodes
        await asyncio.sleep(self.random.uniform(0, 0.5))
        old = self.random.random() < 0.5
        if kind == "cold":
            await self._end_nodes(dict.fromkeys(nodes, "stops"))
        self._take_backup(nodes if kind == "live" else [])
        if old and kind == "live":
            await self._end_nodes(dict.fromkeys(nodes, "stops"))
        await asyncio.sleep(self.long * old)
        for node in nodes:
            node.start()
        await asyncio.sleep(self.random.uniform(0.4 if old or kind == "cold" else 0, 1))

    def _take_backup(self, running):
        self.backup, self.running = self.host.snapshot(), running
        self.backup_at = self.world.scheduler.now
        self.world.show(f"a backup is taken while {len(running)} node(s) run")

    async def _end_nodes(self, fates):
        for node, fate in fates.items():
            self.world.show(f"{node.name} {fate}")
            while not node.server.serving:
                await asyncio.sleep(0.05)
        ending = [node for node, fate in fates.items() if fate not in ("stays", "outlives it")]
        for node in ending:
            node.server.stop(pause=None) if "stops" in fates[node] else node.server.kill()
        await self._have_ended(ending)
        for node in ending:
            if "wiped" in fates[node]:
                node.disk.wipe()

    async def _have_ended(self, nodes):
        while any(node.server.alive for node in nodes):
            await asyncio.sleep(0.05)

    async def _go_down(self, seconds, fates):
        world = self.world
        world.healthy, world.idle = False, seconds > 1
        self.host.restarts += 1
        self.host.path.spoil("refused", float("inf"), 0)
        outliving = [node for node, fate in fates.items() if fate == "outlives it"]
        for node in outliving:
            node.server.stop(pause=None)
        await asyncio.sleep(seconds)
        await self._have_ended(outliving)
        self.host.path.until = self.host.path.troubled_until = world.scheduler.now
        world.idle = False

    def _come_back(self, whole, contact_at, timely, fates):
        """Returns the verdicts that the table allows."""
        world, host, now = self.world, self.host, self.world.scheduler.now
        how = self.random.choice(("restarted", "restarted", "replaced", "replaced", "upkeep"))
        world.rewinds += 1
        self.starts = {node: node.starts for node in world.nodes}
        if not whole:
            host.rewind(self.backup, new_identity=False)
        host.timeline += how == "replaced"
        host.tables += how == "upkeep"
        if how != "upkeep":
            host.restart()
        below_mark = any(
            node.mark(host, tag) > row.max_id for node in timely for tag, row in host.table.items()
        )
        lost_a_heartbeat = not whole and contact_at - self.backup_at > _LONGEST_SILENCE
        facts = Facts(
            how=how,
            durable=world.plan.durable,
            listed=_names(self.running),
            heard=_names(timely),
            stayed=_names(node for node in timely if fates[node] == "stays"),
            outlived=_names(node for node in timely if fates[node] == "outlives it"),
            remembered=bool(timely) and now - contact_at < self.long,
            missed=bool(timely) and (below_mark or lost_a_heartbeat),
        )
        world.show(facts)
        # These turn on the order of writes that came at the same moment.
        possible = [facts]
        if timely and not whole:
            possible.append(replace(facts, missed=True))
        if any(fates[node] in ("stops", "outlives it") for node in timely) and not lost_a_heartbeat:
            possible += [replace(each, remembered=True) for each in possible]
        return set(map(table.verdict, possible))

    async def _judge(self, allowed, whole, timely):
        world = self.world
        self.counters, self.reservations = dict(self.host.table), self.host.reservations
        self._excuse(allowed, whole, timely)
        before = world.tally.copy()
        for _ in range(20):  # a round of the watch, the grace, and more rounds
            await asyncio.sleep(0.25)
            if found := [each for each in (HALT, SKIP, GAP) if world.tally[each] > before[each]]:
                break
            if allowed == {GO_ON} and self._has_reserved():
                break
        verdict = found[0] if found else GO_ON
        world.tally[f"comeback: {verdict}"] += 1
        if verdict not in allowed:
            world.scheduler.fail("verdict", f"{verdict} and not {sorted(allowed)}")
        world.rewinds -= verdict == GO_ON and whole  # so that a later alarm is a failure
        return verdict

    def _has_reserved(self):
        return self.host.reservations > self.reservations

    def _excuse(self, allowed, whole, nodes):
        """Only a restore that every node at hand takes for sound, or a burst beyond the gap."""
        world, host = self.world, self.host
        uncovered = world.ledger.excuses.uncovered
        for tag, row in self.counters.items():
            safe = max([row.max_id, *(node.mark(host, tag) for node in nodes)])
            if GO_ON not in allowed:
                safe += table.least_gap(world.settings, row)
            uncovered[tag] = [] if allowed == {HALT} else [(safe, host.reserved.get(tag, 0))]
        if whole or allowed == {HALT}:
            return
        marks = (saved_total(node.disk, books.PLAIN) for node in nodes)
        safe = max([books.total_in(host.series, books.PLAIN), *marks]) + world.plan.margin
        if allowed & {GO_ON, GAP} or world.books.drawn[books.PLAIN] > safe:
            uncovered[SERIES] = [ANY_ID]
        if GO_ON in allowed:
            uncovered[None] = [ANY_ID]

    async def _resume(self, whole, rememberers):
        """No restart ends a halt. Only `recover` does, or a node that remembers."""
        world, host = self.world, self.host
        if self.random.random() < 0.7:
            for server in world.servers:
                if server.running:
                    server.stop(pause=0.1)
            host.restart()
            await asyncio.sleep(world.settings.rewind_grace + 1.3)
        halted = all(row.state == State.HALTED for row in host.table.values())
        if not halted or self._has_reserved():
            world.scheduler.fail("verdict", "the halt ended by itself")
        if rememberers:
            self._excuse({SKIP}, whole, rememberers)
            return
        lost = [host.reserved.get(tag, 0) - row.max_id for tag, row in host.table.items()]
        skip = None if whole else max(1, *lost, *world.books.drawn.values())
        await commands.insist(world, commands.recover, skip)

    async def _arrive_late(self, node, verdict):
        """Once it has shown the rewind, the others drop what they reserved since."""
        world = self.world
        host, skips = self.host, world.tally[SKIP]
        marks = {tag: node.mark(host, tag) for tag in host.table}
        all_new = all(each.starts > self.starts[each] for each in world.nodes if each is not node)
        node.start()
        await asyncio.sleep(2)
        if any(row.max_id < marks[tag] for tag, row in host.table.items()):
            world.scheduler.fail("verdict", f"a counter stays below a mark of {node.name}")
        if verdict == GO_ON and world.tally[SKIP] > skips and all_new:
            for tag in (tag for tag, row in host.table.items() if row.fence_ms):
                world.ledger.excuses.uncovered[tag] = [(marks[tag], host.reserved.get(tag, 0))]
