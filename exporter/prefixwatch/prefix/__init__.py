"""The API's prefix rules as pure code: fingerprints, the ledger, and the edits between two prefixes."""
