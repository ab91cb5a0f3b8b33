"""Snowflake generators, and the leases that give each a worker id of its own."""
