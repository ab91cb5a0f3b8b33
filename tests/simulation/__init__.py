"""A deterministic simulation of the service. See docs/simulation.md."""
