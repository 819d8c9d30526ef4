# Prometheus alert rules for coordinators that are scraped as the job "baton".
# Counters add up over coordinators. Each coordinator reports the whole cluster's gauges, so those take max.
groups:
  - name: baton
    rules:
      - alert: BatonCoordinatorDown
        expr: up{job="baton"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} can't be scraped. It is down, has no database, or refuses the token."

      - alert: BatonDependencyDown
        expr: baton_dependency_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} can't reach {{ $labels.dependency }}."

      - alert: BatonServerOffline
        expr: max(baton_nodes{state="offline", kind="server"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Server nodes offline: {{ $value }}. `baton node list` names them."

      - alert: BatonSessionsWaiting
        expr: max(baton_longest_wait_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A session has waited over five minutes for a node. `baton session show` says why."

      - alert: BatonCallStuck
        expr: max by (kind) (baton_oldest_call_seconds) > 1800
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.kind }} call has run for over half an hour. `baton session list --state running` shows it."

      - alert: BatonTurnsFailing
        expr: >-
          sum(increase(baton_turns_total{reason="failed"}[15m])) >= 3
          and sum(rate(baton_turns_total{reason="failed"}[15m])) / sum(rate(baton_turns_total[15m])) > 0.1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Over a tenth of turns fail. The coordinators' logs give each one's code."

      # One lost node fails many turns over at once, so this counts occasions.
      - alert: BatonFrequentFailovers
        expr: count_over_time((sum(increase(baton_failovers_total[5m])) > 0)[1h:5m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "Turns have lost their nodes at three or more times in the last hour."

      - alert: BatonSlowCommits
        expr: histogram_quantile(0.99, sum by (le) (rate(baton_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Commits take over half a second, and every round waits for one. Look at Postgres and its disk."

      - alert: BatonCheckpointsFailing
        expr: sum(increase(baton_checkpoint_failures_total[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Checkpoints keep failing, so their sessions can't fail over."
