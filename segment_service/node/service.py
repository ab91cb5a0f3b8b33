"""One node. Servers, embedded clients and the simulation all issue through `Service.issue`."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from random import Random, SystemRandom
from typing import Any
from urllib.parse import quote

from segment_service.admin.masters import migrate
from segment_service.admin.tags import Tags
from segment_service.cluster.cluster import Cluster
from segment_service.cluster.shared import SharedRecords
from segment_service.cluster.watch import Watch
from segment_service.core.kinds import Id, Key
from segment_service.core.segment import MAX_LEASE
from segment_service.errors import BadInputError, ExistsError, UnknownTagError
from segment_service.generators.code import Codes
from segment_service.generators.contract import Context, Generator, Options
from segment_service.generators.kinds import GENERATORS
from segment_service.generators.segment import Allocator
from segment_service.generators.sequence import Sequences
from segment_service.generators.series.generator import SeriesGenerator
from segment_service.generators.snowflake.generator import Snowflakes
from segment_service.records.access import Tokens
from segment_service.safety.marks import MarksFile
from segment_service.settings import Settings
from segment_service.stores.base import Store
from segment_service.stores.opening import open_store
from segment_service.system.datadir import DataDir

from .budget import ReplyBudget, Share
from .callers import Callers, Tally

DEMO_TAG = "demo"


def store_urls(settings: Settings) -> Sequence[str]:
    """The stores in the settings, or else the SQLite file in the data directory."""
    return settings.stores or [f"sqlite:///{quote(str(settings.data_dir / 'ids.db'))}"]


def build_cluster(
    settings: Settings,
    stores: Sequence[Store] | None = None,
    folder: DataDir | None = None,
    witnesses: Sequence[Store] | None = None,
    random: Random | None = None,
) -> Cluster:
    if stores is None:
        stores = [open_store(url, settings.segment.store_timeout) for url in store_urls(settings)]
    if witnesses is None:
        witnesses = [open_store(url, settings.segment.store_timeout) for url in settings.witnesses]
    marks = MarksFile(folder or DataDir(settings.data_dir))
    return Cluster(stores, marks, settings.segment, witnesses, random)


async def prepare_default_store(cluster: Cluster) -> None:
    await migrate(cluster)
    if not (await cluster.listed[0].store.rows(tags=[DEMO_TAG])).rows:
        with suppress(ExistsError):  # another process got there first
            await Tags(cluster).create(DEMO_TAG, description="For trying the service out")


class Service:
    """The simulation gives its own stores, folder, randomness, and `Context`'s host and clocks."""

    def __init__(
        self,
        settings: Settings,
        *,
        embedded: bool = False,
        stores: Sequence[Store] | None = None,
        witnesses: Sequence[Store] | None = None,
        folder: DataDir | None = None,
        random: Random | None = None,
        **machine: Any,
    ) -> None:
        folder, random = folder or DataDir(settings.data_dir), random or SystemRandom()
        self.settings = settings
        self.needs_token = settings.auth == "token" and not embedded
        self.cluster = cluster = build_cluster(settings, stores, folder, witnesses, random)
        self.watch = Watch(cluster, random)
        self.tags = Tags(cluster)
        self.budget = ReplyBudget()
        self.callers = Callers()
        self.records = SharedRecords(cluster)
        self.tokens = Tokens(self.records, settings.segment.watch_interval, folder)
        self._has_default_store = not settings.stores and stores is None
        parts = (settings, cluster, self.watch, self.records)
        context = Context(*parts, embedded, self._has_default_store, random=random, **machine)
        # These have routes or statistics beyond the contract's.
        self.allocator = context.get(Allocator)
        self.sequences = context.get(Sequences)
        self.codes = context.get(Codes)
        self.snowflakes = context.get(Snowflakes)
        self.series = context.get(SeriesGenerator)
        for made_by in GENERATORS:
            context.get(made_by)
        self.generators: dict[str, Generator] = context.generators
        self._embedded = embedded

    async def issue(
        self,
        key: Key,
        count: int | str = 1,
        *,
        token: str | None = None,
        options: Options | None = None,
        lease: bool = False,
    ) -> Sequence[Id]:
        """Exactly `count` new IDs; with `lease`, a range of at most that many.

        `count` may be text as the caller sent it.
        """
        tally = await self.authorize(key, token)
        generator = self._generator(key)
        ids: Sequence[Id]
        if lease:
            ids = await generator.lease(key.name, _checked_count(count, MAX_LEASE))
        else:
            number = _checked_count(count, generator.kind.most)
            ids = await generator.take(key.name, number, options or {})
        tally.ids += len(ids)
        return ids

    def _generator(self, key: Key) -> Generator:
        if (generator := self.generators.get(key.kind)) is None:
            kinds = ", ".join(sorted(self.generators))
            raise UnknownTagError(f"there is no kind of ID {key.kind[:64]!r}: use one of {kinds}")
        return generator

    async def authorize(self, key: Key, token: str | None) -> Tally:
        """Raise unless the caller may draw from `key`."""
        if not self.needs_token:
            return self.callers.anonymous
        generator = self.generators.get(key.kind)
        scope = generator.scope(key.name) if generator else None
        return self.callers.tally(await self.tokens.check(token, scope, writes=True))

    async def reserve_reply(self, key: Key, count: int, token: str | None) -> Share:
        """Room to write `count` IDs. The token comes first, so that strangers can hold none."""
        await self.authorize(key, token)
        return await self.budget.reserve_ids(self._generator(key).kind, count)

    def authorize_at_once(self, token: str | bytes, scope: str | None) -> Tally | None:
        """For fast paths, from memory. After None, `issue` says why not, or finds a new token."""
        if not self.needs_token:
            return self.callers.anonymous
        found = self.tokens.allows(token, scope)
        return self.callers.tally(found) if found else None

    def problems(self) -> dict[str, str]:
        """Why each kind of ID cannot be issued now. The reason for tags names no address."""
        if self.needs_token and self.tokens.read_at is None:
            return dict.fromkeys(self.generators, "the tokens have not been read")
        return {kind: why for kind, each in self.generators.items() if (why := each.problem())}

    @property
    def ready(self) -> bool:
        """Whether a caller can get IDs, which under `auth = "token"` takes the tokens too."""
        return self.allocator.ready and not (self.needs_token and self.tokens.read_at is None)

    async def start(self) -> None:
        """Raises for a wrong setting or schema, but not for a store that is merely down."""
        try:
            if self._has_default_store:
                await prepare_default_store(self.cluster)
            await self.watch.start()
            self.records.start(tokens=not self._embedded)
            if not self._embedded:
                await self.tokens.start(wait=self.needs_token)
            for generator in self.generators.values():
                await generator.start()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Close every part, last started first, even if one of them fails."""
        async with AsyncExitStack() as stack:
            parts: list[Any] = [self.cluster, self.watch, self.records]
            parts += [*self.generators.values(), self.tokens]
            for part in parts:
                stack.push_async_callback(part.close)


def _checked_count(count: int | str, most: int) -> int:
    text = str(count)
    if not (len(text) < 20 and text.isascii() and text.isdigit() and 1 <= int(text) <= most):
        raise BadInputError(f"count must be one whole number from 1 to {most}, not {text[:40]!r}")
    return int(text)
