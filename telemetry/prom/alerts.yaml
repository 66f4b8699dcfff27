# Prometheus rules for Troupe's metrics. docs/runbook.md says what to do about each.
groups:
  - name: troupe
    rules:
      - alert: TroupePartitionHeld
        expr: troupe_partition_held_offset
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.group }} is held on {{ $labels.topic }}-{{ $labels.partition }} at offset {{ printf "%.0f" $value }}'

      - alert: TroupePartitionStalled
        expr: |
          troupe_partition_stalled_seconds > 300
          unless ignoring (state) troupe_partition_state{state=~"held|paused|restoring"}
          unless ignoring (topic, partition) troupe_consumer_outage_seconds > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.group }} has not moved on {{ $labels.topic }}-{{ $labels.partition }} for {{ humanizeDuration $value }}'

      - alert: TroupeRestoreStalled
        expr: troupe_partition_restore_remaining_offsets == troupe_partition_restore_remaining_offsets offset 2m
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.group }} is making no progress in restoring {{ $labels.topic }}-{{ $labels.partition }}'

      - alert: TroupeRestoreHeld
        expr: troupe_partition_state{state="held"} unless ignoring (state) troupe_partition_held_offset
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.group }} cannot start {{ $labels.topic }}-{{ $labels.partition }} from the state that it has'

      - alert: TroupeTimersFailing
        expr: sum without (partition) (troupe_partition_failing_timers) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.group }} has had timers of {{ $labels.topic }} failing for five minutes'

      - alert: TroupeOutage
        expr: troupe_consumer_outage_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: 'The downstream of {{ $labels.client }} has been failing for {{ humanizeDuration $value }}'

      - alert: TroupeConsumerFailed
        expr: troupe_consumer_up == 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.client }} has stopped with an error'

      - alert: TroupeClusterUnreachable
        expr: troupe_cluster_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.client }} can reach no broker'

      - alert: TroupeConsumerBehind
        expr: max without (partition) (troupe_partition_lag_seconds) > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.group }} is {{ humanizeDuration $value }} behind on {{ $labels.topic }}'

      - alert: TroupeKeysParked
        expr: max without (partition) (troupe_partition_parked_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.group }} has had a key of {{ $labels.topic }} parked for {{ humanizeDuration $value }}'

      - alert: TroupeAtLimit
        expr: max_over_time(troupe_consumer_waiting_partitions{gate!="outage"}[2m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: 'The records of {{ $labels.client }} have waited at the {{ $labels.gate }} gate for half an hour'

      - alert: TroupePartitionPaused
        expr: troupe_partition_state{state="paused"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.group }} has had {{ $labels.topic }}-{{ $labels.partition }} paused for over an hour'

      - alert: TroupeRebalancing
        expr: avg_over_time(troupe_consumer_rebalancing[10m]) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.client }} spends most of its time rebalancing'

      - alert: TroupeCommitsFailing
        expr: rate(troupe_events_total{event="commit_failed"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The commits of {{ $labels.client }} keep failing'

      - alert: TroupeOffsetsLost
        expr: increase(troupe_events_total{event=~"offset_reset|log_truncated"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The position of {{ $labels.client }} was no longer in the log ({{ $labels.event }})'

      - alert: TroupeDeadLetters
        expr: increase(troupe_consumer_dead_letters_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.group }} has dead-lettered records of {{ $labels.topic }}'

      - alert: TroupeDeliveriesRanOut
        expr: increase(troupe_events_total{event="deliveries_ran_out"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The broker has written records of {{ $labels.group }} to its backstop topic'

      - alert: TroupeSendsFailing
        expr: increase(troupe_events_total{event="send_failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.client }} has failed to send records'
