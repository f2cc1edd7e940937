"""Parses, judges and links requests: exchanges in, results out, with no I/O."""
