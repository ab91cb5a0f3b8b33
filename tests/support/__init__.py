"""Real servers, faults and load, for the tests, the chaos run and the benchmarks."""
