"""All the listed witnesses together. Nothing counts until a majority of their set agrees."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from random import Random
from typing import TypeVar

from segment_service.errors import StoreSetupError, UnavailableError
from segment_service.stores.base import Row, Store
from segment_service.stores.series import Entry
from segment_service.system.tasks import Background, on_each

from . import claims
from .claims import Slots, Span, merged
from .rules import Majority
from .witness import Claimed, Edit, Witness, WitnessSet

T = TypeVar("T")

_SECONDS_AFTER_A_REFUSAL = 0.1
_SECONDS_FOR_A_SPARE = 0.5
_MOST_LATE_CALLS = 8


class Witnesses:
    def __init__(self, stores: Sequence[Store], random: Random) -> None:
        self._tasks = Background()
        self.listed = [Witness(each, self._tasks) for each in stores]
        self.set = WitnessSet()  # the newest that any master or witness has shown
        self.last_look: Majority | None = None
        self._random = random
        self._late: Counter[Witness] = Counter()  # calls that a majority has overtaken

    @property
    def active(self) -> bool:
        """Whether this node must claim. If it lists too few witnesses, its claims fail."""
        return self.required or (bool(self.listed) and not self.removed)

    @property
    def removed(self) -> bool:
        return bool(self.set.generation) and not self.set.members

    @property
    def required(self) -> bool:
        return bool(self.set.required_ms)

    @property
    def whole(self) -> bool:
        """Whether, as last seen, the witnesses know of everything that was issued."""
        return self.required and len(self.whole_ones()) >= self.set.majority

    def must_claim(self, stored: bool) -> bool:
        """What a row, a series or the leases must say, if they say `stored` now."""
        return self.required or (stored and not self.removed)

    def learn(self, shown: WitnessSet) -> None:
        self.set = max(self.set, shown, key=lambda each: each.rank)
        for witness in self.listed:
            witness.votes = witness.has_vote_in(self.set)

    def why_no_majority(self) -> UnavailableError | None:
        if len(self.voters()) >= self.set.majority:
            return None
        for witness in self.listed:
            if error := witness.error or (None if witness.votes else witness.no_vote()):
                return UnavailableError(f"too few witnesses answer: {error.text}", hint=error.hint)
        return UnavailableError(
            f"the stores have {len(self.set.members)} witness(es), and this node lists too few",
            hint="Add them to its `witnesses` setting. `witness list` names them",
        )

    def voters(self) -> list[Witness]:
        """One for each UUID, so that a witness that is listed twice has one vote."""
        return list({w.uuid: w for w in self.listed if w.votes and not w.error}.values())

    def whole_ones(self) -> list[Witness]:
        return [each for each in self.voters() if not each.came_back]

    async def handshake(self, witness: Witness) -> None:
        """A witness that fails is left with its `error`."""
        try:
            await witness.handshake()
            witness.error = None
        except UnavailableError as error:
            witness.error = error
        self.learn(witness.seal.set if witness.seal else self.set)

    async def connect(self) -> None:
        await on_each(self.listed, self.handshake)

    async def look(self) -> Majority:
        """Ask them all anew. A whole majority does not wait for the rest."""
        answered: set[Witness] = set()
        looks = {self._tasks.spawn(self._look_at(each)): each for each in self.listed}
        while looks:
            done, _ = await asyncio.wait(looks, return_when=asyncio.FIRST_COMPLETED)
            answered.update(looks.pop(each) for each in done)
            if self.required and len(answered.intersection(self.whole_ones())) >= self.set.majority:
                self.last_look = Majority.WHOLE
                return self.last_look
        # One that answers with no vote waits for `migrate`, and `migrate` waits for the verdict.
        down = sum(bool(w.error) and not isinstance(w.error, StoreSetupError) for w in self.listed)
        unlisted = max(0, len(self.set.members) - len(self.listed))
        counted = self.whole_ones() if self.required else self.voters()
        could_decide = len(counted) < self.set.majority <= len(counted) + down + unlisted
        self.last_look = Majority.UNDECIDED if self.active and could_decide else Majority.LACKING
        return self.last_look

    async def _look_at(self, witness: Witness) -> None:
        await self.handshake(witness)
        if witness.came_back and witness.votes and not witness.error:
            try:
                await witness.vouch()
            except UnavailableError as error:
                witness.error = error

    async def names(self, prefix: str) -> list[str]:
        """Those that any of a majority holds. `prefix` ends with a slash."""
        found = await self.ask(lambda witness, _: witness.names(prefix))
        return sorted({name for names in found for name in names})

    async def read(self, names: Sequence[str]) -> dict[str, Slots]:
        """The highest of each slot among a majority. An unknown name gives an empty entry."""
        found = await self.ask(lambda witness, _: witness.read(names))
        return {name: merged(each[name] for each in found) for name in names}

    async def update(self, name: str, edit: Edit) -> bool:
        """Whether a majority took the change. `edit` runs once or more for each witness."""
        majority = self.set.majority
        votes = await self.ask(lambda witness, within: witness.update(name, edit, within), bool)
        return sum(votes) >= majority

    async def ends(self, rows: Sequence[Row], ordered: bool = False) -> list[int]:
        found = await self.read([claims.tag_name(row.biz_tag) for row in rows])
        return [claims.end_in(found[claims.tag_name(r.biz_tag)], r.stripe, ordered) for r in rows]

    async def claim(self, spans: Mapping[str, Span], also_read: Sequence[str] = ()) -> Claimed:
        """A range may be used unless its name is among the refused."""
        majority, own = self.set.majority, f"{self._random.getrandbits(64):x}"
        named = {name: span._replace(name=own) for name, span in spans.items()}
        answers = await self.ask(
            lambda witness, within: witness.claim(named, also_read, within),
            lambda answer: not answer.refused,
        )
        refused = {
            name for name in spans if sum(name not in each.refused for each in answers) < majority
        }
        ends = {
            name: merged(each.ends.get(name, {}) for each in answers)
            for name in (*refused, *also_read)
        }
        return Claimed(refused, ends)

    async def probe(self, name: str) -> None:
        """Raise unless a claim could be written, if one is needed. This one adds nothing."""
        if self.active:
            await self.claim({}, [name])

    async def claim_entries(self, series: str, entries: Sequence[Entry]) -> bool:
        """Whether a majority took them all as new. If not, `ledgers.decide` must say more."""
        majority = self.set.majority
        votes = await self.ask(
            lambda each, within: each.claim_entries(series, entries, within), bool
        )
        return sum(votes) >= majority

    async def tell(
        self, some: Iterable[Witness], call: Callable[[Witness], Awaitable[None]]
    ) -> None:
        """Wait for these calls, but not so long that one witness that hangs fails a request."""

        async def tell(witness: Witness) -> None:
            try:
                await call(witness)
            except UnavailableError as error:
                witness.error = error

        if calls := [self._tasks.spawn(tell(each)) for each in some]:
            has_spare = len(self.voters()) > self.set.majority
            await asyncio.wait(calls, timeout=_SECONDS_FOR_A_SPARE if has_spare else None)

    async def close(self) -> None:
        await self._tasks.close()
        await on_each(self.listed, lambda witness: witness.store.close())

    async def ask(
        self,
        call: Callable[[Witness, WitnessSet], Awaitable[T]],
        agrees: Callable[[T], bool] = lambda answer: True,
        *,
        patient: bool = False,
    ) -> list[T]:
        """The answers, once a majority agrees or one has refused. The slower calls run on.

        If `patient`, once every call has ended.
        """
        if error := self.why_no_majority():
            raise error
        within, voters = self.set, self.voters()
        # A slow witness would gather a queue with no end. It catches up by the sweep instead.
        prompt = [each for each in voters if self._late[each] < _MOST_LATE_CALLS]
        voters = voters if patient or len(prompt) < within.majority else prompt
        answers: list[T] = []
        errors: list[UnavailableError] = []

        async def ask(witness: Witness) -> None:
            try:
                answers.append(await call(witness, within))
            except UnavailableError as error:
                errors.append(error)
                witness.error = error
                self.learn(witness.seal.set if witness.seal else within)

        if len(voters) == 1:
            await ask(voters[0])
        calls = {self._tasks.spawn(ask(each)): each for each in voters if len(voters) > 1}
        pending = set(calls)
        if patient and pending:
            _, pending = await asyncio.wait(pending)
        while pending and sum(map(agrees, answers)) < within.majority:
            # After a refusal, trying again is quicker than waiting for a witness that hangs.
            seconds = None if all(map(agrees, answers)) else _SECONDS_AFTER_A_REFUSAL
            done, pending = await asyncio.wait(
                pending, timeout=seconds, return_when=asyncio.FIRST_COMPLETED
            )
            if not done:
                break
        for late in pending:
            self._late[calls[late]] += 1
            late.add_done_callback(lambda ended: self._late.subtract([calls[ended]]))
        if len(answers) < within.majority and all(map(agrees, answers)):
            cause = errors[0] if errors else UnavailableError("the service is stopping")
            raise UnavailableError(f"too few witnesses answer: {cause.text}", hint=cause.hint)
        return answers[:]
