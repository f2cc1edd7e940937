# Run by `promtool test rules`. Each alert has a case that fires and a near miss that doesn't.
rule_files: [rules/prefixwatch.yaml]
evaluation_interval: 1m

tests:
  - name: the very first break fires, even in a series that is born at 1, and then ends
    interval: 1m
    input_series:
      - series: prefixwatch_breaks_by_cause_total{integration="born", cause="system_rerendered"}
        values: _x10 1x60
      - series: prefixwatch_start_time_seconds
        values: 0x130
      - series: prefixwatch_breaks_by_cause_total{integration="zeroed", cause="tail_kept"}
        values: 0x100 1x30
      - series: prefixwatch_breaks_by_cause_total{integration="zeroed", cause="unobserved"}
        values: 0+1x130
    alert_rule_test:
      - {eval_time: 9m, alertname: PrefixwatchNewCause}
      - eval_time: 11m
        alertname: PrefixwatchNewCause
        exp_alerts:
          - exp_labels: {severity: info, integration: born, cause: system_rerendered}
            exp_annotations:
              summary: "born has begun to break its history: system_rerendered."
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-integration=born
              app_url: http://localhost:8501/findings?from=24h&integration=born&cause=system_rerendered&kind=edit
              runbook_url: http://localhost:8501/runbook#prefixwatchnewcause
      - {eval_time: 40m, alertname: PrefixwatchNewCause}
      - eval_time: 102m
        alertname: PrefixwatchNewCause
        exp_alerts:
          - exp_labels: {severity: info, integration: zeroed, cause: tail_kept}
            exp_annotations:
              summary: "zeroed has begun to break its history: tail_kept."
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-integration=zeroed
              app_url: http://localhost:8501/findings?from=24h&integration=zeroed&cause=tail_kept&kind=edit
              runbook_url: http://localhost:8501/runbook#prefixwatchnewcause

  - name: a cause that the integration has had today is not new, on another replica either
    interval: 1m
    input_series:
      - series: prefixwatch_breaks_by_cause_total{integration="bot", cause="tail_kept", instance="a"}
        values: 0 1x99 2x30
      - series: prefixwatch_breaks_by_cause_total{integration="bot", cause="tail_kept", instance="b"}
        values: _x100 1x30
      - series: prefixwatch_start_time_seconds{instance="b"}
        values: _x100 5990x30
    alert_rule_test:
      - {eval_time: 105m, alertname: PrefixwatchNewCause}

  - name: a name from traffic stays one parameter of the link, and `__other__` is no filter
    interval: 1m
    input_series:
      - {series: 'prefixwatch_breaks_by_cause_total{integration="a&b #\"é\"", cause="tail_kept"}', values: 0 1x5}
      - {series: 'prefixwatch_breaks_by_cause_total{integration="__other__", cause="tail_kept"}', values: 0 1x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: PrefixwatchNewCause
        exp_alerts:
          - exp_labels: {severity: info, integration: 'a&b #"é"', cause: tail_kept}
            exp_annotations:
              summary: 'a&b #"é" has begun to break its history: tail_kept.'
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now
              app_url: http://localhost:8501/findings?from=24h&integration=a%26b+%23%22%C3%A9%22&cause=tail_kept&kind=edit
              runbook_url: http://localhost:8501/runbook#prefixwatchnewcause
          - exp_labels: {severity: info, integration: __other__, cause: tail_kept}
            exp_annotations:
              summary: "__other__ has begun to break its history: tail_kept."
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-integration=__other__
              app_url: http://localhost:8501/findings?from=24h&cause=tail_kept&kind=edit
              runbook_url: http://localhost:8501/runbook#prefixwatchnewcause

  - name: rejections
    interval: 1m
    input_series:
      - {series: 'prefixwatch_requests_total{integration="bot", verdict="clean"}', values: 0+9x40}
      - {series: 'prefixwatch_requests_total{integration="bot", verdict="mismatch"}', values: 0+1x40}
      - {series: 'prefixwatch_rejected_requests_total{integration="bot"}', values: 0+1x40}
      - {series: 'prefixwatch_failed_requests_total{integration="bot", kind="edit", cause="tail_kept"}', values: 0 1x39}
      - {series: 'prefixwatch_failed_requests_total{integration="bot", kind="edit", cause="block_removed"}', values: 0+1x40}
      - {series: 'prefixwatch_failed_requests_total{integration="bot", kind="edit", cause="reserialized"}', values: 0x40}
      - {series: 'prefixwatch_failed_requests_total{integration="bot", kind="corrupted", cause="other"}', values: 0+1x40}
      - {series: 'prefixwatch_requests_total{integration="trickle", verdict="mismatch"}', values: 0x20 1x20}
      - {series: 'prefixwatch_rejected_requests_total{integration="trickle"}', values: 0x20 1x20}
      - {series: 'prefixwatch_requests_total{integration="idle", verdict="clean"}', values: 5x40}
      - {series: 'prefixwatch_requests_total{integration="idle", verdict="mismatch"}', values: 0x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: PrefixwatchRequestsRejected
        exp_alerts:
          - exp_labels: {severity: critical, integration: bot}
            exp_annotations:
              summary: The API is rejecting 10% of bot's replaying requests.
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-integration=bot
              app_url: http://localhost:8501/findings?from=24h&integration=bot&kind=edit&cause=block_removed&cause=tail_kept
              runbook_url: http://localhost:8501/runbook#prefixwatchrequestsrejected
    promql_expr_test:
      - expr: series:prefixwatch_mismatch:ratio15m
        eval_time: 30m
        exp_samples:
          - {labels: 'series:prefixwatch_mismatch:ratio15m{integration="bot"}', value: 0.1}
          - {labels: 'series:prefixwatch_mismatch:ratio15m{integration="trickle"}', value: 1}

  - name: corrupted thinking
    interval: 1m
    input_series:
      - {series: 'prefixwatch_requests_total{integration="bot", verdict="clean"}', values: 0+9x20}
      - {series: 'prefixwatch_requests_total{integration="bot", verdict="error"}', values: 0+1x20}
      - {series: 'prefixwatch_corrupted_requests_total{integration="bot"}', values: 0+1x20}
      - {series: 'prefixwatch_requests_total{integration="trickle", verdict="error"}', values: 0x5 2x15}
      - {series: 'prefixwatch_corrupted_requests_total{integration="trickle"}', values: 0x5 2x15}
      - {series: 'prefixwatch_requests_total{integration="busy", verdict="clean"}', values: 0+200x20}
      - {series: 'prefixwatch_corrupted_requests_total{integration="busy"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 10m
        alertname: PrefixwatchThinkingCorrupted
        exp_alerts:
          - exp_labels: {severity: critical, integration: bot}
            exp_annotations:
              summary: 10% of bot's requests fail on corrupted thinking.
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-integration=bot
              app_url: http://localhost:8501/findings?from=24h&integration=bot&kind=corrupted
              runbook_url: http://localhost:8501/runbook#prefixwatchthinkingcorrupted
      - {eval_time: 10m, alertname: PrefixwatchRequestsRejected}

  - name: conversations
    interval: 1m
    input_series:
      - {series: 'prefixwatch_judged_conversations_total{integration="bot"}', values: 0+4x40}
      - {series: 'prefixwatch_broken_conversations_total{integration="bot"}', values: 0+1x40}
      - {series: 'prefixwatch_conversations_total{integration="bot"}', values: 0+400x40}  # One-shot calls don't count.
      - {series: 'prefixwatch_judged_conversations_total{integration="trickle"}', values: 0 5x39}
      - {series: 'prefixwatch_broken_conversations_total{integration="trickle"}', values: 0 5x39}
      - {series: 'prefixwatch_judged_conversations_total{integration="fine"}', values: 0+100x40}
      - {series: 'prefixwatch_broken_conversations_total{integration="fine"}', values: 0+1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: PrefixwatchConversationsBreaking
        exp_alerts:
          - exp_labels: {severity: warning, integration: bot}
            exp_annotations:
              summary: 25% of bot's judged conversations are breaking.
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-integration=bot
              app_url: http://localhost:8501/findings?from=24h&integration=bot&kind=edit
              runbook_url: http://localhost:8501/runbook#prefixwatchconversationsbreaking

  - name: header
    interval: 1m
    input_series:
      - {series: 'prefixwatch_responses_total{integration="bot", array="missing"}', values: 0+5x40}
      - {series: 'prefixwatch_responses_total{integration="trickle", array="missing"}', values: 0+1x40}
      - {series: 'prefixwatch_responses_total{integration="fine", array="missing"}', values: 0+5x40}
      - {series: 'prefixwatch_responses_total{integration="fine", array="present"}', values: 0+50x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: PrefixwatchHeaderNotArriving
        exp_alerts:
          - exp_labels: {severity: warning, integration: bot}
            exp_annotations:
              summary: bot's beta header isn't reaching the API, so its verdicts are predictions.
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-integration=bot
              app_url: http://localhost:8501/findings?from=24h&integration=bot
              runbook_url: http://localhost:8501/runbook#prefixwatchheadernotarriving

  - name: dropped observations
    interval: 1m
    input_series:
      - {series: 'prefixwatch_observations_total{job="app", instance="a"}', values: 0+10x40}
      - {series: 'prefixwatch_observations_dropped_total{job="app", instance="a", reason="store"}', values: 0+5x40}
      - {series: 'prefixwatch_observations_total{instance="trickle"}', values: 0+1x40}
      - {series: 'prefixwatch_observations_dropped_total{instance="trickle", reason="store"}', values: 0+1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: PrefixwatchObservationsDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: app, instance: a}
            exp_annotations:
              summary: a is dropping 50% of its observations.
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-job=app
              runbook_url: http://localhost:8501/runbook#prefixwatchobservationsdropped

  - name: clients turned away
    interval: 1m
    input_series:
      - {series: 'prefixwatch_proxy_turned_away_total{job="app", instance="a"}', values: 0x20 1x20}
      - {series: 'prefixwatch_proxy_turned_away_total{instance="recovered"}', values: 0 9x39}
    alert_rule_test:
      - eval_time: 30m
        alertname: PrefixwatchProxyTurningAway
        exp_alerts:
          - exp_labels: {severity: critical, job: app, instance: a}
            exp_annotations:
              summary: The proxy at a is out of open files, and is turning clients away.
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-job=app
              runbook_url: http://localhost:8501/runbook#prefixwatchproxyturningaway

  - name: thinking that was allowed, and is now dropped
    interval: 1m
    input_series:
      - {series: 'prefixwatch_escalations_total{integration="bot", outcome="dropped"}', values: _x20 4x20}
      - {series: 'prefixwatch_escalations_total{integration="trickle", outcome="dropped"}', values: _x20 2x20}
      - {series: prefixwatch_start_time_seconds, values: 0x40}
    alert_rule_test:
      - eval_time: 25m
        alertname: PrefixwatchBreaksEscalating
        exp_alerts:
          - exp_labels: {severity: warning, integration: bot}
            exp_annotations:
              summary: The API now rejects or drops thinking from bot that it had allowed.
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-integration=bot
              app_url: http://localhost:8501/findings?from=24h&integration=bot&kind=edit
              runbook_url: http://localhost:8501/runbook#prefixwatchbreaksescalating

  - name: silence
    interval: 1m
    input_series:
      # Its target is down.
      - {series: 'prefixwatch_start_time_seconds{job="dead"}', values: 0x70 stale}
      - {series: 'up{job="dead"}', values: 1x70 0x60}
      # A release left prefixwatch out.
      - {series: 'prefixwatch_start_time_seconds{job="detached"}', values: 0x70 stale}
      - {series: 'up{job="detached"}', values: 1x130}
      # It had run for days, and has no target.
      - {series: 'prefixwatch_start_time_seconds{job="pushed"}', values: -200000x70}
      # None of the rest is silent.
      - {series: 'prefixwatch_start_time_seconds{job="no traffic"}', values: 0x130}
      - {series: 'up{job="no traffic"}', values: 1x130}
      - {series: 'prefixwatch_start_time_seconds{job="short-lived"}', values: 0x30 stale}
      - {series: 'up{job="short-lived"}', values: 1x30 0x100}
      - {series: 'prefixwatch_start_time_seconds{job="scaled to zero"}', values: -30000x70 stale}
      - {series: 'up{job="scaled to zero"}', values: 1x70 stale}
      - {series: 'prefixwatch_start_time_seconds{job="pushed batch"}', values: -10000x70}
      - {series: 'prefixwatch_start_time_seconds{job="gap"}', values: 0x90 stale _x10 0x30}
      - {series: 'up{job="gap"}', values: 1x90 0x10 1x30}
    alert_rule_test:
      - {eval_time: 80m, alertname: PrefixwatchSilent}
      - eval_time: 100m
        alertname: PrefixwatchSilent
        exp_alerts:
          - exp_labels: {severity: warning, job: dead}
            exp_annotations:
              summary: No process of dead is reporting, so its breaks would go unseen.
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-job=dead
              runbook_url: http://localhost:8501/runbook#prefixwatchsilent
          - exp_labels: {severity: warning, job: detached}
            exp_annotations:
              summary: No process of detached is reporting, so its breaks would go unseen.
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-job=detached
              runbook_url: http://localhost:8501/runbook#prefixwatchsilent
          - exp_labels: {severity: warning, job: pushed}
            exp_annotations:
              summary: No process of pushed is reporting, so its breaks would go unseen.
              dashboard_url: http://localhost:3000/d/prefixwatch?from=now-6h&to=now&var-job=pushed
              runbook_url: http://localhost:8501/runbook#prefixwatchsilent
