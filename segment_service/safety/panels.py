"""The witnesses with which a series is compared: a majority of the voters, or a fixed few."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from segment_service.errors import UnavailableError
from segment_service.system.tasks import on_each

from .witness import Witness, WitnessSet
from .witnesses import Witnesses

T = TypeVar("T")


class Panel(ABC):
    set: WitnessSet  # whose members' votes count
    votes_are_final = False
    voter_in: WitnessSet | None = None  # set if a fill must count as a vote

    @abstractmethod
    async def ask(
        self, call: Callable[[Witness], Awaitable[T]], *, patient: bool = True
    ) -> dict[Witness, T]:
        """Unless `patient`, the first answers that make a majority will do."""

    @abstractmethod
    async def tell(
        self, some: Iterable[Witness], call: Callable[[Witness], Awaitable[None]]
    ) -> None:
        """For those that have just answered. Only a later answer shows what they did."""

    @abstractmethod
    def need_unchanged(self, witness: Witness) -> None:
        """Raise if its seal, as last read, shows that the set has changed."""


class Voters(Panel):
    """For a node. Those that are down are left out, so long as a majority answers."""

    def __init__(self, witnesses: Witnesses) -> None:
        self.set = self.voter_in = witnesses.set
        self._witnesses = witnesses

    async def ask(
        self, call: Callable[[Witness], Awaitable[T]], *, patient: bool = True
    ) -> dict[Witness, T]:
        async def answer(witness: Witness, _: WitnessSet) -> tuple[Witness, T]:
            return witness, await call(witness)

        if self._witnesses.set.generation != self.set.generation:
            raise _changed()
        return dict(await self._witnesses.ask(answer, patient=patient))

    async def tell(
        self, some: Iterable[Witness], call: Callable[[Witness], Awaitable[None]]
    ) -> None:
        await self._witnesses.tell(some, call)

    def need_unchanged(self, witness: Witness) -> None:
        witness.need_vote_in(self.set)


class Everyone(Panel):
    """For a fill. Each of these must answer, and those outside the set only follow."""

    def __init__(
        self, witnesses: Sequence[Witness], within: WitnessSet, *, votes_are_final: bool = False
    ) -> None:
        self.set, self.votes_are_final = within, votes_are_final
        self._generations = {each: _generations(each) for each in witnesses}

    async def ask(
        self, call: Callable[[Witness], Awaitable[T]], *, patient: bool = True
    ) -> dict[Witness, T]:
        return dict(zip(self._generations, await on_each(self._generations, call), strict=True))

    async def tell(
        self, some: Iterable[Witness], call: Callable[[Witness], Awaitable[None]]
    ) -> None:
        await on_each(some, call)

    def need_unchanged(self, witness: Witness) -> None:
        if _generations(witness) != self._generations[witness]:
            raise _changed()


def _generations(witness: Witness) -> object:
    seal = witness.seal
    return witness.uuid, seal and (seal.set.generation, seal.least_generation)


def _changed() -> UnavailableError:
    return UnavailableError("the set of witnesses has changed meanwhile", hint="Try again")
