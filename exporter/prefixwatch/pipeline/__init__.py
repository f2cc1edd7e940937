"""Runs exchanges through the judge and on to the store and the exporters."""
