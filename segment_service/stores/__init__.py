"""The databases that hold the counters. A driver is imported only when a URL asks for it."""
