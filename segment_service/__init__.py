"""A distributed ID service that never issues an ID twice."""

__version__ = "0.1.0"
