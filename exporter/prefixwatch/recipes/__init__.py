"""Frameworks and their fixes. Each is one file in `data`, and docs/fixes.md has the format."""
