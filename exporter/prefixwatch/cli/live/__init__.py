"""`probe` and `check --verify`: all that ever sends a request of our own to the API."""
