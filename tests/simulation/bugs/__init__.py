"""Bugs to plant in the product, to show that the simulation's checks can fail."""

from . import records, segments, series, snowflakes, verdicts, witnesses
from .planting import BUGS

__all__ = ["BUGS", "records", "segments", "series", "snowflakes", "verdicts", "witnesses"]
