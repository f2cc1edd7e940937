image:
  # Build deploy/Dockerfile, and push it to your own registry.
  repository: prefixwatch
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret that you have made, and the names of its entries.
secret:
  name: prefixwatch
  # The key that digests are made with.
  key: PREFIXWATCH_KEY
  # The postgresql:// URL that the proxy writes to.
  store: PREFIXWATCH_STORE
  # The URLs for the migration (the database's owner) and for the app (a reader). By default, the same entry as `store`.
  ownerStore: ""
  readerStore: ""
  # Streamlit's secrets.toml, with the OIDC login under [auth].
  login: secrets.toml

# Name a PersistentVolumeClaim to keep a SQLite store on it, in place of PostgreSQL. All pods then run on one node.
sqlite:
  existingClaim: ""

proxy:
  enabled: true
  # By default 2, or 1 on SQLite.
  replicas: null
  port: 8787
  upstream: https://api.anthropic.com
  # How long open requests may go on when a pod is told to stop.
  drainSeconds: 600
  # More variables, such as HTTPS_PROXY, NO_PROXY, OTEL_* and other PREFIXWATCH_* settings.
  env: []
  # For a company's CA bundle, with SSL_CERT_FILE.
  volumes: []
  volumeMounts: []
  # No CPU limit: throttling would delay every request. The proxy uses about one core at most.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 512Mi}

app:
  enabled: true
  port: 8501
  # Where people reach the app. Alerts and the Grafana dashboard link to it.
  url: ""
  # Your statement that a proxy in front logs people in, and that nothing else can reach the Service.
  behindAuthenticatingProxy: false
  env: []
  resources:
    requests: {cpu: 100m, memory: 384Mi}
    limits: {memory: 1Gi}

migration:
  enabled: true
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects by.
serviceMonitor:
  enabled: false
  # At most 60s, or charts have gaps.
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # By default the app's own /runbook page.
  runbookUrl: ""
  # Where people reach Grafana. Without it, alerts have no dashboard_url.
  grafanaUrl: ""

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# For every pod. Use "::" in a cluster that has only IPv6.
listenAddress: 0.0.0.0
podAnnotations: {}
nodeSelector: {}
tolerations: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
