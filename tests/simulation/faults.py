"""One method for each kind of fault that a plan can name."""

from tests.simulation import access, books, commands, rewinds, witnessed
from tests.simulation.commands import Command
from tests.simulation.disk import AILMENTS
from tests.simulation.network import WEATHERS, Tripwire
from tests.simulation.node import CODE, Stray

_CLOCK_STEPS = (0.05, 0.3, 0.45, 1.0, 1.4, 3.0, 3600.0)
_STORE_CLOCK_ERROR = 0.1
_CHANGES = ("write", "put", "swap_claims", "append_claims", "swap", "draw", "edit")
_CALLS = (*_CHANGES, "reserve", "rows", "records", "claims")


class Faults:
    def __init__(self, world):
        self._world = world
        self._random = world.random
        world.endanger = self._endanger

    def inject(self, kind):
        if self._world.scheduler.now < self._world.calm_until:
            return
        self._world.show(f"fault: {kind}")
        self._world.tally[kind] += 1
        getattr(self, kind)()

    def network(self):
        node = self._random.choice(self._world.nodes)
        paths = [node.front, *node.paths.values()]
        for path in self._random.sample(paths, self._random.randint(1, len(paths))):
            self._spoil(path)

    def outage(self):
        self._spoil(self._random.choice(self._world.listed + self._world.witnesses).path)

    def restart(self):
        """A database restarts, and loses nothing."""
        world = self._world
        host = self._random.choice(world.listed + world.witnesses)
        world.show(f"{host.address} restarts")
        host.restart()
        if host in world.witnesses:
            world.exact = False
        else:
            world.restarts += 1

    def crash(self):
        world, node = self._world, self._random.choice(self._world.nodes)
        server = node.server

        def die():
            server.kill()
            if self._random.random() < 0.5:
                node.disk.wipe()
            world.show(f"{server.name} is killed, with {'its' if node.disk.files else 'no'} marks")
            world.later(self._random.choice((0, 0.2, 2)), node.start)

        self._soon(server, die, 6)

    def power(self):
        """The machine stops between a write and its sync."""
        world, node = self._world, self._random.choice(self._world.nodes)

        def cut():
            world.show(f"{node.name} loses power")
            node.server.kill()
            node.disk.lose_power()
            world.later(self._random.choice((0, 0.2)), node.start)

        node.disk.on_sync = cut

    def disk(self):
        node, ailment = self._random.choice(self._world.nodes), self._random.choice(AILMENTS)
        self._world.show(f"{node.name}'s disk: {ailment}")
        node.disk.sicken(ailment)
        node.disk_troubled = True
        self._world.later(self._span(), node.disk.sicken, None)

    def token(self):
        work = self._random.choice((access.create, access.revoke, access.revoke))
        self._command("token", work, self._random.choice(access.GUESTS))

    def rekey(self):
        world = self._world
        if world.has_pin() and not (world.stray and world.stray.server.alive):
            world.stray = Stray(world)
            for seconds in (0.3, 1, 2):
                world.stray.server.deliver(seconds, world.stray.server.request, "code", CODE, 1)
            world.later(2.5, world.stray.server.kill)

    def stop(self):
        server = self._random.choice(self._world.nodes).server
        if server.alive and server.serving:
            self._world.show(f"{server.name} is told to stop")
            server.stop(pause=self._random.choice((0, 0.5)))

    def freeze(self):
        servers = [node.server for node in self._world.nodes]
        process = self._random.choice(servers * 3 + self._world.clients)
        self._soon(process, lambda: self._suspend(process), 6 if process in servers else 0)

    def cancel(self):
        world = self._world
        for process in [node.server for node in world.nodes] + world.clients:
            for _ in range(3):
                process.deliver(self._random.random() / 2, process.cancel_something)

    def clock(self):
        node = self._random.choice(self._world.nodes)
        step = self._random.choice(_CLOCK_STEPS) * self._random.choice((-1, -1, 1))
        node.clock_error = self._random.choice((0, step, step))
        self._world.show(f"{node.name}'s clock is off by {node.clock_error} s")
        if abs(node.clock_error) > 2:
            self._world.later(self._span(), setattr, node, "clock_error", 0.0)

    def store_clock(self):
        host = self._random.choice(self._world.listed)
        host.clock_error = self._random.uniform(-_STORE_CLOCK_ERROR, _STORE_CLOCK_ERROR)

    def failover(self):
        rewinds.failover(self._world)

    def restore(self):
        rewinds.restore(self._world)

    def rewind(self):
        witnessed.rewind(self._world)

    def disaster(self):
        witnessed.disaster(self._world)

    def old_primary(self):
        witnessed.old_primary(self._world)

    def operate(self):
        """The operator answers a halt while the faults go on."""
        world = self._world
        if all(chore.done() for chore in world.chores):
            world.chores.append(world.outside.create_task(commands.answer_halt(world)))

    def void(self):
        world = self._world
        servers = [each for each in world.servers if each.alive and each.serving]
        if servers and world.books.owners:
            server, number = self._random.choice(servers), [*world.books.owners][-1]
            server.deliver(0, server.request, "void", number, 1)

    def skip(self):
        self._command(
            "advance", books.advance, self._random.choice("ab"), self._random.choice((3, 40))
        )

    def widen(self):
        self._command("set", books.widen)

    def split(self):
        witnessed.split(self._world)

    def forget(self):
        witnessed.forget(self._world)

    def wipe(self):
        witnessed.forget(self._world, wiped=True)

    def lag(self):
        """One witness falls behind, or is far from one node."""
        witness = self._random.choice(self._world.witness_hosts)
        if self._random.random() < 0.5:
            self._spoil(witness.path)
        else:
            self._random.choice(self._world.nodes).paths[witness].distance = 10

    def lose_witness(self):
        if all(each.path.weather is None for each in self._world.witnesses):
            weather = self._random.choice(("refused", "silent"))
            self._random.choice(self._world.witnesses).path.spoil(weather, float("inf"), 0)

    def swap(self):
        world = self._world
        if world.witnessed and not world.swapped:
            world.exact = False  # while the old set is fenced and the new one has no vote yet
            world.swapped = self._random.choice(world.witnesses)
            world.chores.append(world.outside.create_task(witnessed.swap(world)))

    def step(self):
        self._command("set", commands.update, self._tag(), step=self._random.choice((1, 5, 60)))

    def advance(self):
        tag = self._tag()
        to = self._world.highest[tag] + self._random.choice((-20, 0, 30, 5000))
        self._command("advance", commands.update, tag, to=max(to, 1))

    def disable(self):
        self._command("set", commands.update, self._tag(), disabled=self._random.random() < 0.5)

    def ceiling(self):
        tag = self._tag()
        ceiling = self._world.ceilings[tag] + self._random.randint(1, 300)
        self._command("set", commands.update, tag, ceiling=ceiling)

    def insert(self):
        world = self._world
        if not world.lost:
            for host in self._random.sample(
                world.listed, self._random.randint(1, len(world.listed))
            ):
                world.later(self._random.choice((0, 0.03, 0.5)), self._insert, host)

    def restripe(self, remove=None):
        tag = self._random.choice(self._world.known_tags())
        for _ in range(self._random.choice((1, 1, 2))):
            spare = self._random.choice((0, 0, 1, 2))
            delay = self._world.plan.latency * self._random.uniform(0, 15)
            self._world.later(delay, self._restripe, tag, spare, remove)

    def remove(self):
        self.restripe(remove=self._world.hosts[-1].address)

    def join(self):
        self._world.listed = list(self._world.hosts)
        self._command("join", commands.join)

    def move_home(self):
        world = self._world
        moves = 1 if "failover" in world.plan.faults else 3  # no rewind comes during a move
        if not world.lost and sum(c.name.startswith("move") for c in world.commands) < moves:
            self._command(
                "move-home", commands.move_home, self._random.choice(world.listed).address
            )

    def lose(self):
        world = self._world
        if not (world.lost or world.changes_masters()):
            world.lost = world.listed.pop(self._random.randrange(len(world.listed)))
            world.lost.path.spoil("refused", float("inf"), 0)
            world.lost.restarts += 1
            world.show(f"{world.lost.address} is lost for good")
            self._command("replace", commands.replace_lost)

    def _insert(self, host):
        if not self._world.lost:
            commands.insert_by_hand(self._world, host)

    def _restripe(self, tag, spare, remove):
        self._command("restripe", commands.stripe_anew, tag, spare, remove)

    def _command(self, name, work, *arguments, **options):
        command = Command(self._world, name, work, *arguments, **options)
        kinds = [kind for kind in ("failover", "rewind") if kind in self._world.plan.faults]
        if kinds and self._random.random() < 0.5:
            delay = self._random.uniform(0, 0.6)  # a rewind that may undo the command
            command.afterwards = lambda: self._world.later(delay, self.inject, kinds[0])
        self._endanger(command)

    def _endanger(self, command):
        if self._world.healthy or self._world.scheduler.now > self._world.faults_end:
            return
        most_calls = 10 * len(command.hosts + command.witnesses)
        match self._random.choice(("sound", "sound", "killed", "frozen", "frozen", "cut off")):
            case "killed":
                self._soon(command, command.kill, most_calls)
            case "frozen":
                self._soon(command, lambda: self._suspend(command), most_calls)
            case "cut off":
                self._soon(command, lambda: self._spoil(command.path), most_calls)

    def _soon(self, process, strike, most_calls):
        """Strike now, or while one of the next store calls is on its way."""
        if not process.alive:
            return
        if not most_calls or self._random.random() < 0.1:
            strike()
        elif self._random.random() < 0.5:
            process.tripwire = Tripwire(_CALLS, self._random.randint(1, most_calls), strike)
        else:
            process.tripwire = Tripwire(_CHANGES, self._random.randint(1, most_calls // 3), strike)

    def _suspend(self, process):
        seconds = self._span()
        self._world.show(f"{process.name} freezes for {seconds:.2f} s")
        process.freeze()
        if process in self._world.servers and seconds > self._world.settings.watch_interval:
            self._world.frozen.add(process)
        self._world.later(seconds, process.thaw, self._random.random() < 0.5)
        # What it has read is to be stale by the time it acts on it.
        if self._random.random() < 0.7:
            kind = self._random.choice(self._world.plan.faults[:3])
            self._world.later(self._random.uniform(0, seconds / 4), self.inject, kind)

    def _spoil(self, path):
        world, weather, seconds = self._world, self._random.choice(WEATHERS), self._span()
        world.show(f"a path is {weather} for {seconds:.2f} s")
        path.spoil(weather, world.scheduler.now + seconds, world.plan.store_timeout)

    def _span(self):
        return self._random.choice((0.2, 1, 3, 6)) * self._random.uniform(0.3, 1)

    def _tag(self):
        return self._random.choice(self._world.plan.tags)
