"""Snowflake generators, and the leases that give each a worker id of its own."""

from segment_service.snowflakes.generator import Status
from segment_service.snowflakes.named import Snowflakes

__all__ = ["Snowflakes", "Status"]
