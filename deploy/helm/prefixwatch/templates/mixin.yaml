{{- $labels := include "prefixwatch.labels" . }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "prefixwatch.name" . }}
  labels: {{ merge (fromYaml $labels) .Values.prometheusRule.labels | toJson }}
spec: {{- include "prefixwatch.mixinFile" (list . "files/rules.yaml") | nindent 2 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "prefixwatch.name" . }}-dashboard
  labels: {{ merge (fromYaml $labels) .Values.grafanaDashboard.labels | toJson }}
data:
  prefixwatch.json: {{ include "prefixwatch.mixinFile" (list . "files/dashboard.json") | quote }}
{{- end }}
