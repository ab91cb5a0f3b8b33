"""A distributed ID service that never issues an ID twice."""

# The light SDK ships this file too, as `segment_client`, so the imports are relative.
from .client.clients import AsyncClient, Client
from .client.codes import AsyncCodes, Codes
from .client.generators import AsyncIds, Ids
from .client.series import AsyncSeries, Series
from .client.series_calls import CounterSummary, LedgerEntry
from .client.source import ClosedError
from .core.decode import decode
from .core.layout import Decoded, Layout
from .core.shortcode import Codec
from .errors import (
    AuthError,
    BadInputError,
    ClockError,
    ConfigError,
    ConflictError,
    DisabledError,
    ExhaustedError,
    ForbiddenError,
    SegmentServiceError,
    StoreSetupError,
    UnavailableError,
    UnknownTagError,
    VoidError,
)

__version__ = "0.2.0"

__all__ = [
    "AsyncClient",
    "AsyncCodes",
    "AsyncIds",
    "AsyncSeries",
    "AuthError",
    "BadInputError",
    "Client",
    "ClockError",
    "ClosedError",
    "Codec",
    "Codes",
    "ConfigError",
    "ConflictError",
    "CounterSummary",
    "Decoded",
    "DisabledError",
    "ExhaustedError",
    "ForbiddenError",
    "Ids",
    "Layout",
    "LedgerEntry",
    "SegmentServiceError",
    "Series",
    "StoreSetupError",
    "UnavailableError",
    "UnknownTagError",
    "VoidError",
    "__version__",
    "decode",
]
