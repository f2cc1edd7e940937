"""Reads saved traffic as exchanges."""
