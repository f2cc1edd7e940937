{{- if .Values.app.enabled }}
{{- $name := printf "%s-app" (include "prefixwatch.name" .) }}
{{- $selector := printf "%s\napp.kubernetes.io/component: app" (include "prefixwatch.selector" .) }}
{{- $labels := printf "%s\napp.kubernetes.io/component: app" (include "prefixwatch.labels" .) }}
{{- $hasLogin := not .Values.app.behindAuthenticatingProxy }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  # A browser's session lives in one process.
  replicas: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "prefixwatch.pod" . | nindent 6 }}
      containers:
        - name: app
          {{- include "prefixwatch.container" . | nindent 10 }}
          args:
            - dashboard
            - {{ printf "--host=%s" .Values.listenAddress | quote }}
            - --port={{ .Values.app.port }}
            - --no-browser
            {{- if not $hasLogin }}
            - --behind-authenticating-proxy
            {{- end }}
          # Streamlit reads .streamlit/secrets.toml from here. With no login in it, the app refuses to start.
          workingDir: /etc/prefixwatch
          env:
            {{- include "prefixwatch.env" (list . .Values.secret.readerStore) | nindent 12 }}
            {{- range .Values.app.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.app.port }}}
          startupProbe:
            httpGet: {path: /_stcore/health, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /_stcore/health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /_stcore/health, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.app.resources }}
          volumeMounts:
            {{- include "prefixwatch.volumeMounts" . | nindent 12 }}
            {{- if $hasLogin }}
            - {name: login, mountPath: /etc/prefixwatch/.streamlit, readOnly: true}
            {{- end }}
      volumes:
        {{- include "prefixwatch.volumes" . | nindent 8 }}
        {{- if $hasLogin }}
        - name: login
          secret:
            secretName: {{ quote .Values.secret.name }}
            items:
              - {key: {{ quote .Values.secret.login }}, path: secrets.toml}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.app.port }}, targetPort: http}
{{- end }}
