"""Builds the parts from the settings. The server and the embedded client share it."""

from random import Random
from urllib.parse import quote

from segment_service.codes import Codes
from segment_service.errors import ExistsError
from segment_service.segments.allocator import Allocator
from segment_service.segments.marks import FILE_NAME, MarksFile
from segment_service.segments.masters import Masters
from segment_service.segments.membership import migrate
from segment_service.segments.sequences import Sequences
from segment_service.segments.tags import Tags
from segment_service.segments.watch import Watch
from segment_service.settings import Settings
from segment_service.snowflakes import Snowflakes
from segment_service.stores.opening import open_store
from segment_service.tokens import Tokens

DEMO_TAG = "demo"


def build_masters(settings: Settings) -> Masters:
    """The named stores, or else the SQLite file in the data directory."""
    urls = settings.stores or [f"sqlite:///{quote(str(settings.data_dir / 'ids.db'))}"]
    stores = [open_store(url, settings.segment.store_timeout) for url in urls]
    return Masters(stores, MarksFile(settings.data_dir / FILE_NAME), settings.segment)


async def prepare_default_store(masters: Masters) -> None:
    await migrate(masters)
    tags = Tags(masters)
    if not (await masters.listed[0].store.rows(tags=[DEMO_TAG])).rows:
        try:
            await tags.create(DEMO_TAG, description="For trying the service out")
        except ExistsError:  # another process got there first
            return


class Service:
    def __init__(self, settings: Settings, *, embedded: bool = False) -> None:
        random = Random()
        self.settings = settings
        self.masters = build_masters(settings)
        self.watch = Watch(self.masters, random)
        self.allocator = Allocator(self.masters, self.watch, random)
        self.sequences = Sequences(self.masters, self.watch, self.allocator)
        self.tags = Tags(self.masters)
        self.snowflakes = Snowflakes(settings, self.masters.home)
        self.codes = Codes(settings, self.masters.home, self.allocator)
        self.tokens = Tokens(self.masters.home, settings.segment.watch_interval, settings.data_dir)
        self._embedded = embedded

    @property
    def ready(self) -> bool:
        """Whether a caller can get IDs, which under `auth = "token"` takes the tokens too."""
        locked_out = self.settings.auth == "token" and self.tokens.read_at is None
        return self.allocator.ready and not locked_out

    async def start(self) -> None:
        """Raises for a wrong setting or schema, but not for a store that is merely down."""
        try:
            if not self.settings.stores:
                await prepare_default_store(self.masters)
            await self.watch.start()
            if not self._embedded:
                await self.tokens.start(wait=self.settings.auth == "token")
            await self.codes.start()
            await self.snowflakes.start(lazy=self._embedded)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await self.tokens.close()
        await self.snowflakes.close()
        await self.sequences.close()
        await self.allocator.close()
        await self.watch.close()
        await self.masters.close()
