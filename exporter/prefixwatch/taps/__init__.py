"""The places where traffic is observed. Each yields an `Exchange` and does no analysis."""
