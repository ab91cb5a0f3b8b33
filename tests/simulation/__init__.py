"""A deterministic simulation of the service. See README.md."""
