apiVersion: 1

datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 5s
      exemplarTraceIdDestinations:
        # Opens the conversation in the app. For a tracing backend, replace `url` with its `datasourceUid`.
        - name: trace_id
          url: http://localhost:8501/conversation?id=$${__value.raw}
          urlDisplayLabel: Open in prefixwatch
