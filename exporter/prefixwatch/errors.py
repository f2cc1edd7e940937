"""Errors whose message is written for the user."""


class PrefixwatchError(Exception):
    """The message names the cause and the remedy."""


class SettingsError(PrefixwatchError):
    """A setting has a value that can't be used."""


class CaptureError(PrefixwatchError):
    """A file isn't a capture that we can read."""


class StoreError(PrefixwatchError):
    """The store can't be used now. It has not been changed."""
