"""Starts the command of `prefixwatch run`, and learns whether it was observed."""
