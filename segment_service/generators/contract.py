"""What every kind of ID provides. `Service` and every front end are built on this alone."""

import asyncio
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random, SystemRandom
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from segment_service.cluster.cluster import Cluster
from segment_service.cluster.watch import Watch
from segment_service.core.kinds import Id, Kind
from segment_service.errors import BadInputError, SegmentServiceError
from segment_service.settings import Settings
from segment_service.stores.base import Finding, RecordStore
from segment_service.system.tasks import in_turns

G = TypeVar("G", bound="Generator")
Options = Mapping[str, str]  # what a request gives besides the name and the count
Attempt = Id | asyncio.Future[Any] | None  # a future gives a sequence of one ID
TryOne = Callable[[str], Attempt]  # its IDs need no escaping in JSON


@dataclass
class Context:
    """What a node lends to its generators. The clocks give seconds."""

    settings: Settings
    cluster: Cluster
    watch: Watch
    records: RecordStore
    embedded: bool = False
    has_default_store: bool = False
    wall: Callable[[], float] = time.time
    monotonic: Callable[[], float] = time.monotonic
    host: str = field(default_factory=socket.gethostname)
    random: Random = field(default_factory=SystemRandom)
    generators: dict[str, Any] = field(default_factory=dict)  # by kind, each after those it uses

    def get(self, made_by: type[G]) -> G:
        """The node's one generator of this class. One generator may build on another."""
        if made_by.kind.name not in self.generators:
            self.generators[made_by.kind.name] = made_by(self)
        generator: G = self.generators[made_by.kind.name]
        return generator


class Sample(NamedTuple):
    """One value of a metric. A name that ends in `_total` is a counter."""

    name: str
    help: str
    labels: dict[str, str]
    value: float
    combine: Literal["sum", "min", "max"] = "sum"  # over a server's workers


class Generator(ABC):
    """Issues one kind of ID, under any number of names. `Service` has checked count and token."""

    kind: ClassVar[Kind]

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    async def take(self, name: str, count: int, options: Options, /) -> Sequence[Id]:
        """Exactly `count` new IDs, or an error."""

    async def lease(self, name: str, most: int, /) -> range:
        """From 1 to `most` IDs in one range, if the kind has leases."""
        raise BadInputError(f"{self.kind.name} IDs do not come in ranges")

    def try_one(self, name: str, /) -> Attempt:
        """For fast paths: one ID or a future of one, with no wait. After None, use `take`."""
        return None

    def bind(self, name: str, options: Options, /, *, keyed: bool) -> TryOne | None:
        """`try_one` for these options, which are checked only now. None if they need `take`.

        The result takes the request's idempotency key if it is `keyed`, and otherwise "".
        """
        return None

    def take_in_thread(self, name: str, count: int, /) -> Sequence[Id] | None:
        """For embedded clients: IDs that any thread can make with no wait, or else None."""
        return None

    def scope(self, name: str, /) -> str | None:
        """What a token must cover to draw from `name`. With None, any valid token will do."""
        return None

    async def start(self) -> None:
        """Raise for a wrong setting, but not for a store that is merely down."""

    async def close(self) -> None:
        """This may be called twice, and without `start`."""

    async def check(self) -> list[Finding]:
        """What `doctor` reports. It changes nothing."""
        return []

    def samples(self) -> list[Sample]:
        return []

    def problem(self) -> str | None:
        """Why this kind cannot be issued now, for `/readyz`."""
        return None

    async def halts(self) -> list[str]:
        """What waits for `recover`, and why. It changes nothing."""
        return []

    async def recover(self, skip: int | None, accepted_loss: int, /) -> list[str]:
        """Resume what is halted, and say what was done. None means that the counters are exact."""
        return []


class StatelessGenerator(Generator):
    """A kind that needs no store. It defines `take_in_thread` alone, as a static method."""

    @staticmethod
    @abstractmethod
    def take_in_thread(name: str, count: int, /) -> Sequence[Id]: ...

    def try_one(self, name: str, /) -> Attempt:
        try:
            return self.take_in_thread(name, 1)[0]
        except SegmentServiceError:
            return None

    async def take(self, name: str, count: int, options: Options, /) -> Sequence[Id]:
        ids: list[Id] = []
        async for some in in_turns(range(count), 2000):  # a millisecond or two of work
            ids += self.take_in_thread(name, len(some))
        return ids
