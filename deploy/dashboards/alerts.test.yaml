# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]

tests:
  - name: a restart is quiet, an outage is not
    interval: 1m
    input_series:
      - { series: 'up{job="baton", instance="one"}', values: 1 0 1 1 0x5 }
    alert_rule_test:
      - { eval_time: 2m, alertname: BatonCoordinatorDown }
      - eval_time: 7m
        alertname: BatonCoordinatorDown
        exp_alerts:
          - exp_labels: { severity: critical, job: baton, instance: one }
            exp_annotations:
              summary: "one can't be scraped. It is down, has no database, or refuses the token."

  - name: NATS is lost
    interval: 1m
    input_series:
      - { series: 'baton_dependency_up{instance="one", dependency="nats"}', values: 1x3 0x5 }
    alert_rule_test:
      - { eval_time: 4m, alertname: BatonDependencyDown }
      - eval_time: 7m
        alertname: BatonDependencyDown
        exp_alerts:
          - exp_labels: { severity: critical, instance: one, dependency: nats }
            exp_annotations:
              summary: "one can't reach nats."

  - name: a sleeping laptop is quiet, and two coordinators report one server
    interval: 1m
    input_series:
      - { series: 'baton_nodes{instance="one", state="offline", kind="local"}', values: 1x40 }
      - { series: 'baton_nodes{instance="one", state="offline", kind="server"}', values: 0x15 1x25 }
      - { series: 'baton_nodes{instance="two", state="offline", kind="server"}', values: 0x15 1x25 }
    alert_rule_test:
      - { eval_time: 15m, alertname: BatonServerOffline }
      - eval_time: 30m
        alertname: BatonServerOffline
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Server nodes offline: 1. `baton node list` names them."

  - name: a wait grows long
    interval: 1m
    input_series:
      - { series: 'baton_longest_wait_seconds{instance="one"}', values: 0+60x20 }
    alert_rule_test:
      - { eval_time: 8m, alertname: BatonSessionsWaiting }
      - eval_time: 12m
        alertname: BatonSessionsWaiting
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "A session has waited over five minutes for a node. `baton session show` says why."

  - name: one failure is quiet, a run of them is not
    interval: 1m
    input_series:
      - { series: 'baton_turns_total{instance="one", reason="failed"}', values: 0 1x19 1+1x20 }
      - { series: 'baton_turns_total{instance="two", reason="completed"}', values: 0x20 0+2x20 }
    alert_rule_test:
      - { eval_time: 14m, alertname: BatonTurnsFailing }
      - eval_time: 35m
        alertname: BatonTurnsFailing
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "Over a tenth of turns fail. The coordinators' logs give each one's code."

  - name: one lost node is quiet, however many turns it had
    interval: 1m
    input_series:
      - { series: 'baton_failovers_total{instance="one"}', values: 0x1 50x19 51x9 52x20 }
    alert_rule_test:
      - { eval_time: 20m, alertname: BatonFrequentFailovers }
      - eval_time: 40m
        alertname: BatonFrequentFailovers
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Turns have lost their nodes at three or more times in the last hour."

  - name: commits become slow
    interval: 1m
    input_series:
      - { series: 'baton_commit_duration_seconds_bucket{le="0.01"}', values: 0+100x15 1500x25 }
      - { series: 'baton_commit_duration_seconds_bucket{le="2.5"}', values: 0+100x40 }
      - { series: 'baton_commit_duration_seconds_bucket{le="+Inf"}', values: 0+100x40 }
    alert_rule_test:
      - { eval_time: 15m, alertname: BatonSlowCommits }
      - eval_time: 35m
        alertname: BatonSlowCommits
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Commits take over half a second, and every round waits for one. Look at Postgres and its disk."

  - name: one failed checkpoint is quiet, a run of them is not
    interval: 1m
    input_series:
      - { series: 'baton_checkpoint_failures_total{instance="one"}', values: 0 1x24 1+1x25 }
    alert_rule_test:
      - { eval_time: 17m, alertname: BatonCheckpointsFailing }
      - eval_time: 45m
        alertname: BatonCheckpointsFailing
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Checkpoints keep failing, so their sessions can't fail over."

  - name: a long call is quiet, a stuck one is not
    interval: 1m
    input_series:
      - { series: 'baton_oldest_call_seconds{instance="one", kind="tool"}', values: 0+60x40 }
      - { series: 'baton_oldest_call_seconds{instance="one", kind="model"}', values: 20x40 }
    alert_rule_test:
      - { eval_time: 29m, alertname: BatonCallStuck }
      - eval_time: 35m
        alertname: BatonCallStuck
        exp_alerts:
          - exp_labels: { severity: warning, kind: tool }
            exp_annotations:
              summary: "A tool call has run for over half an hour. `baton session list --state running` shows it."
