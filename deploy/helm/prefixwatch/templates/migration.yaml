{{- /* A SQLite store is made and upgraded by the proxy. */}}
{{- if and .Values.migration.enabled (not .Values.sqlite.existingClaim) }}
{{- $labels := printf "%s\napp.kubernetes.io/component: migration" (include "prefixwatch.labels" .) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "prefixwatch.name" . }}-migrate
  labels: {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "prefixwatch.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- include "prefixwatch.container" . | nindent 10 }}
          args: [migrate]
          env: {{- include "prefixwatch.env" (list . .Values.secret.ownerStore) | nindent 12 }}
          resources: {{ toJson .Values.migration.resources }}
          volumeMounts: {{- include "prefixwatch.volumeMounts" . | nindent 12 }}
      volumes: {{- include "prefixwatch.volumes" . | nindent 8 }}
{{- end }}
