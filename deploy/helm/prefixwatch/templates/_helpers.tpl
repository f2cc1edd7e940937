{{/* Short enough to leave room for a component's name. */}}
{{- define "prefixwatch.name" -}}
{{- contains "prefixwatch" .Release.Name | ternary .Release.Name (printf "%s-prefixwatch" .Release.Name) | trunc 53 | trimSuffix "-" }}
{{- end }}

{{- define "prefixwatch.selector" -}}
app.kubernetes.io/name: prefixwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "prefixwatch.labels" -}}
{{ include "prefixwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "prefixwatch.proxyReplicas" -}}
{{- $replicas := kindIs "invalid" .Values.proxy.replicas | ternary (empty .Values.sqlite.existingClaim | ternary 2 1) .Values.proxy.replicas }}
{{- if and .Values.sqlite.existingClaim (gt (int $replicas) 1) }}
{{- fail "SQLite can't be shared between nodes, so it takes one replica. Set proxy.replicas=1, or use PostgreSQL." }}
{{- end }}
{{- $replicas }}
{{- end }}

{{/* What the spec of every pod has. */}}
{{- define "prefixwatch.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- if .Values.sqlite.existingClaim }}
# SQLite's WAL works only within one machine.
affinity:
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {{- include "prefixwatch.selector" . | nindent 12 }}
{{- end }}
{{- end }}

{{/* What every container has. */}}
{{- define "prefixwatch.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "prefixwatch.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- with .Values.sqlite.existingClaim }}
- {name: data, persistentVolumeClaim: {claimName: {{ quote . }}}}
{{- end }}
{{- end }}

{{- define "prefixwatch.volumeMounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if .Values.sqlite.existingClaim }}
- {name: data, mountPath: /data}
{{- end }}
{{- end }}

{{/* Takes the chart's context, and the Secret's entry with the store's URL. */}}
{{- define "prefixwatch.env" -}}
{{- $values := (first .).Values -}}
- {name: HOME, value: /tmp}
- name: PREFIXWATCH_STORE
{{- if $values.sqlite.existingClaim }}
  value: /data/store.db
{{- else }}
{{- $entry := last . | default $values.secret.store }}
{{- /* Only an installation can look into the Secret. `helm template` finds nothing. */}}
{{- $url := lookup "v1" "Secret" (first .).Release.Namespace $values.secret.name | dig "data" $entry "" | b64dec | trim }}
{{- if and $url (not (hasPrefix "postgres" $url)) }}
{{- fail (printf "%s in the Secret %s isn't a postgresql:// URL. For SQLite, with one replica, set sqlite.existingClaim." $entry $values.secret.name) }}
{{- end }}
  valueFrom: {secretKeyRef: {name: {{ quote $values.secret.name }}, key: {{ quote $entry }}}}
{{- end }}
{{- end }}

{{/* Takes the chart's context, and a file of grafana/mixin's. Gives that file with this installation's addresses. */}}
{{- define "prefixwatch.mixinFile" -}}
{{- $chart := first . }}
{{- $app := required "Set app.url to where people reach the app: alerts and the dashboard link to it." $chart.Values.app.url | trimSuffix "/" }}
{{- $runbook := $chart.Values.prometheusRule.runbookUrl | default (printf "%s/runbook" $app) }}
{{- $text := $chart.Files.Get (last .) }}
{{- with $chart.Values.prometheusRule.grafanaUrl }}
{{- $text = replace "http://localhost:3000" (trimSuffix "/" .) $text }}
{{- else }}
{{- $text = regexReplaceAll " *dashboard_url: .*\n" $text "" }}
{{- end }}
{{- $text | replace "http://localhost:8501/runbook" $runbook | replace "http://localhost:8501" $app }}
{{- end }}
