"""Starts the command of `prefixwatch run`."""
