"""Generators of simulated data, which the tests and the benchmarks share."""
