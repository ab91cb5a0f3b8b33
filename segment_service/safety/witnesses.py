"""All the listed witnesses together. Nothing counts until a majority of their set agrees."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from segment_service.core.segment import Stripe
from segment_service.errors import StoreSetupError, UnavailableError
from segment_service.stores.base import Row, Store
from segment_service.system.tasks import Background, on_each

from . import claims
from .rules import Majority
from .witness import Edit, Entry, Witness, WitnessSet, merged

T = TypeVar("T")


class Witnesses:
    def __init__(self, stores: Sequence[Store]) -> None:
        self.listed = [Witness(each) for each in stores]
        self.set = WitnessSet()  # the newest that any master or witness has shown
        self.last_look: Majority | None = None
        self._tasks = Background()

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
        """Of the entries that any of a majority holds."""
        found = await self._ask(lambda witness, _: witness.store.claim_names())
        return sorted({name for names in found for name in names if name.startswith(prefix)})

    async def read(self, names: Sequence[str]) -> dict[str, Entry]:
        """The highest of each slot among a majority. An unknown name gives an empty entry."""
        found = await self._ask(lambda witness, _: witness.read(names))
        return {name: merged(each[name] for each in found) for name in names}

    async def update(self, name: str, edit: Edit) -> bool:
        """Whether a majority took the change. `edit` runs once or more for each witness."""
        majority = self.set.majority
        votes = await self._ask(lambda witness, within: witness.update(name, edit, within), bool)
        return sum(votes) >= majority

    async def ends(self, rows: Sequence[Row]) -> list[int]:
        entries = await self.read([claims.entry_name(row.biz_tag) for row in rows])
        return [claims.end_in(entries[claims.entry_name(row.biz_tag)], row.stripe) for row in rows]

    async def claim(self, tag: str, stripe: Stripe, span: range, ordered: bool) -> int | None:
        """None if the span may be used. Otherwise the highest end that stood in the way."""
        majority = self.set.majority
        ends = await self._ask(
            lambda witness, within: claims.claim(witness, within, tag, stripe, span, ordered),
            lambda end: end is None,
        )
        return None if ends.count(None) >= majority else max(end or 0 for end in ends)

    async def close(self) -> None:
        await self._tasks.close()
        await on_each(self.listed, lambda witness: witness.store.close())

    async def _ask(
        self,
        call: Callable[[Witness, WitnessSet], Awaitable[T]],
        agrees: Callable[[T], bool] = lambda answer: True,
    ) -> list[T]:
        """The answers, once a majority agrees or one has refused. The slower calls run on."""
        if error := self.why_no_majority():
            raise error
        within, voters = self.set, self.voters()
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
        pending = {self._tasks.spawn(ask(each)) for each in voters} if len(voters) > 1 else set()
        while pending and sum(map(agrees, answers)) < within.majority:
            # After a refusal, trying again is quicker than waiting for a witness that hangs.
            seconds = None if all(map(agrees, answers)) else 2 * claims.TURN_SECONDS
            done, pending = await asyncio.wait(
                pending, timeout=seconds, return_when=asyncio.FIRST_COMPLETED
            )
            if not done:
                break
        if len(answers) < within.majority and all(map(agrees, answers)):
            cause = errors[0] if errors else UnavailableError("the service is stopping")
            raise UnavailableError(f"too few witnesses answer: {cause.text}", hint=cause.hint)
        return answers
