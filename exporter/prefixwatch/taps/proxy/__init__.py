"""A transparent reverse proxy, for traffic from any language."""
