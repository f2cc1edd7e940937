apiVersion: 1

providers:
  - name: prefixwatch
    type: file
    options:
      path: /var/lib/grafana/dashboards
