# For promtool test rules. Each alert is silent just before its time, and then fires for the right series alone.
rule_files: [../../../telemetry/prom/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'troupe_partition_held_offset{client="billing",group="billing",topic="orders",partition="3"}', values: _ 12345678x3 stale}
    alert_rule_test:
      - {alertname: TroupePartitionHeld, eval_time: 1m}
      - alertname: TroupePartitionHeld
        eval_time: 2m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", topic: "orders", partition: "3", severity: "critical"}
            exp_annotations: {summary: billing is held on orders-3 at offset 12345678}
      - {alertname: TroupePartitionHeld, eval_time: 6m}
  - interval: 1m
    input_series:
      - {series: 'troupe_partition_stalled_seconds{client="billing",group="billing",topic="orders",partition="0"}', values: 0+60x10}
      - {series: 'troupe_partition_stalled_seconds{client="billing",group="billing",topic="orders",partition="1"}', values: 0+60x10}
      - {series: 'troupe_partition_stalled_seconds{client="billing",group="billing",topic="orders",partition="2"}', values: 0+60x10}
      - {series: 'troupe_partition_state{client="billing",group="billing",topic="orders",partition="0",state="running"}', values: 1x10}
      - {series: 'troupe_partition_state{client="billing",group="billing",topic="orders",partition="1",state="held"}', values: 1x10}
      - {series: 'troupe_partition_state{client="billing",group="billing",topic="orders",partition="2",state="paused"}', values: 1x10}
    alert_rule_test:
      - {alertname: TroupePartitionStalled, eval_time: 5m}
      - alertname: TroupePartitionStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", topic: "orders", partition: "0", severity: "critical"}
            exp_annotations: {summary: billing has not moved on orders-0 for 6m 0s}
  - interval: 1m
    input_series:
      - {series: 'troupe_consumer_up{client="billing",group="billing"}', values: 1 1 0}
    alert_rule_test:
      - {alertname: TroupeConsumerFailed, eval_time: 1m}
      - alertname: TroupeConsumerFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", severity: "critical"}
            exp_annotations: {summary: billing has stopped with an error}
  - interval: 1m
    input_series:
      - {series: 'troupe_cluster_reachable{client="billing",group="billing"}', values: 1 0 1 0 0 0 1}
    alert_rule_test:
      - {alertname: TroupeClusterUnreachable, eval_time: 4m}
      - alertname: TroupeClusterUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", severity: "critical"}
            exp_annotations: {summary: billing can reach no broker}
      - {alertname: TroupeClusterUnreachable, eval_time: 6m}
  - interval: 1m
    input_series:
      - {series: 'troupe_partition_lag_seconds{client="billing",group="billing",topic="orders",partition="0"}', values: 900x12}
      - {series: 'troupe_partition_lag_seconds{client="billing",group="billing",topic="orders",partition="1"}', values: 700x12}
    alert_rule_test:
      - {alertname: TroupeConsumerBehind, eval_time: 9m}
      - alertname: TroupeConsumerBehind
        eval_time: 10m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", topic: "orders", severity: "warning"}
            exp_annotations: {summary: billing is 15m 0s behind on orders}
  - interval: 1m
    input_series:
      - {series: 'troupe_partition_state{client="billing",group="billing",topic="orders",partition="0",state="paused"}', values: 1x70}
      - {series: 'troupe_partition_state{client="billing",group="billing",topic="orders",partition="1",state="running"}', values: 1x70}
    alert_rule_test:
      - {alertname: TroupePartitionPaused, eval_time: 59m}
      - alertname: TroupePartitionPaused
        eval_time: 60m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", topic: "orders", partition: "0", state: "paused", severity: "warning"}
            exp_annotations: {summary: billing has had orders-0 paused for over an hour}
  - interval: 1m
    input_series:
      - {series: 'troupe_consumer_rebalancing{client="billing",group="billing"}', values: 1x20}
      - {series: 'troupe_consumer_rebalancing{client="other",group="other"}', values: 1 0x20}
    alert_rule_test:
      - {alertname: TroupeRebalancing, eval_time: 4m}
      - alertname: TroupeRebalancing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", severity: "warning"}
            exp_annotations: {summary: billing spends most of its time rebalancing}
  - interval: 1m
    input_series:
      - {series: 'troupe_events_total{client="billing",group="billing",event="commit_failed"}', values: 0+5x10}
      - {series: 'troupe_events_total{client="other",group="other",event="commit_failed"}', values: 0 1x10}
    alert_rule_test:
      - {alertname: TroupeCommitsFailing, eval_time: 5m}
      - alertname: TroupeCommitsFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", event: "commit_failed", severity: "warning"}
            exp_annotations: {summary: The commits of billing keep failing}
  - interval: 1m
    input_series:
      - {series: 'troupe_events_total{client="billing",group="billing",event="offset_reset"}', values: 0 0 1x20}
    alert_rule_test:
      - {alertname: TroupeOffsetsLost, eval_time: 1m}
      - alertname: TroupeOffsetsLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", event: "offset_reset", severity: "warning"}
            exp_annotations: {summary: The position of billing was no longer in the log (offset_reset)}
      - {alertname: TroupeOffsetsLost, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'troupe_consumer_dead_letters_total{client="billing",group="billing",topic="orders"}', values: 0 0 1x20}
    alert_rule_test:
      - {alertname: TroupeDeadLetters, eval_time: 1m}
      - alertname: TroupeDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", topic: "orders", severity: "warning"}
            exp_annotations: {summary: billing has dead-lettered records of orders}
      - {alertname: TroupeDeadLetters, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'troupe_events_total{client="billing",group="billing",event="deliveries_ran_out"}', values: 0 0 1x20}
    alert_rule_test:
      - {alertname: TroupeDeliveriesRanOut, eval_time: 1m}
      - alertname: TroupeDeliveriesRanOut
        eval_time: 2m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", event: "deliveries_ran_out", severity: "warning"}
            exp_annotations: {summary: The broker has written records of billing to its backstop topic}
  - interval: 1m
    input_series:
      - {series: 'troupe_events_total{client="billing",group="billing",event="send_failed"}', values: 0 0 1x20}
    alert_rule_test:
      - {alertname: TroupeSendsFailing, eval_time: 1m}
      - alertname: TroupeSendsFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", event: "send_failed", severity: "warning"}
            exp_annotations: {summary: billing has failed to send records}
      - {alertname: TroupeSendsFailing, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'troupe_partition_parked_seconds{client="billing",group="billing",topic="orders",partition="0"}', values: 0+60x16 stale}
      - {series: 'troupe_partition_parked_seconds{client="billing",group="billing",topic="orders",partition="1"}', values: 30x20}
    alert_rule_test:
      - {alertname: TroupeKeysParked, eval_time: 15m}
      - alertname: TroupeKeysParked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", topic: "orders", severity: "warning"}
            exp_annotations: {summary: billing has had a key of orders parked for 16m 0s}
      - {alertname: TroupeKeysParked, eval_time: 18m}
  # An outage raises one alert, and not one for each partition that it stops.
  - interval: 1m
    input_series:
      - {series: 'troupe_consumer_outage_seconds{client="billing",group="billing"}', values: 0+60x6 0}
      - {series: 'troupe_partition_stalled_seconds{client="billing",group="billing",topic="orders",partition="0"}', values: 0+60x7}
    alert_rule_test:
      - {alertname: TroupeOutage, eval_time: 5m}
      - alertname: TroupeOutage
        eval_time: 6m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", severity: "critical"}
            exp_annotations: {summary: The downstream of billing has been failing for 6m 0s}
      - {alertname: TroupePartitionStalled, eval_time: 6m}
      - {alertname: TroupeOutage, eval_time: 7m}
      - alertname: TroupePartitionStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", topic: "orders", partition: "0", severity: "critical"}
            exp_annotations: {summary: billing has not moved on orders-0 for 7m 0s}
  # A hold that no record is to blame for has no offset.
  - interval: 1m
    input_series:
      - {series: 'troupe_partition_state{client="billing",group="billing",topic="orders",partition="0",state="held"}', values: _ 1x5}
      - {series: 'troupe_partition_state{client="billing",group="billing",topic="orders",partition="1",state="held"}', values: _ 1x5}
      - {series: 'troupe_partition_held_offset{client="billing",group="billing",topic="orders",partition="1"}', values: _ 7x5}
    alert_rule_test:
      - {alertname: TroupeRestoreHeld, eval_time: 1m}
      - alertname: TroupeRestoreHeld
        eval_time: 2m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", topic: "orders", partition: "0", state: "held", severity: "critical"}
            exp_annotations: {summary: billing cannot start orders-0 from the state that it has}
  - interval: 1m
    input_series:
      - {series: 'troupe_partition_failing_timers{client="billing",group="billing",topic="orders",partition="0"}', values: 0 2x5 0}
      - {series: 'troupe_partition_failing_timers{client="billing",group="billing",topic="orders",partition="1"}', values: 0x7}
    alert_rule_test:
      - {alertname: TroupeTimersFailing, eval_time: 5m}
      - alertname: TroupeTimersFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", topic: "orders", severity: "warning"}
            exp_annotations: {summary: billing has had timers of orders failing for five minutes}
      - {alertname: TroupeTimersFailing, eval_time: 7m}
  # A long restore is no fault while it moves.
  - interval: 1m
    input_series:
      - {series: 'troupe_partition_restore_remaining_offsets{client="billing",group="billing",topic="orders",partition="0"}', values: 900-10x10}
      - {series: 'troupe_partition_restore_remaining_offsets{client="billing",group="billing",topic="orders",partition="1"}', values: 900x10}
      - {series: 'troupe_partition_stalled_seconds{client="billing",group="billing",topic="orders",partition="0"}', values: 0+60x10}
      - {series: 'troupe_partition_state{client="billing",group="billing",topic="orders",partition="0",state="restoring"}', values: 1x10}
    alert_rule_test:
      - {alertname: TroupeRestoreStalled, eval_time: 4m}
      - alertname: TroupeRestoreStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", topic: "orders", partition: "1", severity: "critical"}
            exp_annotations: {summary: billing is making no progress in restoring orders-1}
      - {alertname: TroupePartitionStalled, eval_time: 10m}
  - interval: 1m
    input_series:
      - {series: 'troupe_consumer_waiting_partitions{client="billing",group="billing",gate="rate_limit"}', values: 2x10 0 2x20}
      - {series: 'troupe_consumer_waiting_partitions{client="billing",group="billing",gate="max_concurrency"}', values: 2x10 0x20}
      - {series: 'troupe_consumer_waiting_partitions{client="billing",group="billing",gate="outage"}', values: 2x32}
    alert_rule_test:
      - {alertname: TroupeAtLimit, eval_time: 29m}
      - alertname: TroupeAtLimit
        eval_time: 30m
        exp_alerts:
          - exp_labels: {client: "billing", group: "billing", gate: "rate_limit", severity: "warning"}
            exp_annotations: {summary: The records of billing have waited at the rate_limit gate for half an hour}
