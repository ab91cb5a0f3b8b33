"""Segment IDs: the masters that count them, the buffers that issue them, and their upkeep."""
