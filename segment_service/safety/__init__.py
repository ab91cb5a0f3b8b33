"""What keeps IDs unique when a store goes back in time. Read `rules.py` first."""
