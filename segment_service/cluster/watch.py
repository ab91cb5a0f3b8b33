"""The watch: one task for each master and each witness, which follows its state and health."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from random import Random

from segment_service.errors import ConfigError, StoreSetupError, UnavailableError, UnknownTagError
from segment_service.safety.witness import Witness
from segment_service.system.tasks import Background, Rounds, on_each, wait_at_most

from .cluster import Cluster
from .master import Master
from .reconcile import Reconciler

log = logging.getLogger(__name__)

_START_SECONDS = 2.0  # how long a start waits for a store that does not answer
_LOOK_SECONDS = 0.5  # how often, and how long, an unknown tag may ask for an early round
_LEAVE_SECONDS = 2.0
_LEAST_PAUSE = 0.05


class Watch:
    def __init__(self, cluster: Cluster, random: Random) -> None:
        self._cluster = cluster
        self._random = random
        self._tasks = Background()
        self._rounds = {master: Rounds() for master in cluster.listed}
        self._witness_rounds = {each: Rounds() for each in cluster.witnesses.listed}
        self._refills: dict[Witness, asyncio.Task[None]] = {}
        self._reconciler = Reconciler(cluster)
        self._examined: set[Master | Witness] = set()
        self._verify_due = asyncio.Event()
        self._verified = asyncio.Event()
        self._look: asyncio.Task[None] | None = None
        self._looked_at = float("-inf")
        self._started = False
        self._complaints: dict[object, bool] = {}

    async def start(self) -> None:
        """Raises if a store is set up wrongly. One that is merely down does not stop the start."""
        cluster = self._cluster
        first_rounds = {master: rounds.next for master, rounds in self._rounds.items()}
        witnesses_seen = [rounds.next for rounds in self._witness_rounds.values()]
        if witnesses_seen:
            self._tasks.spawn(Rounds().run(self._reconcile, self._interval, _LEAST_PAUSE))
            self._tasks.spawn(self._sweep_series())
        for witness, rounds in self._witness_rounds.items():
            follow = partial(self._follow_witness, witness)
            self._tasks.spawn(rounds.run(follow, self._interval, _LEAST_PAUSE))
        for master, rounds in self._rounds.items():
            master.guard.process = f"{self._random.getrandbits(64):016x}"
            follow = partial(self._follow, master)
            self._tasks.spawn(rounds.run(follow, self._interval, _LEAST_PAUSE))
        self._tasks.spawn(Rounds().run(self._follow_series, self._interval, _LEAST_PAUSE))
        self._tasks.spawn(self._verify_stripes())
        self._tasks.spawn(cluster.marks.keep_saved())
        await wait_at_most(_START_SECONDS, *first_rounds.values(), *witnesses_seen)
        for master, done in first_rounds.items():
            if master.up:  # it answers, and has many rows
                await done.wait()
            if isinstance(master.error, StoreSetupError):
                raise master.error
        if cluster.roster.config_error and cluster.roster.listed_twice:
            raise cluster.roster.config_error
        self._need_prepared_witnesses()
        self._started = True
        for master in cluster.listed:
            self._report(master, master.error)
        await self._verified_soon(_START_SECONDS)

    async def wait_for_verdicts(self) -> None:
        """Give the masters that came back as long as the nodes take to decide on them."""
        now, settings = asyncio.get_running_loop().time, self._cluster.settings
        deadline = now() + settings.rewind_grace + 2 * settings.watch_interval
        while now() < deadline and any(each.up and not each.guard.term for each in self._rounds):
            await self._one_round()

    async def close(self) -> None:
        await self._tasks.close()
        await on_each(self._cluster.listed, self._leave)
        await self._cluster.marks.save()

    async def _leave(self, master: Master) -> None:
        with suppress(UnavailableError, TimeoutError):  # then the marks tell of the clean stop
            async with asyncio.timeout(_LEAVE_SECONDS):
                await master.guard.leave()

    def hurry(self) -> None:
        for rounds in (*self._rounds.values(), *self._witness_rounds.values()):
            rounds.wake.set()
        if self._cluster.has_unverified:  # now, since a round over a rewound table takes long
            self._verify_due.set()

    async def admit(self, tag: str) -> None:
        """Raise unless the tag exists and is enabled."""
        if isinstance(refusal := self._cluster.refusal(tag), UnknownTagError):
            await self._look_again()
            refusal = self._cluster.refusal(tag)
        if refusal:
            raise refusal

    async def _look_again(self) -> None:
        """Find a tag that was made a moment ago, at a cost that no flood of requests can raise."""
        now = asyncio.get_running_loop().time()
        if now > self._looked_at + _LOOK_SECONDS:
            self._looked_at = now
            self._look = self._tasks.spawn(self._one_round())
        if self._look and not self._look.done():
            await asyncio.wait([self._look])

    async def _one_round(self) -> None:
        rounds = [rounds.next for master, rounds in self._rounds.items() if master.up]
        self.hurry()
        await wait_at_most(_LOOK_SECONDS, *rounds)
        self._looked_at = asyncio.get_running_loop().time()

    async def _verified_soon(self, seconds: float) -> None:
        if self._cluster.has_unverified:
            self._verified.clear()
            self._verify_due.set()
            await wait_at_most(seconds, self._verified)

    def _interval(self) -> float:
        return self._cluster.settings.watch_interval * self._random.uniform(0.9, 1.0)

    async def _follow(self, master: Master) -> None:
        was_up = master.up and not master.guard.why_not()
        try:
            await self._cluster.handshake(master)
            if not was_up and not master.guard.why_not():
                self._tell_of_recovery()
            await master.catch_up(self._cluster.roster.membership)
            await master.table.scan()
            await self._repair(master)
        except UnavailableError as error:
            master.error = error
        except Exception as error:  # a record or row that no release wrote; keep watching
            master.error = UnavailableError(f"{master.address}: unreadable data: {error!r}")
        self._report(master, master.error)
        self._report("roster", self._cluster.roster.config_error)
        if self._cluster.has_unverified:
            self._verify_due.set()
        if master.up and master not in self._examined:
            self._examined.add(master)
            self._tasks.spawn(self._name_risks(master))

    async def _repair(self, master: Master) -> None:
        """The master serves what is repaired, even if this node cannot repair the rest."""
        try:
            await master.repair_all(self._cluster.settings.watch_interval / 2)
            self._report((master, "repair"), None)
        except UnavailableError as error:
            text = f"{master.address} came back, and is not yet repaired whole: {error}"
            self._report((master, "repair"), UnavailableError(text))

    async def _follow_series(self) -> None:
        if (home := self._cluster.roster.home) and home.up and not home.guard.why_not():
            await self._cluster.series.follow(home.series_names)

    def _tell_of_recovery(self) -> None:
        for listener in self._cluster.listeners:
            listener.stores_recovered()

    def _need_prepared_witnesses(self) -> None:
        cluster, witnesses = self._cluster, self._cluster.witnesses
        if witnesses.required and not witnesses.listed:
            raise ConfigError(
                "the stores require witnesses, and none is listed",
                hint="Set `witnesses`. `witness list` names them",
            )
        # Once there is a set, one witness that is wiped or misconfigured must not stop a start.
        if not witnesses.set.generation and any(master.up for master in cluster.listed):
            for witness in witnesses.listed:
                if not witness.error or isinstance(witness.error, StoreSetupError):
                    error = witness.error or witness.no_vote()
                    raise StoreSetupError(error.text, hint=error.hint)

    async def _follow_witness(self, witness: Witness) -> None:
        witnesses = self._cluster.witnesses
        had_majority = not witnesses.why_no_majority()
        await witnesses.handshake(witness)
        lacks_vote = witnesses.active and not witness.votes
        self._report(witness, witness.error or (witness.no_vote() if lacks_vote else None))
        if not had_majority and not witnesses.why_no_majority():
            self._tell_of_recovery()
        if not witness.error and witness not in self._examined:
            self._examined.add(witness)
            self._tasks.spawn(self._name_risks(witness))
        refill = self._refills.get(witness)
        if witness.votes and witness.came_back and (refill is None or refill.done()):
            self._refills[witness] = self._tasks.spawn(self._refill(witness))

    async def _refill(self, witness: Witness) -> None:
        try:
            await self._reconciler.refill(witness)
        except UnavailableError:
            pass  # the store's own round reports it
        except Exception as error:  # the witness's next round tries again
            self._report((witness, "fill"), UnavailableError(f"cannot fill a witness: {error!r}"))

    async def _reconcile(self) -> None:
        with suppress(UnavailableError):
            await self._reconciler.round()

    async def _sweep_series(self) -> None:
        async def sweep() -> None:
            with suppress(UnavailableError):
                await self._cluster.series.sweep()

        await Rounds().run(sweep, lambda: self._cluster.settings.store_timeout, _LEAST_PAUSE)

    async def _verify_stripes(self) -> None:
        """Apart from the rounds, so that a frozen master does not hold up another's watch."""
        while True:
            await self._verify_due.wait()
            self._verify_due.clear()
            try:
                await self._cluster.verify_stripes()
                self._report("check", None)
            except Exception as error:
                self._report("check", UnavailableError(f"cannot check the stripes: {error}"))
            self._verified.set()

    async def _name_risks(self, database: Master | Witness) -> None:
        with suppress(UnavailableError):
            for finding in await database.store.examine():
                if finding.level == "risk":
                    log.warning("%s: %s. %s", database.address, finding.text, finding.cure)

    def _report(self, subject: object, error: Exception | None) -> None:
        """Log a change of state. Stay silent during start-up: `start()` raises those errors."""
        if not self._started or bool(error) == self._complaints.get(subject, False):
            return
        self._complaints[subject] = bool(error)
        if error:
            log.warning("%s", str(error))
        elif isinstance(subject, Master | Witness):
            log.info("%s answers again", subject.address)
