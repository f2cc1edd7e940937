{{- if .Values.proxy.enabled }}
{{- $name := printf "%s-proxy" (include "prefixwatch.name" .) }}
{{- $selector := printf "%s\napp.kubernetes.io/component: proxy" (include "prefixwatch.selector" .) }}
{{- $labels := printf "%s\napp.kubernetes.io/component: proxy" (include "prefixwatch.labels" .) }}
{{- $replicas := include "prefixwatch.proxyReplicas" . | int }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "prefixwatch.pod" . | nindent 6 }}
      # The pause before stopping, the draining, and the last flush.
      terminationGracePeriodSeconds: {{ add .Values.proxy.drainSeconds 20 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: proxy
          {{- include "prefixwatch.container" . | nindent 10 }}
          args:
            - proxy
            - {{ printf "--host=%s" .Values.listenAddress | quote }}
            - --port={{ .Values.proxy.port }}
            - {{ printf "--upstream=%s" .Values.proxy.upstream | quote }}
            - --drain-seconds={{ int .Values.proxy.drainSeconds }}
          env:
            {{- include "prefixwatch.env" (list . .Values.secret.store) | nindent 12 }}
            - name: PREFIXWATCH_KEY
              valueFrom: {secretKeyRef: {name: {{ quote .Values.secret.name }}, key: {{ quote .Values.secret.key }}}}
            {{- range .Values.proxy.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.proxy.port }}}
          # No probe depends on the store or the upstream: the proxy forwards whatever becomes of its observations.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # A restart cuts every open stream, so it comes only after two minutes with no answer.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Nodes go on sending connections for a moment after a pod is told to stop.
            preStop:
              exec: {command: [sleep, "5"]}
          resources: {{ toJson .Values.proxy.resources }}
          volumeMounts:
            {{- include "prefixwatch.volumeMounts" . | nindent 12 }}
            {{- range .Values.proxy.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "prefixwatch.volumes" . | nindent 8 }}
        {{- range .Values.proxy.volumes }}
        - {{ toJson . }}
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
    - {name: http, port: {{ .Values.proxy.port }}, targetPort: http}
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ merge (fromYaml $labels) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
{{- end }}
