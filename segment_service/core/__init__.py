"""The rules that keep IDs unique, with no I/O and no clock."""
