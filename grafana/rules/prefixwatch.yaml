# Generated from grafana/mixin.
groups:
- name: prefixwatch.rules
  rules:
  - record: series_verdict:prefixwatch_requests:increase15m
    expr: |-
      sum by (model, account, integration, verdict) (max without (second) (
        sum without () (max without (second) (
        last_over_time(prefixwatch_requests_total[15m]) - ((prefixwatch_requests_total offset 15m or min_over_time(prefixwatch_requests_total[15m]) unless ignoring (model, account, integration, verdict) prefixwatch_start_time_seconds offset 15m unless count_over_time(prefixwatch_requests_total[15m]) < ignoring (model, account, integration, verdict) group_left () (count_over_time(prefixwatch_start_time_seconds[15m]) - 1 and changes(prefixwatch_start_time_seconds[15m]) == 0 unless prefixwatch_start_time_seconds offset 15m))
          unless ignoring (model, account, integration, verdict) (min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300 unless min_over_time(prefixwatch_start_time_seconds[15m]) == last_over_time(prefixwatch_start_time_seconds[300s] offset 15m))) >= 0
        or last_over_time(prefixwatch_requests_total[15m])
        or label_replace(increase(prefixwatch_requests_total[15m]) * (1 - 1 / count_over_time(prefixwatch_requests_total[15m])) and resets(prefixwatch_requests_total[15m]) > 0, "second", "yes", "", "")
      ))
        or label_replace(sum without (run) (max_over_time((sum without () (last_over_time(prefixwatch_requests_total[15s])) * ignoring (model, account, integration, verdict, run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s])
          and ignoring (model, account, integration, verdict) (count_values without () ("run", prefixwatch_start_time_seconds offset 15m) or max_over_time(((min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s]) > time() - 900)
          or -sum without () (prefixwatch_requests_total offset 15m)) > 0, "second", "yes", "", "")
      ))
  - record: series:prefixwatch_rejected_requests:increase15m
    expr: |-
      sum by (model, account, integration) (max without (second) (
        sum without () (max without (second) (
        last_over_time(prefixwatch_rejected_requests_total[15m]) - ((prefixwatch_rejected_requests_total offset 15m or min_over_time(prefixwatch_rejected_requests_total[15m]) unless ignoring (model, account, integration) prefixwatch_start_time_seconds offset 15m unless count_over_time(prefixwatch_rejected_requests_total[15m]) < ignoring (model, account, integration) group_left () (count_over_time(prefixwatch_start_time_seconds[15m]) - 1 and changes(prefixwatch_start_time_seconds[15m]) == 0 unless prefixwatch_start_time_seconds offset 15m))
          unless ignoring (model, account, integration) (min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300 unless min_over_time(prefixwatch_start_time_seconds[15m]) == last_over_time(prefixwatch_start_time_seconds[300s] offset 15m))) >= 0
        or last_over_time(prefixwatch_rejected_requests_total[15m])
        or label_replace(increase(prefixwatch_rejected_requests_total[15m]) * (1 - 1 / count_over_time(prefixwatch_rejected_requests_total[15m])) and resets(prefixwatch_rejected_requests_total[15m]) > 0, "second", "yes", "", "")
      ))
        or label_replace(sum without (run) (max_over_time((sum without () (last_over_time(prefixwatch_rejected_requests_total[15s])) * ignoring (model, account, integration, run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s])
          and ignoring (model, account, integration) (count_values without () ("run", prefixwatch_start_time_seconds offset 15m) or max_over_time(((min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s]) > time() - 900)
          or -sum without () (prefixwatch_rejected_requests_total offset 15m)) > 0, "second", "yes", "", "")
      ))
  - record: integration:prefixwatch_corrupted_requests:increase15m
    expr: |-
      sum by (integration) (max without (second) (
        sum without (model, account) (max without (second) (
        last_over_time(prefixwatch_corrupted_requests_total[15m]) - ((prefixwatch_corrupted_requests_total offset 15m or min_over_time(prefixwatch_corrupted_requests_total[15m]) unless ignoring (model, account, integration) prefixwatch_start_time_seconds offset 15m unless count_over_time(prefixwatch_corrupted_requests_total[15m]) < ignoring (model, account, integration) group_left () (count_over_time(prefixwatch_start_time_seconds[15m]) - 1 and changes(prefixwatch_start_time_seconds[15m]) == 0 unless prefixwatch_start_time_seconds offset 15m))
          unless ignoring (model, account, integration) (min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300 unless min_over_time(prefixwatch_start_time_seconds[15m]) == last_over_time(prefixwatch_start_time_seconds[300s] offset 15m))) >= 0
        or last_over_time(prefixwatch_corrupted_requests_total[15m])
        or label_replace(increase(prefixwatch_corrupted_requests_total[15m]) * (1 - 1 / count_over_time(prefixwatch_corrupted_requests_total[15m])) and resets(prefixwatch_corrupted_requests_total[15m]) > 0, "second", "yes", "", "")
      ))
        or label_replace(sum without (run) (max_over_time((sum without (model, account) (last_over_time(prefixwatch_corrupted_requests_total[15s])) * ignoring (model, account, integration, run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s])
          and ignoring (model, account, integration) (count_values without () ("run", prefixwatch_start_time_seconds offset 15m) or max_over_time(((min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s]) > time() - 900)
          or -sum without (model, account) (prefixwatch_corrupted_requests_total offset 15m)) > 0, "second", "yes", "", "")
      ))
  - record: integration_cause:prefixwatch_breaks_by_cause:increase15m
    expr: |-
      sum by (integration, cause) (max without (second) (
        sum without (model, account) (max without (second) (
        last_over_time(prefixwatch_breaks_by_cause_total[15m]) - ((prefixwatch_breaks_by_cause_total offset 15m or min_over_time(prefixwatch_breaks_by_cause_total[15m]) unless ignoring (model, account, integration, cause) prefixwatch_start_time_seconds offset 15m unless count_over_time(prefixwatch_breaks_by_cause_total[15m]) < ignoring (model, account, integration, cause) group_left () (count_over_time(prefixwatch_start_time_seconds[15m]) - 1 and changes(prefixwatch_start_time_seconds[15m]) == 0 unless prefixwatch_start_time_seconds offset 15m))
          unless ignoring (model, account, integration, cause) (min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300 unless min_over_time(prefixwatch_start_time_seconds[15m]) == last_over_time(prefixwatch_start_time_seconds[300s] offset 15m))) >= 0
        or last_over_time(prefixwatch_breaks_by_cause_total[15m])
        or label_replace(increase(prefixwatch_breaks_by_cause_total[15m]) * (1 - 1 / count_over_time(prefixwatch_breaks_by_cause_total[15m])) and resets(prefixwatch_breaks_by_cause_total[15m]) > 0, "second", "yes", "", "")
      ))
        or label_replace(sum without (run) (max_over_time((sum without (model, account) (last_over_time(prefixwatch_breaks_by_cause_total[15s])) * ignoring (model, account, integration, cause, run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s])
          and ignoring (model, account, integration, cause) (count_values without () ("run", prefixwatch_start_time_seconds offset 15m) or max_over_time(((min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s]) > time() - 900)
          or -sum without (model, account) (prefixwatch_breaks_by_cause_total offset 15m)) > 0, "second", "yes", "", "")
      ))
  - record: integration_array:prefixwatch_responses:increase15m
    expr: |-
      sum by (integration, array) (max without (second) (
        sum without (model, account) (max without (second) (
        last_over_time(prefixwatch_responses_total[15m]) - ((prefixwatch_responses_total offset 15m or min_over_time(prefixwatch_responses_total[15m]) unless ignoring (model, account, integration, array) prefixwatch_start_time_seconds offset 15m unless count_over_time(prefixwatch_responses_total[15m]) < ignoring (model, account, integration, array) group_left () (count_over_time(prefixwatch_start_time_seconds[15m]) - 1 and changes(prefixwatch_start_time_seconds[15m]) == 0 unless prefixwatch_start_time_seconds offset 15m))
          unless ignoring (model, account, integration, array) (min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300 unless min_over_time(prefixwatch_start_time_seconds[15m]) == last_over_time(prefixwatch_start_time_seconds[300s] offset 15m))) >= 0
        or last_over_time(prefixwatch_responses_total[15m])
        or label_replace(increase(prefixwatch_responses_total[15m]) * (1 - 1 / count_over_time(prefixwatch_responses_total[15m])) and resets(prefixwatch_responses_total[15m]) > 0, "second", "yes", "", "")
      ))
        or label_replace(sum without (run) (max_over_time((sum without (model, account) (last_over_time(prefixwatch_responses_total[15s])) * ignoring (model, account, integration, array, run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s])
          and ignoring (model, account, integration, array) (count_values without () ("run", prefixwatch_start_time_seconds offset 15m) or max_over_time(((min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s]) > time() - 900)
          or -sum without (model, account) (prefixwatch_responses_total offset 15m)) > 0, "second", "yes", "", "")
      ))
  - record: integration:prefixwatch_judged_conversations:increase1h
    expr: |-
      sum by (integration) (max without (second) (
        sum without (model, account) (max without (second) (
        last_over_time(prefixwatch_judged_conversations_total[1h]) - ((prefixwatch_judged_conversations_total offset 1h or min_over_time(prefixwatch_judged_conversations_total[1h]) unless ignoring (model, account, integration) prefixwatch_start_time_seconds offset 1h unless count_over_time(prefixwatch_judged_conversations_total[1h]) < ignoring (model, account, integration) group_left () (count_over_time(prefixwatch_start_time_seconds[1h]) - 1 and changes(prefixwatch_start_time_seconds[1h]) == 0 unless prefixwatch_start_time_seconds offset 1h))
          unless ignoring (model, account, integration) (min_over_time(prefixwatch_start_time_seconds[1h]) > time() - 3600 - 300 unless min_over_time(prefixwatch_start_time_seconds[1h]) == last_over_time(prefixwatch_start_time_seconds[300s] offset 1h))) >= 0
        or last_over_time(prefixwatch_judged_conversations_total[1h])
        or label_replace(increase(prefixwatch_judged_conversations_total[1h]) * (1 - 1 / count_over_time(prefixwatch_judged_conversations_total[1h])) and resets(prefixwatch_judged_conversations_total[1h]) > 0, "second", "yes", "", "")
      ))
        or label_replace(sum without (run) (max_over_time((sum without (model, account) (last_over_time(prefixwatch_judged_conversations_total[15s])) * ignoring (model, account, integration, run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[1h:15s])
          and ignoring (model, account, integration) (count_values without () ("run", prefixwatch_start_time_seconds offset 1h) or max_over_time(((min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[1h:15s]) > time() - 3600)
          or -sum without (model, account) (prefixwatch_judged_conversations_total offset 1h)) > 0, "second", "yes", "", "")
      ))
  - record: integration:prefixwatch_broken_conversations:increase1h
    expr: |-
      sum by (integration) (max without (second) (
        sum without (model, account) (max without (second) (
        last_over_time(prefixwatch_broken_conversations_total[1h]) - ((prefixwatch_broken_conversations_total offset 1h or min_over_time(prefixwatch_broken_conversations_total[1h]) unless ignoring (model, account, integration) prefixwatch_start_time_seconds offset 1h unless count_over_time(prefixwatch_broken_conversations_total[1h]) < ignoring (model, account, integration) group_left () (count_over_time(prefixwatch_start_time_seconds[1h]) - 1 and changes(prefixwatch_start_time_seconds[1h]) == 0 unless prefixwatch_start_time_seconds offset 1h))
          unless ignoring (model, account, integration) (min_over_time(prefixwatch_start_time_seconds[1h]) > time() - 3600 - 300 unless min_over_time(prefixwatch_start_time_seconds[1h]) == last_over_time(prefixwatch_start_time_seconds[300s] offset 1h))) >= 0
        or last_over_time(prefixwatch_broken_conversations_total[1h])
        or label_replace(increase(prefixwatch_broken_conversations_total[1h]) * (1 - 1 / count_over_time(prefixwatch_broken_conversations_total[1h])) and resets(prefixwatch_broken_conversations_total[1h]) > 0, "second", "yes", "", "")
      ))
        or label_replace(sum without (run) (max_over_time((sum without (model, account) (last_over_time(prefixwatch_broken_conversations_total[15s])) * ignoring (model, account, integration, run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[1h:15s])
          and ignoring (model, account, integration) (count_values without () ("run", prefixwatch_start_time_seconds offset 1h) or max_over_time(((min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[1h:15s]) > time() - 3600)
          or -sum without (model, account) (prefixwatch_broken_conversations_total offset 1h)) > 0, "second", "yes", "", "")
      ))
  - record: instance:prefixwatch_observations:increase15m
    expr: |-
      sum by (job, instance) (max without (second) (
        sum without () (max without (second) (
        last_over_time(prefixwatch_observations_total[15m]) - ((prefixwatch_observations_total offset 15m or min_over_time(prefixwatch_observations_total[15m]) unless ignoring () prefixwatch_start_time_seconds offset 15m unless count_over_time(prefixwatch_observations_total[15m]) < ignoring () group_left () (count_over_time(prefixwatch_start_time_seconds[15m]) - 1 and changes(prefixwatch_start_time_seconds[15m]) == 0 unless prefixwatch_start_time_seconds offset 15m))
          unless ignoring () (min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300 unless min_over_time(prefixwatch_start_time_seconds[15m]) == last_over_time(prefixwatch_start_time_seconds[300s] offset 15m))) >= 0
        or last_over_time(prefixwatch_observations_total[15m])
        or label_replace(increase(prefixwatch_observations_total[15m]) * (1 - 1 / count_over_time(prefixwatch_observations_total[15m])) and resets(prefixwatch_observations_total[15m]) > 0, "second", "yes", "", "")
      ))
        or label_replace(sum without (run) (max_over_time((sum without () (last_over_time(prefixwatch_observations_total[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s])
          and ignoring () (count_values without () ("run", prefixwatch_start_time_seconds offset 15m) or max_over_time(((min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s]) > time() - 900)
          or -sum without () (prefixwatch_observations_total offset 15m)) > 0, "second", "yes", "", "")
      ))
  - record: instance:prefixwatch_observations_dropped:increase15m
    expr: |-
      sum by (job, instance) (max without (second) (
        sum without (reason) (max without (second) (
        last_over_time(prefixwatch_observations_dropped_total[15m]) - ((prefixwatch_observations_dropped_total offset 15m or min_over_time(prefixwatch_observations_dropped_total[15m]) unless ignoring (reason) prefixwatch_start_time_seconds offset 15m unless count_over_time(prefixwatch_observations_dropped_total[15m]) < ignoring (reason) group_left () (count_over_time(prefixwatch_start_time_seconds[15m]) - 1 and changes(prefixwatch_start_time_seconds[15m]) == 0 unless prefixwatch_start_time_seconds offset 15m))
          unless ignoring (reason) (min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300 unless min_over_time(prefixwatch_start_time_seconds[15m]) == last_over_time(prefixwatch_start_time_seconds[300s] offset 15m))) >= 0
        or last_over_time(prefixwatch_observations_dropped_total[15m])
        or label_replace(increase(prefixwatch_observations_dropped_total[15m]) * (1 - 1 / count_over_time(prefixwatch_observations_dropped_total[15m])) and resets(prefixwatch_observations_dropped_total[15m]) > 0, "second", "yes", "", "")
      ))
        or label_replace(sum without (run) (max_over_time((sum without (reason) (last_over_time(prefixwatch_observations_dropped_total[15s])) * ignoring (reason, run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s])
          and ignoring (reason) (count_values without () ("run", prefixwatch_start_time_seconds offset 15m) or max_over_time(((min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s]) > time() - 900)
          or -sum without (reason) (prefixwatch_observations_dropped_total offset 15m)) > 0, "second", "yes", "", "")
      ))
  - record: instance:prefixwatch_proxy_turned_away:increase15m
    expr: |-
      sum by (job, instance) (max without (second) (
        sum without () (max without (second) (
        last_over_time(prefixwatch_proxy_turned_away_total[15m]) - ((prefixwatch_proxy_turned_away_total offset 15m or min_over_time(prefixwatch_proxy_turned_away_total[15m]) unless ignoring () prefixwatch_start_time_seconds offset 15m unless count_over_time(prefixwatch_proxy_turned_away_total[15m]) < ignoring () group_left () (count_over_time(prefixwatch_start_time_seconds[15m]) - 1 and changes(prefixwatch_start_time_seconds[15m]) == 0 unless prefixwatch_start_time_seconds offset 15m))
          unless ignoring () (min_over_time(prefixwatch_start_time_seconds[15m]) > time() - 900 - 300 unless min_over_time(prefixwatch_start_time_seconds[15m]) == last_over_time(prefixwatch_start_time_seconds[300s] offset 15m))) >= 0
        or last_over_time(prefixwatch_proxy_turned_away_total[15m])
        or label_replace(increase(prefixwatch_proxy_turned_away_total[15m]) * (1 - 1 / count_over_time(prefixwatch_proxy_turned_away_total[15m])) and resets(prefixwatch_proxy_turned_away_total[15m]) > 0, "second", "yes", "", "")
      ))
        or label_replace(sum without (run) (max_over_time((sum without () (last_over_time(prefixwatch_proxy_turned_away_total[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s])
          and ignoring () (count_values without () ("run", prefixwatch_start_time_seconds offset 15m) or max_over_time(((min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s])) * ignoring (run) group_left (run) count_values without () ("run", (min_over_time(prefixwatch_start_time_seconds[15s]) == max_over_time(prefixwatch_start_time_seconds[15s]))))[15m:15s]) > time() - 900)
          or -sum without () (prefixwatch_proxy_turned_away_total offset 15m)) > 0, "second", "yes", "", "")
      ))
  - record: series:prefixwatch_mismatch:ratio15m
    expr: |-
      sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"mismatch"})
      /
      (sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"mismatch|clean"}) > 0)
  - record: series:prefixwatch_predicted_mismatch:ratio15m
    expr: |-
      sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"predicted_mismatch"})
      /
      (sum by (model, account, integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"predicted_mismatch|predicted_clean"}) > 0)
- name: prefixwatch.alerts
  rules:
  - alert: PrefixwatchRequestsRejected
    expr: |-
      sum by (integration) (series:prefixwatch_rejected_requests:increase15m)
      /
      (sum by (integration) (series_verdict:prefixwatch_requests:increase15m{verdict=~"mismatch|clean"}) > 0) > 0.01 and sum by (integration) (series:prefixwatch_rejected_requests:increase15m) >= 3
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The API is rejecting {{ $value | humanizePercentage }} of {{ $labels.integration }}'s replaying requests.
      runbook_url: http://localhost:8501/runbook#prefixwatchrequestsrejected
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}&kind=edit{{ range printf "max_over_time(integration_cause:prefixwatch_breaks_by_cause:increase15m{integration=%q}[24h]) > 0" $labels.integration | query | sortByLabel "cause" }}&cause={{ .Labels.cause | urlquery }}{{ end }}
  - alert: PrefixwatchThinkingCorrupted
    expr: |-
      integration:prefixwatch_corrupted_requests:increase15m
      /
      (sum by (integration) (series_verdict:prefixwatch_requests:increase15m) > 0) > 0.01 and integration:prefixwatch_corrupted_requests:increase15m >= 3
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ $value | humanizePercentage }} of {{ $labels.integration }}''s requests fail on corrupted thinking.'
      runbook_url: http://localhost:8501/runbook#prefixwatchthinkingcorrupted
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}&kind=corrupted
  - alert: PrefixwatchConversationsBreaking
    expr: |-
      integration:prefixwatch_broken_conversations:increase1h
      /
      (integration:prefixwatch_judged_conversations:increase1h > 0) > 0.05 and integration:prefixwatch_judged_conversations:increase1h >= 20
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizePercentage }} of {{ $labels.integration }}''s judged conversations are breaking.'
      runbook_url: http://localhost:8501/runbook#prefixwatchconversationsbreaking
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}&kind=edit{{ range printf "max_over_time(integration_cause:prefixwatch_breaks_by_cause:increase15m{integration=%q}[24h]) > 0" $labels.integration | query | sortByLabel "cause" }}&cause={{ .Labels.cause | urlquery }}{{ end }}
  - alert: PrefixwatchNewCause
    expr: integration_cause:prefixwatch_breaks_by_cause:increase15m{cause!="unobserved"} > 0 unless max_over_time(integration_cause:prefixwatch_breaks_by_cause:increase15m{cause!="unobserved"}[24h] offset 15m) > 0
    for: 0m
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.integration }} has begun to break its history: {{ $labels.cause }}.'
      runbook_url: http://localhost:8501/runbook#prefixwatchnewcause
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}&cause={{ $labels.cause | urlquery }}&kind=edit
  - alert: PrefixwatchHeaderNotArriving
    expr: |-
      sum by (integration) (integration_array:prefixwatch_responses:increase15m{array="missing"})
      /
      (sum by (integration) (integration_array:prefixwatch_responses:increase15m) > 0) > 0.5 and sum by (integration) (integration_array:prefixwatch_responses:increase15m) >= 20
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.integration }}''s beta header isn''t reaching the API, so its verdicts are predictions.'
      runbook_url: http://localhost:8501/runbook#prefixwatchheadernotarriving
      app_url: http://localhost:8501/findings?from=24h{{ if ne $labels.integration "__other__" }}&integration={{ $labels.integration | urlquery }}{{ end }}
  - alert: PrefixwatchObservationsDropped
    expr: |-
      instance:prefixwatch_observations_dropped:increase15m
      /
      (instance:prefixwatch_observations:increase15m > 0) > 0.01 and instance:prefixwatch_observations:increase15m >= 20
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.instance }} is dropping {{ $value | humanizePercentage }} of its observations.'
      runbook_url: http://localhost:8501/runbook#prefixwatchobservationsdropped
  - alert: PrefixwatchProxyTurningAway
    expr: instance:prefixwatch_proxy_turned_away:increase15m > 0
    for: 0m
    labels:
      severity: critical
    annotations:
      summary: The proxy at {{ $labels.instance }} is out of open files, and is turning clients away.
      runbook_url: http://localhost:8501/runbook#prefixwatchproxyturningaway
