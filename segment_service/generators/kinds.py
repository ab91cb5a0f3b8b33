"""Every kind of ID that a node issues."""

from .code import Codes
from .contract import Generator
from .segment import Allocator
from .sequence import Sequences
from .series.generator import SeriesGenerator
from .snowflake.generator import Snowflakes
from .typeid import TypeIds
from .ulid import Ulids
from .uuid import Uuids

GENERATORS: list[type[Generator]] = [
    Allocator,
    Sequences,
    Codes,
    Snowflakes,
    SeriesGenerator,
    TypeIds,
    Ulids,
    Uuids,
]
