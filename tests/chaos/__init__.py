"""The chaos run: real servers and stores under load and faults. See `python -m tests.chaos -h`."""
