"""The `prefixwatch` command."""
