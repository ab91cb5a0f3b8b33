"""All that is particular to Redis."""
