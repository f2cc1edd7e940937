"""What the store's figures mean: findings, readiness, warnings and the report."""
