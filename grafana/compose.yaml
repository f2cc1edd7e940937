# The demo with Prometheus and Grafana: `docker compose up`, then http://localhost:3000.
name: prefixwatch

services:
  demo:
    build:
      context: ..
      dockerfile: grafana/Dockerfile
    # The data is simulated, and the port is published on the host's loopback only, so there is no login.
    command: [demo, --host, 0.0.0.0, --port, "8501", --behind-authenticating-proxy]
    ports: ["127.0.0.1:8501:8501"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus, --enable-feature=exemplar-storage]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./rules:/etc/prometheus/rules:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      # The demo's story takes minutes, so it opens on a short range and window.
      GF_USERS_HOME_PAGE: /d/prefixwatch?from=now-5m&to=now&var-window=5m&refresh=5s
    volumes:
      - ./provisioning:/etc/grafana/provisioning:ro
      - ./dashboards:/var/lib/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
