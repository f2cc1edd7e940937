"""The database that processes share: the ledger, requests, breaks and hourly rollups."""
