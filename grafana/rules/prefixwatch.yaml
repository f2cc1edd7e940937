# Generated from grafana/mixin.
groups:
- name: prefixwatch.rules
  rules:
  - record: series_verdict:prefixwatch_requests:increase15m
    expr: |-
      sum by (model, account, integration, verdict) (
        increase(prefixwatch_requests_total[15m])
        or label_replace(
          min_over_time(prefixwatch_requests_total[15m])
          unless prefixwatch_requests_total offset 15m
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 15m
            or min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300),
          "sample", "first", "", "")
      )
  - record: series:prefixwatch_rejected_requests:increase15m
    expr: |-
      sum by (model, account, integration) (
        increase(prefixwatch_rejected_requests_total[15m])
        or label_replace(
          min_over_time(prefixwatch_rejected_requests_total[15m])
          unless prefixwatch_rejected_requests_total offset 15m
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 15m
            or min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300),
          "sample", "first", "", "")
      )
  - record: integration:prefixwatch_corrupted_requests:increase15m
    expr: |-
      sum by (integration) (
        increase(prefixwatch_corrupted_requests_total[15m])
        or label_replace(
          min_over_time(prefixwatch_corrupted_requests_total[15m])
          unless prefixwatch_corrupted_requests_total offset 15m
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 15m
            or min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300),
          "sample", "first", "", "")
      )
  - record: integration_cause:prefixwatch_breaks_by_cause:increase15m
    expr: |-
      sum by (integration, cause) (
        increase(prefixwatch_breaks_by_cause_total[15m])
        or label_replace(
          min_over_time(prefixwatch_breaks_by_cause_total[15m])
          unless prefixwatch_breaks_by_cause_total offset 15m
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 15m
            or min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300),
          "sample", "first", "", "")
      )
  - record: integration_kind_cause:prefixwatch_failed_requests:increase15m
    expr: |-
      sum by (integration, kind, cause) (
        increase(prefixwatch_failed_requests_total[15m])
        or label_replace(
          min_over_time(prefixwatch_failed_requests_total[15m])
          unless prefixwatch_failed_requests_total offset 15m
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 15m
            or min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300),
          "sample", "first", "", "")
      )
  - record: integration:prefixwatch_escalations:increase15m
    expr: |-
      sum by (integration) (
        increase(prefixwatch_escalations_total[15m])
        or label_replace(
          min_over_time(prefixwatch_escalations_total[15m])
          unless prefixwatch_escalations_total offset 15m
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 15m
            or min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300),
          "sample", "first", "", "")
      )
  - record: integration_array:prefixwatch_responses:increase15m
    expr: |-
      sum by (integration, array) (
        increase(prefixwatch_responses_total[15m])
        or label_replace(
          min_over_time(prefixwatch_responses_total[15m])
          unless prefixwatch_responses_total offset 15m
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 15m
            or min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300),
          "sample", "first", "", "")
      )
  - record: integration:prefixwatch_judged_conversations:increase1h
    expr: |-
      sum by (integration) (
        increase(prefixwatch_judged_conversations_total[1h])
        or label_replace(
          min_over_time(prefixwatch_judged_conversations_total[1h])
          unless prefixwatch_judged_conversations_total offset 1h
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 1h
            or min_over_time(prefixwatch_start_time_seconds[1h]) > time() - 3600 - 300),
          "sample", "first", "", "")
      )
  - record: integration:prefixwatch_broken_conversations:increase1h
    expr: |-
      sum by (integration) (
        increase(prefixwatch_broken_conversations_total[1h])
        or label_replace(
          min_over_time(prefixwatch_broken_conversations_total[1h])
          unless prefixwatch_broken_conversations_total offset 1h
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 1h
            or min_over_time(prefixwatch_start_time_seconds[1h]) > time() - 3600 - 300),
          "sample", "first", "", "")
      )
  - record: instance:prefixwatch_observations:increase15m
    expr: |-
      sum by (job, instance) (
        increase(prefixwatch_observations_total[15m])
        or label_replace(
          min_over_time(prefixwatch_observations_total[15m])
          unless prefixwatch_observations_total offset 15m
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 15m
            or min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300),
          "sample", "first", "", "")
      )
  - record: instance:prefixwatch_observations_dropped:increase15m
    expr: |-
      sum by (job, instance) (
        increase(prefixwatch_observations_dropped_total[15m])
        or label_replace(
          min_over_time(prefixwatch_observations_dropped_total[15m])
          unless prefixwatch_observations_dropped_total offset 15m
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 15m
            or min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300),
          "sample", "first", "", "")
      )
  - record: instance:prefixwatch_proxy_turned_away:increase15m
    expr: |-
      sum by (job, instance) (
        increase(prefixwatch_proxy_turned_away_total[15m])
        or label_replace(
          min_over_time(prefixwatch_proxy_turned_away_total[15m])
          unless prefixwatch_proxy_turned_away_total offset 15m
          and on (job, instance) (
            prefixwatch_start_time_seconds offset 15m
            or min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300),
          "sample", "first", "", "")
      )
  - record: job:prefixwatch_uptime_seconds:max
    expr: max by (job) (time() - prefixwatch_start_time_seconds)
  - record: series:prefixwatch_mismatch:ratio15m
    expr: |-
      sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"mismatch"})
      / (sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"mismatch|clean"}) > 0)
  - record: series:prefixwatch_predicted_mismatch:ratio15m
    expr: |-
      sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"predicted_mismatch"})
      / (sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"predicted_mismatch|predicted_clean"}) > 0)
- name: prefixwatch.alerts
  rules:
  - alert: PrefixwatchRequestsRejected
    expr: |-
      sum by (integration) (series:prefixwatch_rejected_requests:increase15m)
      / (sum by (integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"mismatch|clean"}) > 0) > 0.01 and sum by (integration) (series:prefixwatch_rejected_requests:increase15m) >= 3
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The API is rejecting {{ $value | humanizePercentage }} of {{ $labels.integration }}'s replaying requests.
      runbook_url: http://localhost:8501/runbook#prefixwatchrequestsrejected
      dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now{{ if not (match `["$]` $labels.integration) }}&var-integration={{ $labels.integration | urlquery }}{{ end }}
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}&kind=edit{{ range printf `max_over_time(integration_kind_cause:prefixwatch_failed_requests:increase15m{integration=%q, kind="edit"}[1h]) > 0` $labels.integration | query | sortByLabel "cause" }}&cause={{ .Labels.cause | urlquery }}{{ end }}
  - alert: PrefixwatchThinkingCorrupted
    expr: |-
      integration:prefixwatch_corrupted_requests:increase15m
      / (sum by (integration) (series_verdict:prefixwatch_requests:increase15m) > 0) > 0.01 and integration:prefixwatch_corrupted_requests:increase15m >= 3
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ $value | humanizePercentage }} of {{ $labels.integration }}''s requests fail on corrupted thinking.'
      runbook_url: http://localhost:8501/runbook#prefixwatchthinkingcorrupted
      dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now{{ if not (match `["$]` $labels.integration) }}&var-integration={{ $labels.integration | urlquery }}{{ end }}
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}&kind=corrupted
  - alert: PrefixwatchConversationsBreaking
    expr: |-
      integration:prefixwatch_broken_conversations:increase1h
      / (integration:prefixwatch_judged_conversations:increase1h > 0) > 0.05 and integration:prefixwatch_judged_conversations:increase1h >= 20
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizePercentage }} of {{ $labels.integration }}''s judged conversations are breaking.'
      runbook_url: http://localhost:8501/runbook#prefixwatchconversationsbreaking
      dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now{{ if not (match `["$]` $labels.integration) }}&var-integration={{ $labels.integration | urlquery }}{{ end }}
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}&kind=edit{{ range printf `max_over_time(integration_cause:prefixwatch_breaks_by_cause:increase15m{integration=%q}[1h]) > 0` $labels.integration | query | sortByLabel "cause" }}&cause={{ .Labels.cause | urlquery }}{{ end }}
  - alert: PrefixwatchBreaksEscalating
    expr: integration:prefixwatch_escalations:increase15m >= 3
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: The API now rejects or drops thinking from {{ $labels.integration }} that it had allowed.
      runbook_url: http://localhost:8501/runbook#prefixwatchbreaksescalating
      dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now{{ if not (match `["$]` $labels.integration) }}&var-integration={{ $labels.integration | urlquery }}{{ end }}
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}&kind=edit
  - alert: PrefixwatchNewCause
    expr: integration_cause:prefixwatch_breaks_by_cause:increase15m{cause!="unobserved"} > 0 unless max_over_time(integration_cause:prefixwatch_breaks_by_cause:increase15m{cause!="unobserved"}[24h] offset 15m) > 0
    for: 0m
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.integration }} has begun to break its history: {{ $labels.cause }}.'
      runbook_url: http://localhost:8501/runbook#prefixwatchnewcause
      dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now{{ if not (match `["$]` $labels.integration) }}&var-integration={{ $labels.integration | urlquery }}{{ end }}
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}&cause={{ $labels.cause | urlquery }}&kind=edit
  - alert: PrefixwatchHeaderNotArriving
    expr: |-
      sum by (integration) (integration_array:prefixwatch_responses:increase15m{array="missing"})
      / (sum by (integration) (integration_array:prefixwatch_responses:increase15m) > 0) > 0.5 and sum by (integration) (integration_array:prefixwatch_responses:increase15m) >= 20
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.integration }}''s beta header isn''t reaching the API, so its verdicts are predictions.'
      runbook_url: http://localhost:8501/runbook#prefixwatchheadernotarriving
      dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now{{ if not (match `["$]` $labels.integration) }}&var-integration={{ $labels.integration | urlquery }}{{ end }}
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}
  - alert: PrefixwatchSilent
    expr: |-
      (max_over_time(job:prefixwatch_uptime_seconds:max[1d]) > 3600 and on (job) up
       or max_over_time(job:prefixwatch_uptime_seconds:max[1d]) > 86400)
      unless job:prefixwatch_uptime_seconds:max
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: No process of {{ $labels.job }} is reporting, so its breaks would go unseen.
      runbook_url: http://localhost:8501/runbook#prefixwatchsilent
      dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now{{ if not (match `["$]` $labels.job) }}&var-job={{ $labels.job | urlquery }}{{ end }}
  - alert: PrefixwatchObservationsDropped
    expr: |-
      instance:prefixwatch_observations_dropped:increase15m
      / (instance:prefixwatch_observations:increase15m > 0) > 0.01 and instance:prefixwatch_observations:increase15m >= 20
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.instance }} is dropping {{ $value | humanizePercentage }} of its observations.'
      runbook_url: http://localhost:8501/runbook#prefixwatchobservationsdropped
      dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now{{ if not (match `["$]` $labels.job) }}&var-job={{ $labels.job | urlquery }}{{ end }}
  - alert: PrefixwatchProxyTurningAway
    expr: instance:prefixwatch_proxy_turned_away:increase15m > 0
    for: 0m
    labels:
      severity: critical
    annotations:
      summary: The proxy at {{ $labels.instance }} is out of open files, and is turning clients away.
      runbook_url: http://localhost:8501/runbook#prefixwatchproxyturningaway
      dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now{{ if not (match `["$]` $labels.job) }}&var-job={{ $labels.job | urlquery }}{{ end }}
