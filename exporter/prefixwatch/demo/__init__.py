"""Simulated traffic for `prefixwatch demo`."""
