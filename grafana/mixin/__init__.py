"""Generates the Grafana dashboard and the Prometheus rules. Run `make grafana` after a change."""
