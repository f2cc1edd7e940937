# Generated from grafana/mixin.
groups:
- name: prefixwatch.rules
  rules:
  - record: series_verdict:prefixwatch_requests:increase15m
    expr: sum by (model, account, integration, verdict) ((max_over_time(prefixwatch_requests_total[15m]) unless last_over_time(prefixwatch_requests_total[1h]
      offset 15m)) or increase(prefixwatch_requests_total[15m]))
  - record: series:prefixwatch_rejected_requests:increase15m
    expr: sum by (model, account, integration) ((max_over_time(prefixwatch_rejected_requests_total[15m]) unless last_over_time(prefixwatch_rejected_requests_total[1h]
      offset 15m)) or increase(prefixwatch_rejected_requests_total[15m]))
  - record: integration_cause:prefixwatch_breaks_by_cause:increase15m
    expr: sum by (integration, cause) ((max_over_time(prefixwatch_breaks_by_cause_total[15m]) unless last_over_time(prefixwatch_breaks_by_cause_total[1h]
      offset 15m)) or increase(prefixwatch_breaks_by_cause_total[15m]))
  - record: integration_array:prefixwatch_responses:increase15m
    expr: sum by (integration, array) ((max_over_time(prefixwatch_responses_total[15m]) unless last_over_time(prefixwatch_responses_total[1h]
      offset 15m)) or increase(prefixwatch_responses_total[15m]))
  - record: integration:prefixwatch_conversations:increase1h
    expr: sum by (integration) ((max_over_time(prefixwatch_conversations_total[1h]) unless last_over_time(prefixwatch_conversations_total[1h]
      offset 1h)) or increase(prefixwatch_conversations_total[1h]))
  - record: integration:prefixwatch_broken_conversations:increase1h
    expr: sum by (integration) ((max_over_time(prefixwatch_broken_conversations_total[1h]) unless last_over_time(prefixwatch_broken_conversations_total[1h]
      offset 1h)) or increase(prefixwatch_broken_conversations_total[1h]))
  - record: instance:prefixwatch_observations:increase15m
    expr: sum by (job, instance) ((max_over_time(prefixwatch_observations_total[15m]) unless last_over_time(prefixwatch_observations_total[1h]
      offset 15m)) or increase(prefixwatch_observations_total[15m]))
  - record: instance:prefixwatch_observations_dropped:increase15m
    expr: sum by (job, instance) ((max_over_time(prefixwatch_observations_dropped_total[15m]) unless last_over_time(prefixwatch_observations_dropped_total[1h]
      offset 15m)) or increase(prefixwatch_observations_dropped_total[15m]))
  - record: series:prefixwatch_mismatch:ratio15m
    expr: sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"mismatch"}) / (sum
      by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"mismatch|clean"}) > 0)
  - record: series:prefixwatch_predicted_mismatch:ratio15m
    expr: sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"predicted_mismatch"})
      / (sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"predicted_mismatch|predicted_clean"})
      > 0)
- name: prefixwatch.alerts
  rules:
  - alert: PrefixwatchRequestsRejected
    expr: sum by (integration) (series:prefixwatch_rejected_requests:increase15m) / (sum by (integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"mismatch|clean"})
      > 0) > 0.01 and sum by (integration) (series:prefixwatch_rejected_requests:increase15m) >= 3
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The API is rejecting {{ $value | humanizePercentage }} of {{ $labels.integration }}'s replaying requests.
      runbook_url: runbook.md#prefixwatchrequestsrejected
  - alert: PrefixwatchConversationsBreaking
    expr: integration:prefixwatch_broken_conversations:increase1h / (integration:prefixwatch_conversations:increase1h > 0)
      > 0.05 and integration:prefixwatch_conversations:increase1h >= 20
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizePercentage }} of {{ $labels.integration }}''s conversations are breaking.'
      runbook_url: runbook.md#prefixwatchconversationsbreaking
  - alert: PrefixwatchNewCause
    expr: integration_cause:prefixwatch_breaks_by_cause:increase15m{cause!="unobserved"} > 0 unless max_over_time(integration_cause:prefixwatch_breaks_by_cause:increase15m{cause!="unobserved"}[1d]
      offset 15m) > 0
    for: 0m
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.integration }} has begun to break its history: {{ $labels.cause }}.'
      runbook_url: runbook.md#prefixwatchnewcause
  - alert: PrefixwatchHeaderNotArriving
    expr: sum by (integration) (integration_array:prefixwatch_responses:increase15m{array="missing"}) / (sum by (integration)
      (integration_array:prefixwatch_responses:increase15m) > 0) > 0.5 and sum by (integration) (integration_array:prefixwatch_responses:increase15m)
      >= 20
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.integration }}''s beta header isn''t reaching the API, so its verdicts are predictions.'
      runbook_url: runbook.md#prefixwatchheadernotarriving
  - alert: PrefixwatchObservationsDropped
    expr: instance:prefixwatch_observations_dropped:increase15m / (instance:prefixwatch_observations:increase15m > 0) > 0.01
      and instance:prefixwatch_observations:increase15m >= 20
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.instance }} is dropping {{ $value | humanizePercentage }} of its observations.'
      runbook_url: runbook.md#prefixwatchobservationsdropped
