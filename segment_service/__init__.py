"""A distributed ID service that never issues an ID twice."""

from segment_service.client.clients import AsyncClient, Client
from segment_service.core.decode import decode
from segment_service.core.layout import Layout
from segment_service.errors import (
    AuthError,
    ClockError,
    ConfigError,
    ExhaustedError,
    SegmentServiceError,
    UnavailableError,
    UnknownTagError,
)

__version__ = "0.1.0"

__all__ = [
    "AsyncClient",
    "AuthError",
    "Client",
    "ClockError",
    "ConfigError",
    "ExhaustedError",
    "Layout",
    "SegmentServiceError",
    "UnavailableError",
    "UnknownTagError",
    "__version__",
    "decode",
]
