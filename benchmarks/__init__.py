"""Measures prefixwatch beside its peers. `make bench` runs it all; see docs/benchmarks.md."""
